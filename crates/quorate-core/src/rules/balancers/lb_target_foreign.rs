use super::*;

rule! {
    /// A target group holds a VM that is not a node of this cluster.
    ///
    /// It is a warning. That VM gets the Services' traffic if it passes the health check.
    ///
    /// What to do: restart the cloud controller. While it is down, `quorate lb sync` removes the targets.
    code: "lb-target-foreign",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    caused_by: [controller_unschedulable, controller_leaderless] if always,
}

fn check(cx: &Context) -> Vec<Finding> {
    targets::differences(cx, CODE, |group| &group.foreign, "holds", " of a VM outside this cluster")
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let bastion = |is_target: bool| {
        move |world: &mut World| {
            world.edit_cloud(|cloud| cloud.vms.as_mut().unwrap().push(vm(&node("bastion", 99))));
            world.edit_cloud(|cloud| cloud.groups[0].targets.extend(is_target.then(|| target(99))));
        }
    };
    test.fires(Warning, "the VM bastion", bastion(true));
    test.quiet("the folder has other VMs", bastion(false));
}
