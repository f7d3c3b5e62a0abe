use super::*;

rule! {
    /// The network plugin has no IP address left for new pods.
    ///
    /// It is critical. The nodes stay Ready, so it looks like a slow rollout. One failure that a retry clears does not count.
    ///
    /// What to do: pause scaling. Then add a pool or a subnet, or release addresses that are proved to have leaked.
    code: "pod-addresses-exhausted",
    needs: [EVENTS, STUCK_OBJECTS],
}

fn check(cx: &Context) -> Option<Finding> {
    let failing = Sandboxes::failing(cx, SandboxFailure::NoAddress)?;
    let summary =
        format!("Pod IP addresses have run out {}, so {} cannot start", failing.place(), count(failing.pods, "pod"));
    Some(
        failing
            .finding(cx, CODE, Critical, None, summary)
            .fix("Pause scaling. Then add a pool or a subnet, or release addresses that are proved to have leaked."),
    )
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let run_out = |world: &mut World| {
        fail_sandbox(world, "failed to allocate for range 0: no IP addresses available in range set")
    };
    test.fires(Critical, "Pod IP addresses have run out on worker-1", run_out);
    test.quiet("a retry has cleared it", |world| {
        run_out(world);
        world.keep::<stuck_objects::Stuck>([]);
    });
}
