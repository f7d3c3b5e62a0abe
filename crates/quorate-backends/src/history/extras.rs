//! The changes that leave their trace elsewhere than in the object: in Events, and in Helm's release records.

use futures::future::join_all;
use quorate_core::model::{ChangeKind, Failure, ObjectRef, PastChange, Problem, json, seconds_between};
use serde_json::Value;

use super::changes::{Namespaces, Question};
use super::past::revision_of;
use crate::kubernetes::Api;
use crate::kubernetes::list::{METADATA_ONLY, pages};

const NODE_EVENTS: &str =
    "/api/v1/namespaces/default/events?fieldSelector=involvedObject.kind%3DNode,reason!%3DRegisteredNode";
const HELM_RELEASES: &str = "/api/v1/secrets?labelSelector=owner%3Dhelm";
const KUBELET_STARTED: &str = "kubelet started";
/// A new node's kubelet starts within this long of its joining.
const JOIN_SECONDS: f64 = 120.0;
const MAX_VERSIONS_READ: usize = 8;

fn of_event(event: &Value) -> Option<PastChange> {
    let (kind, what) = match event["reason"].as_str()? {
        "Starting" if event["source"]["component"] == "kubelet" => (ChangeKind::Edited, KUBELET_STARTED),
        "Rebooted" => (ChangeKind::Edited, "rebooted"),
        "RemovingNode" => (ChangeKind::Deleted, "deleted"),
        _ => return None,
    };
    let (time, subject) =
        (json::time(&event["lastTimestamp"])?, format!("Node/{}", json::text(&event["involvedObject"]["name"])?));
    Some(PastChange { time, subject, kind, what: what.into(), revision: revision_of(event), ..PastChange::default() })
}

fn of_release(secret: &Value, namespaces: &Namespaces) -> Option<PastChange> {
    let metadata = &secret["metadata"];
    let namespace = json::text(&metadata["namespace"]).filter(|it| namespaces.counts(it))?;
    let [name, version, status] = ["name", "version", "status"].map(|key| json::text(&metadata["labels"][key]));
    Some(PastChange {
        time: json::time(&metadata["creationTimestamp"])?,
        subject: format!("Release/{namespace}/{}", name?),
        what: format!("Helm revision {}, {}", version?, status?),
        by: Some("helm".into()),
        ..PastChange::default()
    })
}

pub async fn read(
    api: &Api,
    question: &Question,
    namespaces: &Namespaces,
    unread: &mut Vec<(String, Failure)>,
) -> Vec<PastChange> {
    let mut found = Vec::new();
    let events = pages(api, NODE_EVENTS, Api::JSON, |event| found.extend(of_event(&event))).await;
    unread.extend(events.err().map(|why| ("events".into(), why)));
    if question.helm_releases {
        let releases = pages(api, HELM_RELEASES, METADATA_ONLY, |it| found.extend(of_release(&it, namespaces))).await;
        // Few may list Secrets, and what a release changed shows in its objects anyway.
        let optional = |why: Failure| Failure { problem: Problem::NotConfigured, ..why };
        unread.extend(releases.err().map(|why| ("Helm releases".into(), optional(why))));
    }
    found
}

/// Adds those that say something new.
pub fn merge(all: &mut Vec<PastChange>, mut extras: Vec<PastChange>) {
    let joins_and_deletions = all.iter().filter(|it| it.kind != ChangeKind::Edited);
    let known: std::collections::BTreeMap<_, _> = joins_and_deletions.map(|it| (&it.subject, it.time)).collect();
    extras.retain(|it| known.get(&it.subject).is_none_or(|at| seconds_between(*at, it.time).abs() > JOIN_SECONDS));
    all.extend(extras);
}

/// Of the first node of each batch.
pub async fn add_kubelet_versions(api: &Api, all: &mut [PastChange]) {
    let is_start = |it: &&mut PastChange| {
        it.what == KUBELET_STARTED || (it.kind == ChangeKind::Created && it.subject.starts_with("Node/"))
    };
    let add = |change: &mut PastChange| {
        let node = ObjectRef::of_subject(&change.subject).unwrap_or_default();
        async move { json::text(&api.object(&node).await.ok()??["status"]["nodeInfo"]["kubeletVersion"]) }
    };
    let mut starts: Vec<_> = all.iter_mut().filter(is_start).take(MAX_VERSIONS_READ).collect();
    let versions = join_all(starts.iter_mut().map(|it| add(it)).collect::<Vec<_>>()).await;
    for (change, version) in starts.into_iter().zip(versions) {
        change.what.extend(version.map(|version| format!("; it runs {version}")));
    }
}
