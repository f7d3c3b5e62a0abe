use std::collections::BTreeMap;

use super::prelude::*;

pub static TAINT_CHANGES: Source = Source {
    name: "taint-changes",
    reads: "For a taint that evicts pods from several nodes, or keeps them off most: who set it on one of those, and when.",
    via: Via::ApiServer,
    polls: Some("Changes of taints"),
    permissions: &["{apiGroups: [''], resources: [nodes], verbs: [get]}"],
    ..Source::DEFAULT
};

const MAX_TAINTS: usize = 5;

/// Only a taint that was set after its node had joined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaintChange {
    pub taint: String,
    pub change: LastChange,
}

impl Kept for TaintChange {
    const SOURCE: &'static Source = &TAINT_CHANGES;
}

/// The workers that have each such taint. The taints of the most come first.
pub fn wide_taints(world: &World) -> Vec<(String, Vec<&Node>)> {
    let workers = || world.nodes.iter().filter(|node| !node.is_control_plane());
    let mut all: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    let summary = world.node_summary();
    let tainted = summary.tainted.iter().filter_map(|node| world.nodes.get(&node.name));
    let tainted = tainted.filter(|node| !node.is_control_plane());
    for (node, taint) in tainted.flat_map(|node| node.taints.iter().map(move |taint| (node, taint))) {
        all.entry((&taint.effect, &taint.key, &taint.value)).or_default().push(node);
    }
    let is_wide = |effect: &str, nodes: usize| {
        nodes >= 2 && (effect == "NoExecute" || (effect == "NoSchedule" && nodes * 5 >= workers().count() * 4))
    };
    let named = |((effect, key, value), nodes): ((&String, &String, &String), _)| {
        (Taint { key: key.clone(), value: value.clone(), effect: effect.clone() }.to_string(), nodes)
    };
    let mut wide: Vec<_> =
        all.into_iter().filter(|((effect, ..), nodes)| is_wide(effect, nodes.len())).map(named).collect();
    wide.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    wide.truncate(MAX_TAINTS);
    wide
}
