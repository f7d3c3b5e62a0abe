use super::*;

rule! {
    /// The change deletes or evicts a DaemonSet's pods at once.
    ///
    /// It is critical.
    ///
    /// What to do: apply the patch first, so that the DaemonSet keeps those nodes.
    code: "daemon-pods-deleted",
    also_reads: [NODES, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let (id, lost) = (shift.usage.object(), shift.lost());
    let what = match shift.effect() {
        Effect::Daemon if !shift.unmatched.is_empty() => {
            format!("delete the pods of {id} at once, on {}", shift.name(&shift.unmatched))
        }
        Effect::Daemon if shift.evicts() => format!("evict the pods of {id} at once, on {}", shift.name(&lost)),
        _ => return None,
    };
    Some(what_if.finding(shift, CODE, Critical, &what))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    unlabel(test, "worker-1");
    test.fires(
        Critical,
        "delete the pods of DaemonSet/shop/it at once, on worker-1",
        on_racks("DaemonSet", Effect::Daemon),
    );
    taint(test, "worker-1", "NoExecute");
    test.fires(Critical, "evict the pods", on_racks("DaemonSet", Effect::Daemon));
    taint(test, "worker-1", "NoSchedule");
    test.quiet("NoSchedule leaves running pods alone", on_racks("DaemonSet", Effect::Daemon));
}
