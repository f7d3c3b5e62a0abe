use super::*;

rule! {
    /// A target group lacks a node that should be in it.
    ///
    /// It is a warning. A controller that runs gets a minute to follow a change.
    ///
    /// What to do: restart the cloud controller. While it is down, `quorate lb sync` adds the targets.
    code: "lb-target-missing",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    caused_by: [controller_unschedulable, controller_leaderless] if always,
}

fn check(cx: &Context) -> Vec<Finding> {
    targets::differences(cx, CODE, |group| &group.missing, "lacks", "")
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let drop_worker_2 = |world: &mut World| world.edit_cloud(|cloud| drop(cloud.groups[0].targets.take(&target(12))));
    test.fires(Warning, "lacks 1 target: worker-2", drop_worker_2);
    let while_down = test.follows(controller_leaderless::CODE, |world| {
        drop_worker_2(world);
        controller_leaderless::stop(world);
    });
    assert_eq!(while_down.actions[0].words(), "lb sync prodnet");
    test.quiet("the node has only just changed", |world| {
        drop_worker_2(world);
        let node = Node::clone(world.nodes.get("worker-2").unwrap());
        world.put(Event::Nodes(Update::Put(labelled(node, "new", ""))));
    });
}
