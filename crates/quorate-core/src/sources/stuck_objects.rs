use std::collections::BTreeSet;

use super::admission_policies;
use super::events::{self, Notice, Refuser, What};
use super::prelude::*;
use super::system_workloads::is_system_namespace;

pub static STUCK_OBJECTS: Source = Source {
    name: "stuck-objects",
    reads: "On suspicion, up to 12 of the pods and workloads that a recent Event says cannot start, to see if that is still so.",
    via: Via::ApiServer,
    polls: Some("Objects in Events"),
    permissions: &[
        "{apiGroups: [''], resources: [pods], verbs: [get]}",
        "{apiGroups: [apps], resources: [replicasets, daemonsets, statefulsets], verbs: [get]}",
        "{apiGroups: [batch], resources: [jobs], verbs: [get]}",
    ],
    ..Source::DEFAULT
};

/// A controller that keeps failing waits up to 1,000 s between attempts.
const RECENT_SECONDS: f64 = 1_200.0;
const MAX_FOR_ONE_REASON: usize = 4;
const MAX_OBJECTS: usize = 12;

/// A pod that has not started, or a workload that lacks pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stuck {
    pub object: ObjectRef,
    /// The workload that a person would edit, as a subject.
    pub owner: String,
}

impl Kept for Stuck {
    const SOURCE: &'static Source = &STUCK_OBJECTS;
}

impl Stuck {
    pub fn read(id: &ObjectRef, object: &Value) -> Option<Self> {
        let (status, count) = (&object["status"], |pointer: &str| object.pointer(pointer).map_or(0, json::count));
        let is_stuck = match id.kind.as_str() {
            "Pod" => {
                let mut containers =
                    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|it| json::items(&status[it]));
                status["phase"] == "Pending"
                    && status["podIP"].is_null()
                    && containers.all(|it| it["state"]["waiting"].is_object())
            }
            // One whose pods are refused may never get as far as counting its nodes.
            "DaemonSet" => {
                count("/status/currentNumberScheduled") < count("/status/desiredNumberScheduled")
                    || count("/status/observedGeneration") < count("/metadata/generation")
            }
            "Job" => count("/status/active") == 0 && json::items(&status["conditions"]).is_empty(),
            _ => count("/status/replicas") < count("/spec/replicas"),
        };
        let is_stuck = is_stuck && object["metadata"]["deletionTimestamp"].is_null();
        is_stuck.then(|| Self { object: id.clone(), owner: json::workload(&id.kind, object) })
    }
}

/// Whether a rule would care that its object is stuck.
fn matters(facts: &Facts, notice: &Notice) -> bool {
    let kinds = ["Pod", "ReplicaSet", "DaemonSet", "StatefulSet", "Job"];
    kinds.contains(&notice.object.kind.as_str())
        && match &notice.what {
            What::SandboxFailed(_) | What::WebhookFailed { .. } => true,
            What::PodRefused(Refuser::Policy(name)) if admission_policies::recent_change(facts, name).is_some() => true,
            What::PodRefused(_) => {
                notice.object.kind == "DaemonSet" || notice.object.namespace.as_deref().is_some_and(is_system_namespace)
            }
            _ => false,
        }
}

/// The newest few for each reason.
pub fn wanted(facts: &Facts) -> Vec<ObjectRef> {
    let mut notices: Vec<_> = events::recent(facts, RECENT_SECONDS).filter(|it| matters(facts, it)).collect();
    notices.sort_by_key(|notice| std::cmp::Reverse(notice.last));
    let (mut chosen, mut seen): (Vec<&Notice>, _) = (Vec::new(), BTreeSet::new());
    for notice in notices {
        let has_room = chosen.len() < MAX_OBJECTS
            && chosen.iter().filter(|it| it.what == notice.what).count() < MAX_FOR_ONE_REASON;
        chosen.extend((has_room && seen.insert(notice.object.to_string())).then_some(notice));
    }
    let mut objects: Vec<_> = chosen.into_iter().map(|notice| notice.object.clone()).collect();
    objects.sort_by_key(ToString::to_string);
    objects
}

/// Each object that is still stuck, with the last Event that says why.
pub fn with_reasons<'a>(facts: &Facts<'a>) -> impl Iterator<Item = (&'a Stuck, &'a Notice)> + use<'a> {
    let facts = *facts;
    let notices = events::recent(&facts, RECENT_SECONDS).filter(move |it| matters(&facts, it));
    facts.world.all::<Stuck>().filter_map(move |stuck| {
        Some((stuck, notices.clone().filter(|notice| notice.object == stuck.object).max_by_key(|notice| notice.last)?))
    })
}
