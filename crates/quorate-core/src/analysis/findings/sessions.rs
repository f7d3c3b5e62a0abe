//! Sessions that the configuration expects and BIRD does not have.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::network::Network;
use crate::analysis::sessions::{DownSession, NODE_STATUS, Sessions};
use crate::model::text::{clock, count, names};
use crate::model::{Finding, Session, Severity, Time, World, seconds_between};

/// confd and BIRD need a moment to follow a change, and a new session one to come up.
const SETTLE_SECONDS: f64 = 8.0;
/// A calico-node that is only being replaced is back by then.
const ORDINARY_RESTART_SECONDS: f64 = 20.0;
/// BIRD's default, which Calico keeps.
const GRACEFUL_RESTART: jiff::SignedDuration = jiff::SignedDuration::from_secs(120);

pub fn all(world: &World, network: &Network, sessions: &Sessions, now: Time) -> Vec<Finding> {
    let last_change = world.last_routing_change().map(|change| change.at);
    let has_lasted = |down: &&DownSession| {
        let began = down.row.session.as_ref().map_or(last_change, |session| session.since);
        began.zip(down.row.seen).is_none_or(|(began, seen)| seconds_between(began, seen).abs() >= SETTLE_SECONDS)
    };
    let down: Vec<_> = sessions.down.iter().filter(has_lasted).collect();
    let mut by_node: BTreeMap<&str, Vec<&DownSession>> = BTreeMap::new();
    for session in &down {
        for end in [Some(&session.node), session.row.peer_node.as_ref()].into_iter().flatten() {
            by_node.entry(end).or_default().push(session);
        }
    }

    let dead: Vec<_> = sessions.rows.observed().filter(|row| row.bird_is_dead()).map(|row| row.name.as_str()).collect();
    if down.is_empty() && dead.is_empty() {
        return Vec::new();
    }
    let isolated: Vec<_> = sessions
        .rows
        .iter()
        .filter(|row| {
            by_node.get(row.name.as_str()).is_some_and(|down| row.bird_is_dead() || down.len() >= row.expected)
        })
        .map(|row| row.name.as_str())
        .collect();
    let isolated_names: BTreeSet<_> = isolated.iter().copied().collect();
    // Graceful restart keeps routes through a restart of calico-node, and a node that is itself down has no pods to reach.
    let matters = |name: &str| {
        let needs_bird = network.planes.iter().any(|plane| {
            let topology = &plane.topology;
            topology.nodes.len() > 1
                && topology.index_of(name).is_some_and(|i| topology.classes[topology.class_of[i]].traits.needs_bird)
        });
        needs_bird && world.nodes.get(name).is_some_and(|node| node.ready)
    };
    let lost_routes = |name: &&str| {
        // A one-line listing does not say whether routes are held. The node's own BIRD does, and so does time.
        let holds_none = |since: Time| {
            let own = sessions.row(name).and_then(|row| row.latest()).filter(|it| it.current && it.at > since);
            let is_lost = |it: &Session| !it.is_established() && !it.is_brief && !it.holding_routes;
            own.is_some_and(|it| it.source != NODE_STATUS && it.sample.sessions.iter().all(is_lost))
        };
        let is_certain = |session: &Session| {
            let has_run_out = |since| now.duration_since(since) > GRACEFUL_RESTART;
            !session.holding_routes
                && session.since.is_some_and(|since| !session.is_brief || has_run_out(since) || holds_none(since))
        };
        matters(name) && by_node[name].iter().all(|down| down.row.session.as_ref().is_some_and(is_certain))
    };
    let cut_off: Vec<_> = isolated.iter().copied().filter(lost_routes).collect();

    // Living nodes whose every peer is dead keep their routes only until graceful restart runs out.
    let began = down.iter().filter_map(|down| down.row.session.as_ref()?.since).min();
    let stranded: Vec<_> = isolated.iter().copied().filter(|name| !dead.contains(name) && matters(name)).collect();
    let expiring = began
        .filter(|at| !dead.is_empty() && !stranded.is_empty() && seconds_between(*at, now) > ORDINARY_RESTART_SECONDS);
    let since = began.map(|at| format!(" since {}", clock(at, now))).unwrap_or_default();

    let (severity, code, node, summary) = if let Some(first) = cut_off.first() {
        let why = if dead.is_empty() {
            "no BGP session is up".into()
        } else {
            format!("BIRD is not running on {}", names(&dead, 3))
        };
        (
            Severity::Critical,
            "node-isolated",
            *dead.first().unwrap_or(first),
            format!("Pod network cut off from {}: {why}{since}", names(&cut_off, 3)),
        )
    } else if let Some(began) = expiring {
        let deadline = clock(began.checked_add(GRACEFUL_RESTART).unwrap_or(began), now);
        let summary = format!(
            "Pod routes of {} expire at about {deadline}: BIRD is not running on {}{since}",
            names(&stranded, 3),
            names(&dead, 3)
        );
        (Severity::Critical, "node-isolated", dead[0], summary)
    } else if let Some(first) = dead.first() {
        (Severity::Warning, "bird-down", *first, format!("BIRD is not running on {}{since}", names(&dead, 3)))
    } else if let Some((busiest, _)) =
        by_node.iter().max_by_key(|(name, down)| (down.len(), isolated_names.contains(*name)))
    {
        let whose =
            if isolated.is_empty() { String::new() } else { format!("; none is up on {}", names(&isolated, 3)) };
        (
            Severity::Warning,
            "sessions-down",
            *busiest,
            format!("{} not established{whose}", count(down.len(), "expected BGP session")),
        )
    } else {
        return Vec::new();
    };
    let is_named = |name: &str| name == node || dead.contains(&name);
    let elsewhere = down.iter().filter(|it| !is_named(&it.node) && !it.row.peer_node.as_deref().is_some_and(is_named));
    let others: BTreeSet<_> =
        elsewhere.map(|it| it.node.as_str()).chain(dead.iter().chain(&cut_off).copied()).collect();
    let mut finding = Finding::new(code, severity, format!("Node/{node}"), summary)
        .also_about("Node", others)
        .evidence(down.iter().take(12).map(|session| describe(session, now)))
        .evidence([format!("BIRD was observed on {} of {}.", sessions.nodes_seen, count(sessions.rows.len(), "node"))])
        .fix(format!(
            "Check the calico-node pod and its log on {node}, and that the BGP port is open between the nodes."
        ));
    finding.since = began;
    vec![finding]
}

fn describe(down: &DownSession, now: Time) -> String {
    let peer = down.row.peer_node.clone().unwrap_or_else(|| down.row.peer.to_string());
    let Some(session) = &down.row.session else {
        return format!(
            "{} to {peer}: BIRD has no such session, so confd has not applied the configuration.",
            down.node
        );
    };
    let since = session.since.map(|at| format!(" since {}", clock(at, now))).unwrap_or_default();
    let error = session.last_error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    let holding = if session.holding_routes { "; graceful restart still holds its routes" } else { "" };
    format!("{} to {peer}: {}{since}{error}{holding}.", down.node, session.state)
}
