//! The BGP sessions that the configuration expects, and BIRD does not have.

use std::collections::{BTreeMap, BTreeSet};

use super::prelude::*;
use crate::analysis::sessions::DownSession;

area! {
    "BGP sessions":
    node_isolated,
    bird_down,
    sessions_down,
    calico_not_ready,
}

/// confd and BIRD need a moment to follow a change, and a new session one to come up.
const SETTLE_SECONDS: f64 = 8.0;

/// The sessions that have been down for a while, and the nodes that they concern.
struct Trouble<'a> {
    down: Vec<&'a DownSession>,
    /// By each of their two ends.
    by_node: BTreeMap<&'a str, Vec<&'a DownSession>>,
    dead_birds: Vec<&'a str>,
    /// The nodes that have no session up.
    isolated: Vec<&'a str>,
    began: Option<Time>,
}

impl<'a> Trouble<'a> {
    fn of(cx: &Context<'a>) -> Option<Self> {
        let last_change = cx.world.last_routing_change().map(|change| change.at);
        let has_lasted = |down: &&DownSession| {
            let began = down.row.session.as_ref().map_or(last_change, |session| session.since);
            began.zip(down.row.seen).is_none_or(|(began, seen)| seconds_between(began, seen).abs() >= SETTLE_SECONDS)
        };
        let (down, rows): (Vec<_>, _) = (cx.sessions.down.iter().filter(has_lasted).collect(), &cx.sessions.rows);
        let dead_birds: Vec<_> =
            rows.observed().filter(|row| row.bird_is_dead()).map(|row| row.name.as_str()).collect();
        (!down.is_empty() || !dead_birds.is_empty()).then_some(())?;
        let mut by_node: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for session in &down {
            for end in [Some(&session.node), session.row.peer_node.as_ref()].into_iter().flatten() {
                by_node.entry(end).or_default().push(*session);
            }
        }
        let isolated = rows.iter().filter(|row| {
            by_node.get(row.name.as_str()).is_some_and(|down| row.bird_is_dead() || down.len() >= row.expected)
        });
        let isolated = isolated.map(|row| row.name.as_str()).collect();
        let began = down.iter().filter_map(|down| down.row.session.as_ref()?.since).min();
        Some(Self { down, by_node, dead_birds, isolated, began })
    }

    /// ` since 19:04:47Z`, or nothing.
    fn since(&self, now: Time) -> String {
        self.began.map(|at| format!(" since {}", clock(at, now))).unwrap_or_default()
    }

    fn finding(&self, cx: &Context, code: Code, severity: Severity, node: &str, summary: String) -> Finding {
        let is_named = |name: &str| name == node || self.dead_birds.contains(&name);
        let elsewhere =
            self.down.iter().filter(|it| !is_named(&it.node) && !it.row.peer_node.as_deref().is_some_and(is_named));
        let others: BTreeSet<_> = elsewhere.map(|it| it.node.as_str()).chain(self.dead_birds.iter().copied()).collect();
        let (seen, all) = (cx.sessions.nodes_seen, count(cx.sessions.rows.len(), "node"));
        Finding::new(code, severity, format!("Node/{node}"), summary)
            .also_about("Node", others)
            .evidence(self.down.iter().take(12).map(|session| describe(session, cx.now)))
            .evidence([format!("BIRD was observed on {seen} of {all}.")])
            .fix(format!(
                "Check the calico-node pod and its log on {node}, and that the BGP port is open between the nodes."
            ))
            .since(self.began)
    }
}

fn describe(down: &DownSession, now: Time) -> String {
    let (node, peer) = (&down.node, down.row.peer_node.clone().unwrap_or_else(|| down.row.peer.to_string()));
    let Some(session) = &down.row.session else {
        return format!("{node} to {peer}: BIRD has no such session, so confd has not applied the configuration.");
    };
    let since = session.since.map(|at| format!(" since {}", clock(at, now))).unwrap_or_default();
    let error = session.last_error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
    let holding = if session.holding_routes { "; graceful restart still holds its routes" } else { "" };
    format!("{node} to {peer}: {}{since}{error}{holding}.", session.state)
}
