//! The folder in which consoles leave their recordings, one for each cluster.

use std::fs::File;
use std::path::{Path, PathBuf};

use quorate_core::model::text::stamp;
use quorate_core::model::{Time, seconds_between};

use super::source;

const EXTENSION: &str = "qrec";
const ONE_INCIDENT_SECONDS: f64 = 86_400.0;
const MAX_COMPARED: usize = 30;

pub struct RecordingFolder(PathBuf);

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The one that was last written to comes first.
fn newest_first(folders: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let is_ours = |path: &PathBuf| {
        let is_dated =
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(|c: char| c.is_ascii_digit()));
        is_dated && path.extension().is_some_and(|it| it == EXTENSION)
    };
    let mut all: Vec<_> = folders.flat_map(|folder| entries(&folder)).filter(is_ours).collect();
    all.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    all
}

/// Several consoles are open in an incident, and the last to close may have seen none of it.
pub fn of_the_last_incident(newest_first: &[PathBuf]) -> Option<&PathBuf> {
    let candidate = |path| {
        let buffer = source::open(path, false).ok()?.buffer;
        Some(Candidate { span: buffer.span().ok()?, changes: buffer.finding_changes().len() })
    };
    let (paths, candidates): (Vec<_>, Vec<_>) =
        newest_first.iter().take(MAX_COMPARED).filter_map(|path| Some((path, candidate(path)?))).unzip();
    best(&candidates).map(|i| paths[i]).or(newest_first.first())
}

struct Candidate {
    span: (Time, Time),
    /// How often findings came or went.
    changes: usize,
}

/// Of those that ran beside the newest one with a change, the one with the most.
fn best(newest_first: &[Candidate]) -> Option<usize> {
    let end = newest_first.first()?.span.1;
    let last =
        newest_first.iter().find(|it| it.changes > 0 && seconds_between(it.span.1, end) < ONE_INCIDENT_SECONDS)?;
    let beside = newest_first.iter().enumerate().filter(|(_, it)| it.span.1 >= last.span.0);
    beside.rev().max_by_key(|(_, it)| it.changes).map(|(i, _)| i)
}

impl RecordingFolder {
    pub fn in_state(state: &Path) -> Self {
        Self(state.join("recordings"))
    }

    pub fn new_path(&self, cluster: &str) -> PathBuf {
        let name = format!("{}.{EXTENSION}", stamp(Time::now(), fastrand::u16(..)));
        self.0.join(cluster).join(name)
    }

    /// Newest first. Without a cluster, those of all.
    pub fn of(&self, cluster: Option<&str>) -> Vec<PathBuf> {
        newest_first(entries(&self.0).filter(|folder| cluster.is_none_or(|key| folder.ends_with(key))))
    }

    /// Deletes the oldest until the rest fit. One that is still growing stays, and so does each cluster's newest.
    pub fn prune(&self, max_bytes: u64) {
        let (mut total, mut folders) = (0, std::collections::BTreeSet::new());
        for path in self.of(None) {
            total += path.metadata().map_or(0, |it| it.len());
            let is_newest = folders.insert(path.parent().map(Path::to_owned));
            if total > max_bytes && !is_newest && File::open(&path).is_ok_and(|file| file.try_lock_shared().is_ok()) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best_of(recordings: &[(i64, i64, usize)]) -> Option<usize> {
        let at = |minute: i64| Time::from_second(minute * 60).unwrap();
        best(
            &recordings
                .iter()
                .map(|&(from, to, changes)| Candidate { span: (at(from), at(to)), changes })
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn a_report_is_not_made_from_a_console_that_only_looked_in() {
        assert_eq!(best_of(&[(70, 71, 0), (0, 60, 9)]), Some(1), "opened afterwards");
        assert_eq!(best_of(&[(50, 61, 1), (0, 60, 9)]), Some(1), "opened near the end");
        assert_eq!(best_of(&[(90, 99, 2), (0, 60, 9)]), Some(0), "a second incident");
        assert_eq!(best_of(&[(9_000, 9_001, 0), (0, 60, 9)]), None, "days later");
    }
}
