use super::*;

rule! {
    /// Every node is excluded from load balancers.
    ///
    /// It is a warning. The controller can then build or update no balancer.
    ///
    /// What to do: put some nodes back with `quorate lb include`.
    code: "lb-no-nodes",
    needs: [SERVICES, NODES],
    runs: [check = chain::findings],
}

pub(super) fn link(chain @ &Chain { cx, lb, weight, .. }: &Chain) -> Link {
    let (name, fleet) = ("nodes", &lb.fleet);
    let needs_stopped_vms = || chain.depends_on(|node| vm_stopped::halted_vm(lb, node).is_some());
    if let Some(stopped) = cx.found(vm_stopped::CODE).first().filter(|_| needs_stopped_vms()) {
        return Link::explained_by(name, Broken, stopped);
    }
    let eligible = || fleet.nodes.values().filter(|node| fleet.eligible(node) != Eligible::No);
    let usable = eligible().filter(|node| node.is_in_yandex() && !node.cloud.uninitialized).count();
    match cx.first_found(&[node_uninitialized::CODE, node_provider_id::CODE, vm_gone::CODE, vm_stopped::CODE]) {
        _ if eligible().next().is_none() => Link::new(name, weight, "every node is excluded from load balancers")
            .raising(CODE, Warning, "Put some back: quorate lb include NODE"),
        Some(finding) => Link::explained_by(name, if usable == 0 { Broken } else { weight }, finding),
        None if usable == 0 => Link::new(name, Unread, "no node has a providerID of Yandex Cloud"),
        None => Link::new(name, Fine, format!("{usable} of {} can be targets", fleet.nodes.len())),
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let exclude = |nodes: &'static [&str]| {
        move |world: &mut World| {
            nodes
                .iter()
                .for_each(|name| world.edit_node(name, |node| node.labels.set(EXCLUDED_FROM_BALANCERS, Some(""))));
        }
    };
    test.fires(Warning, "every node is excluded", exclude(&NODE_NAMES));
    test.quiet("one node is left", exclude(&NODE_NAMES[1..]));
}
