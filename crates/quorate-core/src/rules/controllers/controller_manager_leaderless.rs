use super::*;

rule! {
    /// No controller manager holds the leader Lease, so no pod is replaced and no endpoint is updated.
    ///
    /// It is critical, and is raised like `scheduler-leaderless`. The status of workloads and nodes is not updated
    /// either, so they may look healthier than they are.
    ///
    /// What to do: read the controller manager's last log lines, then restart it.
    code: "controller-manager-leaderless",
    needs: [LEADER_LEASES],
    caused_by: [component_crashing] + STOPS_LEASES if stops_its_lease,
}

fn check(cx: &Context) -> Option<Finding> {
    leaderless(
        cx,
        CODE,
        CONTROLLER_MANAGER,
        "kube-controller-manager has no leader, so no pod is replaced and no endpoint is updated",
    )
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "kube-controller-manager has no leader", |world| world.expire_lease(CONTROLLER_MANAGER));
    test.quiet("only the scheduler's Lease has expired", |world| world.expire_lease(SCHEDULER));
}
