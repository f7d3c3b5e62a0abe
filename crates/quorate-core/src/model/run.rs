//! An action under way, and one that the journal remembers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::text::clean;
use super::{Job, Offer, Overrides, RampProgress, Recipe, Task, Time};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Every step was made and the result was read back.
    Done,
    /// A guard stopped it before a step.
    Blocked,
    /// It was told to stop.
    Aborted,
    /// A step was refused, or did not take effect.
    Failed,
    /// Contact was lost, so the last write may or may not have happened.
    #[serde(other)]
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepState {
    Waiting,
    Running,
    Done,
    Stopped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub run: String,
    pub title: String,
    pub began: Time,
    pub steps: Vec<(String, StepState)>,
    /// It only ever grows.
    pub log: Vec<(Time, String)>,
    /// Bytes done and in all, while a step copies something.
    pub meter: Option<(u64, u64)>,
    pub ramp: Option<RampProgress>,
    pub pace: Pace,
    /// It is standing between two steps.
    pub paused: bool,
    pub ending: Option<Ending>,
}

/// What the person at the controls has asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Go,
    Pause,
    Abort,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub at: Time,
    pub outcome: Outcome,
    pub detail: String,
    /// Resuming and undoing, where they make sense.
    pub next: Vec<Offer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunRecord {
    pub id: String,
    pub began: Time,
    pub who: String,
    pub recipe: Recipe,
    pub overrides: Overrides,
    /// Writes that were about to be sent. Each may or may not have arrived.
    pub writes: Vec<(Time, String)>,
    /// The steps that those belong to.
    pub attempted: BTreeSet<usize>,
    pub finished: BTreeSet<usize>,
    /// `None` while it runs, and after a crash.
    pub ended: Option<(Time, Outcome, String)>,
    /// Its process is still at work.
    pub live: bool,
    /// Why it is not to be resumed: it was undone, done again or dismissed.
    pub settled: Option<String>,
    pub undone: bool,
}

/// A run as it is noted on its hosts or in its Lease, so that a colleague can resume it or undo it.
/// It is stored: add fields with a default, but never rename or remove one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedRun {
    pub version: u32,
    pub id: String,
    pub who: String,
    pub began: Time,
    pub plan: Recipe,
    /// The steps that wrote. `None` while it runs, and after a crash.
    pub attempted: Option<BTreeSet<usize>>,
}

impl SharedRun {
    pub const VERSION: u32 = 1;

    /// `None` if it is damaged, or a later release wrote it.
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|run: &Self| run.version <= Self::VERSION && is_run_id(&run.id))
    }

    pub fn into_record(self) -> RunRecord {
        RunRecord {
            id: self.id,
            began: self.began,
            who: clean(&self.who),
            recipe: self.plan,
            overrides: Overrides::new(),
            writes: vec![(self.began, "begin the run, with another journal".into())],
            ended: self.attempted.is_some().then(|| (self.began, Outcome::Interrupted, "It did not finish.".into())),
            attempted: self.attempted.unwrap_or_default(),
            finished: BTreeSet::new(),
            live: false,
            settled: None,
            undone: false,
        }
    }
}

/// An ID becomes the name of a file.
pub fn is_run_id(text: &str) -> bool {
    (1..=50).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Blocked => "blocked",
            Self::Aborted => "aborted",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
        }
    }
}

impl Progress {
    pub fn running_step(&self) -> Option<usize> {
        self.steps.iter().position(|(_, state)| *state == StepState::Running)
    }
}

impl RunRecord {
    pub fn is_done(&self) -> bool {
        matches!(self.ended, Some((_, Outcome::Done, _)))
    }

    pub fn may_have_changed_things(&self) -> bool {
        !self.writes.is_empty()
            && !matches!(self.recipe.job, Job::Save { .. } | Job::Backup { .. } | Job::Revive { .. })
    }

    /// An API server may have served the new data, so that putting the old back would lose writes.
    pub fn is_past_return(&self) -> bool {
        let mut tasks = self.attempted.iter().filter_map(|i| self.recipe.steps.get(*i)?.op.task());
        tasks.any(|task| task >= Task::StartApiServer)
    }

    /// It may have left the cluster half way.
    pub fn is_unfinished(&self) -> bool {
        !self.live && !self.is_done() && self.settled.is_none() && self.may_have_changed_things()
    }

    /// Whether a plain `undo` would take it, if it were the latest.
    pub fn is_next_to_undo(&self) -> bool {
        !self.undone && self.may_have_changed_things() && self.recipe.undoes.is_none()
    }

    pub fn can_be_undone(&self) -> bool {
        !self.live && !self.undone && !self.writes.is_empty() && self.recipe.undo.possible && !self.is_past_return()
    }

    pub fn state(&self) -> &'static str {
        match &self.ended {
            _ if self.live => "running",
            Some((_, outcome, _)) => outcome.word(),
            None => Outcome::Interrupted.word(),
        }
    }

    pub fn offers(&self) -> Vec<Offer> {
        let (title, id) = (&self.recipe.title, self.id.as_str());
        let resume = self.is_unfinished().then(|| Offer::new(format!("Resume: {title}"), ["resume", id]));
        let verb = if self.is_done() { "Undo" } else { "Roll back" };
        let undo = self.can_be_undone().then(|| Offer::new(format!("{verb}: {title}"), ["undo", id]));
        resume.into_iter().chain(undo).collect()
    }
}
