//! What the engine hands out.

use std::collections::VecDeque;
use std::sync::Arc;

use quorate_core::analysis::Analysis;
use quorate_core::analysis::what_if::Forecast;
use quorate_core::model::{Failure, LogLine, Proposal, Severity, Time, World};

use crate::recording::{Planned, RecorderState};

/// One consistent picture.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub world: World,
    pub analysis: Analysis,
    /// Established sessions over the last minutes, oldest first; `None` where nothing was seen.
    pub history: VecDeque<Option<usize>>,
    pub streams_left_out: usize,
    pub proposal: Option<Proposal>,
    pub forecast: Option<Arc<Result<Forecast, Failure>>>,
    /// The inventory that the forecast needs is still being read.
    pub surveying: bool,
    /// For a command that asks once: a source that is polled has more to say.
    pub polling: bool,
    /// The API server is down, and etcd may still provide the objects.
    pub is_falling_back: bool,
    /// First samples, or a search of earlier logs, are still under way.
    pub busy: bool,
    /// Of those, the samples.
    pub sampling: bool,
    /// When it was analysed.
    pub at: Time,
    pub recorders: Vec<RecorderState>,
    /// Set if it comes from a recording.
    pub playhead: Option<Playhead>,
    /// The end of the last recording, while the cluster has not been read at all.
    pub last_known: Option<Arc<View>>,
}

impl View {
    pub fn of(world: World, now: Time) -> Self {
        let analysis = Analysis::of(&world, now, None);
        Self::with(world, analysis, now)
    }

    /// On a recording, ages are as they were.
    pub fn now(&self) -> Time {
        if self.world.is_recorded { self.at } else { Time::now() }
    }

    /// Every source has given its first answer.
    pub fn is_settled(&self) -> bool {
        self.analysis.pending.is_empty() && !self.busy && !self.surveying
    }

    /// Nothing is wrong or under way, so without news there is little to work out or to draw.
    pub fn is_calm(&self) -> bool {
        let (world, analysis) = (&self.world, &self.analysis);
        analysis.pending.is_empty()
            && analysis.findings.iter().all(|finding| finding.severity == Severity::Info)
            && analysis.unchecked.iter().all(|gap| !gap.problem.is_transient())
            && analysis.sessions.down.is_empty()
            && !(self.surveying || self.polling || self.proposal.is_some() || self.playhead.is_some())
            && (world.guide.is_none() && world.run.as_ref().is_none_or(|run| run.ending.is_some()))
    }

    /// Whether it differs in more than ages and counters, and so should not wait for the clock to be drawn.
    pub fn differs_from(&self, earlier: &Self) -> bool {
        // On a calm cluster, a sample of BIRD that is under way changes nothing on the screen.
        fn is_waiting(view: &View) -> bool {
            !view.is_settled() && !view.is_calm()
        }
        fn gist(view: &View) -> impl PartialEq + '_ {
            let (world, analysis) = (&view.world, &view.analysis);
            let of_sessions = (analysis.sessions.established, analysis.sessions.down.len());
            let verdicts = (&analysis.findings, &analysis.unchecked, of_sessions, world.api.freshness(view.at).word());
            let parts =
                (world.moments.back(), &world.log_sources, world.notes.len(), &analysis.silences, &view.recorders);
            (verdicts, parts, world.routing_generation, is_waiting(view))
        }
        let is_followed = |view: &View| {
            let is_running = view.world.run.as_ref().is_some_and(|run| run.ending.is_none());
            view.playhead.is_some() || view.proposal.is_some() || view.world.guide.is_some() || is_running
        };
        is_waiting(self) || is_followed(self) || is_followed(earlier) || gist(self) != gist(earlier)
    }

    pub(super) fn with(world: World, analysis: Analysis, at: Time) -> Self {
        Self { world, analysis, at, busy: true, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlayState {
    Paused,
    Playing(u32),
    AtEnd,
    /// With the seconds by which the feed is behind our clock.
    Following(u64),
    Silent {
        seconds: u64,
        is_closed: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Playhead {
    pub name: String,
    pub span: (Time, Time),
    pub motion: PlayState,
    pub is_demo: bool,
    pub caption: Option<String>,
    /// `None` if log text was not recorded. With the number that came since the last jump, of which these are the newest.
    pub lines: Option<(Arc<VecDeque<Arc<LogLine>>>, usize)>,
    pub jumps: usize,
    pub plans: Arc<Vec<Planned>>,
    /// Why a part of it cannot be shown.
    pub flaw: Option<String>,
}

impl Playhead {
    /// The one with these words that was made closest to that time.
    pub fn plan(&self, words: &[String], at: Time) -> Option<&Planned> {
        self.plans.iter().filter(|it| it.words == words).min_by_key(|it| it.at.duration_since(at).abs())
    }
}
