use super::*;

rule! {
    /// Several pods keep failing to get a sandbox, for a reason that quorate has no other finding for.
    ///
    /// It is a warning from three pods, and critical if they are on three nodes or more.
    ///
    /// What to do: read the Event. Check the network plugin's pod and the container runtime on one of those nodes.
    code: "pod-sandbox-failing",
    needs: [EVENTS, STUCK_OBJECTS],
    caused_by: [system_workload_failing] if |cx, _, cause| cx.world.all::<Workload>().any(|it| it.is_network && it.subject() == cause.subject),
}

fn check(cx: &Context) -> Option<Finding> {
    let failing = Sandboxes::failing(cx, SandboxFailure::Other).filter(|it| it.owners.len() >= 3)?;
    let summary = format!(
        "{} cannot start {}: their sandbox or its network cannot be set up",
        count(failing.pods, "pod"),
        failing.place()
    );
    let fix = format!(
        "Check the network plugin and the runtime on that pod's node: {}",
        kubectl("describe", &failing.notices[0].object.to_string())
    );
    Some(failing.finding(cx, CODE, if failing.nodes.len() >= 3 { Critical } else { Warning }, None, summary).fix(fix))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let fail = |pods| {
        move |world: &mut World| {
            (0..pods).for_each(|n| world.report(&format!("Pod/shop/web-{n}"), "FailedCreatePodSandBox", "no such file"))
        }
    };
    test.fires(Warning, "3 pods cannot start on worker-1", fail(3));
    test.quiet("one pod may ask for a network that does not exist", fail(1));
}
