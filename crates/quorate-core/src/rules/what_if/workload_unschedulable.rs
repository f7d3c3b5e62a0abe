use super::*;

rule! {
    /// The change leaves a workload, a RuntimeClass or a namespace with no node.
    ///
    /// It is critical. A bare pod gets a warning, and so does what is scaled to zero, suspended or finished.
    ///
    /// What to do: apply the patch first, or add other nodes that it accepts.
    code: "workload-unschedulable",
    also_reads: [NODES, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let (severity, when) = match shift.is_left_empty().then(|| shift.effect())? {
        Effect::Schedule if shift.evicts() || !shift.gone.is_empty() => {
            (Critical, ": its pods go at once, and cannot return")
        }
        Effect::Schedule => (Critical, ": its pods fail at their next reschedule"),
        Effect::Pod => (Warning, ", should it be created again"),
        _ => return None,
    };
    Some(what_if.finding(shift, CODE, severity, &format!("leave {} with no node{when}", shift.usage.object())))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    unlabel(test, "worker-1,worker-2");
    test.fires(Critical, "its pods fail at their next reschedule", on_racks("Deployment", Effect::Schedule));
    unlabel(test, "worker-1");
    test.quiet("one node is left", on_racks("Deployment", Effect::Schedule));
}
