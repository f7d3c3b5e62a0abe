use super::*;

rule! {
    /// The kubelets of some nodes are silent: the nodes are `Unknown`, or their Leases have expired.
    ///
    /// It is critical for a zone, a third of the cluster, or a tenth that has something in common. It is a warning
    /// for a control-plane node, for other nodes with something in common, and from three nodes that are 5% of the
    /// cluster. Otherwise it is info, also for spot nodes that are under half of the cluster. Cordoned nodes do not count.
    ///
    /// What to do: check what the nodes have in common. Stop anything that replaces or repairs nodes until you know why.
    code: "nodes-lost",
    needs: [NODES],
    also_reads: [NODE_LEASES],
    caused_by: [node_certificates_pending] + links::STOPS_LEASES if follows,
}

fn is_spot(node: &Node) -> bool {
    let says = |text: &str| ["spot", "preemptible"].iter().any(|word| text.to_lowercase().contains(word));
    node.labels
        .iter()
        .any(|(key, value)| (says(key) && value != "false") || (says(value) && !key.ends_with("hostname")))
}

fn check(cx: &Context) -> Option<Finding> {
    let group = groups(cx, |state| *state == NodeState::Lost).next()?;
    let is_churn = group.nodes.iter().all(|node| is_spot(node)) && group.nodes.len() * 2 < cx.world.nodes.count();
    let fix = match &group.factor {
        Some(factor) if factor.subject.starts_with("Zone/") => {
            "Check that zone's machines and network. Pause anything that replaces nodes, and check that the other zones have room."
        }
        Some(_) => {
            "Find what changed for those nodes, and stop it from spreading. Then check the network and the kubelet on one of them."
        }
        None => "Check that the machines run, and their network and kubelets.",
    };
    // kubectl still shows them as Ready, if the node controller cannot write either.
    let many =
        if group.nodes.iter().all(|node| node.ready) { "no longer renew their Leases" } else { "are lost (NotReady)" };
    let finding = about(
        cx,
        CODE,
        if is_churn { Info } else { severity(cx, group) },
        group,
        ["is lost: its kubelet is silent", many],
    );
    Some(finding.fix(fix))
}

fn follows(cx: &Context, symptom: &Finding, cause: &Finding) -> bool {
    let is_everywhere = symptom.affects.len() * 3 >= cx.world.nodes.count() * 2;
    has_same_nodes(cx, symptom, cause) || (is_everywhere && cause.affects.contains(links::ALL_LEASES))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let lose_workers = |key: &'static str, value: &'static str| {
        move |world: &mut World| {
            for name in ["worker-1", "worker-2"] {
                world.edit_node(name, |node| node.labels.set(key, Some(value)));
            }
            world.fail_nodes(&["worker-1", "worker-2"], "");
        }
    };
    let zone = test.fires(
        Critical,
        "2 of 5 nodes are lost (NotReady), all in zone b",
        lose_workers("topology.kubernetes.io/zone", "b"),
    );
    assert_eq!((zone.subject.as_str(), zone.since), ("Zone/b", Some(at(-60))));
    test.fires(Info, "2 of 5 nodes", lose_workers("karpenter.sh/capacity-type", "spot"));
    test.fires(Info, "Node worker-1 is lost", |world| world.fail_nodes(&["worker-1"], ""));
    let expire = |nodes: &'static [&str]| {
        use crate::sources::node_leases::NodeLease;
        let lease =
            |node: &&str| NodeLease { node: (*node).into(), expired_since: Some(at(-50)), ..Default::default() };
        move |world: &mut World| world.keep(nodes.iter().map(lease))
    };
    test.fires(Warning, "Node cp-1 is lost", expire(&["cp-1"]));
    test.fires(Critical, "5 of 5 nodes no longer renew their Leases", expire(&NODE_NAMES));
    let mut unwritten = healthy();
    expire(&NODE_NAMES)(&mut unwritten);
    assert_eq!(crate::analysis::Analysis::of(&unwritten, at(0), None).node_groups[0].word(), "LeaseExpired");
    test.follows(crate::rules::etcd::etcd_alarm::CODE, |world| {
        world.fail_nodes(&NODE_NAMES, "");
        world.edit_etcd(|round| round.endpoints[0].status.as_mut().unwrap().alarms.push(NOSPACE.into()));
    });
    test.quiet("it was drained, and is rebooting", |world| {
        world.fail_nodes(&["cp-1"], "");
        world.edit_node("cp-1", |node| node.cordoned = true);
    });
}
