//! Every selector in the cluster's objects, with what it matches and how that last changed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::selector::{Selector, SelectorError};
use crate::model::{
    CALICO_STORAGE, Changed, Code, Dependency, Edit, Effect, Finding, Node, Object, ObjectRef, Provenance, Selects,
    Severity, Syntax, Term, Time, World, plural_of,
};

#[derive(Clone, Debug)]
pub struct SelectorUse {
    pub holder: Arc<Object>,
    pub dependency: Arc<Dependency>,
    pub text: String,
    pub parsed: Result<Selector, SelectorError>,
    /// `None` until what it selects has been read.
    pub matches: Option<usize>,
    pub change: Option<CountChange>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CountChange {
    pub from: usize,
    pub at: Time,
}

impl SelectorUse {
    pub fn object(&self) -> &ObjectRef {
        &self.holder.id
    }

    pub fn key(&self) -> String {
        format!("{} {}", self.holder.id, self.dependency.field)
    }

    pub fn finding(&self, code: Code, severity: Severity, summary: String) -> Finding {
        let finding = self.holder.finding(&self.dependency.pointer(), code, severity, summary);
        finding.part(&self.dependency.field).in_doubt(self.dependency.doubt.as_ref())
    }

    pub fn has_key(&self, key: &str) -> bool {
        key.strip_suffix(&self.dependency.field)
            .is_some_and(|it| it.trim_end().ends_with(self.holder.id.name.trim_end()))
            && self.key() == key
    }

    fn spelling(&self) -> (&str, bool) {
        (&self.text, self.dependency.terms[0].syntax == Syntax::Calico)
    }

    pub fn is_peering(&self) -> bool {
        self.dependency.effect == Effect::Peering && self.dependency.selects == Selects::Nodes
    }

    pub fn reads(&self, label: &str) -> bool {
        self.parsed.as_ref().is_ok_and(|selector| selector.labels().contains_key(label))
    }

    /// It parses, and matches no node though it was meant to.
    pub fn is_empty(&self) -> bool {
        let in_force = !self.holder.idle && self.dependency.selects == Selects::Nodes;
        in_force && self.matches == Some(0) && self.parsed.as_ref().is_ok_and(|selector| !selector.is_never())
    }

    /// The pods or namespaces that it could select.
    pub fn candidates<'a>(&'a self, world: &'a World) -> impl Iterator<Item = &'a Arc<Object>> {
        let kind = if self.dependency.selects == Selects::Pods { "Pod" } else { "Namespace" };
        let within = self.holder.id.namespace.as_ref().filter(|_| kind == "Pod");
        world.objects().filter(move |o| {
            o.id.kind == kind && !o.idle && within.is_none_or(|ns| o.id.namespace.as_ref() == Some(ns))
        })
    }

    pub fn selects_object(&self, object: &Object) -> bool {
        self.parsed.as_ref().is_ok_and(|selector| selector.matches(|key| object.labels.get(key)))
    }
}

/// Every dependency, uncounted. That includes pod specs which have no selector and depend only on taints.
pub fn parsed(world: &World) -> Vec<SelectorUse> {
    let peers = world.bgp_peers.iter().map(|peer| {
        let fields = [
            ("nodeSelector", peer.node_selector.as_deref(), Selects::Nodes),
            ("peerSelector", peer.peer_selector.as_deref(), Selects::Nodes),
            ("localWorkloadSelector", peer.workload_selector.as_deref(), Selects::Pods),
        ];
        calico_object("BGPPeer", &peer.name, &peer.source, Effect::Peering, false, &fields)
    });
    let pools = world.ip_pools.iter().map(|pool| {
        let fields = [
            ("nodeSelector", pool.node_selector.as_deref().or(Some("all()")), Selects::Nodes),
            ("namespaceSelector", pool.namespace_selector.as_deref(), Selects::Namespaces),
        ];
        calico_object("IPPool", &pool.name, &pool.source, Effect::Pool, pool.disabled || !pool.for_workloads, &fields)
    });
    let mut uses = Vec::new();
    for holder in peers.chain(pools).chain(world.objects().cloned()) {
        for dependency in &holder.dependencies {
            let parsed = Selector::of_terms(&dependency.terms);
            let text = match (dependency.terms.as_slice(), &parsed) {
                ([Term { syntax: Syntax::Calico | Syntax::Kubernetes, raw: Value::String(text), .. }], _) => {
                    text.clone()
                }
                (_, Ok(selector)) => selector.text(),
                (terms, Err(_)) => terms.iter().map(|term| term.raw.to_string()).collect(),
            };
            let (holder, dependency) = (holder.clone(), dependency.clone());
            uses.push(SelectorUse { holder, dependency, text, parsed, matches: None, change: None });
        }
    }
    uses
}

fn calico_object(
    kind: &str,
    name: &str,
    source: &Provenance,
    effect: Effect,
    idle: bool,
    fields: &[(&str, Option<&str>, Selects)],
) -> Arc<Object> {
    let dependency = |(field, text, selects): &(&str, Option<&str>, Selects)| {
        let terms = vec![Term { pointer: format!("/spec/{field}"), syntax: Syntax::Calico, raw: (*text)?.into() }];
        Some(Arc::new(Dependency { field: (*field).into(), selects: *selects, effect, terms, ..Dependency::default() }))
    };
    let id = ObjectRef {
        api_version: source.api_version.clone().unwrap_or_else(|| CALICO_STORAGE.into()),
        kind: kind.into(),
        plural: plural_of(kind),
        namespace: None,
        name: name.into(),
        file: source.file.clone(),
    };
    Arc::new(Object { id, dependencies: fields.iter().filter_map(dependency).collect(), idle, ..Object::default() })
}

/// The selectors worth a row, counted, with those in trouble first.
pub fn all(world: &World) -> Vec<SelectorUse> {
    let mut uses = parsed(world);
    uses.retain(|usage| !usage.dependency.terms.is_empty());
    // Most policies are about pods. One concerns the hosts only if it reads a label that a node has, or had.
    if uses.iter().any(|usage| usage.dependency.selects == Selects::HostEndpoints) {
        let former = node_edits(world).filter_map(|(edit, _)| edit.before.as_ref());
        let keys: BTreeSet<_> =
            world.nodes.iter().chain(former).flat_map(|n| n.labels.keys().chain(n.calico_labels.keys())).collect();
        let on_hosts = |selector: &Selector| selector.labels().keys().any(|key| keys.contains(key));
        uses.retain(|usage| {
            usage.dependency.selects != Selects::HostEndpoints || usage.parsed.as_ref().ok().is_none_or(on_hosts)
        });
    }
    let inventory = world.inventory.value.as_deref().filter(|_| !world.is_from_files());
    let was_read = |kind: &str| {
        inventory.is_some_and(|i| (i.thorough || kind != "Pod") && i.unread.iter().all(|(unread, _)| unread != kind))
    };
    let counted = count_nodes(world, &uses);
    let count = |usage: &SelectorUse| match (&usage.parsed, usage.dependency.selects) {
        (_, selects @ (Selects::Pods | Selects::Namespaces)) => {
            let known = was_read(if selects == Selects::Pods { "Pod" } else { "Namespace" });
            (known.then(|| usage.candidates(world).filter(|object| usage.selects_object(object)).count()), None)
        }
        _ if world.nodes.value.is_none() => (None, None),
        (Err(_), _) => (Some(0), None),
        (Ok(_), _) => counted.get(&usage.spelling()).copied().unwrap_or_default(),
    };
    let counts: Vec<_> = uses.iter().map(count).collect();
    uses.iter_mut().zip(counts).for_each(|(usage, count)| (usage.matches, usage.change) = count);
    uses.sort_by_cached_key(|usage| {
        let urgent = usage.is_empty() && (usage.change.is_some() || usage.dependency.effect <= Effect::Announce);
        (usage.parsed.is_ok(), !urgent, usage.dependency.selects > Selects::HostEndpoints, usage.dependency.effect)
    });
    uses
}

/// Oldest first.
fn node_edits(world: &World) -> impl DoubleEndedIterator<Item = (&Edit<Node>, Time)> {
    world.changes.iter().filter_map(|change| match &change.what {
        Changed::Node(edit) => Some((edit, change.at)),
        _ => None,
    })
}

type Count = (Option<usize>, Option<CountChange>);

/// Each different selector once, and node by node, so that a node is fetched from memory once.
fn count_nodes<'a>(world: &World, uses: &'a [SelectorUse]) -> HashMap<(&'a str, bool), Count> {
    let of_nodes = uses.iter().filter(|usage| usage.dependency.selects <= Selects::HostEndpoints);
    let different: HashMap<_, _> =
        of_nodes.filter_map(|usage| Some((usage.spelling(), usage.parsed.as_ref().ok()?))).collect();
    let mut counts: Vec<_> = different.into_iter().map(|(spelling, selector)| (spelling, selector, 0)).collect();
    for node in world.nodes.iter() {
        counts.iter_mut().for_each(|(_, selector, matches)| *matches += usize::from(selector.selects(node)));
    }
    counts
        .into_iter()
        .map(|(spelling, selector, matches)| (spelling, (Some(matches), last_change(world, selector, matches))))
        .collect()
}

/// The count before its latest run of moves in one direction, so three removals read as 3→0.
fn last_change(world: &World, selector: &Selector, matches: usize) -> Option<CountChange> {
    let counts = |node: &Option<Arc<Node>>| isize::from(node.as_ref().is_some_and(|node| selector.selects(node)));
    let steps = node_edits(world).rev().map(|(edit, at)| (counts(&edit.after) - counts(&edit.before), at));
    let mut moves = steps.filter(|(step, _)| *step != 0);
    let (direction, at) = moves.next()?;
    let run = 1 + moves.take_while(|(step, _)| *step == direction).count();
    Some(CountChange { from: if direction < 0 { matches + run } else { matches.saturating_sub(run) }, at })
}
