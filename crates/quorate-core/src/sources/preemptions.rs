use super::events::{self, Notice, What};
use super::prelude::*;

pub static PREEMPTIONS: Source = Source {
    name: "preemptions",
    reads: "After an Event of preemption: the pod that caused it, and up to 100 Pending pods in each of 3 namespaces.",
    via: Via::ApiServer,
    polls: Some("Preempted pods"),
    permissions: &["{apiGroups: [''], resources: [pods], verbs: [get, list]}"],
    ..Source::DEFAULT
};

const RECENT_SECONDS: f64 = 3_600.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PreemptionParty {
    /// The workload, as a subject.
    pub owner: String,
    /// Otherwise this pod replaces one that was preempted, and has found no node.
    pub is_preemptor: bool,
    pub priority: i64,
    pub class: Option<String>,
}

impl Kept for PreemptionParty {
    const SOURCE: &'static Source = &PREEMPTIONS;
}

impl PreemptionParty {
    pub fn read(pod: &Value, is_preemptor: bool) -> Self {
        let (priority, class) =
            (pod["spec"]["priority"].as_i64().unwrap_or(0), json::text(&pod["spec"]["priorityClassName"]));
        Self { owner: json::workload("Pod", pod), is_preemptor, priority, class }
    }
}

/// The newest first.
pub fn notices<'a>(facts: &Facts<'a>) -> Vec<&'a Notice> {
    let mut all: Vec<_> =
        events::recent(facts, RECENT_SECONDS).filter(|it| matches!(it.what, What::Preempted(_))).collect();
    all.sort_by_key(|notice| std::cmp::Reverse(notice.last));
    all
}
