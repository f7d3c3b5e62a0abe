use super::*;

rule! {
    /// A target group would need more than the 254 targets that it can hold.
    ///
    /// It is a warning. Every sync of that group fails.
    ///
    /// What to do: leave some nodes out with `quorate lb exclude -l SELECTOR`.
    code: "lb-target-limit",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |(_, it): (_, &Comparison)| {
        let (name, wanted) = (&it.group.name, number(it.wanted));
        let summary = format!("The target group {name} needs {wanted} targets, and holds at most {MAX_TARGETS}");
        targets::about(it, CODE, summary)
            .fix("Every sync fails until some nodes are left out: quorate lb exclude -l SELECTOR")
    };
    targets::groups(cx, true).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let grow_to = |nodes: usize| {
        move |world: &mut World| {
            let all = (0..nodes).map(|n| in_the_cloud(node(&format!("node-{n}"), n)));
            world.edit_cloud(|cloud| cloud.vms = Some(all.clone().map(|node| vm(&node)).collect()));
            world.put(Event::Nodes(Update::Listed(all.collect())));
        }
    };
    test.fires(Warning, "needs 255 targets", grow_to(255));
    test.quiet("254 fit", grow_to(254));
}
