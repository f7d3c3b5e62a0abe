use super::*;

rule! {
    /// The cloud controller has no ready pod, or its Lease is 45 s overdue.
    ///
    /// It is a warning. Traffic goes on, but balancers, targets and routes stay as they are.
    ///
    /// What to do: read its log, and describe its Deployment or DaemonSet.
    code: "controller-leaderless",
    needs: [SERVICES, NODES],
}

fn check(cx: &Context) -> Option<Finding> {
    let fault = cx.balancers.as_ref()?.controller_fault()?;
    let finding = about_controller(cx, CODE, &fault)?;
    match fault {
        ControllerFault::NoReadyPod => Some(finding),
        ControllerFault::NoLeader => Some(Finding { fix: format!("Read its log, and: {}", finding.fix), ..finding }),
        _ => None,
    }
}

#[cfg(test)]
pub(super) fn stop(world: &mut World) {
    world.edit_controller(|controller| controller.has_leader = Some(false));
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "its Lease is not renewed", stop);
    test.quiet("its Lease is current, and the pod's status lags", |world| world.edit_controller(|it| it.running = 0));
}
