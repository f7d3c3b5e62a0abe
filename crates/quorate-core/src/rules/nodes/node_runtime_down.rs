use super::*;

rule! {
    /// The container runtime of some nodes has stalled or is down, though their kubelets still report.
    ///
    /// It is at least a warning, and critical as for `nodes-lost`. A node that is booting does not count.
    ///
    /// What to do: restart the runtime on one node first. Find the version or the DaemonSet that they share.
    code: "node-runtime-down",
    needs: [NODES],
}

fn check(cx: &Context) -> Option<Finding> {
    let group = groups(cx, |state| *state == NodeState::RuntimeDown).next()?;
    let finding = about(
        cx,
        CODE,
        severity(cx, group).min(Warning),
        group,
        ["has a stalled container runtime", "have a stalled container runtime"],
    );
    Some(finding.fix(format!("Check `crictl ps` on {}, and restart the runtime there first.", group.nodes[0].name)))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let found = test.fires(
        Warning,
        "2 of 5 nodes have a stalled container runtime, all with runtime containerd://2.0",
        |world| {
            for name in ["cp-3", "worker-1"] {
                world.edit_node(name, |node| node.runtime = Some("containerd://2.0".into()));
            }
            world.fail_nodes(&["cp-3", "worker-1"], "PLEG is not healthy: pleg was last seen active 3m5s ago");
        },
    );
    assert_eq!(found.subject, "Runtime/containerd-2.0");
    test.quiet("it is booting", |world| {
        world.fail_nodes(&["worker-1"], "PLEG is not healthy: pleg has yet to be successful");
        world.edit_node("worker-1", |node| node.health.unready.as_mut().unwrap().since = Some(at(-5)));
    });
}
