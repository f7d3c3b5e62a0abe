use super::*;

rule! {
    /// The cloud controller has not initialized a Node, which still has the taint for that.
    ///
    /// It is a warning. The node runs no ordinary pods, and is not a target.
    ///
    /// What to do: check that the VM has the Node's name and is in the controller's folder. Read the controller's log.
    code: "node-uninitialized",
    needs: [SERVICES, NODES],
    caused_by: [controller_unschedulable, controller_leaderless] if always,
}

fn check(cx: &Context) -> Option<Finding> {
    let fault = |node: &Node| {
        node.cloud.uninitialized.then(|| "has the taint node.cloudprovider.kubernetes.io/uninitialized".into())
    };
    let (finding, _) = about_nodes(cx.balancers.as_ref()?, CODE, "The cloud controller has not initialized", fault)?;
    Some(finding.fix("The VM must have the Node's name and be in the controller's folder. Read the controller's log."))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let taint = |world: &mut World| world.edit_node("worker-1", |node| node.cloud.uninitialized = true);
    test.fires(Warning, "has not initialized: worker-1", taint);
    test.follows(controller_leaderless::CODE, |world| {
        taint(world);
        controller_leaderless::stop(world);
    });
    test.quiet("a node that is only not Ready", |world| world.edit_node("worker-1", |node| node.ready = false));
}
