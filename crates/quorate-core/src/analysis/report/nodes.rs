//! The nodes: the groups that are in trouble, and then each node.

use std::collections::BTreeMap;

use crate::analysis::Analysis;
use crate::analysis::node_states::{NodeGroup, NodeState};
use crate::model::text::{clock, count, names, number};
use crate::model::{Finding, Node, Time, World};
use crate::rules::nodes::nodes_tainted;

pub const COLUMNS: [&str; 6] = ["NODE", "STATE", "ZONE", "KUBELET", "RUNTIME", "KERNEL"];

pub fn headline(world: &World, groups: &[NodeGroup]) -> String {
    let (all, cordoned) = (world.nodes.count(), world.node_summary().cordoned.len());
    let (under_pressure, unready): (Vec<_>, Vec<_>) =
        groups.iter().partition(|it| matches!(it.state, NodeState::Pressure(_)));
    let size = |groups: Vec<&NodeGroup>| groups.iter().map(|group| group.nodes.len()).sum::<usize>();
    let first = match size(unready) {
        0 => format!("{} of {} Ready", number(world.nodes.iter().filter(|node| node.ready).count()), number(all)),
        some if world.nodes.iter().all(|node| node.ready) => {
            format!("{} of {} do not renew their Leases", number(some), number(all))
        }
        some => format!("{} of {} NotReady", number(some), number(all)),
    };
    let rest =
        [(size(under_pressure), "under pressure"), (cordoned, "cordoned")].into_iter().filter(|(some, _)| *some > 0);
    [first]
        .into_iter()
        .chain(rest.map(|(some, what)| format!("{} {what}", number(some))))
        .collect::<Vec<_>>()
        .join(", ")
}

/// `3 nodes Lost since 19:01:31Z, all in zone b`.
pub fn describe(group: &NodeGroup, now: Time) -> String {
    let since = group.since.map(|at| format!(" since {}", clock(at, now))).unwrap_or_default();
    let which = group
        .factor
        .as_ref()
        .map_or_else(|| names(group.nodes.iter().map(|node| &node.name), 3), |factor| factor.description.clone());
    format!("{} {}{since}: {which}", count(group.nodes.len(), "node"), group.word())
}

/// Every node with its state, those in trouble first.
pub fn in_order<'a>(world: &'a World, groups: &'a [NodeGroup]) -> Vec<(&'a Node, Option<&'a NodeState>)> {
    let failing = groups.iter().flat_map(|group| group.nodes.iter().map(|node| (&**node, Some(&group.state))));
    let listed: BTreeMap<_, _> = failing.clone().map(|(node, state)| (&node.name, state)).collect();
    failing
        .chain(world.nodes.iter().filter(|node| !listed.contains_key(&node.name)).map(|node| (&**node, None)))
        .collect()
}

pub fn state_word<'a>(node: &Node, state: Option<&'a NodeState>) -> &'a str {
    state.map_or(if node.ready { "Ready" } else { "NotReady" }, |state| state.word_for(node))
}

/// The finding about a taint that was put on it.
pub fn taint_finding<'a>(analysis: &'a Analysis, node: &Node) -> Option<&'a Finding> {
    let mut all = analysis.findings.iter().filter(|it| it.code == nodes_tainted::CODE);
    all.find(|it| it.affects.contains(&format!("Node/{}", node.name)))
}

pub fn cells(analysis: &Analysis, node: &Node, state: Option<&NodeState>) -> [String; 6] {
    let marks = [node.cordoned.then_some("cordoned"), taint_finding(analysis, node).map(|_| "tainted")];
    let state = Vec::from_iter([state_word(node, state)].into_iter().chain(marks.into_iter().flatten())).join(", ");
    let [zone, kubelet, runtime, kernel] =
        [node.zone(), node.kubelet.as_deref(), node.runtime.as_deref(), node.health.kernel.as_deref()]
            .map(|it| it.unwrap_or("-").into());
    [node.name.clone(), state, zone, kubelet, runtime, kernel]
}
