use std::sync::Arc;

use super::*;
use crate::analysis::install::{Install, Programmer};

rule! {
    /// The change alters what a BGPPeer in the files selects, and the files do not show that to be harmless.
    ///
    /// It is critical, because pod routes may go with its sessions.
    ///
    /// What to do: apply the patch, or add the Nodes, the BGPConfiguration and the IPPools for a full answer.
    code: "peering-at-risk",
    also_reads: [NODES, CALICO],
    runs: [check_step],
}

fn check_step(what_if: &WhatIf) -> Vec<Finding> {
    let WhatIf { before, routes, touched, .. } = what_if;
    let has_peerings = what_if.shifts.iter().any(|it| it.changes_peering());
    let is_judged = routes.as_ref().is_some_and(|routes| routes.loses_routes())
        || (what_if.step().names_any_of(before) && (routes.is_some() || !has_peerings));
    if !what_if.world.is_from_files() || !bird_carries_pod_routes(what_if.world) || is_judged {
        return Vec::new();
    }
    // To show a BGPPeer harmless, files must hold nodes that it selects, and others whose routes are seen to survive.
    let has_bystanders = routes.is_some() && before.len() > 1 && (touched.len() < before.len() || !has_peerings);
    let finding = |usage: &SelectorUse| {
        let selects_some =
            usage.parsed.as_ref().is_ok_and(|selector| before.values().any(|node| selector.selects(node)));
        let shift = Shift::of(what_if, usage, true)?;
        (shift.by_labels() && !shift.is_fixed(what_if) && !(has_bystanders && selects_some)).then_some(())?;
        let (key, labels) = (usage.key(), names(what_if.step().labels().filter(|key| usage.reads(key)), 3));
        let what = format!(
            "change which nodes {key} selects, because it reads {labels}; pod routes may go with their sessions"
        );
        let advice =
            "The files do not show this to be harmless. Add the Nodes, BGPConfiguration and IPPools for a full answer.";
        Some(what_if.finding(&shift, CODE, Critical, &what).evidence([advice.into()]))
    };
    what_if.uses.iter().filter(|usage| usage.is_peering()).filter_map(finding).collect()
}

fn bird_carries_pod_routes(world: &World) -> bool {
    let mut pools = world.ip_pools.iter().filter(|pool| pool.for_workloads).peekable();
    let (install, config) = (Install::of(world), world.bgp_configs.get("default").map(Arc::as_ref));
    install.runs_bird()
        && (pools.peek().is_none() || pools.any(|pool| install.programmer(pool, config) != Programmer::Felix))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let files_without_nodes = |world: &mut World| {
        world.read_as_files();
        world.put(Event::Nodes(Update::Listed(Vec::new())));
    };
    test.propose_upgrade("1.24");
    test.fires(Critical, "change which nodes BGPPeer/rr-clients peerSelector selects", files_without_nodes);
    test.quiet("the pods use VXLAN", |world| {
        files_without_nodes(world);
        world.put_pool(IpPool { vxlan: true, ipip: false, ..pool() });
    });
}
