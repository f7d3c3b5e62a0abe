//! Keeps the World's record of which findings came and went, continuing from the last console's recording.

use std::path::{Path, PathBuf};

use quorate_core::analysis::{Analysis, episodes};
use quorate_core::model::{Episode, Event, TIMELINE_REACH, Time, World};
use tokio::task::JoinSet;

use crate::recording::source;

const RECORDINGS_SEARCHED: usize = 4;

#[derive(Default)]
pub struct EpisodeTracker {
    loading: JoinSet<Vec<Episode>>,
    has_begun: bool,
}

impl EpisodeTracker {
    /// `earlier` are recordings, newest first. Each holds what it took over, so one is enough.
    pub fn after(earlier: &[PathBuf], server: Option<String>) -> Self {
        let (mut tracker, earlier) = (Self::default(), earlier[..earlier.len().min(RECORDINGS_SEARCHED)].to_vec());
        if !earlier.is_empty() {
            let search = move || earlier.iter().find_map(|path| load(path, server.as_deref())).unwrap_or_default();
            tracker.loading.spawn_blocking(search);
        }
        tracker
    }

    /// `is_settled` once every source has answered. Findings come and go before that without meaning anything.
    pub fn news(&mut self, world: &World, analysis: &Analysis, now: Time, is_settled: bool) -> Option<Event> {
        let changes = match self.loading.try_join_next() {
            Some(Ok(earlier)) if !earlier.is_empty() => earlier,
            _ if world.is_offline() || !self.loading.is_empty() || !(is_settled || self.has_begun) => return None,
            _ => episodes::changes(world, analysis, now, !std::mem::replace(&mut self.has_begun, true)),
        };
        (!changes.is_empty()).then_some(Event::Episodes(changes))
    }
}

fn load(path: &Path, server: Option<&str>) -> Option<Vec<Episode>> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok().is_none_or(|age| age < TIMELINE_REACH).then_some(())?;
    let (recorded_server, mut episodes) = source::open(path, false).ok()?.buffer.last_episodes()?;
    let since = Time::now().checked_sub(TIMELINE_REACH).ok()?;
    episodes.retain(|it| it.until.is_none_or(|until| until > since));
    // Clusters can share a CA, and so a folder.
    (recorded_server.as_deref() == server && !episodes.is_empty()).then_some(episodes)
}
