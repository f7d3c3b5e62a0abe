//! The finding for a proposed change that would take pod routes away.

use super::*;
use crate::analysis::planes::{cut_off_nodes, node_pairs};
use crate::analysis::what_if::patches;

/// `None` unless routes are lost, and `outside_routers` says whether such routers might carry them.
pub fn finding(what_if: &WhatIf, code: Code, outside_routers: bool) -> Option<Finding> {
    let routes = what_if.routes.as_ref().filter(|it| (it.doubt == Some(Doubt::OutsideRouters)) == outside_routers)?;
    let planes = routes.loses_routes().then_some(&routes.after)?;
    let (missing, pairs, cut_off) = (needed_routes_missing(planes), node_pairs(planes), cut_off_nodes(planes));
    let lacking =
        planes.iter().flat_map(|plane| plane.topology.nodes.iter().filter(|it| plane.lacks(&it.name) > Some(0)));
    let lacking = Vec::from_iter(BTreeSet::from_iter(lacking.map(|node| node.name.as_str())));
    let effect = match cut_off.len() {
        _ if missing == pairs => "take the pod network down".to_owned(),
        0 => format!("take pod routes from {} node pairs", number(missing)),
        _ => format!("cut {} off the pod network", names(&cut_off, 3)),
    };

    let shifts = what_if.shifts.iter().filter(|it| it.changes_peering());
    let peers = Vec::from_iter(BTreeSet::from_iter(shifts.clone().map(|shift| &shift.usage.object().name)));
    let touched: Vec<_> = what_if.touched.iter().map(|(node, _)| &node.name).collect();
    let is_read = |key: &str| shifts.clone().any(|shift| shift.usage.reads(key));
    let label = what_if.step().rules.iter().find_map(|rule| match &rule.edit {
        NodeEdit::RemoveLabel(key) if is_read(key) => Some(format!("{key} leaves")),
        NodeEdit::SetLabel(key, _) if is_read(key) => Some(format!("{key} changes on")),
        _ => None,
    });
    let nodes = names(&touched, 3);
    let why = match (label, peers.len()) {
        (Some(label), 1) => format!("{label} {nodes}, and BGPPeer {} selects by it", peers[0]),
        (Some(label), _) => format!("{label} {nodes}, and BGPPeers {} select by it", names(&peers, 4)),
        (None, _) => format!("routes pass through {nodes}"),
    };
    let subject = match peers.first() {
        Some(peer) => format!("BGPPeer/{peer}"),
        None => format!("Node/{}", touched.first().map_or("", |name| name)),
    };
    let [before, after] = routes.sessions().map(number);
    let (missing, pairs) = (number(missing), number(pairs));
    let doubt = routes.doubt.map(|doubt| match doubt {
        Doubt::DefaultMesh => "The files hold no BGPConfiguration. Calico's default mesh would carry the routes, but that is not taken on trust.".into(),
        Doubt::OutsideRouters => "That leaves out routers outside the cluster. They might carry the routes, but today nothing rests on them.".into(),
    });
    let unless = if outside_routers { ", unless outside routers step in" } else { "" };
    let summary = format!("{} would {effect}{unless}: {why}", what_if.title());
    let sessions =
        format!("BGP sessions go from {before} to {after}, and {missing} of {pairs} ordered node pairs lack a route.");
    let mut finding = Finding::new(code, Critical, subject, summary)
        .part("proposed")
        .evidence([format!("{} would lose routes: {}.", count(lacking.len(), "node"), names(&lacking, 20)), sessions])
        .evidence(what_if.step().explanation().into_iter().chain(doubt));

    let disturbed = shifts.filter(|shift| what_if.disturbs_peering(shift));
    let of_peers: Vec<_> = disturbed.map(|shift| what_if.finding(shift, code, Warning, "")).collect();
    finding.patches = of_peers.iter().flat_map(|it| it.patches.clone()).collect();
    finding.fix = match finding.patches.as_slice() {
        [] => "Make other nodes route reflectors for the same clients first.".into(),
        all if all.iter().all(|patch| patch.command.is_some()) => patches::commands(all),
        _ => of_peers.iter().map(|it| it.fix.as_str()).collect::<Vec<_>>().join("; "),
    };
    Some(finding)
}
