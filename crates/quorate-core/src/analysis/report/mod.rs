//! The sentences and table cells that the console and the commands share, so that they cannot disagree.

pub mod control_plane;
pub mod guide;
pub mod nodes;
pub mod recovery;
mod requests;
mod runs;

pub use control_plane::checked_parts;
pub use requests::*;
pub use runs::*;

use super::Analysis;
use super::planes::needed_routes_missing;
use super::quorum::{DEFAULT_QUOTA, EtcdMember, Quorum};
use super::selector_uses::SelectorUse;
use super::sessions::{NodeRow, SessionRow, Sessions};
use crate::model::text::{age, bytes, clock, count, number};
use crate::model::{Selects, Time};
use crate::sources::{BGP_SESSIONS, ROUTE_REACH, TRAFFIC};

pub const NOTHING_CHECKED: &str = "Nothing could be checked";
const NOTHING: &str = "-";

fn or_nothing(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| NOTHING.into())
}

/// Names what was looked at, and claims no more.
pub fn all_clear(analysis: &Analysis) -> Option<String> {
    let network = &analysis.network;
    let is_read = |source| analysis.gap(source).is_none();
    let has_config = network.missing_routes().is_some() && is_read(&ROUTE_REACH);
    let has_sessions = analysis.sessions.nodes_seen > 0 && analysis.sessions.down.is_empty() && is_read(&BGP_SESSIONS);
    let parts = [
        ("BGP config", has_config),
        (if has_config { "sessions" } else { "BGP sessions" }, has_sessions),
        ("selectors", network.selectors.iter().any(|usage| usage.matches.is_some())),
        (
            if analysis.checked_parts.is_empty() { "control-plane etcd" } else { "etcd" },
            analysis.etcd.iter().any(|cluster| cluster.quorum == Quorum::Held),
        ),
        ("load balancers", analysis.balancers.services.iter().any(|it| it.balancer.is_some())),
    ];
    let others = parts.into_iter().filter_map(|(part, checked)| checked.then_some(part));
    let checked: Vec<_> = analysis.checked_parts.iter().copied().chain(others).collect();
    let place = match checked.as_slice() {
        [] if analysis.hosted.iter().any(|it| it.quorum == Quorum::Held) => "etcd in pods",
        [] if analysis.has_routes && is_read(&TRAFFIC) => "traffic routes",
        [] if !network.selectors.is_empty() => "the syntax of the selectors",
        [] => return None,
        [only] => only,
        [rest @ .., last] => &format!("{} or {last}", rest.join(", ")),
    };
    super::silences::all_clear(analysis, place).or_else(|| Some(format!("No problem found in {place}")))
}

pub fn reach(analysis: &Analysis) -> String {
    let network = &analysis.network;
    match (needed_routes_missing(&network.planes), network.missing_routes()) {
        (0, _) if network.has_unrouted_pool() => "nothing programs a pool's routes".into(),
        (0, Some(0)) => "configured for full reach".into(),
        (0, Some(_)) => "BGP carries no pod routes".into(),
        (0, None) => "route reach unknown".into(),
        (missing, _) => format!("{} missing", count(missing, "route")),
    }
}

pub fn sessions(analysis: &Analysis) -> String {
    let (sessions, due) = (&analysis.sessions, analysis.network.expected_sessions());
    let (up, expected) = (number(sessions.established), number(due));
    let unseen = due.saturating_sub(sessions.established + sessions.down.len());
    match (analysis.network.routing.is_some(), sessions.nodes_seen) {
        (true, _) if due == 0 && sessions.established == 0 => "no session is configured".into(),
        (true, 0) => format!("{expected} sessions expected, none observed"),
        (true, _) if sessions.established > due => format!("{expected} sessions expected, {up} up"),
        (true, seen) if seen == sessions.rows.len() || unseen == 0 => format!("{up} of {expected} sessions up"),
        (true, _) => format!("{up} of {expected} sessions up, {} not observed", number(unseen)),
        (false, 0) => "no session observed".into(),
        (false, _) => format!("{} seen up", count(sessions.established, "session")),
    }
}

pub fn coverage(sessions: &Sessions) -> String {
    format!("BIRD seen on {} of {}", number(sessions.nodes_seen), count(sessions.rows.len(), "node"))
}

pub fn selectors(analysis: &Analysis) -> String {
    let all = &analysis.network.selectors;
    match analysis.network.selectors_in_trouble().len() {
        _ if all.is_empty() => "none in use".into(),
        0 if all.iter().all(|usage| usage.matches.is_none()) => format!("{} not counted", number(all.len())),
        0 => format!("{} in use, none empty", number(all.len())),
        empty => format!("{} of {} match nothing", number(empty), number(all.len())),
    }
}

pub const NODE_COLUMNS: [&str; 6] = ["NODE", "ROLE", "EXPECTED", "UP", "CAN LEARN", "OBSERVED"];

pub fn node_cells(analysis: &Analysis, row: &NodeRow, now: Time) -> [String; 6] {
    let latest = row.latest();
    let observed = match (latest, &row.failure) {
        _ if row.bird_is_dead() => "BIRD is not running".into(),
        (Some(sighting), _) if sighting.current => format!("{} {} ago", sighting.source, age(sighting.at, now)),
        (Some(sighting), _) => format!("stale: {} ago", age(sighting.at, now)),
        (None, Some(failure)) => failure.problem.label().into(),
        (None, None) => "not seen".into(),
    };
    [
        row.name.clone(),
        if row.reflector { "reflector" } else { NOTHING }.into(),
        if analysis.network.routing.is_some() { number(row.expected) } else { "?".into() },
        latest.map_or("?".into(), |_| number(row.up)),
        or_nothing(row.reach.map(|(learns, lacks)| match learns + lacks {
            0 => "?".into(),
            known => format!("{}/{}", number(learns), number(known)),
        })),
        observed,
    ]
}

pub const SESSION_COLUMNS: [&str; 7] = ["PEER", "NODE", "EXPECTED BY", "STATE", "SINCE", "IN/OUT", "LAST ERROR"];

pub fn session_cells(analysis: &Analysis, row: &SessionRow, now: Time) -> [String; 7] {
    let session = row.session.as_ref();
    let unexpected = if analysis.network.routing.is_some() { "nothing" } else { "?" };
    [
        row.peer.to_string(),
        or_nothing(row.peer_node.clone()),
        row.via.clone().unwrap_or_else(|| unexpected.into()),
        row.state().into(),
        or_nothing(session.and_then(|session| session.since).map(|at| clock(at, now))),
        or_nothing(session.and_then(|session| session.imported.zip(session.exported)).map(|(i, o)| format!("{i}/{o}"))),
        session.and_then(|session| session.last_error.clone()).unwrap_or_default(),
    ]
}

pub const SELECTOR_COLUMNS: [&str; 5] = ["OBJECT", "FIELD", "MATCHES", "SELECTOR", "CHANGED"];

pub fn selector_cells(usage: &SelectorUse, now: Time) -> [String; 5] {
    let mut matches = match (usage.matches, usage.change) {
        _ if usage.parsed.is_err() => "invalid".into(),
        (Some(matches), Some(change)) => format!("{}→{}", number(change.from), number(matches)),
        (Some(matches), None) => number(matches),
        (None, _) => "?".into(),
    };
    if usage.dependency.selects > Selects::HostEndpoints {
        matches += &format!(" {}{}", usage.dependency.selects.noun(), if usage.matches == Some(1) { "" } else { "s" });
    }
    let changed = usage.change.map(|change| clock(change.at, now)).unwrap_or_default();
    [usage.object().to_string(), usage.dependency.field.clone(), matches, usage.text.clone(), changed]
}

pub const MEMBER_COLUMNS: [&str; 8] = ["MEMBER", "STATE", "TERM", "LAG", "SIZE/QUOTA", "IN USE", "VERSION", "CERT"];

pub fn member_cells(member: &EtcdMember, now: Time) -> [String; 8] {
    let status = member.status.as_ref();
    let quota = member.quota.map_or_else(|| format!("{} assumed", bytes(DEFAULT_QUOTA)), bytes);
    [
        member.name.clone(),
        member.state_word().into(),
        or_nothing(status.map(|status| status.term.to_string())),
        or_nothing(member.lag.map(|lag| lag.to_string())),
        or_nothing(status.map(|status| format!("{}/{quota}", bytes(status.size)))),
        or_nothing(status.map(|status| bytes(status.size_in_use))),
        or_nothing(status.map(|status| status.version.clone())),
        or_nothing(member.certificate_expires.map(|at| if at < now { "expired".into() } else { age(now, at) })),
    ]
}
