//! What has changed among the objects that can take a cluster down.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{BoxFuture, FutureExt};
use futures::{StreamExt, stream};
use quorate_core::analysis::changes::in_order;
use quorate_core::model::{ChangeKind, ChangeReport, Failure, ObjectRef, PastChange, Problem, Time, json};
use quorate_core::sources::system_workloads::is_system_namespace;

use super::kinds::{self, Kind};
use super::lives::{self, Calendar, Life};
use super::{MAX_CONCURRENT, deleted, edits, extras, past};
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
/// The objects whose old values are read. Each takes a few requests.
const MAX_DETAILED: usize = 40;
const MAX_EDITS_OF_ONE: usize = 3;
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

/// The time of its last edit, at the earliest. `None` if there is no sign of one.
fn edited_at(life: &Life, calendar: &Calendar) -> Option<Time> {
    let created = life.created.as_ref().map(|it| it.at);
    let recorded = life.writes.iter().map(|it| it.at).filter(|at| Some(*at) > created).max();
    let mut pairs = life.versions.values().zip(life.versions.iter().skip(1));
    let is_edit = |(old, (_, new)): &(&lives::Version, (&i64, &lives::Version))| {
        // Without a generation, any write may be an edit. Nodes have too many writes of their status for that.
        old.generation != new.generation || (new.generation.is_none() && life.object.kind != "Node")
    };
    let unrecorded = pairs.by_ref().filter(is_edit).last().map(|(_, (revision, _))| *revision);
    let unrecorded = unrecorded.max(life.lost_labels().map(|(revision, _)| revision));
    recorded.max(unrecorded.and_then(|revision| calendar.not_before(revision)))
}

/// What the metadata alone says.
fn outline(life: &Life, calendar: &Calendar) -> Option<PastChange> {
    let created = life.created.as_ref().map(|it| it.at);
    let write = life.writes.iter().filter(|it| Some(it.at) > created).max_by_key(|it| it.at);
    let recorded = write.map(|it| PastChange { by: it.by.clone(), ..edits::edited(&life.object, it.at, Vec::new()) });
    let unrecorded = life.lost_labels().and_then(|(revision, fields)| {
        Some(PastChange { time_inferred: true, ..edits::edited(&life.object, calendar.not_before(revision)?, fields) })
    });
    let newest = recorded.into_iter().chain(unrecorded).max_by_key(|it| it.time);
    newest.map(|it| PastChange { revision: life.revision(), ..it })
}

async fn edits_of(api: &Api, life: &Life, since: Time, calendar: &Calendar) -> Vec<PastChange> {
    let (object, mut found) = (&life.object, Vec::new());
    let Ok((Some(current), _)) = past::object_now(api, object).await else {
        return outline(life, calendar).into_iter().collect();
    };
    let mut version = current.clone();
    for i in 0..MAX_EDITS_OF_ONE {
        let edit = match edits::last_edit(api, object, &version).await {
            Ok(Some(edit)) => edit,
            Ok(None) => return found,
            Err(_) => break,
        };
        if !edit.is_routine() {
            let mut change = edit.to_change(api, object).await;
            change.time = change
                .time
                .max(calendar.not_before(edit.revision).filter(|_| change.time_inferred).unwrap_or_default());
            // Only the last edit can be taken back.
            change.way_back.take_if(|_| i > 0);
            let is_last = change.time < since;
            found.push(change);
            if is_last {
                return found;
            }
        }
        version = edit.before;
    }
    if found.is_empty() {
        let known = edits::from_records(api, object, &current).await.into_iter().chain(outline(life, calendar));
        found.extend(known.max_by_key(|it| (it.time, !it.fields.is_empty(), it.way_back.is_some())));
    }
    found
}

/// Nodes that were edited alike are told apart by their metadata, and only one of each group is read.
async fn edits_of_group(api: &Api, group: Vec<&Life>, since: Time, calendar: &Calendar) -> Vec<PastChange> {
    let others: Vec<_> = group[1..].iter().map(|it| it.object.to_string()).collect();
    let mut found = edits_of(api, group[0], since, calendar).await;
    if !others.is_empty() {
        found.truncate(1);
        found.iter_mut().for_each(|it| (it.others, it.way_back) = (others.clone(), None));
    }
    found
}

fn deletion(life: &Life, calendar: &Calendar) -> Option<PastChange> {
    let (recorded, revision) = (life.deleting_since(), life.deleted_at.unwrap_or(life.seen_at));
    (life.is_gone || recorded.is_some()).then_some(())?;
    Some(PastChange {
        time: recorded.or(calendar.not_before(revision))?,
        time_inferred: recorded.is_none(),
        subject: life.object.to_string(),
        kind: ChangeKind::Deleted,
        what: if life.is_gone { "deleted" } else { "being deleted" }.into(),
        revision,
        ..PastChange::default()
    })
}

async fn detailed_deletion(api: &Api, life: &Life, mut change: PastChange) -> Vec<PastChange> {
    if let Ok(alive) = deleted::last_alive(api, life).await {
        change.time = change.time.max(alive.deleted.unwrap_or_default());
        change.way_back = Some(vec!["undelete".into(), change.subject.clone()]);
    }
    vec![change]
}

fn creation(life: &Life) -> Option<PastChange> {
    let is_node = life.object.kind == "Node";
    let created = life.created.clone().filter(|it| is_node || (it.by.is_some() && !edits::is_routine(it)))?;
    let change = PastChange { revision: *life.versions.keys().next()?, ..edits::creation(&life.object, created) };
    Some(if is_node { PastChange { what: "joined".into(), by: None, ..change } } else { change })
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
    let calendar = &calendar.settled();
    let mut all: Vec<_> = lives.iter().filter_map(creation).collect();
    // Each with its time, what the metadata says, and the reading that would say more.
    let mut leads: Vec<(Time, Vec<PastChange>, BoxFuture<Vec<PastChange>>)> = Vec::new();
    let mut groups: BTreeMap<_, Vec<&Life>> = BTreeMap::new();
    for life in &lives {
        if let Some(change) = deletion(life, calendar) {
            leads.push((change.time, vec![change.clone()], detailed_deletion(api, life, change).boxed()));
        } else if edited_at(life, calendar).is_some_and(|at| at >= since) {
            let alike = outline(life, calendar).filter(|_| life.object.kind == "Node");
            let key = alike.map(|it| (it.by, it.fields, it.time.as_second() / 60)).ok_or(&life.uid);
            groups.entry(key).or_default().push(life);
        }
    }
    for mut group in groups.into_values() {
        group.sort_by_key(|it| &it.object.name);
        let time = edited_at(group[0], calendar).unwrap_or_default();
        let outlines = group.iter().filter_map(|life| outline(life, calendar)).collect();
        leads.push((time, outlines, edits_of_group(api, group, since, calendar).boxed()));
    }
    leads.retain(|(time, ..)| *time >= since);
    leads.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
    all.extend(leads.drain(MAX_DETAILED.min(leads.len())..).flat_map(|(_, outlines, _)| outlines));
    let readings: Vec<_> = leads.into_iter().map(|(.., reading)| reading).collect();
    let (detailed, extras, history_since) = tokio::join!(
        stream::iter(readings).buffer_unordered(MAX_CONCURRENT).concat(),
        extras::read(api, question, &namespaces, &mut report.unread),
        past::time_of(api, oldest),
    );
    all.extend(detailed);
    extras::merge(&mut all, extras);
    all.retain(|it| it.time >= since);
    report.changes = in_order(all);
    extras::add_kubelet_versions(api, &mut report.changes).await;
    report.unread.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(ChangeReport { history_since, ..report })
}
