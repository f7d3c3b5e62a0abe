use super::*;
use crate::analysis::what_if::{Shift, WhatIf};
use crate::rules::what_if::announcement_lost;

rule! {
    /// A selector matches no node.
    ///
    /// It is a warning. `!all()`, disabled pools and DaemonSets may be empty. For other workloads it is info, unless a
    /// label was seen to go or is one that an upgrade removes.
    ///
    /// In a what-if, the change takes all nodes from a BGPPeer.
    ///
    /// What to do: label the nodes that it is meant for, or change the selector.
    code: "selector-empty",
    also_reads: [NODES, CALICO, WORKLOADS],
    caused_by: [routes_missing, routes_in_doubt] if came_through,
    runs: [check, check_shift],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |usage: &SelectorUse| {
        let before =
            usage.change.map(|it| format!("It matched {} until {}.", count(it.from, "node"), clock(it.at, cx.now)));
        let finding = about(usage, CODE, severity(cx.world, usage)?, "matches no node").evidence(before);
        Some(finding.fix("Label the nodes that it is meant for, or change the selector."))
    };
    cx.network.selectors_in_trouble().filter(|usage| usage.is_empty()).filter_map(finding).collect()
}

/// A workload for a kind of node that is absent is normal, and so are node groups that scale to zero.
fn severity(world: &World, usage: &SelectorUse) -> Option<Severity> {
    let is_deletion = |change: &Change| matches!(&change.what, Changed::Node(edit) if edit.after.is_none());
    let lost_a_label = |at: Time| !world.changes.iter().filter(|change| change.at == at).all(is_deletion);
    match usage.dependency.effect {
        Effect::Peering | Effect::Pool | Effect::Announce => Some(Warning),
        Effect::Preference | Effect::Pod => None,
        _ if data().removed_labels().any(|label| usage.reads(label)) => Some(Warning),
        _ if usage.change.is_some_and(|change| lost_a_label(change.at)) => Some(Warning),
        Effect::Schedule | Effect::Storage if !world.is_from_files() => Some(Info),
        _ => None,
    }
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let empties = what_if.disturbs_peering(shift) && shift.is_left_empty();
    (empties && !announcement_lost::ends_last_uplink(what_if, shift))
        .then(|| what_if.finding(shift, CODE, Warning, &format!("leave {} matching no node", shift.usage.key())))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "peerSelector matches no node", |world| world.put_peer(peering("spare", "all()", "has(gpu)")));
    test.fires(Info, "Deployment/shop/it", |world| world.add_workload("Deployment", Effect::Schedule, "gpu"));
    test.follows(routes_missing::CODE, World::remove_the_label);
    test.quiet("a DaemonSet for nodes that are absent", |world| world.add_workload("DaemonSet", Effect::Daemon, "gpu"));
    test.quiet("it is meant to match nothing", |world| world.put_peer(peering("spare", "all()", "!all()")));

    test.propose_upgrade("1.24");
    test.follows(routes_missing::CODE, |_| {});
}
