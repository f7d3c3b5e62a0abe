//! Why routes are missing. A suspect is the cause only if undoing it brings routes back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::planes::needed_routes_missing;
use super::routing::Routing;
use super::selector_uses::SelectorUse;
use crate::model::{Change, Changed, Edit, Node, Objects, World};

const MAX_SUSPECTS: usize = 12;

#[derive(Clone, Debug)]
pub enum Cause {
    /// We watched it happen. Holds the latest change of each object involved, newest first.
    Seen { suspect: Suspect, changes: Vec<Change> },
    /// A label that selectors want is on no node. `former` are the reflectors, if giving it to them fixes routes.
    Inferred { key: String, value: String, former: Vec<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Suspect {
    Label { key: String, removed: bool },
    NodeSettings,
    NodesDeleted,
    BgpPeers,
    BgpConfig,
}

pub fn find(world: &World, routing: &Routing, selectors: &[SelectorUse], missing: usize) -> Option<Cause> {
    seen(world, routing, selectors, missing).or_else(|| inferred(routing, selectors, missing))
}

fn seen(world: &World, routing: &Routing, selectors: &[SelectorUse], missing: usize) -> Option<Cause> {
    let mut groups: Vec<(Suspect, Vec<Change>, BTreeSet<&str>)> = Vec::new();
    for change in world.changes.iter().rev() {
        for (suspect, name) in suspects(&change.what, selectors) {
            if groups.len() < MAX_SUSPECTS && groups.iter().all(|(known, ..)| *known != suspect) {
                groups.push((suspect.clone(), Vec::new(), BTreeSet::new()));
            }
            if let Some((_, changes, names)) = groups.iter_mut().find(|(known, ..)| *known == suspect)
                && names.insert(name)
                && still_holds(&suspect, &change.what, routing)
            {
                changes.push(change.clone());
            }
        }
    }
    let tried = groups.into_iter().filter_map(|(suspect, mut changes, _)| {
        let missing_without = |changes: &[Change]| needed_routes_missing(&undone(routing, &suspect, changes).planes());
        let mut left = missing_without(&changes);
        // Old, innocent edits of the same kind must not share the blame. Labels leave in batches, and are all named.
        if matches!(suspect, Suspect::BgpPeers | Suspect::BgpConfig) {
            let (kept, fewest) = (1..=changes.len().min(MAX_SUSPECTS))
                .chain([changes.len()])
                .map(|kept| (kept, missing_without(&changes[..kept])))
                .min_by_key(|(_, left)| *left)?;
            changes.truncate(kept);
            left = fewest;
        }
        (left < missing).then_some((left, Cause::Seen { suspect, changes }))
    });
    tried.min_by_key(|(left, _)| *left).map(|(_, cause)| cause)
}

fn suspects<'a>(what: &'a Changed, selectors: &[SelectorUse]) -> Vec<(Suspect, &'a str)> {
    match what {
        Changed::Node(Edit { name, before: Some(before), after: Some(after) }) => {
            let labels = before
                .changed_labels(after)
                .filter(|key| selectors.iter().any(|usage| usage.is_peering() && usage.reads(key)))
                .map(|key| Suspect::Label { key: key.into(), removed: after.calico_label(key).is_none() });
            let settings = (before.cluster_id, before.as_number) != (after.cluster_id, after.as_number);
            labels.chain(settings.then_some(Suspect::NodeSettings)).map(|suspect| (suspect, name.as_str())).collect()
        }
        Changed::Node(Edit { name, after: None, .. }) => vec![(Suspect::NodesDeleted, name)],
        Changed::BgpPeer(edit) => vec![(Suspect::BgpPeers, &edit.name)],
        Changed::BgpConfig(edit) => vec![(Suspect::BgpConfig, &edit.name)],
        Changed::Node(_) | Changed::Version { .. } => Vec::new(),
    }
}

pub fn may_fix(what: &Changed, selectors: &[SelectorUse]) -> bool {
    match what {
        Changed::Node(Edit { before: None, after: Some(node), .. }) => node.cluster_id.is_some(),
        _ => suspects(what, selectors).iter().any(|(suspect, _)| *suspect != Suspect::NodesDeleted),
    }
}

/// A change that has since been reversed explains nothing.
fn still_holds(suspect: &Suspect, what: &Changed, routing: &Routing) -> bool {
    let Changed::Node(edit) = what else { return true };
    match (suspect, &edit.after, routing.nodes.get(&edit.name)) {
        (Suspect::Label { key, .. }, Some(then), Some(now)) => then.calico_label(key) == now.calico_label(key),
        (_, then, now) => then.is_some() == now.is_some(),
    }
}

fn undone(routing: &Routing, suspect: &Suspect, changes: &[Change]) -> Routing {
    fn restore<T>(objects: &mut Objects<T>, edit: &Edit<T>) {
        match &edit.before {
            Some(before) => Arc::make_mut(objects).insert(edit.name.clone(), before.clone()),
            None => Arc::make_mut(objects).remove(&edit.name),
        };
    }
    let mut routing = routing.clone();
    for change in changes {
        match (&change.what, suspect) {
            (Changed::Node(Edit { name, before: Some(before), .. }), Suspect::Label { key, .. }) => {
                alter(&mut routing, name, |node| {
                    node.labels.set(key, before.calico_label(key));
                    node.calico_labels.set(key, None);
                });
            }
            (Changed::Node(Edit { name, before: Some(before), .. }), Suspect::NodeSettings) => {
                alter(&mut routing, name, |node| {
                    (node.cluster_id, node.as_number) = (before.cluster_id, before.as_number)
                });
            }
            (Changed::Node(edit), _) => restore(&mut routing.nodes, edit),
            (Changed::BgpPeer(edit), _) => restore(&mut routing.peers, edit),
            (Changed::BgpConfig(edit), _) => restore(&mut routing.configs, edit),
            (Changed::Version { .. }, _) => {}
        }
    }
    routing
}

fn alter(routing: &mut Routing, name: &str, edit: impl FnOnce(&mut Node)) {
    if let Some(node) = Arc::make_mut(&mut routing.nodes).get_mut(name) {
        edit(Arc::make_mut(node));
    }
}

fn inferred(routing: &Routing, selectors: &[SelectorUse], missing: usize) -> Option<Cause> {
    let is_on_a_node = |key: &str, value: &str| {
        routing.nodes.values().filter_map(|node| node.calico_label(key)).any(|has| value.is_empty() || has == value)
    };
    let empty = selectors.iter().filter(|usage| usage.is_empty() && usage.is_peering());
    let wanted = empty.flat_map(|usage| &usage.parsed).flat_map(|selector| selector.wanted_labels());
    let absent: BTreeMap<_, _> = wanted.filter(|(key, value)| !is_on_a_node(key, value)).collect();
    let reflectors: Vec<_> =
        routing.nodes.values().filter(|n| n.cluster_id.is_some()).map(|n| n.name.clone()).collect();
    let missing_with = |key: &str, value: &str, nodes: &[String]| {
        let mut trial = routing.clone();
        for name in nodes {
            alter(&mut trial, name, |node| node.labels.set(key, Some(value)));
        }
        needed_routes_missing(&trial.planes())
    };
    let best_on = |nodes: &[String]| {
        let tried =
            absent.iter().take(MAX_SUSPECTS).map(|(key, value)| (missing_with(key, value, nodes), *key, *value));
        tried.filter(|(left, ..)| *left < missing).min().map(|(_, key, value)| (key.to_owned(), value.to_owned()))
    };
    if let Some((key, value)) = best_on(&reflectors) {
        return Some(Cause::Inferred { key, value, former: reflectors });
    }
    let (key, value) = best_on(&routing.nodes.keys().cloned().collect::<Vec<_>>())?;
    Some(Cause::Inferred { key, value, former: Vec::new() })
}
