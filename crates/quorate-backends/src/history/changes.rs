//! What has changed among the objects that can take a cluster down.

use std::collections::BTreeSet;

use futures::future::{BoxFuture, FutureExt};
use futures::{StreamExt, stream};
use quorate_core::analysis::changes::in_order;
use quorate_core::model::{ChangeReport, Failure, ObjectRef, Problem, Time, json};
use quorate_core::sources::system_workloads::is_system_namespace;

use super::kinds::{self, Kind};
use super::lives::{self, Calendar, Life};
use super::{MAX_CONCURRENT, extras, leads, past};
use crate::kubernetes::Api;

/// By group. Those in a namespace count only in a system namespace, except for DaemonSets, which run on every node.
const KINDS: [(&str, &[&str]); 11] = [
    ("", &["nodes", "namespaces", "configmaps", "services", "serviceaccounts", "resourcequotas", "limitranges"]),
    ("apps", &["daemonsets", "deployments", "statefulsets"]),
    (
        "admissionregistration.k8s.io",
        &[
            "validatingwebhookconfigurations",
            "mutatingwebhookconfigurations",
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
        ],
    ),
    ("rbac.authorization.k8s.io", &["clusterroles", "clusterrolebindings", "roles", "rolebindings"]),
    ("apiextensions.k8s.io", &["customresourcedefinitions"]),
    ("apiregistration.k8s.io", &["apiservices"]),
    ("flowcontrol.apiserver.k8s.io", &["flowschemas", "prioritylevelconfigurations"]),
    ("scheduling.k8s.io", &["priorityclasses"]),
    ("networking.k8s.io", &["networkpolicies"]),
    (
        "crd.projectcalico.org",
        &["bgppeers", "bgpconfigurations", "bgpfilters", "ippools", "felixconfigurations", "globalnetworkpolicies"],
    ),
    ("cilium.io", &["ciliumclusterwidenetworkpolicies"]),
];
/// An object that is written this often, and counts no generations, is a heartbeat.
const HEARTBEAT_VERSIONS: usize = 10;
const HEARTBEAT_ENDINGS: [&str; 4] = ["-status", "-lock", "-leader", "-election"];

#[derive(Clone, Default)]
pub struct Question {
    pub since: Time,
    /// Applications' namespaces too.
    pub all_namespaces: bool,
    /// They are in Secrets, so only their metadata is read, and only when a user asks.
    pub helm_releases: bool,
}

/// Whose objects count.
pub(super) struct Namespaces {
    all: bool,
    /// Those of the backends of webhooks and aggregated APIs.
    backends: BTreeSet<String>,
}

impl Namespaces {
    async fn read(api: &Api, all: bool) -> Self {
        let list = |api_version, kind| async move { api.list(&ObjectRef::of(api_version, kind, None, ""), None).await };
        let (validating, mutating, apis) = tokio::join!(
            list("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
            list("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
            list("apiregistration.k8s.io/v1", "APIService"),
        );
        // A kind that cannot be read is reported where it is read for its own changes.
        let objects: Vec<_> = [validating, mutating, apis].into_iter().flatten().flatten().collect();
        let clients = objects
            .iter()
            .flat_map(|it| json::items(&it["webhooks"]).iter().map(|hook| &hook["clientConfig"]).chain([&it["spec"]]));
        Self { all, backends: clients.filter_map(|it| json::text(&it["service"]["namespace"])).collect() }
    }

    pub(super) fn counts(&self, namespace: &str) -> bool {
        self.all || is_system_namespace(namespace) || self.backends.contains(namespace)
    }

    fn has(&self, life: &Life) -> bool {
        let ObjectRef { kind, namespace, name, .. } = &life.object;
        match (kind.as_str(), namespace) {
            ("Namespace", _) => self.counts(name) || life.is_gone || life.deleting_since().is_some(),
            ("DaemonSet", _) | (_, None) => true,
            (_, Some(namespace)) => self.counts(namespace),
        }
    }
}

async fn lives_of(api: &Api, kind: &Kind, oldest: i64, all_namespaces: bool) -> (Vec<Life>, Option<Failure>) {
    // Only the cache is asked about every namespace. A list of the past may have to be read from etcd.
    let system = kind.object(Some("kube-system"), "");
    match lives::read(api, kind, &kind.all, oldest, if all_namespaces { &kind.all } else { &system }).await {
        Ok(lives) => (lives, None),
        Err(why) if why.problem == Problem::NotInstalled => (Vec::new(), None),
        Err(why) if why.problem == Problem::Forbidden && kind.is_namespaced => {
            (lives::read(api, kind, &system, oldest, &system).await.unwrap_or_default(), Some(why))
        }
        Err(why) => (Vec::new(), Some(why)),
    }
}

fn is_heartbeat(life: &Life) -> bool {
    life.object.kind == "ConfigMap"
        && (life.versions.len() >= HEARTBEAT_VERSIONS
            || HEARTBEAT_ENDINGS.iter().any(|it| life.object.name.ends_with(it)))
}

pub fn read<'a>(api: &'a Api, question: &'a Question) -> BoxFuture<'a, Result<ChangeReport, Failure>> {
    sweep(api, question).boxed()
}

async fn sweep(api: &Api, question: &Question) -> Result<ChangeReport, Failure> {
    let (since, mut report) = (question.since, ChangeReport::default());
    let (kinds, oldest, namespaces) = tokio::join!(
        kinds::served(api, |group| KINDS.iter().any(|(own, _)| *own == group)),
        past::oldest_revision(api),
        Namespaces::read(api, question.all_namespaces),
    );
    let (mut kinds, oldest) = (kinds?, oldest?);
    kinds.retain(|it| {
        KINDS.iter().any(|(group, plurals)| *group == it.all.group() && plurals.contains(&it.all.plural.as_str()))
    });
    // They take the longest.
    kinds.sort_by_key(|it| it.all.kind != "Node");
    let reads: Vec<_> = kinds
        .iter()
        .map(|kind| async move { (kind, lives_of(api, kind, oldest, question.all_namespaces).await) })
        .collect();
    let (mut reads, mut calendar, mut lives) =
        (stream::iter(reads).buffer_unordered(MAX_CONCURRENT), Calendar::default(), Vec::new());
    while let Some((kind, (own, failure))) = reads.next().await {
        own.iter().for_each(|life| calendar.note(life));
        lives.extend(own.into_iter().filter(|it| namespaces.has(it) && !is_heartbeat(it) && !it.is_automatic()));
        report.unread.extend(failure.map(|why| (kind.all.plural.clone(), why)));
    }
    let calendar = calendar.settled();
    let (mut all, extras, history_since, last_renewal) = tokio::join!(
        leads::follow(api, &lives, since, oldest, &calendar),
        extras::read(api, question, &namespaces, &mut report.unread),
        past::time_of(api, oldest),
        past::time_of(api, past::FROM_CACHE),
    );
    extras::merge(&mut all, extras);
    // Without Leases to date it by, a change in etcd's history may be much later than its inferred time.
    all.retain(|it| it.time >= since || (it.time_inferred && it.revision > oldest && last_renewal.is_none()));
    report.changes = in_order(all);
    extras::add_kubelet_versions(api, &mut report.changes).await;
    report.unread.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(ChangeReport { history_since, ..report })
}
