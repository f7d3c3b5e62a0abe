use super::prelude::*;

pub static NODES: Source = Source {
    name: "nodes",
    reads: "Every Node. Watched.",
    via: Via::ApiServerOrEtcd,
    permissions: &["{apiGroups: [''], resources: [nodes], verbs: [get, list, watch]}"],
    status,
    doctor: Some(|facts| vec![Row::of_kind("Nodes", &facts.world.nodes).needs("list, watch nodes")]),
    time_out: |world, late| Vec::from_iter(world.nodes.time_out(late).map(Event::Nodes)),
    ..Source::DEFAULT
};

fn status(facts: &Facts, status: &mut Status) {
    let nodes = &facts.world.nodes;
    status.gap("Nodes", facts.failure_of(nodes));
    status.loading("Nodes", facts.is_loading(nodes));
    status.require(nodes.value.is_some(), "the Nodes were not read");
}
