//! Weaknesses in the peering itself, whether or not routes are missing yet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use super::peering::{Entry, Topology};
use super::planes::{Plane, needed_routes_missing};
use super::routing::Routing;
use crate::model::text::{count, names};
use crate::model::{BgpPeer, Finding, Node, Severity, World};

const MAX_REFLECTORS_TRIED: usize = 24;

pub fn all(world: &World, routing: &Routing, planes: &[Plane]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for topology in planes.iter().map(|plane| &plane.topology).filter(|topology| !topology.too_intricate) {
        findings.extend(mismatches(topology));
        findings.extend(split_clients(topology));
    }
    findings.extend(planes.iter().flat_map(|plane| shared_addresses(&plane.topology)));
    findings.extend(single_points(routing, planes));
    findings.extend(ignored_local_as(world, routing, planes));
    // Both families usually share a flaw.
    let mut told = BTreeSet::new();
    findings.retain(|finding| told.insert(finding.id.clone()));
    findings
}

fn members(topology: &Topology, classes: impl IntoIterator<Item = usize>) -> String {
    let nodes =
        classes.into_iter().flat_map(|class| &topology.classes[class].members).map(|node| &topology.nodes[*node].name);
    names(&nodes.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>(), 3)
}

/// The classes that dial, those that are dialled, and what is wrong between them.
type Ends = (BTreeSet<usize>, BTreeSet<usize>, String);

/// Sessions that are configured but cannot come up, or are configured twice.
fn mismatches(topology: &Topology) -> Vec<Finding> {
    let mut found: BTreeMap<(&'static str, &str), Ends> = BTreeMap::new();
    for (from, near) in topology.classes.iter().enumerate() {
        let linked: BTreeSet<_> = topology.links(from).iter().map(|link| link.to).collect();
        for (&to, entries) in &near.entries {
            let far = &topology.classes[to];
            let Some((entry, peer)) = entries.iter().find_map(|entry| Some((entry, entry.via.as_deref()?))) else {
                continue;
            };
            let answers = far.entries.get(&from);
            let presented =
                |theirs: &Vec<Entry>| theirs.iter().map(|it| it.local_as).min_by_key(|it| *it != entry.remote_as);
            let their_as = answers.and_then(presented).unwrap_or(far.traits.as_number);
            let (code, detail) = if linked.contains(&to) {
                if entries.iter().all(|entry| entry.via.is_some()) {
                    continue;
                }
                ("peering-duplicate", String::new())
            } else if entry.remote_as != their_as {
                let reply = answers.and_then(|theirs| theirs.first()).filter(|_| their_as != far.traits.as_number);
                let by =
                    reply.and_then(|it| Some(format!(" by the localASNumber of BGPPeer {}", it.via.as_ref()?.name)));
                let detail = format!("AS {}, but they are in AS {their_as}{}", entry.remote_as, by.unwrap_or_default());
                ("peering-as-mismatch", detail)
            } else if answers.is_some_and(|theirs| theirs.iter().all(|it| it.remote_as != entry.local_as)) {
                // The far side's own entry is the wrong one, and is reported there.
                continue;
            } else {
                (
                    "peering-one-sided",
                    if answers.is_some() { "neither end dials the other's port" } else { "they have no session back" }
                        .into(),
                )
            };
            let (sources, targets, _) =
                found.entry((code, &peer.name)).or_insert_with(|| (BTreeSet::new(), BTreeSet::new(), detail));
            sources.insert(from);
            targets.insert(to);
        }
    }
    let finding = |((code, peer), (from, to, detail)): ((&'static str, &str), Ends)| {
        let (from, to) = (members(topology, from), members(topology, to));
        let (severity, summary, fix) = match code {
            "peering-duplicate" => (
                Severity::Info,
                format!("BGPPeer {peer} repeats sessions that the node mesh already gives {from}"),
                "Turn the mesh off or narrow the BGPPeer. Until then, one session of each pair stays idle.",
            ),
            "peering-as-mismatch" => (
                Severity::Warning,
                format!("BGPPeer {peer} makes {from} expect {to} in {detail}"),
                "Make the asNumber at each end agree with the AS, or the localASNumber, of the other.",
            ),
            _ => (
                Severity::Warning,
                format!("BGPPeer {peer} makes {from} dial {to}, but {detail}"),
                "Add the reverse BGPPeer, or drop reversePeering: Manual, and check the port in peerIP.",
            ),
        };
        Finding::new(code, severity, format!("BGPPeer/{peer}"), summary).fix(fix)
    };
    found.into_iter().map(finding).collect()
}

/// Such nodes cannot peer with each other, and the rest cannot tell them apart.
fn shared_addresses(topology: &Topology) -> Vec<Finding> {
    let mut by_address: BTreeMap<_, Vec<_>> = BTreeMap::new();
    topology.nodes.iter().for_each(|node| by_address.entry(node.address(topology.family)).or_default().push(node));
    let finding = |(address, nodes): (Option<IpAddr>, Vec<&Arc<Node>>)| {
        let all: Vec<_> = nodes.iter().map(|node| &node.name).collect();
        // Usually one is what is left of a machine that was replaced.
        let both_run = nodes.iter().filter(|node| node.ready).count() > 1;
        let severity = if both_run { Severity::Critical } else { Severity::Warning };
        let summary = format!("{} have the same Calico address, {}", names(&all, 3), address?);
        let finding = Finding::new("bgp-address-duplicate", severity, format!("Node/{}", all[0]), summary)
            .also_about("Node", all)
            .fix("Delete the Node that no longer exists, or correct calico-node's IP_AUTODETECTION_METHOD.");
        Some(finding)
    };
    by_address.into_iter().filter(|(_, nodes)| nodes.len() > 1).filter_map(finding).collect()
}

/// Calico's documentation applies it, and confd up to 3.32 does not. Nodes that peer only by that omission are at risk.
fn ignored_local_as(world: &World, routing: &Routing, planes: &[Plane]) -> Option<Finding> {
    let is_ignored = |peer: &&Arc<BgpPeer>| peer.peer_selector.is_some() && peer.local_as_number > Some(0);
    let peer = routing.peers.values().find(is_ignored)?;
    let as_written = Routing { local_as_with_selectors: true, ..routing.clone() }.planes();
    let lost =
        needed_routes_missing(&as_written).checked_sub(needed_routes_missing(planes)).filter(|lost| *lost > 0)?;
    let summary = format!(
        "BGPPeer {} has the localASNumber {}, which its peers do not expect: as written, it loses {}",
        peer.name,
        peer.local_as_number?,
        count(lost, "pod route")
    );
    // A cluster's sessions show whether it has come to that. Files cannot.
    let severity = if world.is_from_files() { Severity::Critical } else { Severity::Warning };
    let finding = Finding::new("peering-as-mismatch", severity, format!("BGPPeer/{}", peer.name), summary)
        .part("localASNumber")
        .evidence([
            "Calico 3.31 and 3.32 ignore localASNumber beside a peerSelector, so there the sessions still come up."
                .into(),
        ])
        .fix("Remove localASNumber, or peer by peerIP with the matching asNumber at the other end.");
    Some(finding)
}

/// Reflectors with one cluster ID do not pass each other's reflected routes to their clients.
fn split_clients(topology: &Topology) -> Vec<Finding> {
    let mut by_id: BTreeMap<u32, Vec<(usize, BTreeSet<usize>)>> = BTreeMap::new();
    for (class, id) in topology.classes.iter().enumerate().filter_map(|(i, class)| Some((i, class.traits.cluster_id?)))
    {
        let clients: BTreeSet<_> = topology
            .links(class)
            .iter()
            .filter(|link| link.to_is_client && topology.classes[link.to].traits.cluster_id != Some(id))
            .map(|link| link.to)
            .collect();
        by_id.entry(id).or_default().extend((!clients.is_empty()).then_some((class, clients)));
    }
    let finding = |(id, reflectors): (u32, Vec<(usize, BTreeSet<usize>)>)| {
        let (first, clients) = reflectors.first()?;
        let (other, others) = reflectors.iter().find(|(_, others)| others != clients)?;
        let summary = format!(
            "Reflectors {} and {} share the cluster ID {} but not their clients",
            members(topology, [*first]),
            members(topology, [*other]),
            std::net::Ipv4Addr::from(id)
        );
        let subject = format!("Node/{}", topology.nodes[topology.classes[*first].members[0]].name);
        let finding = Finding::new("reflector-clients-differ", Severity::Warning, subject, summary)
            .evidence([format!(
                "Only one side serves {}.",
                members(topology, clients.symmetric_difference(others).copied())
            )])
            .fix(
                "Peer every client with all reflectors of that ID, or give each group of reflectors an ID of its own.",
            );
        Some(finding)
    };
    by_id.into_iter().filter_map(finding).collect()
}

fn single_points(routing: &Routing, planes: &[Plane]) -> Vec<Finding> {
    let Some(topology) = planes.first().map(|plane| &plane.topology).filter(|_| needed_routes_missing(planes) == 0)
    else {
        return Vec::new();
    };
    // A reflector with a twin in its class is never the only way.
    let lone = topology.classes.iter().filter(|class| class.traits.cluster_id.is_some() && class.members.len() == 1);
    let finding = |node: &Arc<Node>| {
        let lost = needed_routes_missing(
            &routing.with_nodes(routing.nodes.values().filter(|other| other.name != node.name).cloned()).planes(),
        );
        (lost > 0).then(|| {
            let summary = format!("Reflector {} is a single point of failure for {}", node.name, count(lost, "route"));
            Finding::new("reflector-single-point", Severity::Warning, format!("Node/{}", node.name), summary)
                .evidence(["With it taken out of the model, other nodes no longer learn each other's routes.".into()])
                .fix("Add a second reflector for its clients before you restart or upgrade it.")
        })
    };
    lone.take(MAX_REFLECTORS_TRIED).filter_map(|class| finding(&topology.nodes[class.members[0]])).collect()
}
