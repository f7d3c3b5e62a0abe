//! Turns what analysis found into findings that a tired person can act on.

pub mod codes;
mod etcd;
mod hosts;
mod kubedb;
mod leftovers;
mod remedies;
pub mod routes;
pub mod selectors;
mod sessions;
mod symptoms;

pub use codes::{Area, area, is_code};

use std::collections::BTreeSet;

use super::Analysis;
use super::network::Network;
use crate::model::text::names;
use crate::model::{Finding, Severity, Time, World};

pub fn all(world: &World, analysis: &Analysis, now: Time) -> Vec<Finding> {
    let (network, observed) = (&analysis.network, &analysis.sessions);
    // Among equally severe causes, etcd goes first: nothing else can be mended without it.
    let mut findings = etcd::all(world, &analysis.etcd, now);
    findings.extend(of_configuration(
        world,
        network,
        network.in_doubt.as_ref().and_then(|_| observed.outside_helps(network)),
        now,
    ));
    findings.extend(hosts::api_server_down(world, now));
    hosts::restore_open(world, &mut findings);
    findings.extend(selectors::next_upgrade(world, network));
    findings.extend(sessions::all(world, network, observed, now));
    findings.extend(symptoms::all(world, network, observed, &findings, now));
    symptoms::route_the_fix_around_webhooks(world, &mut findings);
    findings.extend(kubedb::all(world, &analysis.requests, now));
    findings
        .extend(analysis.hosted.chunk_by(|a, b| a.database == b.database).flat_map(|one| etcd::all(world, one, now)));
    findings.extend(leftovers::all(world, now));
    findings
}

/// Those that follow from objects alone, and so can be worked out for nodes that are only imagined.
pub fn of_configuration(world: &World, network: &Network, outside_helps: Option<bool>, now: Time) -> Vec<Finding> {
    let judged = network.in_doubt.as_deref().unwrap_or(network);
    let missing = routes::missing(world, judged, now).filter(|_| !network.peers_may_be_elsewhere(world));
    let mut findings: Vec<_> = missing
        .map(|finding| if network.in_doubt.is_some() { routes::in_doubt(finding, outside_helps) } else { finding })
        .into_iter()
        .collect();
    let (cause, blamed) = (findings.first().map(|cause| cause.id.clone()), routes::blamed_selectors(judged));
    findings.extend(selectors::all(world, network, now, |usage| {
        cause.clone().filter(|_| blamed.iter().any(|other| other.object() == usage.object()))
    }));
    findings.extend(network.pool_faults.iter().chain(&network.flaws).cloned());
    findings.extend(routes::nodes_without_address(network));
    findings
}

fn accept(world: &World, finding: &mut Finding) {
    let acceptance =
        |subject: &String| world.accepted.iter().find(|it| it.code == finding.code && it.subject == *subject);
    let subjects = || std::iter::once(&finding.subject).chain(&finding.other_subjects);
    let Some(given) = subjects().find_map(acceptance) else { return };
    let open: BTreeSet<_> = subjects().filter(|subject| acceptance(subject).is_none()).collect();
    if open.is_empty() {
        (finding.severity, finding.accepted) = (Severity::Info, Some(given.reason.clone()));
    } else {
        let note =
            format!("The settings accept it for {}, but not for {}.", given.subject, names(&Vec::from_iter(open), 5));
        finding.evidence.extend((!finding.evidence.contains(&note)).then_some(note));
    }
}

/// Applies the settings' acceptances, then puts the worst causes first, each before its symptoms.
pub fn in_order(world: &World, mut findings: Vec<Finding>) -> Vec<Finding> {
    debug_assert_eq!(findings.iter().map(|it| it.code).find(|code| !codes::all().any(|known| known == *code)), None);
    findings.iter_mut().for_each(|finding| accept(world, finding));
    // A symptom must not hide behind a cause that is gone or accepted.
    let standing: Vec<_> =
        findings.iter().filter(|finding| finding.accepted.is_none()).map(|finding| finding.id.clone()).collect();
    findings.iter_mut().for_each(|finding| drop(finding.caused_by.take_if(|cause| !standing.contains(cause))));

    let (mut pending, mut symptoms): (Vec<_>, Vec<_>) = findings.into_iter().partition(|f| f.caused_by.is_none());
    pending.sort_by_key(|finding| (finding.severity, !finding.introduced));
    pending.reverse();
    let mut ordered = Vec::new();
    while let Some(finding) = pending.pop() {
        let own: Vec<_> = symptoms.extract_if(.., |symptom| symptom.caused_by.as_ref() == Some(&finding.id)).collect();
        pending.extend(own.into_iter().rev());
        ordered.push(finding);
    }
    ordered
}
