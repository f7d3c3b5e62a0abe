use super::*;

rule! {
    /// A node has no Calico address yet, so it has no sessions.
    ///
    /// It is info. Such a node is left out of the route check, which would otherwise fail for every node that joins.
    ///
    /// What to do: if the node is meant to run Calico, check its calico-node pod.
    code: "no-bgp-address",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Option<Finding> {
    let bare = Some(cx.network.nodes_without_address()).filter(|_| !cx.network.planes.is_empty())?;
    let summary = format!("No BGP address, and so no sessions, on {}", names(bare, 3));
    let finding = Finding::new(CODE, Info, format!("Node/{}", bare.first()?), summary)
        .also_about("Node", bare)
        .evidence(["calico-node sets projectcalico.org/IPv4Address when it first starts on a node.".into()]);
    Some(finding.fix("If the node is meant to run Calico, check its calico-node pod."))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Info, "no sessions, on worker-2", |world| world.edit_node("worker-2", |node| node.ipv4 = None));
    test.quiet("no node has one, so BGP is not in use", |world| {
        NODE_NAMES.into_iter().for_each(|name| world.edit_node(name, |node| node.ipv4 = None));
    });
}
