use super::*;
use crate::analysis::selector_uses::SelectorUse;

rule! {
    /// A selector reads a label that is deprecated, though no release removes it.
    ///
    /// It is info.
    ///
    /// What to do: use the label that the finding names instead.
    code: "label-deprecated",
    also_reads: [CALICO, WORKLOADS],
    runs: [check_upgrade],
}

fn check_upgrade(upgrade: &Upgrade) -> Vec<Finding> {
    let finding = |usage: &SelectorUse| {
        let (old, new) = data().deprecated_labels.iter().find(|(old, _)| usage.reads(old))?;
        let summary = format!("{} reads {old}, which is deprecated, though no release removes it", usage.key());
        Some(usage.finding(CODE, Info, summary).fix(format!("Use {new} instead.")))
    };
    upgrade.uses.iter().filter(|usage| !usage.holder.immutable).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let reads = |label| move |world: &mut World| world.add_workload("Deployment", Effect::Schedule, label);
    test.propose_upgrade("1.24");
    assert_eq!(
        test.fires(Info, "which is deprecated", reads("beta.kubernetes.io/os")).fix,
        "Use kubernetes.io/os instead."
    );
    test.quiet("it reads the successor", reads("kubernetes.io/os"));
}
