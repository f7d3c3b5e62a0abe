//! Where a walkthrough stands, as it is shown.

use serde::Serialize;

use super::Offer;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Guide {
    pub name: String,
    pub title: String,
    /// Why nothing is kept or run, if that is so.
    pub preview: Option<String>,
    pub inputs: Vec<(String, String)>,
    /// Of steps that repeat, only one round.
    pub steps: Vec<GuideStep>,
    /// In `steps`. `None` once all are done.
    pub current: Option<usize>,
    /// Of all rounds.
    pub done: usize,
    pub total: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct GuideStep {
    pub id: String,
    pub title: String,
    pub state: Stage,
    pub text: String,
    /// The nodes on which the commands are run, if not here.
    pub place: Option<String>,
    pub commands: Vec<String>,
    pub back: String,
    pub is_point_of_no_return: bool,
    pub expects: Option<String>,
    /// Its conditions, as they are written.
    pub until: Vec<String>,
    /// Why it was skipped, or what has stopped it.
    pub remark: Option<String>,
    pub conditions: Vec<Judged>,
    /// What can be run now, the best first.
    pub offers: Vec<Offer>,
    /// It waits for a person to say that it is done, or that its notes were read.
    pub by_word: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Ahead,
    /// For the cluster.
    Waiting,
    /// For a person.
    Asking,
    Blocked,
    /// More is wrong than the step expects.
    Stopped,
    Done,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Judged {
    pub verdict: Judgement,
    pub detail: String,
    pub more: Vec<String>,
}

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Judgement {
    Holds,
    /// It holds, with something that a person should read.
    #[serde(rename = "mind")]
    Warns,
    /// Its evidence has not come yet.
    Awaited,
    Unknown,
    Fails,
}

impl Guide {
    pub fn step(&self) -> Option<&GuideStep> {
        self.steps.get(self.current?)
    }

    /// `step 3 of 20: blocked`.
    pub fn standing(&self) -> String {
        let at_work = |step: &GuideStep| format!("step {} of {}: {}", self.done + 1, self.total, step.state.word());
        match self.steps.iter().any(|step| step.state == Stage::Skipped) {
            _ if self.total == 0 => "reading the cluster".into(),
            true => self.step().map_or("finished, with skipped steps".into(), at_work),
            false => self.step().map_or("finished".into(), at_work),
        }
    }
}

impl Stage {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ahead => "ahead",
            Self::Waiting => "waiting",
            Self::Asking => "your turn",
            Self::Blocked => "blocked",
            Self::Stopped => "STOPPED",
            Self::Done => "done",
            Self::Skipped => "skipped",
        }
    }
}

impl Judged {
    pub fn new(verdict: Judgement, detail: impl AsRef<str>) -> Self {
        Self { verdict, detail: super::text::clean(detail.as_ref()), more: Vec::new() }
    }
}

impl GuideStep {
    pub fn is_being_read(&self) -> bool {
        self.conditions.iter().any(|it| it.verdict == Judgement::Awaited)
    }

    /// Waiting any longer would not change how it stands.
    pub fn is_judged(&self) -> bool {
        !matches!(self.state, Stage::Ahead | Stage::Waiting) && !self.is_being_read()
    }
}
