use super::*;

rule! {
    /// A Node's VM is stopped or has crashed.
    ///
    /// It is a warning.
    ///
    /// What to do: start the VM, or take the node out of the balancers with `quorate lb exclude`.
    code: "vm-stopped",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
}

pub(super) fn halted_vm<'a>(lb: &LbState<'a>, node: &str) -> Option<&'a Vm> {
    lb.fleet.vm(node).map(|(vm, _)| vm).filter(|vm| vm.is_halted())
}

fn check(cx: &Context) -> Option<Finding> {
    let lb @ LbState { fleet, .. } = cx.balancers.as_ref()?;
    let fault =
        |node: &Node| halted_vm(lb, &node.name).map(|vm| format!("is the VM {}, which is {}", vm.id, vm.status));
    let (finding, node) = about_nodes(lb, CODE, "A Node's VM does not run", fault)?;
    let target =
        fleet.nodes.values().find(|it| halted_vm(lb, &it.name).is_some() && fleet.eligible(it) != Eligible::No);
    let exclude =
        target.map(|it| Offer::new(format!("Take {} out of the load balancers", it.name), ["lb", "exclude", &it.name]));
    let vm = halted_vm(lb, &node.name)?;
    Some(finding.fix(format!("yc compute instance start {}", shell_word(&vm.id))).offer(exclude))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let status = |status: &'static str| {
        move |world: &mut World| world.edit_cloud(|it| it.vms.as_mut().unwrap()[4].status = status.into())
    };
    test.fires(Warning, "VM does not run: worker-2", status("STOPPED"));
    test.quiet("it is being updated", status("UPDATING"));
}
