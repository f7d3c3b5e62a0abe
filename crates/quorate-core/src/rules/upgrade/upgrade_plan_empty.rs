use super::*;

rule! {
    /// A Plan of the system-upgrade-controller selects no node, so it upgrades nothing, and the plans that wait for it
    /// never start.
    ///
    /// It is a warning.
    ///
    /// What to do: label the nodes that the plan is meant for, or change its selector.
    code: "upgrade-plan-empty",
    needs: [NODES],
    also_reads: [WORKLOADS],
}

fn check(cx: &Context) -> Vec<Finding> {
    let empty = cx.network.selectors_in_trouble().filter(|usage| usage.is_empty() && usage.object().kind == "Plan");
    let finding = |usage: &crate::analysis::selector_uses::SelectorUse| {
        let summary = format!("{} upgrades no node, because none matches {}", usage.object(), usage.text);
        usage.finding(CODE, Warning, summary).fix("Label the nodes that it is meant for, or change its selector.")
    };
    empty.map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "Plan/shop/it upgrades no node", |world| world.add_workload("Plan", Effect::Config, "server"));
    test.quiet("it selects the workers", |world| world.add_workload("Plan", Effect::Config, "rack"));
}
