//! What Nodes and Pods say about their own state.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{items, text, time};
use super::text::clock;
use super::{Time, seconds_between};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeHealth {
    pub created: Option<Time>,
    /// `None` if it is Ready, or has no status.
    pub unready: Option<Box<Unready>>,
    /// The other conditions that mean trouble, such as `DiskPressure`.
    pub pressure: Vec<String>,
    pub system: Option<String>,
    pub kernel: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unready {
    /// The node controller says so, because the kubelet is silent.
    pub is_unknown: bool,
    pub since: Option<Time>,
    pub message: String,
}

/// The container of a pod that is worst off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerFault {
    pub container: String,
    pub restarts: u32,
    pub is_ready: bool,
    /// Why it waits, such as `CrashLoopBackOff`.
    pub waiting: Option<String>,
    pub waiting_message: Option<String>,
    pub exit: Option<Exit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exit {
    pub code: i64,
    pub reason: String,
    pub started: Option<Time>,
    pub at: Option<Time>,
}

/// How a container keeps failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Crash {
    OutOfMemory,
    Exits,
    NoImage,
    CannotStart,
}

/// After a longer run, an exit is a single event and no loop.
const SHORT_RUN_SECONDS: f64 = 120.0;

impl ContainerFault {
    pub fn crash(&self, now: Time) -> Option<Crash> {
        let waiting = self.waiting.as_deref().unwrap_or_default();
        if waiting.contains("Image") {
            return Some(Crash::NoImage);
        } else if waiting.ends_with("Error") {
            return Some(Crash::CannotStart);
        }
        let exit = self.exit.as_ref().filter(|_| self.restarts >= 2)?;
        let ended_within = |seconds| exit.at.is_some_and(|at| seconds_between(at, now) < seconds);
        let is_down = waiting == "CrashLoopBackOff" || (!self.is_ready && ended_within(60.0));
        let was_short =
            exit.started.zip(exit.at).is_none_or(|(from, to)| seconds_between(from, to) < SHORT_RUN_SECONDS);
        match exit.reason == "OOMKilled" {
            true => (is_down || ended_within(600.0)).then_some(Crash::OutOfMemory),
            false => (is_down && was_short).then_some(Crash::Exits),
        }
    }

    pub fn describe(&self, now: Time) -> String {
        let waiting = self.waiting.iter().chain(&self.waiting_message).map(String::as_str).collect::<Vec<_>>();
        let waits = (!waiting.is_empty()).then(|| format!("waits ({})", waiting.join(": ")));
        let exited = self.exit.as_ref().map(|Exit { code, reason, at, .. }| {
            let when = at.map(|at| format!(" at {}", clock(at, now))).unwrap_or_default();
            format!(
                "last exited with code {code} ({reason}){when}, and has {}",
                super::text::count(self.restarts as usize, "restart")
            )
        });
        format!("container {} {}", self.container, waits.into_iter().chain(exited).collect::<Vec<_>>().join("; it "))
    }
}

impl Crash {
    pub fn words(self) -> &'static str {
        match self {
            Self::OutOfMemory => "runs out of memory (OOMKilled)",
            Self::Exits => "is crashing",
            Self::NoImage => "cannot pull its image",
            Self::CannotStart => "cannot start its container",
        }
    }
}

/// The last change to an object, by its `managedFields`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastChange {
    pub at: Time,
    /// The field manager, such as `kubectl-edit`.
    pub by: Option<String>,
}

impl LastChange {
    /// Of the fields at a pointer such as `/f:spec`. Without a record, it is the object's creation.
    pub fn of(object: &Value, pointer: &str) -> Option<Self> {
        let entries =
            items(&object["metadata"]["managedFields"]).iter().filter(|it| it["fieldsV1"].pointer(pointer).is_some());
        let changes = entries.filter_map(|it| Some(Self { at: time(&it["time"])?, by: text(&it["manager"]) }));
        let created = || Some(Self { at: time(&object["metadata"]["creationTimestamp"])?, by: None });
        changes.max_by_key(|change| change.at).or_else(created)
    }

    /// The same, but `None` if the object was edited and its record shows only its creation. An edit that only removes
    /// fields, or scales to 0, leaves no record.
    pub fn if_recorded(object: &Value, pointer: &str) -> Option<Self> {
        let metadata = &object["metadata"];
        let is_edited = metadata["generation"].as_u64() > Some(1);
        Self::of(object, pointer).filter(|it| !is_edited || Some(it.at) > time(&metadata["creationTimestamp"]))
    }

    /// Who made an emergency change and when, from its `quorate/` annotation.
    pub fn of_mark(annotation: &str) -> Option<Self> {
        let mark: Value = annotation.parse().ok()?;
        Some(Self { at: time(&mark["at"])?, by: text(&mark["by"]) })
    }

    /// `at 19:01:10Z by argocd`.
    pub fn describe(&self, now: Time) -> String {
        format!("at {}{}", clock(self.at, now), self.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default())
    }
}
