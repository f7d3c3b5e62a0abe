//! What is kept of a walkthrough between runs. Add fields with a default, but never rename or remove one.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use quorate_backends::gate::{LocalLock, replace_json};
use quorate_core::model::text::clean_json;
use quorate_core::model::{Failure, Time, invalid};
use serde::{Deserialize, Serialize};

use super::steps::{Layout, Step};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub version: u32,
    pub began: Time,
    pub kube_system_uid: Option<String>,
    pub layout: Layout,
    /// By the step's ID.
    pub settled: BTreeMap<String, Settled>,
    /// The run that was started for a step, by its ID.
    pub runs: BTreeMap<String, String>,
    pub baseline: Option<Baseline>,
    pub finished: Option<Time>,
}

impl Progress {
    pub(super) fn is_done(&self, step: &Step) -> bool {
        self.settled.get(&step.shown.id).is_some_and(|it| it.skipped.is_none())
    }

    pub(super) fn is_skipped(&self, step: &Step) -> bool {
        self.settled.get(&step.shown.id).is_some_and(|it| it.skipped.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub at: Time,
    pub who: String,
    /// The reason, if it was skipped.
    pub skipped: Option<String>,
}

/// How things stood before anything was changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub at: Time,
    pub unready_nodes: BTreeSet<String>,
    pub cordoned_nodes: BTreeSet<String>,
    pub members_down: BTreeSet<String>,
    pub reflectors_down: BTreeSet<String>,
    pub missing_routes: usize,
    /// The nodes that each BGPPeer's selector matched, and those that it did not.
    pub matches: BTreeMap<String, (usize, usize)>,
    /// The IDs of warnings and critical findings.
    pub findings: BTreeSet<String>,
}

/// One cluster's folder, which also holds what its walkthroughs save.
pub struct ProgressStore {
    folder: PathBuf,
    name: String,
    lock: Option<LocalLock>,
}

impl ProgressStore {
    pub fn new(state: &Path, cluster: &str, name: &str) -> Self {
        Self { folder: state.join("walkthroughs").join(cluster), name: name.into(), lock: None }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.name))
    }

    /// The error says why this process cannot be the one that keeps it.
    pub fn take(&mut self) -> Result<(), String> {
        let lock = LocalLock::take(&self.folder, &format!("{}-lock", self.name));
        self.lock =
            lock.map_err(|error| format!("its progress cannot be kept in {}: {error}", self.folder.display()))?;
        self.lock.as_ref().map(drop).ok_or_else(|| "another process on this machine has it open".into())
    }

    pub fn read(&self) -> Result<Option<Progress>, Failure> {
        let unreadable =
            |why: String, next_step| invalid(format!("the progress in {} {why}", self.path().display()), next_step);
        let damaged = |error: &dyn std::fmt::Display| {
            unreadable(format!("cannot be read: {error}"), "--start-over sets it aside.")
        };
        let bytes = match std::fs::read(self.path()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            outcome => outcome.map_err(|error| damaged(&error))?,
        };
        let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
        match value["version"].as_u64().filter(|version| *version > VERSION.into()) {
            Some(later) => Err(unreadable(format!("is in format {later}"), "Continue with the release that wrote it.")),
            None => serde_json::from_value(clean_json(&value)).map(Some).map_err(|error| damaged(&error)),
        }
    }

    /// The old file stays, under the time at which it was replaced.
    pub fn set_aside(&self) -> io::Result<()> {
        let old = self.folder.join(format!("{}.{}.old", self.name, Time::now().strftime("%Y%m%d-%H%M%S")));
        if self.lock.is_some() && self.path().exists() { std::fs::rename(self.path(), old) } else { Ok(()) }
    }

    pub fn write(&self, progress: &Progress) -> io::Result<()> {
        if self.lock.is_none() {
            return Ok(());
        }
        replace_json(&self.path(), progress)
    }
}
