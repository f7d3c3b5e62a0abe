use super::*;

rule! {
    /// The cloud controller cannot be scheduled on any node.
    ///
    /// It is a warning. Traffic goes on, but balancers, targets and routes stay as they are. Old manifests select the
    /// label `node-role.kubernetes.io/master`, which Kubernetes 1.24 removes.
    ///
    /// What to do: give it a nodeSelector and tolerations that fit, or put the label back.
    code: "controller-unschedulable",
    needs: [SERVICES, NODES],
}

fn check(cx: &Context) -> Option<Finding> {
    let fault = cx.balancers.as_ref()?.controller_fault()?;
    let finding = about_controller(cx, CODE, &fault)?;
    let relabel = |value| {
        let words = ["node", "label", "-l", CONTROL_PLANE, &format!("{MASTER}={value}")];
        Offer::new("Give the control-plane nodes the master label back", words)
    };
    match fault {
        ControllerFault::NoNodeFits(selector) => {
            let fix = "Give it a nodeSelector and tolerations that fit, or put the label back.";
            Some(finding.fix(fix).offer(selector.get(MASTER).map(relabel)))
        }
        ControllerFault::Unschedulable(_) => Some(finding),
        _ => None,
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    assert_eq!(
        test.fires(Warning, "no node has node-role.kubernetes.io/master=", World::remove_the_label).actions.len(),
        1
    );
    test.quiet("one replica runs, though another cannot be placed", |world| {
        world.edit_controller(|controller| controller.unschedulable = Some("0/5 nodes are available".into()));
    });
}
