//! `quorate status nodes`.

use quorate_core::analysis::node_states::{NodeGroup, NodeState};
use quorate_core::analysis::report::nodes;
use quorate_core::model::Node;
use quorate_core::rules::nodes::AREA;
use quorate_engine::View;
use serde_json::{Value, json};

use super::Answer;
use crate::cli::output::{finding_line, table};

pub fn answer(view: &View) -> Answer {
    let (world, now) = (&view.world, view.now());
    let groups = &view.analysis.node_groups;
    let all = nodes::in_order(world, groups);
    let findings: Vec<_> = view.analysis.findings_and_causes(|it| AREA.has(it.code)).collect();
    let headline = if all.is_empty() { "nothing to show".into() } else { nodes::headline(world, groups) };
    let mut text = vec![format!("Nodes: {headline}")];
    text.extend(groups.iter().map(|group| nodes::describe(group, now)));
    text.extend(
        (!all.is_empty())
            .then(|| table(nodes::COLUMNS, all.iter().map(|(node, state)| nodes::cells(&view.analysis, node, *state)))),
    );
    text.extend(findings.iter().copied().map(finding_line));
    let (groups, all): (Value, Value) =
        (groups.iter().map(group_json).collect(), all.into_iter().map(node_json).collect());
    Answer { json: json!({ "groups": groups, "nodes": all, "findings": findings }), text }
}

fn group_json(group: &NodeGroup) -> Value {
    json!({
        "state": group.word(),
        "since": group.since,
        "in_common": group.factor.as_ref().map(|factor| &factor.description),
        "nodes": Vec::from_iter(group.nodes.iter().map(|node| &node.name)),
    })
}

fn node_json((node, state): (&Node, Option<&NodeState>)) -> Value {
    json!({
        "name": node.name,
        "state": nodes::state_word(node, state),
        "cordoned": node.cordoned,
        "zone": node.zone(),
        "kubelet": node.kubelet,
        "runtime": node.runtime,
        "kernel": node.health.kernel,
    })
}
