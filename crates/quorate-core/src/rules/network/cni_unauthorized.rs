use super::*;

rule! {
    /// The API server no longer accepts the network plugin's token, so new pods get no network.
    ///
    /// It is critical. The plugin's own pods stay Ready. A missing permission would give 403 instead.
    ///
    /// What to do: restart the plugin's pod on one affected node, which writes a new token. With Calico, check that
    /// `CALICO_MANAGE_CNI` is not false.
    code: "cni-unauthorized",
    needs: [EVENTS, STUCK_OBJECTS],
}

fn check(cx: &Context) -> Option<Finding> {
    let failing = Sandboxes::failing(cx, SandboxFailure::Unauthorized)?;
    let summary =
        format!("The network plugin's (CNI) token is expired or revoked {}, so new pods cannot start", failing.place());
    let subject = plugin(cx).map(Workload::subject);
    let all =
        subject.as_ref().map(|it| format!(" If that helps: {}", kubectl("rollout restart", it))).unwrap_or_default();
    Some(
        failing
            .finding(cx, CODE, Critical, subject, summary)
            .fix(format!("Restart the plugin's pod on one such node, which writes a new token.{all}")),
    )
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "token is expired or revoked on worker-1", |world| {
        fail_sandbox(world, "connection is unauthorized: Unauthorized")
    });
    test.quiet("a registry refuses the pause image", |world| {
        fail_sandbox(world, "failed to pull image pause: 401 Unauthorized")
    });
}
