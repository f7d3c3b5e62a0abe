//! The finding for missing pod routes, told from its cause.

use super::remedies::{pause_autoscaler, relabel, rewrites};
use crate::analysis::cause::{Cause, Suspect};
use crate::analysis::network::Network;
use crate::analysis::planes::{Plane, needed_routes_missing, node_pairs};
use crate::analysis::selector_uses::SelectorUse;
use crate::model::text::{clock, count, names, number};
use crate::model::{Change, Changed, Edit, Finding, Severity, Time, World};

const WEBHOOK_ADVICE: &str =
    "If an admission webhook on the pod network blocks the fix, set its failurePolicy to Ignore until routes are back.";

/// The BGPPeer selectors that the cause worked through.
pub fn blamed_selectors(network: &Network) -> Vec<&SelectorUse> {
    let peers = network.selectors.iter().filter(|usage| usage.is_peering());
    match &network.cause {
        Some(Cause::Seen { suspect: Suspect::Label { key, .. }, .. } | Cause::Inferred { key, .. }) => {
            peers.filter(|usage| usage.reads(key) && (usage.is_empty() || usage.change.is_some())).collect()
        }
        Some(Cause::Seen { changes, .. }) => {
            let touched = |usage: &SelectorUse| {
                changes.iter().any(|c| {
                    usage.change.is_some_and(|own| own.at == c.at) || subject_of(c) == usage.object().to_string()
                })
            };
            peers.filter(|usage| (usage.is_empty() || usage.parsed.is_err()) && touched(usage)).collect()
        }
        None => peers.filter(|usage| usage.parsed.is_err()).collect(),
    }
}

pub fn missing(world: &World, network: &Network, now: Time) -> Option<Finding> {
    let routing = network.routing.as_ref()?;
    let missing = needed_routes_missing(&network.planes);
    (missing > 0).then_some(())?;
    let pairs = node_pairs(&network.planes);
    let cut_off = cut_off_nodes(&network.planes);
    let effect = match cut_off.len() {
        _ if missing == pairs => "Pod network down".to_owned(),
        0 => format!("Pod routes missing for {} of {} node pairs", number(missing), number(pairs)),
        _ => format!("Pod network cut off from {}", names(&cut_off, 3)),
    };

    let blamed = blamed_selectors(network);
    let subject = match (blamed.first(), &network.cause) {
        (Some(usage), _) => usage.object().to_string(),
        (None, Some(Cause::Seen { changes, .. })) => changes.first().map(subject_of).unwrap_or_default(),
        (None, _) if missing < pairs && !cut_off.is_empty() => format!("Node/{}", cut_off[0]),
        (None, _) => "BGPConfiguration/default".into(),
    };
    let mut finding = Finding::new("routes-missing", Severity::Critical, subject, "");
    if finding.subject.starts_with("Node/") {
        finding = finding.also_about("Node", cut_off.iter().filter(|_| network.cause.is_none()));
    }
    let why = match &network.cause {
        Some(Cause::Seen { suspect, changes }) => seen(&mut finding, world, suspect, changes, now),
        Some(Cause::Inferred { key, value, former }) => inferred(&mut finding, world, key, value, former, now),
        None => {
            finding.fix =
                "Give every node a session to a route reflector that all others share, or turn the node mesh on."
                    .into();
            if let Some(flaw) = network.flaws.iter().find(|flaw| flaw.severity == Severity::Warning) {
                finding.fix.clone_from(&flaw.fix);
                flaw.summary.clone()
            } else if !routing.mesh() && network.expected_sessions() == 0 {
                "the node mesh is off and no BGPPeer connects any nodes".into()
            } else {
                "the configured sessions do not carry routes between all nodes".into()
            }
        }
    };
    finding.summary = format!("{effect}: {why}{}", through(&blamed));

    finding.actions.extend(rewrites(network, &blamed).into_iter().flatten().chain(pause_autoscaler(world)));

    for usage in &blamed {
        let before = usage.change.map(|change| format!(" ({} before)", number(change.from))).unwrap_or_default();
        let matches = count(usage.matches.unwrap_or(0), "node");
        finding.evidence.push(format!("{} {} matches {matches}{before}.", usage.key(), usage.text));
    }
    for plane in &network.planes {
        let Some(reach) = plane.reach.as_ref().filter(|reach| reach.needed_missing > 0) else { continue };
        finding.evidence.push(format!(
            "By configuration, {} of {} ordered node pairs lack {} pod routes. Expected: {}, node mesh {}.",
            number(reach.needed_missing),
            number(reach.pairs),
            plane.topology.family.label(),
            count(plane.topology.session_count(), "session"),
            if routing.mesh() { "on (reflectors are not in it)" } else { "off" },
        ));
    }
    if !cut_off.is_empty() {
        finding.evidence.push(format!("These nodes learn no routes: {}.", names(&cut_off, 12)));
    }
    if routing.pools.is_empty() {
        finding
            .evidence
            .push("No IPPool could be read, so Calico's default is assumed: BIRD carries pod routes.".into());
    }
    finding.evidence.extend(routing.assumed_version());
    if network.expected_sessions() == 0 {
        finding.evidence.push("calico-node stays Ready when it has no peers, so its readiness proves nothing.".into());
    }
    if missing == pairs && world.vitals.is_none() && !world.is_offline() {
        finding.evidence.push(WEBHOOK_ADVICE.into());
    }
    Some(finding)
}

/// Qualifies a finding that holds only if no outside router carries the routes.
pub fn in_doubt(mut finding: Finding, outside_helps: Option<bool>) -> Finding {
    if outside_helps == Some(false) {
        return finding.evidence([
            "Routers outside the cluster could carry the routes, but no session to one brings any in.".into(),
        ]);
    }
    let why = finding.summary.split_once(": ").map_or("", |(_, why)| why);
    finding.summary = format!("Pod routes now depend on routers outside the cluster: {why}");
    finding.id = finding.id.replacen(finding.code, "routes-in-doubt", 1);
    finding.evidence.insert(
        0,
        "What follows holds unless those routers pass pod routes on, which cannot be seen from here.".into(),
    );
    Finding { code: "routes-in-doubt", severity: Severity::Warning, ..finding }
}

/// The nodes that learn no routes in some family, by name.
pub fn cut_off_nodes(planes: &[Plane]) -> Vec<&str> {
    let mut nodes: Vec<_> = planes.iter().flat_map(cut_off_in).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

fn cut_off_in(plane: &Plane) -> impl Iterator<Item = &str> {
    let deaf = |class: usize| {
        plane
            .reach
            .as_ref()
            .is_some_and(|r| r.needed_missing > 0 && r.classes[class].lacks + 1 == plane.topology.nodes.len())
    };
    let nodes = plane.topology.nodes.iter().zip(&plane.topology.class_of);
    nodes.filter(move |(_, class)| deaf(**class)).map(|(node, _)| node.name.as_str())
}

/// `; BGPPeers a, b match 0 nodes`.
fn through(blamed: &[&SelectorUse]) -> String {
    let mut peers: Vec<_> = blamed.iter().map(|usage| &usage.object().name).collect();
    peers.sort();
    peers.dedup();
    let all_empty = blamed.iter().all(|usage| usage.matches == Some(0));
    match (peers.len(), all_empty) {
        (0, _) => String::new(),
        (1, true) => format!("; BGPPeer {} matches 0 nodes", peers[0]),
        (1, false) => format!("; BGPPeer {} selects by it", peers[0]),
        (_, true) => format!("; BGPPeers {} match 0 nodes", names(&peers, 3)),
        (_, false) => format!("; BGPPeers {} select by it", names(&peers, 3)),
    }
}

fn subject_of(change: &Change) -> String {
    match &change.what {
        Changed::Node(edit) => format!("Node/{}", edit.name),
        Changed::BgpPeer(edit) => format!("BGPPeer/{}", edit.name),
        Changed::BgpConfig(edit) => format!("BGPConfiguration/{}", edit.name),
        Changed::Version { .. } => "APIServer/kube-apiserver".into(),
    }
}

fn seen(finding: &mut Finding, world: &World, suspect: &Suspect, changes: &[Change], now: Time) -> String {
    let Some(last) = changes.first() else { return String::new() };
    finding.since = Some(last.at);
    let when = match last.blind_since {
        Some(from) => format!("between {} and {}", clock(from, now), clock(last.at, now)),
        None => format!("at {}", clock(last.at, now)),
    };
    let mut edits: Vec<_> = changes
        .iter()
        .filter_map(|change| match &change.what {
            Changed::Node(edit) => Some(edit),
            _ => None,
        })
        .collect();
    edits.sort_by_key(|edit| &edit.name);
    let nodes = names(&edits.iter().map(|edit| &edit.name).collect::<Vec<_>>(), 3);
    finding.evidence.push("Undoing this change in the model brings routes back.".into());
    for change in
        world.changes.iter().rev().filter(|change| (change.at.as_second() - last.at.as_second()).abs() < 3_600)
    {
        if let Changed::Version { from, to } = &change.what {
            finding
                .evidence
                .push(format!("The API server went from {from} to {to}, noticed at {}.", clock(change.at, now)));
            break;
        }
    }
    match suspect {
        Suspect::Label { key, removed } => {
            let earlier = edits
                .iter()
                .map(|edit| (edit.name.as_str(), edit.before.as_ref().and_then(|node| node.calico_label(key))));
            relabel(finding, key, earlier.collect());
            format!("{key} {} {nodes} {when}", if *removed { "left" } else { "changed on" })
        }
        Suspect::NodeSettings => {
            finding.fix =
                "Put back the nodes' projectcalico.org/RouteReflectorClusterID and ASNumber annotations.".into();
            format!("the cluster ID or AS number of {nodes} changed {when}")
        }
        Suspect::NodesDeleted => {
            finding.fix = "Bring those nodes back, or make others route reflectors in their place.".into();
            format!("{nodes} left the cluster {when}")
        }
        Suspect::BgpPeers | Suspect::BgpConfig => {
            let objects = names(&changes.iter().map(subject_of).collect::<Vec<_>>(), 3);
            let verb = match &last.what {
                _ if changes.len() > 1 => "changed",
                Changed::BgpPeer(Edit { after: None, .. }) | Changed::BgpConfig(Edit { after: None, .. }) => {
                    "was deleted"
                }
                Changed::BgpPeer(Edit { before: None, .. }) | Changed::BgpConfig(Edit { before: None, .. }) => {
                    "was created"
                }
                _ => "changed",
            };
            finding.fix = format!("Put {objects} back as it was.");
            format!("{objects} {verb} {when}")
        }
    }
}

fn inferred(finding: &mut Finding, world: &World, key: &str, value: &str, former: &[String], now: Time) -> String {
    if former.is_empty() {
        finding.fix = format!("Give the label {key} to the nodes that the BGPPeers are meant to select.");
        return format!(
            "no node has the label {key}{}",
            if value.is_empty() { String::new() } else { format!("={value}") }
        );
    }
    finding.inferred = true;
    relabel(finding, key, former.iter().map(|name| (name.as_str(), Some(value))).collect());
    finding.evidence.push(format!(
        "Inferred: {} carry a route reflector cluster ID, and giving them the label brings routes back in the model.",
        names(former, 12)
    ));
    let removal = former.iter().filter_map(|node| Some(((*world.sessions_removed.get(node)?)?, node))).max();
    finding.since = removal.map(|(at, _)| at);
    let when = match removal {
        Some((at, node)) => {
            finding.evidence.push(format!(
                "Inferred: calico-node on {node} logged the removal of its sessions at {}.",
                clock(at, now)
            ));
            format!("at {} (inferred)", clock(at, now))
        }
        None => "at an unknown time".into(),
    };
    format!("{key} left {} (inferred) {when}", names(former, 3))
}

/// Such nodes take no part in reach, which would otherwise cry wolf at every node that joins.
pub fn nodes_without_address(network: &Network) -> Option<Finding> {
    let bare = Some(network.nodes_without_address()).filter(|_| !network.planes.is_empty())?;
    let summary = format!("No BGP address, and so no sessions, on {}", names(bare, 3));
    let finding = Finding::new("no-bgp-address", Severity::Info, format!("Node/{}", bare.first()?), summary);
    Some(
        finding
            .also_about("Node", bare)
            .evidence(["calico-node sets projectcalico.org/IPv4Address when it first starts on a node.".into()])
            .fix("If the node is meant to run Calico, check its calico-node pod."),
    )
}
