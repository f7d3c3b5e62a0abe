use super::*;
use crate::rules::admission::system_pods_refused;
use crate::rules::network::{node_ranges_exhausted, system_workload_failing};

rule! {
    /// Kubelets report that their nodes are not Ready, have no pod network, or lack disk, memory or process IDs.
    ///
    /// There is one finding for each reason, with a severity as for `nodes-lost`. It is info for the first 30 s, as in
    /// a rolling restart of the network plugin, and a node that is joining has 3 minutes.
    ///
    /// What to do: read the node's conditions. For `NetworkPluginNotReady`, check the network plugin's pod there.
    code: "nodes-not-ready",
    needs: [NODES],
    caused_by: [system_workload_failing, node_ranges_exhausted, system_pods_refused] if follows,
}

const BLIP_SECONDS: f64 = 30.0;

fn check(cx: &Context) -> Vec<Finding> {
    let judge = |group: &NodeGroup| {
        let (word, node) = (group.state.word(), format!("Node/{}", group.nodes[0].name));
        let words = match group.state {
            NodeState::Pressure(_) => [format!("reports {word}"), format!("report {word}")],
            NodeState::NetworkNotReady => ["is", "are"].map(|verb| format!("{verb} NotReady without a pod network")),
            _ => ["is", "are"].map(|verb| format!("{verb} NotReady")),
        };
        let is_blip = group.since.is_some_and(|at| cx.seconds_since(at) < BLIP_SECONDS)
            && group.nodes.len() * 2 < cx.world.nodes.count();
        let finding = about(cx, CODE, if is_blip { Info } else { severity(cx, group) }, group, [&words[0], &words[1]]);
        finding.part(word).fix(format!("Read its conditions, its pods and its Events: {}", kubectl("describe", &node)))
    };
    groups(cx, |state| matches!(state, NodeState::NetworkNotReady | NodeState::NotReady | NodeState::Pressure(_)))
        .map(judge)
        .collect()
}

fn follows(cx: &Context, symptom: &Finding, cause: &Finding) -> bool {
    let workloads = cx.world.all::<crate::sources::system_workloads::Workload>();
    let lacks_network = symptom.parts == [NodeState::NetworkNotReady.word()];
    has_same_nodes(cx, symptom, cause)
        || (lacks_network && workloads.filter(|it| it.is_network).any(|it| cause.affects.contains(&it.subject())))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let no_network = |world: &mut World| world.fail_nodes(&NODE_NAMES[2..], "network not ready: NetworkPluginNotReady");
    test.fires(Critical, "3 of 5 nodes are NotReady without a pod network", no_network);
    test.fires(Info, "Node worker-1 reports DiskPressure", |world| {
        world.edit_node("worker-1", |it| it.health.pressure = vec!["DiskPressure".into()])
    });
    test.follows(system_workload_failing::CODE, |world| {
        no_network(world);
        system_workload_failing::roll_out(world, &NODE_NAMES[2..]);
    });
    test.quiet("it is joining", |world| {
        world.fail_nodes(&["worker-1"], "network not ready: NetworkPluginNotReady");
        world.edit_node("worker-1", |node| node.health.created = Some(at(-60)));
    });
}
