use super::*;
use crate::analysis::what_if::{Shift, Upgrade, WhatIf};
use crate::rules::what_if::announcement_lost;

rule! {
    /// A selector matches no node.
    ///
    /// It is a warning. `!all()`, disabled pools and DaemonSets may be empty. For other workloads it is info, unless a
    /// label was seen to go or is one that an upgrade removes.
    ///
    /// In files and in an upgrade check, it is critical for a workload that asks for a label which an earlier upgrade
    /// removed, or only for control-plane nodes whose taint it does not tolerate.
    ///
    /// In a what-if, the change takes all nodes from a BGPPeer.
    ///
    /// What to do: label the nodes that it is meant for, or change the selector.
    code: "selector-empty",
    also_reads: [NODES, CALICO, WORKLOADS],
    caused_by: [routes_missing, routes_in_doubt] if came_through,
    runs: [check, check_shift, check_upgrade],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |usage: &SelectorUse| {
        let before =
            usage.change.map(|it| format!("It matched {} until {}.", count(it.from, "node"), clock(it.at, cx.now)));
        let finding = about(usage, CODE, severity(cx.world, usage)?, "matches no node").evidence(before);
        let usual = "Label the nodes that it is meant for, or change the selector.";
        Some(finding.fix(usage.dependency.implied_fix.as_deref().unwrap_or(usual)))
    };
    let mut findings = Upgrade::staying(cx, check_upgrade);
    let others = cx.network.selectors_in_trouble().filter(|usage| usage.is_empty()).filter_map(finding);
    let others: Vec<_> = others.filter(|it| findings.iter().all(|worse| worse.key() != it.key())).collect();
    findings.extend(others);
    findings
}

/// Pods that run now hide it, until a drain or a new deployment needs a node for them.
fn check_upgrade(&Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    let world = context.world;
    let control_plane: Vec<_> = world.nodes.iter().filter(|node| node.is_control_plane()).collect();
    let platform_doubt = route.platform_doubt(world);
    let is_unseen = control_plane.is_empty() && world.is_from_files();
    let taint = |key: &str| Taint { key: key.into(), value: String::new(), effect: "NoSchedule".into() };
    let tolerates = |usage: &SelectorUse, taint: &Taint| {
        let placement = usage.dependency.placement.as_ref().filter(|it| it.node_name.is_none());
        placement.is_none_or(|placement| placement.tolerations.iter().any(|it| it.tolerates(taint)))
    };
    let needs = |usage: &SelectorUse, label| usage.parsed.as_ref().is_ok_and(|it| !it.can_match_without(label));
    // Whoever tolerates the old taint expects the control plane to be tainted.
    let has_only_old_toleration = |usage: &SelectorUse| {
        route.platform.uses_kubeadm && tolerates(usage, &taint(MASTER)) && !tolerates(usage, &taint(CONTROL_PLANE))
    };
    let wants_removed_label = |usage: &SelectorUse| {
        let (minor, label) = route.labels_removed_earlier().find(|(_, label)| usage.reads(label))?;
        let severity = match usage.dependency.effect {
            Effect::Schedule | Effect::Daemon if usage.is_empty() || (is_unseen && needs(usage, label)) => Critical,
            Effect::Preference | Effect::Pod => return None,
            _ if is_unseen && needs(usage, label) => Warning,
            _ => return None,
        };
        let toleration = if has_only_old_toleration(usage) { ", and tolerate the taint of that name" } else { "" };
        let finding = about(usage, CODE, severity, "matches no node")
            .evidence([format!("The upgrade to 1.{minor} removed {label}.")]);
        Some(finding.fix(format!("Select {} instead{toleration}.", data().successor(label)?)))
    };
    let is_kept_out = |usage: &SelectorUse| {
        // On a cluster that only has control-plane nodes so far, any other selector would be reported too.
        [MASTER, CONTROL_PLANE].iter().find(|label| usage.reads(label))?;
        let selector = usage
            .parsed
            .as_ref()
            .ok()
            .filter(|_| [Effect::Schedule, Effect::Daemon].contains(&usage.dependency.effect))?;
        let barrier = |node: &Node| {
            [MASTER, CONTROL_PLANE].map(taint).into_iter().find(|it| node.taints.contains(it) && !tolerates(usage, it))
        };
        let mut barriers: Vec<_> =
            control_plane.iter().filter(|it| selector.selects(it)).filter_map(|it| barrier(it)).collect();
        let has_new_taint = is_unseen && route.labels_removed_earlier().next().is_some();
        let barrier = match has_new_taint && needs(usage, CONTROL_PLANE) && has_only_old_toleration(usage) {
            true => taint(CONTROL_PLANE),
            false => barriers.pop().filter(|_| usage.matches == Some(barriers.len() + 1))?,
        };
        let finding = about(usage, CODE, Critical, &format!("matches only nodes with the taint {barrier}"));
        Some(finding.fix(format!("Add a toleration for {barrier}.")))
    };
    let in_force =
        context.network.selectors.iter().filter(|it| !it.holder.idle && it.dependency.selects == Selects::Nodes);
    let findings = in_force.filter_map(|usage| wants_removed_label(usage).or_else(|| is_kept_out(usage)));
    findings.map(|finding| finding.in_doubt(platform_doubt.as_ref())).collect()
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

    let at_1_24 = |effect| {
        move |world: &mut World| {
            world.version = Some("v1.24.3".into());
            for name in ["cp-1", "cp-2", "cp-3"] {
                world.edit_node(name, |node| node.labels = Labels::from_iter([(CONTROL_PLANE, "")]));
            }
            world.add_workload("Deployment", effect, MASTER);
        }
    };
    test.propose_upgrade("1.25");
    assert!(!test.fires(Critical, "Deployment/shop/it selector matches no node", at_1_24(Effect::Schedule)).introduced);
    test.fires(Critical, "matches only nodes with the taint", |world| {
        let taint = Taint { key: MASTER.into(), value: String::new(), effect: "NoSchedule".into() };
        for name in ["cp-1", "cp-2", "cp-3"] {
            world.edit_node(name, |node| node.taints = vec![taint.clone()]);
        }
        world.add_workload("Deployment", Effect::Schedule, MASTER);
    });
}
