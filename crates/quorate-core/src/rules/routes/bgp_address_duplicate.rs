use super::*;

rule! {
    /// Two nodes have the same Calico address.
    ///
    /// It is critical if both are Ready, and otherwise a warning: usually one is left from a machine that was replaced.
    /// They cannot peer with each other, and the other nodes cannot tell them apart.
    ///
    /// What to do: delete the Node that no longer exists, or correct calico-node's `IP_AUTODETECTION_METHOD`.
    code: "bgp-address-duplicate",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Vec<Finding> {
    cx.network.cached(CODE, |_| for_each_family(cx, find))
}

fn find(topology: &Topology) -> Vec<Finding> {
    let mut by_address: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    topology.nodes.iter().for_each(|node| by_address.entry(node.address(topology.family)).or_default().push(node));
    let finding = |(address, nodes): (Option<std::net::IpAddr>, Vec<&Node>)| {
        let all: Vec<_> = nodes.iter().map(|node| &node.name).collect();
        let severity = if nodes.iter().filter(|node| node.ready).count() > 1 { Critical } else { Warning };
        let summary = format!("{} have the same Calico address, {}", names(&all, 3), address?);
        let finding = Finding::new(CODE, severity, format!("Node/{}", all[0]), summary).also_about("Node", all);
        Some(finding.fix("Delete the Node that no longer exists, or correct calico-node's IP_AUTODETECTION_METHOD."))
    };
    by_address.into_iter().filter(|(_, nodes)| nodes.len() > 1).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let add = |node: Node| move |world: &mut World| world.put(Event::Nodes(Update::Put(node)));
    test.fires(Critical, "worker-1, worker-3 have the same Calico address", add(node("worker-3", 11)));
    test.fires(Warning, "have the same Calico address", add(Node { ready: false, ..node("worker-3", 11) }));
    test.quiet("two nodes without an address share none", |world| {
        ["worker-1", "worker-2"].into_iter().for_each(|name| world.edit_node(name, |node| node.ipv4 = None));
    });
}
