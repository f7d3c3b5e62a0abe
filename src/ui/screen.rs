//! What the console can show.

use std::sync::Arc;

use quorate_backends::listing::Listed;
use quorate_core::model::{Failure, LogLine, LogOrigin, ObjectRef, Offer, Overrides, Plan, Proposal};

use crate::config::commands::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pane {
    Bgp,
    Selectors,
    Etcd,
    Logs,
    Ops,
    Balancers,
    ControlPlane,
    Nodes,
}

/// Screens name their subject rather than a row number, so that a list that moves cannot change what is shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Screen {
    Pane(Pane),
    Findings,
    Finding(String),
    Unchecked(String),
    /// By its ID.
    Silence(String),
    Node(String),
    /// A Calico selector that the user typed.
    Tried(String),
    /// A selector in the cluster, by its key.
    Matches(String),
    Timeline,
    /// What the user typed, and the change that it means.
    WhatIf(Option<(String, Proposal)>),
    /// A finding of the forecast.
    Foreseen(String),
    Member(String),
    Lines(Vec<Arc<LogLine>>),
    Yaml(ObjectRef),
    Describe(ObjectRef),
    Previous(Arc<LogOrigin>),
    /// With a namespace, or else those of the system.
    Listing(Listed, Option<String>),
    PodLog(ObjectRef),
    /// An EtcdOpsRequest, by its key.
    Request(String),
    /// A Service of type LoadBalancer, by its key.
    Service(String),
    /// With what was offered when it opened.
    Actions(Vec<Offer>),
    /// No page, but the prompt with these words in it.
    Typing(String),
    /// The words that ask for an action.
    Plan(Vec<String>),
    Run,
    Journal,
    PastRun(String),
    /// Against the snapshot at this path.
    Diff(String),
    /// A title and its text.
    Text(&'static str, String),
    Guides(Vec<GuideEntry>),
    /// No page, but the opening of the walkthrough with this name and these inputs.
    Opening(Vec<String>),
    Guide,
    Recording,
    /// The lines as they were copied.
    Handover(Vec<String>),
    Contexts(Vec<[String; 3]>),
    /// No page, but the way to the context with this name.
    SwitchContext(String),
    /// With the keys of the screen that it was opened from.
    Help(Vec<(Command, &'static str)>),
    Trace,
}

/// A walkthrough's name and title, and the words to type if it cannot open without inputs.
pub type GuideEntry = (String, String, Option<String>);

/// A plan on a page, or at the confirmation prompt, where nothing can replace it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Planning {
    pub plan: Option<Result<Arc<Plan>, Failure>>,
    pub overrides: Overrides,
    pub step_timeout: u64,
    pub is_dry_run: bool,
}

impl Planning {
    pub fn ready(&self) -> Option<&Arc<Plan>> {
        self.plan.as_ref()?.as_ref().ok()
    }
}
