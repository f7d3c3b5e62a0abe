//! The nodes, their kubelets, and the pods that they lose.

use super::links::{self, SCHEDULING};
use super::prelude::*;
use crate::analysis::node_states::{NodeGroup, NodeState};

area! { "Nodes":
    node_certificates_pending,
    nodes_deleted,
    nodes_tainted,
    nodes_lost,
    node_runtime_down,
    nodes_not_ready,
    nodes_cordoned,
    clock_skew,
    pods_preempted,
}

fn groups<'a>(cx: &Context<'a>, is_wanted: impl Fn(&NodeState) -> bool) -> impl Iterator<Item = &'a NodeGroup> {
    cx.node_groups.iter().filter(move |group| is_wanted(&group.state))
}

fn subjects<'a>(names: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = String> {
    names.into_iter().map(|name| format!("Node/{name}"))
}

/// By how much of the cluster it takes. A few scattered nodes are ordinary.
fn severity(cx: &Context, group: &NodeGroup) -> Severity {
    let (failing, all) = (group.nodes.len(), cx.world.nodes.count());
    let subject = group.factor.as_ref().map(|factor| &factor.subject);
    match subject {
        _ if failing == all || (failing >= 3 && failing * 3 >= all) => Critical,
        Some(subject) if subject.starts_with("Zone/") || (failing >= 3 && failing * 10 >= all) => Critical,
        Some(_) => Warning,
        None if (failing >= 3 && failing * 20 >= all) || (failing == 2 && all <= 5) => Warning,
        None if group.nodes.iter().any(|node| node.is_control_plane()) => Warning,
        None => Info,
    }
}

/// `one` and `many` end the sentence for one node and for several.
fn about(cx: &Context, code: Code, severity: Severity, group: &NodeGroup, [one, many]: [&str; 2]) -> Finding {
    let (first, names_of) = (&group.nodes[0].name, || group.nodes.iter().map(|node| &node.name));
    let shared = group.factor.as_ref().map(|factor| format!(", {}", factor.description)).unwrap_or_default();
    let summary = match group.nodes.len() {
        1 => format!("Node {first} {one}"),
        several => format!("{} of {} {many}{shared}", number(several), count(cx.world.nodes.count(), "node")),
    };
    let finding = match &group.factor {
        Some(factor) => Finding::new(code, severity, &factor.subject, summary).evidence(factor.evidence.clone()),
        None => Finding::new(code, severity, format!("Node/{first}"), summary).also_about("Node", names_of()),
    };
    let said = group.nodes[0].health.unready.as_ref().map(|it| &it.message).filter(|message| !message.is_empty());
    let finding = finding
        .evidence((group.nodes.len() > 1).then(|| format!("The nodes are {}.", names(names_of(), 8))))
        .evidence(said.map(|message| format!("{first}: {}.", message.trim_end_matches('.'))));
    finding.affects(subjects(names_of())).since(group.since)
}

/// Whether the cause affects most of the symptom's nodes.
fn has_same_nodes(_: &Context, symptom: &Finding, cause: &Finding) -> bool {
    let nodes = || symptom.affects.iter().filter(|subject| subject.starts_with("Node/"));
    nodes().filter(|node| cause.affects.contains(*node)).count() * 2 > nodes().count()
}
