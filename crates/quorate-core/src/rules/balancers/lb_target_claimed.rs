use super::*;

rule! {
    /// A node cannot join its target group, because another group holds it.
    ///
    /// It is a warning. A target can be in only one group, and this fails the sync of all.
    ///
    /// What to do: take it out of the other group, or exclude the node with `quorate lb exclude`.
    code: "lb-target-claimed",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |(LbState { fleet, .. }, it): (&LbState, &Comparison)| {
        let (target, other) = it.claimed.first_key_value()?;
        let summary =
            format!("{} cannot join the target group {}: {other} holds it", fleet.describe(target), it.group.name);
        let exclude = |node: &Node| {
            Offer::new(format!("Leave {} out of the load balancers", node.name), ["lb", "exclude", &node.name])
        };
        let finding = targets::about(it, CODE, summary)
            .evidence(it.claimed.iter().take(20).map(|(target, other)| format!("{} is in {other}.", fleet.describe(target))))
            .fix("A target can be in only one group, and this fails the sync of all. Take it out of the other, or exclude the node.");
        Some(finding.offer(fleet.behind(target).1.map(exclude)))
    };
    targets::groups(cx, false).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let other_group_holds = |n| {
        let other = TargetGroup { id: "tg-2".into(), name: "by-hand".into(), targets: [target(n)].into() };
        move |world: &mut World| {
            world.edit_cloud(|cloud| drop(cloud.groups[0].targets.take(&target(n))));
            world.edit_cloud(|cloud| cloud.groups.push(other));
        }
    };
    test.fires(Warning, "by-hand holds it", other_group_holds(12));
    test.quiet("the other group holds no node", other_group_holds(99));
}
