//! Looks at the few objects that an Event or a taint points to.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use quorate_core::analysis::Facts;
use quorate_core::model::{LastChange, ObjectRef, World, json, seconds_between};
use quorate_core::sources::events::What;
use quorate_core::sources::preemptions::{self, PreemptionParty};
use quorate_core::sources::stuck_objects::{self, Stuck};
use quorate_core::sources::taint_changes::{self, TaintChange};

use super::{Access, Answers, Poll, seconds, slowing};
use crate::kubernetes::encode;

#[derive(Default)]
pub struct StuckObjects {
    is_any_stuck: bool,
}

impl Poll for StuckObjects {
    type Answer = Stuck;
    type Question = Vec<ObjectRef>;

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        Some(stuck_objects::wanted(facts)).filter(|all| !all.is_empty())
    }

    fn pause(&self, _: &Facts, age: Duration) -> Duration {
        slowing(age, seconds(if self.is_any_stuck { 20 } else { 60 }))
    }

    async fn read(&mut self, access: &Access, _: &World, wanted: &Self::Question) -> Answers<Self> {
        let api = access.api()?;
        let objects = try_join_all(wanted.iter().map(|id| api.object(id))).await?;
        let stuck: Vec<_> = wanted.iter().zip(objects).filter_map(|(id, object)| Stuck::read(id, &object?)).collect();
        self.is_any_stuck = !stuck.is_empty();
        Ok(stuck)
    }
}

#[derive(Default)]
pub struct Preemptions;

const MAX_NAMESPACES: usize = 3;

impl Poll for Preemptions {
    type Answer = PreemptionParty;
    /// The last preemptor, and the victims: each with its namespace, and the start of the name that its replacement has too.
    type Question = (Option<ObjectRef>, BTreeSet<(String, String)>);

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        let notices = preemptions::notices(facts);
        let What::Preempted(preemptor) = &notices.first()?.what else { return None };
        let victims = notices
            .iter()
            .take(100)
            .filter_map(|it| Some((it.object.namespace.clone()?, it.object.name.rsplit_once('-')?.0.to_owned())));
        Some((preemptor.clone(), victims.collect()))
    }

    fn pause(&self, _: &Facts, age: Duration) -> Duration {
        slowing(age, seconds(120))
    }

    async fn read(&mut self, access: &Access, _: &World, (preemptor, victims): &Self::Question) -> Answers<Self> {
        let (api, mut parties) = (access.api()?, Vec::new());
        if let Some(pod) = preemptor {
            parties.extend(api.object(pod).await?.map(|pod| PreemptionParty::read(&pod, true)));
        }
        for namespace in
            victims.iter().map(|(namespace, _)| namespace).collect::<BTreeSet<_>>().into_iter().take(MAX_NAMESPACES)
        {
            let list = api
                .json(&format!(
                    "/api/v1/namespaces/{}/pods?limit=100&fieldSelector=spec.nodeName%3D",
                    encode(namespace)
                ))
                .await?
                .unwrap_or_default();
            let waiting = json::items(&list["items"]).iter().filter(|pod| {
                let start =
                    pod["metadata"]["name"].as_str().and_then(|name| name.rsplit_once('-')).unwrap_or_default().0;
                let is_unschedulable = json::condition(pod, "PodScheduled").is_some_and(|it| it["status"] == "False");
                is_unschedulable && victims.contains(&(namespace.clone(), start.into()))
            });
            parties.extend(waiting.map(|pod| PreemptionParty::read(pod, false)));
        }
        Ok(parties)
    }
}

#[derive(Default)]
pub struct TaintChanges;

/// They rewrite a node's whole list of taints for reasons of their own.
const ROUTINE_MANAGERS: [&str; 5] =
    ["kube-controller-manager", "kubelet", "cluster-autoscaler", "karpenter", "cloud-controller"];
/// A taint that comes sooner after the node is part of setting it up.
const SETUP_SECONDS: f64 = 2.0;

impl Poll for TaintChanges {
    type Answer = TaintChange;
    /// Each taint, with its oldest node.
    type Question = Vec<(String, String)>;

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        let all = taint_changes::wide_taints(facts.world).into_iter();
        let oldest = all.filter_map(|(taint, nodes)| {
            Some((taint, nodes.into_iter().min_by_key(|node| node.health.created)?.name.clone()))
        });
        Some(oldest.collect::<Vec<_>>()).filter(|all| !all.is_empty())
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds(3_600)
    }

    async fn read(&mut self, access: &Access, _: &World, taints: &Self::Question) -> Answers<Self> {
        let (api, mut changes) = (access.api()?, Vec::new());
        for (taint, node) in taints {
            let object = api.object(&ObjectRef::node(node)).await?.unwrap_or_default();
            let is_later = |change: &LastChange| {
                json::time(&object["metadata"]["creationTimestamp"])
                    .is_some_and(|at| seconds_between(at, change.at) >= SETUP_SECONDS)
            };
            let is_routine = |change: &LastChange| {
                change.by.as_ref().is_none_or(|by| ROUTINE_MANAGERS.iter().any(|it| by.contains(it)))
            };
            let change = LastChange::of(&object, "/f:spec/f:taints").filter(|it| is_later(it) && !is_routine(it));
            changes.extend(change.map(|change| TaintChange { taint: taint.clone(), change }));
        }
        Ok(changes)
    }
}
