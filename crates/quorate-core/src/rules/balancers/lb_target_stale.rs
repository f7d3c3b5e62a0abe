use super::*;

rule! {
    /// A target group holds an excluded node, or an address that no VM has.
    ///
    /// It is a warning. A controller that runs gets a minute to follow a change.
    ///
    /// What to do: restart the cloud controller. While it is down, `quorate lb sync` removes the targets.
    code: "lb-target-stale",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    caused_by: [controller_unschedulable, controller_leaderless] if always,
}

fn check(cx: &Context) -> Vec<Finding> {
    targets::differences(cx, CODE, |group| &group.stale, "still holds", " that should be out or that no VM has")
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "still holds 1 target", |world| {
        world.edit_node("worker-2", |node| node.labels.set(EXCLUDED_FROM_BALANCERS, Some("")));
    });
    test.quiet("a node that is not Ready may stay", |world| world.edit_node("worker-2", |node| node.ready = false));
}
