//! What has changed since a snapshot, the changes that matter first.

mod restore;

use std::collections::BTreeMap;

use serde::Serialize;

pub use restore::Loss;

use super::cause::{Cause, Suspect};
use super::network::{Network, needed_routes_missing};
use super::selector_uses::SelectorUse;
use crate::model::text::{count, names, number};
use crate::model::{
    Changed, Comparison, Event, Failure, FieldChange, ObjectChange, ObjectRef, Problem, Severity, Time, Unchecked,
    Update, Verb, Watched, World,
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
            self.as_of.map(|at| at.strftime("%F %TZ").to_string()),
            (self.source != "snapshot").then(|| format!("live, from {}", self.source.replace("api-", "the API "))),
        ];
        format!("{} ({})", self.name, facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// The two networks, the later one as if we had watched it come about.
struct Scene {
    before: Network,
    after: Network,
    routes_lost: usize,
}

impl Scene {
    fn of(before: &World, after: &World) -> Self {
        fn listed<T: Clone>(kind: &Watched<T>) -> Update<T> {
            let unknown = || Failure::new(Problem::NotInstalled, "", "");
            match kind.value {
                Some(_) => Update::Listed(kind.iter().map(|it| T::clone(it)).collect()),
                None => Update::Failed(unknown()),
            }
        }
        let mut merged = World { inventory: after.inventory.clone(), ..before.clone() };
        for event in [
            Event::Nodes(listed(&after.nodes)),
            Event::BgpPeers(listed(&after.bgp_peers)),
            Event::BgpConfigs(listed(&after.bgp_configs)),
            Event::IpPools(listed(&after.ip_pools)),
        ] {
            merged.apply(event, before.nodes.at.unwrap_or_default());
        }
        let (before, after) = (Network::of(before), Network::of(&merged));
        let routes_lost = needed_routes_missing(&after.planes).saturating_sub(needed_routes_missing(&before.planes));
        Self { before, after, routes_lost }
    }

    fn uses(&self) -> impl Iterator<Item = &SelectorUse> {
        self.before.selectors.iter().chain(&self.after.selectors)
    }

    /// Whether undoing it brings routes back.
    fn cost_routes(&self, object: &ObjectRef, field: Option<&FieldChange>) -> bool {
        let Some(Cause::Seen { suspect, changes }) = self.after.cause.as_ref().filter(|_| self.routes_lost > 0) else {
            return false;
        };
        let is_calico = |kind: &str| object.kind == kind && object.group().ends_with("projectcalico.org");
        let is_named = changes.iter().any(|change| match &change.what {
            Changed::Node(edit) => *object == ObjectRef::node(&edit.name),
            Changed::BgpPeer(edit) => is_calico("BGPPeer") && object.name == edit.name,
            Changed::BgpConfig(edit) => is_calico("BGPConfiguration") && object.name == edit.name,
            Changed::Version { .. } => false,
        });
        let annotation = field.and_then(|field| field.key_in("annotations")).unwrap_or_default();
        is_named
            && match suspect {
                Suspect::Label { key, .. } => {
                    field.and_then(|it| it.key_in("labels")) == Some(key) || annotation == "projectcalico.org/labels"
                }
                Suspect::NodeSettings => {
                    annotation.ends_with("/RouteReflectorClusterID") || annotation.ends_with("/ASNumber")
                }
                _ => field.is_none(),
            }
    }

    fn weigh(&self, objects: &[&ObjectRef], field: Option<&FieldChange>, verb: Verb) -> (Severity, Option<String>) {
        let label = field.and_then(|field| field.key_in("labels"));
        let mut readers: Vec<_> =
            self.uses().filter(|it| label.is_some_and(|key| it.reads(key))).map(|it| it.object().to_string()).collect();
        readers.sort();
        readers.dedup();
        let verb_form = if readers.len() == 1 { "selects" } else { "select" };
        let readers = (!readers.is_empty()).then(|| format!("{} {verb_form} by it", names(&readers, 3)));
        if objects.iter().any(|object| self.cost_routes(object, field)) {
            let lost = format!("It costs {}", count(self.routes_lost, "pod route"));
            return (Severity::Critical, Some(readers.map_or(lost.clone(), |readers| format!("{lost}: {readers}"))));
        }
        let Some(object) = objects.first() else { return (Severity::Info, None) };
        let is_calico_setting =
            field.and_then(|it| it.key_in("annotations")).is_some_and(|key| key.starts_with("projectcalico.org/"));
        let is_network =
            ["projectcalico.org", "cilium.io", "metallb.io", "tigera.io"].iter().any(|it| object.group().ends_with(it));
        let effect = match (object.kind.as_str(), field) {
            _ if readers.is_some() => readers,
            ("Node", Some(field)) if field.path.get(1).is_some_and(|it| it == "taints") => {
                Some("It decides where pods may run".into())
            }
            ("Node", None) if verb != Verb::Created => Some("Its pods and routes went with it".into()),
            _ if is_network || is_calico_setting => Some("It configures the pod network".into()),
            (kind, _) if kind.ends_with("WebhookConfiguration") => Some("It can block every write".into()),
            ("Namespace" | "CustomResourceDefinition", _) if verb <= Verb::Replaced => {
                Some("Its objects went with it".into())
            }
            ("PersistentVolume" | "PersistentVolumeClaim", _) if verb <= Verb::Replaced => {
                Some("Its data may be gone".into())
            }
            _ => None,
        };
        (if effect.is_some() { Severity::Warning } else { Severity::Info }, effect)
    }

    fn difference(
        &self,
        verb: Verb,
        summary: String,
        group: &[&ObjectChange],
        field: Option<&FieldChange>,
    ) -> Difference {
        let (objects, routine) =
            (group.iter().map(|it| &it.object).collect::<Vec<_>>(), group.iter().all(|it| it.routine));
        let (severity, effect) = if routine { (Severity::Info, None) } else { self.weigh(&objects, field, verb) };
        let fields = match (field, group) {
            (Some(field), _) => vec![field.clone()],
            (None, [only]) => only.fields.clone(),
            (None, _) => Vec::new(),
        };
        let first = objects.first().map(|it| ObjectRef::clone(it));
        Difference {
            severity,
            verb,
            summary,
            effect,
            objects: objects.iter().map(ToString::to_string).collect(),
            fields,
            routine,
            first,
        }
    }
}

/// More of one kind and verb than this are told as one, unless they matter.
const MOST_TOLD_SINGLY: usize = 20;

fn short_names(group: &[&ObjectChange]) -> String {
    let short = |it: &&ObjectChange| it.object.to_string().split_once('/').map(|(_, name)| name.to_owned());
    names(&group.iter().filter_map(short).collect::<Vec<_>>(), 4)
}

fn differences(scene: &Scene, changes: &[ObjectChange]) -> Vec<Difference> {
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
        let summary = match (&field.before, &field.after) {
            (_, None) => format!("{} left {}", field.name(), short_names(&nodes)),
            (None, _) => format!("{} was added to {}", field.name(), short_names(&nodes)),
            _ => format!("{} changed on {}", field.name(), short_names(&nodes)),
        };
        all.push(scene.difference(Verb::Changed, format!("Node {summary}"), &nodes, Some(field)));
    }
    for ((kind, verb, routine), group) in by_kind {
        let single =
            |it: &&ObjectChange| scene.difference(verb, format!("{} was {}", it.object, verb.word()), &[it], None);
        if group.len() > 1 && (routine || kind == "Node" || group.len() > MOST_TOLD_SINGLY) {
            let summary =
                format!("{} {kind} objects were {}: {}", number(group.len()), verb.word(), short_names(&group));
            all.push(scene.difference(verb, summary, &group, None));
        } else {
            all.extend(group.iter().map(single));
        }
    }
    all.sort_by_key(|it| (it.severity, it.routine, it.verb));
    all
}

impl Diff {
    pub fn of([before, after]: [Side; 2], worlds: [&World; 2], comparison: &Comparison) -> Self {
        let mut changes = differences(&Scene::of(worlds[0], worlds[1]), &comparison.changes);
        let versions = before.version.as_ref().zip(after.version.as_ref());
        let versions =
            versions.filter(|(from, to)| crate::model::Version::parse(from) != crate::model::Version::parse(to));
        if let Some((from, to)) = versions {
            let summary = format!("Kubernetes went from {from} to {to}");
            let (severity, verb, objects, fields) = (Severity::Warning, Verb::Changed, Vec::new(), Vec::new());
            let upgrade =
                Difference { severity, verb, summary, effect: None, objects, fields, routine: false, first: None };
            changes.insert(changes.partition_point(|it| it.severity == Severity::Critical), upgrade);
        }
        let is_other = before.kube_system_uid.as_ref().zip(after.kube_system_uid.as_ref()).is_some_and(|(a, b)| a != b);
        let is_reversed = before.revision.zip(after.revision).is_some_and(|(before, after)| before > after);
        let is_unproven = worlds.iter().any(|world| world.snapshot.as_ref().is_some_and(|it| !it.proven));
        let warnings = [
            (is_other, "These are two different clusters: their kube-system UIDs differ."),
            (
                is_reversed && !is_other,
                "The first has the higher revision: it is the newer, or etcd was restored since.",
            ),
            (is_unproven, "A snapshot has no digest, so its integrity is unproven."),
            (worlds[1].detour_may_lag(), "etcd has no quorum, so the live side may lack the last writes."),
        ];
        let mut unread: Vec<_> = comparison.unread.iter().collect();
        unread.sort_by_key(|(_, why)| why.problem.label());
        let gap = |alike: &[&(String, Failure)]| {
            Unchecked::new(names(&alike.iter().map(|(name, _)| name).collect::<Vec<_>>(), 4), &alike[0].1)
        };
        Self {
            warnings: warnings.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.into()).collect(),
            restore: restore::losses(&comparison.changes, versions),
            unchecked: unread.chunk_by(|a, b| a.1.problem == b.1.problem).map(gap).collect(),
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
