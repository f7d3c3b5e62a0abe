use super::*;

rule! {
    /// The cluster's pod range has no block left for new nodes, so they get no pod network.
    ///
    /// It is critical. A Ready node does not count if its network plugin gives out addresses itself, as Calico and
    /// Cilium do by default.
    ///
    /// What to do: delete Nodes that no longer exist. To get more room, widen the controller manager's `--cluster-cidr`.
    code: "node-ranges-exhausted",
    needs: [EVENTS, NODES],
}

fn check(cx: &Context) -> Option<Finding> {
    let has_own_addresses =
        system_workloads::has_plugin(cx.world, &["calico", "cilium", "aws-node", "weave", "azure-cn", "ovn"]);
    let lacks_range = |node: &Node| node.cloud.pod_cidr.is_none() && !(has_own_addresses && node.ready);
    let notices = events::recent(cx, 3_600.0).filter(|it| {
        it.what == What::NoPodRange && cx.world.nodes.get(&it.object.name).is_some_and(|node| lacks_range(node))
    });
    let nodes: BTreeSet<_> = notices.clone().map(|notice| &notice.object.name).collect();
    let summary = format!("The cluster's pod CIDR has run out: there is no range left for {}", names(&nodes, 3));
    let first = nodes.first()?;
    let with_range = cx.world.nodes.iter().filter(|node| node.cloud.pod_cidr.is_some()).count();
    let finding = Finding::new(CODE, Critical, format!("Node/{first}"), summary)
        .evidence([format!(
            "{} got the Event CIDRNotAvailable, and no spec.podCIDR. {} hold a range.",
            count(nodes.len(), "node"),
            count(with_range, "node")
        )])
        .fix("Delete Nodes that no longer exist. For more room, widen the controller manager's --cluster-cidr.");
    Some(
        finding
            .affects(nodes.iter().map(|name| format!("Node/{name}")))
            .also_about("Node", nodes)
            .since(notices.map(|it| it.first).min()),
    )
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let report = |world: &mut World| world.report("Node/worker-2", "CIDRNotAvailable", "");
    test.fires(Critical, "no range left for worker-2", |world| {
        report(world);
        world.fail_nodes(&["worker-2"], "NetworkPluginNotReady");
    });
    test.quiet("Calico gives out addresses itself", report);
}
