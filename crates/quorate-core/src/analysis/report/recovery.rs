//! Follows an outage to its end, to say what came back and how long it was down.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::{Analysis, handover};
use crate::model::text::{clock, span};
use crate::model::{Code, Finding, Severity, Time, seconds_between};
use crate::rules::{self, Area, admission, api_server, balancers, controllers, deletions, dns, etcd, hosts, kubedb};
use crate::rules::{leftovers, network, nodes, routes, selectors, sessions, traffic};
use crate::sources::{self, API_SERVER};

const SHOWN_SECONDS: f64 = 1_800.0;
/// An outage that returns this soon had not ended.
const RELAPSE_SECONDS: f64 = 60.0;
/// Another finding this soon after an outage is still part of it.
const AFTERMATH_SECONDS: f64 = 10.0;
/// A cause that only lost its urgency may end by age, which would prove nothing.
const LINGERING_SECONDS: f64 = 180.0;
/// A shorter silence of the API server is not worth a line.
const MIN_SILENCE_SECONDS: f64 = 10.0;
/// These tell of something that happened, and end by age alone.
const END_BY_AGE: [Code; 2] = [nodes::nodes_deleted::CODE, etcd::etcd_revision_rewound::CODE];

const API: &str = "the API server";
const POD_NETWORK: &str = "the pod network";
static PARTS: [(&Area, &str); 14] = [
    (&hosts::AREA, "the hosts"),
    (&etcd::AREA, "etcd"),
    (&kubedb::AREA, "etcd"),
    (&api_server::AREA, API),
    (&routes::AREA, POD_NETWORK),
    (&sessions::AREA, POD_NETWORK),
    (&selectors::AREA, POD_NETWORK),
    (&network::AREA, "the system pods"),
    (&controllers::AREA, "the scheduler and controllers"),
    (&deletions::AREA, "the deleted objects"),
    (&nodes::AREA, "the nodes"),
    (&admission::AREA, "admission"),
    (&dns::AREA, "DNS"),
    (&balancers::AREA, "the load balancers"),
];

#[derive(Clone, Debug, Default)]
pub struct OutageTracker {
    /// So the next outage is seen to begin.
    has_seen_calm: bool,
    outage: Option<Outage>,
}

#[derive(Clone, Debug)]
struct Outage {
    began: Time,
    /// Otherwise it was under way when we first looked.
    is_dated: bool,
    last_critical: Time,
    parts: Vec<&'static str>,
    /// By ID: each finding's code, and whether it was a cause.
    findings: BTreeMap<String, (Code, bool)>,
    /// The sources that were unread all along. The findings did not come from those.
    unread: BTreeSet<&'static str>,
    /// quorate cannot see whether anyone took it.
    precaution: Option<&'static str>,
    ended: Option<Time>,
}

fn part(code: Code) -> Option<&'static str> {
    match code {
        controllers::scheduler_leaderless::CODE => Some("the scheduler"),
        controllers::controller_manager_leaderless::CODE => Some("the controller manager"),
        code if traffic::AREA.has(code) => Some("traffic"),
        code => PARTS.iter().find(|(area, _)| area.has(code)).map(|(_, part)| *part),
    }
}

/// The critical findings and all their symptoms.
fn critical_chains(analysis: &Analysis) -> impl Iterator<Item = &Finding> {
    let causes = analysis.findings.iter().filter(|it| it.caused_by.is_none() && it.severity == Severity::Critical);
    causes.flat_map(|cause| analysis.chain(cause))
}

impl OutageTracker {
    pub fn observe(&mut self, analysis: &Analysis, now: Time) {
        let analysis = analysis.unsilenced();
        // A replay may go back in time.
        self.outage.take_if(|it| now < it.ended.unwrap_or(it.last_critical));
        let is_silent = analysis.gap(&API_SERVER).is_some_and(|gap| gap.problem.is_transient());
        if analysis.has_critical() || is_silent {
            self.outage.take_if(|it| !it.takes_in(analysis, is_silent, now));
            let outage = self.outage.get_or_insert_with(|| Outage::new(now, self.has_seen_calm));
            return outage.goes_on(analysis, is_silent, now);
        }
        self.has_seen_calm |= analysis.pending.is_empty();
        self.outage.take_if(|it| it.ended.is_none() && it.has_no_clear_end(analysis, now));
        if let Some(outage) = self.outage.as_mut().filter(|it| it.ended.is_none() && it.is_over(analysis)) {
            outage.ended = Some(now);
        }
    }

    /// Nothing is critical now, but not everything is known to be back.
    pub fn is_recovering(&self, analysis: &Analysis) -> bool {
        !analysis.has_critical() && self.outage.as_ref().is_some_and(|it| it.ended.is_none())
    }

    /// What came back and what is left, for a while after the outage.
    pub fn recovery(&self, analysis: &Analysis, now: Time) -> Option<String> {
        let outage = self.outage.as_ref()?;
        let ended = outage.ended.filter(|at| seconds_between(*at, now) < SHOWN_SECONDS)?;
        let lasted = span(seconds_between(outage.began, ended).round().max(1.0) as u64);
        let lasted = if outage.is_dated { lasted } else { format!("{lasted} or more") };
        let parts = match outage.parts.as_slice() {
            [] => "everything".to_owned(),
            [only] => (*only).to_owned(),
            [rest @ .., last] => format!("{} and {last}", rest.join(", ")),
        };
        let reminder = outage.precaution.map(|it| format!(" {it}, or it can happen again.")).unwrap_or_default();
        Some(format!("Recovered at {}, after {lasted}: {parts}. {}{reminder}", clock(ended, now), in_force(analysis)))
    }
}

fn in_force(analysis: &Analysis) -> String {
    let left = analysis.unsilenced().findings.iter().filter(|finding| handover::is_left_in_force(finding));
    let left = left.filter(|it| it.severity < Severity::Info || it.accepted.is_some());
    let mut left: Vec<_> = left.map(|finding| stopgap(finding.code)).collect();
    left.dedup();
    let mut may_be_left =
        leftovers::AREA.rules.iter().filter_map(|rule| rule.sources().find_map(|it| analysis.gap(it)));
    match left.as_slice() {
        [] if may_be_left.any(|gap| !gap.problem.is_absence()) => "No temporary fix is known to be in force.".into(),
        [] => "No temporary fix is in force.".into(),
        left => format!("Still in force: {}.", left.join(", ")),
    }
}

fn stopgap(code: Code) -> &'static str {
    match code {
        leftovers::run_unfinished::CODE => "an unfinished action",
        leftovers::webhook_bypassed::CODE => "a webhook bypass",
        leftovers::autoscaler_paused::CODE => "a paused autoscaler",
        leftovers::rollout_held::CODE => "a held rollout",
        leftovers::client_throttled::CODE => "a throttle",
        leftovers::policy_suspended::CODE => "a suspended policy",
        leftovers::api_service_removed::CODE => "a removed APIService",
        leftovers::peering_on_removed_label::CODE => "the old label, as a temporary fix",
        traffic::traffic_reduced::CODE => "reduced traffic",
        kubedb::kubedb_paused::CODE => "a paused database",
        other => other.as_str(),
    }
}

impl Outage {
    fn new(now: Time, is_dated: bool) -> Self {
        let (parts, findings) = Default::default();
        let unread = sources::ALL.iter().map(|source| source.name).collect();
        Self { began: now, is_dated, last_critical: now, parts, findings, unread, precaution: None, ended: None }
    }

    /// Whether what is critical now belongs to it.
    fn takes_in(&self, analysis: &Analysis, is_silent: bool, now: Time) -> bool {
        let has_returned = (is_silent && self.parts.contains(&API))
            || critical_chains(analysis).any(|it| self.findings.contains_key(&it.id));
        let limit = if has_returned { RELAPSE_SECONDS } else { AFTERMATH_SECONDS };
        self.ended.is_none_or(|at| seconds_between(at, now) <= limit)
    }

    fn goes_on(&mut self, analysis: &Analysis, is_silent: bool, now: Time) {
        (self.last_critical, self.ended) = (now, None);
        let is_unread = |name: &&str| analysis.unchecked.iter().any(|gap| gap.source_name == *name);
        self.unread.retain(|name| !analysis.pending.is_empty() || is_unread(name));
        let parts = critical_chains(analysis).filter_map(|it| part(it.code)).chain(is_silent.then_some(API));
        for part in parts {
            self.parts.extend((!self.parts.contains(&part)).then_some(part));
        }
        for finding in critical_chains(analysis) {
            self.findings.insert(finding.id.clone(), (finding.code, finding.caused_by.is_none()));
            self.precaution = self.precaution.or(finding.precaution);
            // A cause may have been harmless for days before we saw the outage begin.
            let is_near = |since: &Time| !self.is_dated || seconds_between(*since, self.began) < LINGERING_SECONDS;
            if let Some(since) = finding.since.filter(|since| *since <= now && is_near(since)) {
                (self.began, self.is_dated) = (self.began.min(since), true);
            }
        }
    }

    fn has_no_clear_end(&self, analysis: &Analysis, now: Time) -> bool {
        let lingers = |finding: &Finding| self.findings.get(&finding.id).is_some_and(|(_, is_cause)| *is_cause);
        (self.findings.is_empty() && seconds_between(self.began, self.last_critical) < MIN_SILENCE_SECONDS)
            || self.findings.values().any(|(code, _)| END_BY_AGE.contains(code))
            || (seconds_between(self.last_critical, now) > LINGERING_SECONDS && analysis.findings.iter().any(lingers))
    }

    /// A finding that is silenced, or whose source is unread, has not gone.
    fn is_over(&self, analysis: &Analysis) -> bool {
        let remains = |finding: &Finding| {
            let mut earlier = self.findings.iter().filter(|(_, (code, _))| *code == finding.code);
            earlier.any(|(id, (_, is_cause))| {
                *id == finding.id && (*is_cause || finding.severity < Severity::Info || finding.accepted.is_some())
            })
        };
        let is_unread = |code: &Code| {
            let mut sources = rules::find(code.as_str()).into_iter().flat_map(|rule| rule.sources());
            sources.any(|source| analysis.gap(source).is_some() && !self.unread.contains(source.name))
        };
        let sessions = &analysis.sessions;
        let lacks_sessions = self.parts.contains(&POD_NETWORK)
            && sessions.nodes_seen > 0
            && (!sessions.down.is_empty() || (sessions.established == 0 && analysis.network.expected_sessions() > 0));
        analysis.pending.is_empty()
            && analysis.gap(&API_SERVER).is_none_or(|gap| gap.problem.is_absence())
            && !lacks_sessions
            && !analysis.findings.iter().any(remains)
            && !self.findings.values().any(|(code, _)| is_unread(code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;
    use crate::model::{Acceptance, World};
    use crate::sources::DNS_AND_WEBHOOKS;

    fn without_dns() -> World {
        let mut world = healthy();
        world.edit_vitals(|it| it.dns = Some(backend("kube-system/kube-dns", 0)));
        world
    }

    /// Each World is seen 20 s after the one before.
    fn said_after(worlds: &[World]) -> Option<String> {
        let (mut tracker, mut said) = (OutageTracker::default(), None);
        for (turn, world) in (0..).zip(worlds) {
            let analysis = Analysis::of(world, at(0), None);
            tracker.observe(&analysis, at(20 * turn));
            said = tracker.recovery(&analysis, at(20 * turn));
        }
        said
    }

    #[test]
    fn it_says_what_came_back_and_after_how_long() {
        let seen_whole = said_after(&[healthy(), without_dns(), without_dns(), healthy()]).unwrap();
        assert!(seen_whole.ends_with("after 40s: DNS. No temporary fix is in force."), "{seen_whole}");
        let opened_late = said_after(&[without_dns(), healthy()]).unwrap();
        assert!(opened_late.contains("after 20s or more"), "{opened_late}");
        let relapsed = said_after(&[healthy(), without_dns(), healthy(), without_dns(), healthy()]).unwrap();
        assert!(relapsed.contains("after 60s"), "{relapsed}");
        let mut other = healthy();
        admission::webhook_dead::kill(&mut other);
        let second = said_after(&[healthy(), without_dns(), healthy(), other, healthy()]).unwrap();
        assert!(second.contains("after 20s: admission."), "{second}");
    }

    #[test]
    fn it_repeats_what_has_to_be_stopped() {
        let (calm, mut tracker) = (Analysis::of(&healthy(), at(0), None), OutageTracker::default());
        let tainted = Finding::new(nodes::nodes_tainted::CODE, Severity::Critical, "Taint/a", "");
        tracker.observe(&Analysis { findings: vec![tainted.fix_after("Stop the bot", "")], ..calm.clone() }, at(0));
        tracker.observe(&calm, at(20));
        assert!(tracker.recovery(&calm, at(20)).unwrap().ends_with("Stop the bot, or it can happen again."));
    }

    #[test]
    fn a_finding_that_is_accepted_or_unread_has_not_recovered() {
        let mut accepted = without_dns();
        let subject = "Service/kube-system/kube-dns".into();
        accepted.accepted.push(Acceptance { code: "dns-down".into(), subject, reason: "known".into() });
        for last in [without_dns(), accepted, take_away(&healthy(), &DNS_AND_WEBHOOKS)] {
            assert_eq!(said_after(&[healthy(), without_dns(), last]), None);
        }
        assert_eq!(said_after(&[healthy(), healthy()]), None);
    }
}
