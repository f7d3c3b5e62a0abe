use super::*;
use crate::analysis::what_if::is_automatic_host_endpoint;

rule! {
    /// The change alters which hosts a Calico policy covers.
    ///
    /// It is critical if automatic host endpoints are seen, because they copy their node's labels. Otherwise it is a
    /// warning.
    ///
    /// What to do: apply the patch first, so that the host firewall stays as it is.
    code: "host-policy-changes",
    also_reads: [NODES, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let usage = Some(shift.usage).filter(|_| shift.effect() == Effect::Policy)?;
    let what = match (&shift.unmatched[..], &shift.gained[..]) {
        ([], []) => return None,
        ([], gained) => format!("bring {} under {}", shift.name(gained), usage.key()),
        (unmatched, _) => format!("take {} out of {}", shift.name(unmatched), usage.key()),
    };
    // A namespaced policy's rule is about pods, unless it says otherwise in a way that we do not follow.
    let is_certain = usage.object().kind != "NetworkPolicy"
        && usage.dependency.selects == Selects::HostEndpoints
        && what_if.world.objects().any(|object| object.makes_host_endpoints || is_automatic_host_endpoint(object));
    let (severity, effect) = match is_certain {
        true => (Critical, "which changes the host firewall at once"),
        false => (Warning, "if it reaches host endpoints that copy the node's labels"),
    };
    Some(what_if.finding(shift, CODE, severity, &format!("{what}, {effect}")))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    unlabel(test, "worker-1");
    test.fires(Warning, "take worker-1 out of", on_racks("GlobalNetworkPolicy", Effect::Policy));
    test.fires(Critical, "changes the host firewall at once", |world| {
        on_racks("GlobalNetworkPolicy", Effect::Policy)(world);
        world.edit_inventory(|it| it.objects.push(Object { makes_host_endpoints: true, ..Object::default() }.into()));
    });
    test.quiet("it reads another label", |world| world.add_workload("GlobalNetworkPolicy", Effect::Policy, MASTER));
}
