//! What has changed since a snapshot, the changes that matter first.

pub mod restore;
mod weight;
pub mod worlds;

use std::collections::BTreeMap;

use serde::Serialize;

pub use restore::Loss;
use weight::Networks;

use crate::model::text::{count, date_time, names, number};
use crate::model::{
    Comparison, Failure, FieldChange, ObjectChange, ObjectRef, Problem, Severity, Time, Unchecked, Verb, Version, World,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Side {
    pub name: String,
    /// As in `objects_from`.
    pub source: &'static str,
    pub revision: Option<i64>,
    pub as_of: Option<Time>,
    pub version: Option<String>,
    pub kube_system_uid: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub severity: Severity,
    pub verb: Verb,
    pub summary: String,
    /// Why it matters.
    pub effect: Option<String>,
    pub objects: Vec<String>,
    pub fields: Vec<FieldChange>,
    pub routine: bool,
    #[serde(skip)]
    pub first: Option<ObjectRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diff {
    pub before: Side,
    pub after: Side,
    pub warnings: Vec<String>,
    pub changes: Vec<Difference>,
    /// What putting `before` in the place of `after` would do.
    pub restore: Vec<Loss>,
    pub unchecked: Vec<Unchecked>,
}

impl Side {
    pub fn describe(&self) -> String {
        let facts = [
            self.version.clone(),
            self.revision.map(|revision| format!("revision {}", number(revision as usize))),
            self.as_of.map(date_time),
            (!["snapshot", "recording"].contains(&self.source))
                .then(|| format!("read from {}", self.source.replace("api-", "the API "))),
        ];
        format!("{} ({})", self.name, facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// If more of one kind were made or deleted, they are listed as one change.
const MAX_LISTED_SINGLY: usize = 20;

fn short_names(group: &[&ObjectChange]) -> String {
    let short = |it: &&ObjectChange| it.object.to_string().split_once('/').map(|(_, name)| name.to_owned());
    names(group.iter().filter_map(short), 4)
}

fn differences(networks: &Networks, changes: &[ObjectChange]) -> Vec<Difference> {
    // One label leaving three nodes is one change.
    let mut on_nodes: BTreeMap<&FieldChange, Vec<&ObjectChange>> = BTreeMap::new();
    let mut by_kind: BTreeMap<(&str, Verb, bool), Vec<&ObjectChange>> = BTreeMap::new();
    for change in changes {
        let is_node = change.object == ObjectRef::node(&change.object.name);
        change.fields.iter().filter(|_| is_node).for_each(|field| on_nodes.entry(field).or_default().push(change));
        if !is_node || change.verb != Verb::Changed || change.fields.is_empty() {
            by_kind.entry((&change.object.kind, change.verb, change.routine)).or_default().push(change);
        }
    }
    let mut all = Vec::new();
    for (field, nodes) in on_nodes {
        let what = match (field.path[0].as_str(), &field.before, &field.after) {
            ("metadata", _, None) => "left",
            ("metadata", None, _) => "was added to",
            _ => "changed on",
        };
        let summary = format!("Node {} {what} {}", field.name(), short_names(&nodes));
        all.push(networks.difference(Verb::Changed, summary, &nodes, Some(field)));
    }
    for ((kind, verb, routine), group) in by_kind {
        let single =
            |it: &&ObjectChange| networks.difference(verb, format!("{} was {}", it.object, verb.word()), &[it], None);
        let is_many = verb != Verb::Changed && (kind == "Node" || group.len() > MAX_LISTED_SINGLY);
        if group.len() > 1 && (routine || is_many) {
            let summary =
                format!("{} {kind} objects were {}: {}", number(group.len()), verb.word(), short_names(&group));
            all.push(networks.difference(verb, summary, &group, None));
        } else {
            all.extend(group.iter().map(single));
        }
    }
    all.sort_by_key(|it| (it.severity, it.routine, it.verb));
    all
}

impl Diff {
    pub fn of([before, after]: [Side; 2], worlds: [&World; 2], comparison: &Comparison) -> Self {
        let mut changes = differences(&Networks::of(worlds[0], worlds[1]), &comparison.changes);
        let versions = before.version.as_ref().zip(after.version.as_ref());
        let versions = versions.filter(|(from, to)| Version::parse(from) != Version::parse(to));
        if let Some((from, to)) = versions {
            let summary = format!("Kubernetes went from {from} to {to}");
            let (severity, verb, objects, fields) = (Severity::Warning, Verb::Changed, Vec::new(), Vec::new());
            let upgrade =
                Difference { severity, verb, summary, effect: None, objects, fields, routine: false, first: None };
            changes.insert(changes.partition_point(|it| it.severity == Severity::Critical), upgrade);
        }
        let is_other = before.kube_system_uid.as_ref().zip(after.kube_system_uid.as_ref()).is_some_and(|(a, b)| a != b);
        let is_reversed = before.revision.zip(after.revision).is_some_and(|(before, after)| before > after);
        let is_stale = worlds.iter().flat_map(|it| &it.snapshot).any(|it| it.possibly_stale);
        let is_unproven = worlds.iter().flat_map(|it| &it.snapshot).any(|it| !it.proven);
        let warnings = [
            (is_other, "These are two different clusters: their kube-system UIDs differ."),
            (
                is_reversed && !is_other,
                "The first has the higher revision: it is the newer, or etcd was restored since.",
            ),
            (is_stale, "A snapshot was saved without quorum, so it is possibly stale."),
            (is_unproven, "A snapshot has no digest, so its integrity is unproven."),
            (worlds[1].fallback_may_lag(), "etcd has no quorum, so the live side may lack the last writes."),
        ];
        let lag = worlds[1].fallback_may_lag().then(|| {
            let why = "the etcd member that was read has no quorum";
            ("The last writes".to_owned(), Failure::new(Problem::NoData, why, "Compare again when etcd has quorum."))
        });
        let is_recorded = worlds.iter().any(|it| it.is_recorded);
        Self {
            warnings: warnings.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.into()).collect(),
            restore: if is_recorded { Vec::new() } else { restore::losses(&comparison.changes, versions) },
            unchecked: Unchecked::grouped(
                comparison.unread.iter().chain(&lag).map(|(name, why)| (name.as_str(), why)),
                4,
            ),
            before,
            after,
            changes,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.unchecked.iter().all(|gap| gap.problem.is_absence())
    }

    pub fn headline(&self) -> String {
        let mattering = self.changes.iter().filter(|it| it.severity < Severity::Info).count();
        let among = if self.is_whole() { "" } else { " in what could be read" };
        match (self.changes.len(), mattering) {
            (0, _) => format!("nothing has changed{among}"),
            (all, 0) => format!("{}{among}", count(all, "change")),
            (all, 1) => format!("{}{among}; 1 matters", count(all, "change")),
            (all, _) => format!("{}{among}; {} matter", count(all, "change"), number(mattering)),
        }
    }
}
