use super::*;

rule! {
    /// The change leaves a PersistentVolume or a StorageClass with no node that can use it.
    ///
    /// It is critical.
    ///
    /// What to do: keep the label on those nodes, or move the data first. A volume's node affinity cannot be patched.
    code: "volume-unreachable",
    also_reads: [NODES, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    (shift.effect() == Effect::Storage && shift.is_left_empty()).then_some(())?;
    let what = format!("leave {} with no node that can use it", shift.usage.object());
    Some(what_if.finding(shift, CODE, Critical, &what))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    unlabel(test, "worker-1,worker-2");
    test.fires(Critical, "with no node that can use it", on_racks("PersistentVolume", Effect::Storage));
    unlabel(test, "worker-1");
    test.quiet("one node is left", on_racks("PersistentVolume", Effect::Storage));
}
