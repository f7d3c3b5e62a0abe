use super::*;

rule! {
    /// A new taint leaves a DaemonSet's pods running, but keeps their replacements out.
    ///
    /// It is a warning, or critical if the DaemonSet has no node left.
    ///
    /// What to do: apply the patch first. It adds the toleration.
    code: "daemon-pods-stranded",
    also_reads: [NODES, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    (shift.effect() == Effect::Daemon && !shift.repelled.is_empty()).then_some(())?;
    let what = format!("keep {} from replacing its pods on {}", shift.usage.object(), shift.name(&shift.repelled));
    Some(what_if.finding(shift, CODE, if shift.is_left_empty() { Critical } else { Warning }, &what))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    taint(test, "worker-1", "NoSchedule");
    test.fires(Warning, "from replacing its pods on worker-1", on_racks("DaemonSet", Effect::Daemon));
    taint(test, "cp-1", "NoSchedule");
    test.quiet("it does not run on that node", on_racks("DaemonSet", Effect::Daemon));
}
