//! What changed between two readings, for the timeline.

use std::collections::BTreeSet;

use super::text::{count, names};
use super::{BirdSample, Edit, EtcdRound, OpsRequest, Severity, Time, hex_id};

#[derive(Clone, Debug, PartialEq)]
pub struct Moment {
    pub at: Time,
    pub topic: &'static str,
    pub severity: Severity,
    /// Whose BGP sessions it is about.
    pub node: Option<String>,
    pub text: String,
}

/// What a responder wrote for the timeline.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub at: Time,
    pub who: String,
    pub text: String,
}

pub(super) fn of_bird(node: &str, before: &BirdSample, after: &BirdSample, at: Time) -> Vec<Moment> {
    let up = |sample: &BirdSample| {
        sample.sessions.iter().filter(|s| s.is_established()).map(|s| s.peer).collect::<BTreeSet<_>>()
    };
    let (was, is) = (up(before), up(after));
    let moment = |severity, verb: &str, peers: Vec<_>| {
        // BIRD's own time is better than that of our look, but a removed session leaves none.
        let sessions = after.sessions.iter().filter(|session| peers.binary_search(&&session.peer).is_ok());
        let at = sessions.filter_map(|session| session.since).max().map_or(at, |own| own.min(at));
        let addresses = peers.iter().map(ToString::to_string);
        let whom = if peers.len() <= 3 { format!(" ({})", names(addresses, 3)) } else { String::new() };
        let text = format!("{node}: {} {verb}{whom}", count(peers.len(), "session"));
        (!peers.is_empty()).then(|| Moment { node: Some(node.into()), at, topic: "bgp", severity, text })
    };
    let dropped = moment(Severity::Warning, "dropped", was.difference(&is).collect());
    let came_up = moment(Severity::Info, "came up", is.difference(&was).collect());
    dropped.into_iter().chain(came_up).collect()
}

pub(super) fn of_request(edit: &Edit<OpsRequest>, at: Time) -> Option<Moment> {
    let after =
        edit.after.as_ref().filter(|after| edit.before.as_ref().is_none_or(|before| before.phase != after.phase))?;
    let severity = if after.phase == "Failed" { Severity::Warning } else { Severity::Info };
    let phase = if after.phase.is_empty() { "created" } else { &after.phase };
    Some(Moment { node: None, at, topic: "ops", severity, text: format!("{} {}: {phase}", after.kind, after.key) })
}

pub(super) fn of_etcd(before: &EtcdRound, after: &EtcdRound, at: Time) -> Vec<Moment> {
    let members =
        || [after, before].into_iter().flat_map(|round| &round.endpoints).flat_map(|r| r.members.iter().flatten());
    let name = |id: u64| members().find(|member| member.id == id).map_or_else(|| hex_id(id), |it| it.name.clone());
    let answering = |round: &EtcdRound| round.answers().map(|(_, status)| status.member_id).collect::<BTreeSet<_>>();
    let serves = |round: &EtcdRound| round.endpoints.iter().any(|report| report.read.is_ok());

    let (was, is) = (answering(before), answering(after));
    let mut news: Vec<_> =
        was.difference(&is).map(|id| (Severity::Warning, format!("{} stopped answering", name(*id)))).collect();
    news.extend(is.difference(&was).map(|id| (Severity::Info, format!("{} answers", name(*id)))));
    if let Some((term, leader)) = after.reign().filter(|now| Some(*now) != before.reign()) {
        news.push((Severity::Info, format!("{} leads in term {term}", name(leader))));
    }
    match (serves(before), serves(after)) {
        (true, false) => news.push((Severity::Warning, "no member serves reads".into())),
        (false, true) => news.push((Severity::Info, "reads are served again".into())),
        _ => {}
    }
    news.into_iter().map(|(severity, text)| Moment { node: None, at, topic: "etcd", severity, text }).collect()
}
