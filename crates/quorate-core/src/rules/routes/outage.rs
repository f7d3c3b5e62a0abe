//! The finding for missing pod routes, starting from its cause.

use super::remedies::{pause_autoscaler, relabel, rewrites};
use super::*;
use crate::analysis::cause::{Cause, Suspect};
use crate::analysis::network::Network;
use crate::analysis::planes::{cut_off_nodes, node_pairs};
use crate::analysis::selector_uses::SelectorUse;

/// Where routes have been left to outside routers, the picture without them.
fn judged<'a>(cx: &Context<'a>) -> &'a Network {
    cx.network.in_doubt.as_deref().unwrap_or(cx.network)
}

/// Whether the outage came about through a selector of the symptom's subject.
pub fn came_through(cx: &Context, symptom: &Finding, outage: &Finding) -> bool {
    let is_subject = |object: &ObjectRef| object.to_string() == symptom.subject;
    match outage.introduced {
        true => cx.network.selectors.iter().any(|usage| usage.is_peering() && is_subject(usage.object())),
        false => !outage.subject.starts_with("IPPool/") && blamed(judged(cx)).iter().any(|it| is_subject(it.object())),
    }
}

/// The BGPPeer selectors that the cause worked through.
fn blamed(network: &Network) -> Vec<&SelectorUse> {
    let peers = network.selectors.iter().filter(|usage| usage.is_peering());
    match &network.cause {
        Some(Cause::Seen { suspect: Suspect::Label { key, .. }, .. } | Cause::Inferred { key, .. }) => {
            peers.filter(|usage| usage.reads(key) && (usage.is_empty() || usage.change.is_some())).collect()
        }
        Some(Cause::Seen { changes, .. }) => {
            let touches = |change: &Change, usage: &SelectorUse| {
                usage.change.is_some_and(|own| own.at == change.at) || subject_of(change) == usage.object().to_string()
            };
            let broken = peers.filter(|usage| usage.is_empty() || usage.parsed.is_err());
            broken.filter(|usage| changes.iter().any(|change| touches(change, usage))).collect()
        }
        None => peers.filter(|usage| usage.parsed.is_err()).collect(),
    }
}

/// Its summary begins with `effect`, or else with which nodes lack routes.
pub(super) fn finding(cx: &Context, code: Code, severity: Severity, effect: Option<&str>) -> Option<Finding> {
    let (world, network) = (cx.world, judged(cx));
    let (routing, missing) = (network.routing.as_ref()?, needed_routes_missing(&network.planes));
    (missing > 0 && !cx.network.peers_may_be_elsewhere(world)).then_some(())?;
    let (pairs, cut_off, blamed) = (node_pairs(&network.planes), cut_off_nodes(&network.planes), blamed(network));
    let effect = match (effect, cut_off.len()) {
        (Some(effect), _) => effect.into(),
        _ if missing == pairs => "Pod network down".to_owned(),
        (_, 0) => format!("Pod routes missing for {} of {} node pairs", number(missing), number(pairs)),
        _ => format!("Pod network cut off from {}", names(&cut_off, 3)),
    };
    let subject = match (blamed.first(), &network.cause) {
        (Some(usage), _) => usage.object().to_string(),
        (None, Some(Cause::Seen { changes, .. })) => changes.first().map(subject_of).unwrap_or_default(),
        (None, _) if missing < pairs && !cut_off.is_empty() => format!("Node/{}", cut_off[0]),
        (None, _) => "BGPConfiguration/default".into(),
    };
    let is_about_nodes = subject.starts_with("Node/") && network.cause.is_none();
    let mut finding =
        Finding::new(code, severity, subject, "").also_about("Node", cut_off.iter().filter(|_| is_about_nodes));
    let why = match &network.cause {
        Some(Cause::Seen { suspect, changes }) => seen(&mut finding, cx, suspect, changes),
        Some(Cause::Inferred { key, value, former }) => inferred(&mut finding, cx, key, value, former),
        None => unexplained(&mut finding, cx, !routing.mesh() && network.expected_sessions() == 0),
    };
    finding.summary = format!("{effect}: {why}{}", through(&blamed));
    finding.actions.extend(rewrites(network, &blamed).into_iter().flatten().chain(pause_autoscaler(world)));

    let evidence = &mut finding.evidence;
    for usage in &blamed {
        let before = usage.change.map(|change| format!(" ({} before)", number(change.from))).unwrap_or_default();
        let matches = count(usage.matches.unwrap_or(0), "node");
        evidence.push(format!("{} {} matches {matches}{before}.", usage.key(), usage.text));
    }
    for plane in &network.planes {
        let Some(reach) = plane.reach.as_ref().filter(|reach| reach.needed_missing > 0) else { continue };
        evidence.push(format!(
            "By configuration, {} of {} ordered node pairs lack {} pod routes. Expected: {}, node mesh {}.",
            number(reach.needed_missing),
            number(reach.pairs),
            plane.topology.family.label(),
            count(plane.topology.session_count(), "session"),
            if routing.mesh() { "on (reflectors are not in it)" } else { "off" },
        ));
    }
    if !cut_off.is_empty() {
        evidence.push(format!("These nodes learn no routes: {}.", names(&cut_off, 12)));
    }
    if routing.pools.is_empty() {
        evidence.push("No IPPool could be read, so Calico's default is assumed: BIRD carries pod routes.".into());
    }
    evidence.extend(routing.assumed_version());
    if network.expected_sessions() == 0 {
        evidence.push("calico-node stays Ready when it has no peers, so its readiness proves nothing.".into());
    }
    if missing == pairs && world.vitals.is_none() && !world.is_offline() {
        evidence.push("If an admission webhook on the pod network blocks the fix, set its failurePolicy to Ignore until routes are back.".into());
    }
    Some(finding)
}

/// `; BGPPeers a, b match 0 nodes`.
fn through(blamed: &[&SelectorUse]) -> String {
    let peers = Vec::from_iter(BTreeSet::from_iter(blamed.iter().map(|usage| &usage.object().name)));
    match (peers.len(), blamed.iter().all(|usage| usage.matches == Some(0))) {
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

fn unexplained(finding: &mut Finding, cx: &Context, has_no_sessions: bool) -> String {
    let flaws = [
        peering_as_mismatch::CODE,
        peering_one_sided::CODE,
        reflector_clients_differ::CODE,
        bgp_address_duplicate::CODE,
    ];
    let (why, fix) = match flaws.into_iter().flat_map(|code| cx.found(code)).find(|flaw| flaw.severity == Warning) {
        Some(flaw) => (flaw.summary.as_str(), Some(flaw.fix.as_str())),
        None if has_no_sessions => ("the node mesh is off and no BGPPeer connects any nodes", None),
        None => ("the configured sessions do not carry routes between all nodes", None),
    };
    let usual_fix = match cx.network.routing.as_ref().is_some_and(|routing| routing.mesh()) {
        true => {
            "A route reflector is not part of the node mesh. Add BGPPeers between the reflectors and all other nodes, \
             or remove the annotation projectcalico.org/RouteReflectorClusterID."
        }
        false => "Give every node a session to a route reflector that all others share, or turn the node mesh on.",
    };
    finding.fix = fix.unwrap_or(usual_fix).into();
    why.into()
}

fn seen(finding: &mut Finding, cx: &Context, suspect: &Suspect, changes: &[Change]) -> String {
    let (Some(last), now) = (changes.first(), cx.now) else { return String::new() };
    finding.since = Some(last.at);
    let when = match last.blind_since {
        Some(from) => format!("between {} and {}", clock(from, now), clock(last.at, now)),
        None => format!("at {}", clock(last.at, now)),
    };
    let edits = changes.iter().filter_map(|it| if let Changed::Node(edit) = &it.what { Some(edit) } else { None });
    let mut edits: Vec<_> = edits.collect();
    edits.sort_by_key(|edit| &edit.name);
    let nodes = names(edits.iter().map(|edit| &edit.name), 3);
    finding.evidence.push("Undoing this change in the model brings routes back.".into());
    let mut that_hour =
        cx.world.changes.iter().rev().filter(|it| (it.at.as_second() - last.at.as_second()).abs() < 3_600);
    finding.evidence.extend(that_hour.find_map(|change| {
        let Changed::Version { from, to } = &change.what else { return None };
        Some(format!("The API server went from {from} to {to}, noticed at {}.", clock(change.at, now)))
    }));
    match suspect {
        Suspect::Label { key, removed } => {
            let earlier =
                edits.iter().map(|edit| (&*edit.name, edit.before.as_ref().and_then(|it| it.calico_label(key))));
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
            let objects = names(changes.iter().map(subject_of), 3);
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

fn inferred(finding: &mut Finding, cx: &Context, key: &str, value: &str, former: &[String]) -> String {
    if former.is_empty() {
        finding.fix = format!("Give the label {key} to the nodes that the BGPPeers are meant to select.");
        return format!("no node has the label {key}{}{value}", if value.is_empty() { "" } else { "=" });
    }
    finding.inferred = true;
    relabel(finding, key, former.iter().map(|name| (name.as_str(), Some(value))).collect());
    finding.evidence.push(format!(
        "Inferred: {} carry a route reflector cluster ID, and giving them the label brings routes back in the model.",
        names(former, 12)
    ));
    let removal = former.iter().filter_map(|node| Some(((*cx.world.sessions_removed.get(node)?)?, node))).max();
    finding.since = removal.map(|(at, _)| at);
    let when = removal.map_or("an unknown time".into(), |(at, node)| {
        let at = clock(at, cx.now);
        finding.evidence.push(format!("Inferred: calico-node on {node} logged the removal of its sessions at {at}."));
        format!("{at} (inferred)")
    });
    format!("{key} left {} (inferred) at {when}", names(former, 3))
}
