//! Links symptoms to their causes, and puts the findings in order.

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use crate::model::text::names;
use crate::model::{Finding, Severity, World};

/// Gives each finding the first cause that its rule allows and the evidence confirms. A test keeps cycles out of the rules.
pub fn link(cx: &Context, findings: &mut [Finding]) {
    for i in 0..findings.len() {
        let Some(rule) = super::find(findings[i].code.as_str()) else { continue };
        let mut causes = rule.causes().flat_map(|code| findings.iter().filter(move |it| it.code == code));
        findings[i].caused_by =
            causes.find(|cause| (rule.follows)(cx, &findings[i], cause)).map(|cause| cause.id.clone());
    }
}

/// Applies the settings' acceptances, then puts the worst causes first, each before its symptoms.
pub fn order(world: &World, mut findings: Vec<Finding>) -> Vec<Finding> {
    if world.is_offline() || findings.iter().any(|finding| finding.introduced) {
        findings = told_apart(world, findings);
    }
    findings.iter_mut().for_each(|finding| accept(world, finding));
    // A symptom must not hide behind a cause that is gone or accepted.
    let standing: BTreeSet<_> = findings.iter().filter(|it| it.accepted.is_none()).map(|it| it.id.clone()).collect();
    findings.iter_mut().for_each(|finding| drop(finding.caused_by.take_if(|cause| !standing.contains(cause))));

    let (causes, mut symptoms): (Vec<_>, Vec<_>) = findings.into_iter().partition(|it| it.caused_by.is_none());
    let mut chains: Vec<_> = causes.into_iter().map(|cause| chain(cause, &mut symptoms)).collect();
    // Only a cycle leaves any, and a finding must never vanish.
    chains.extend(symptoms.into_iter().map(|symptom| vec![Finding { caused_by: None, ..symptom }]));
    chains.sort_by_key(|chain| (chain[0].severity, !chain[0].introduced, chain[0].database.is_some()));
    chains.into_iter().flatten().collect()
}

/// Each finding once, with an ID of its own. Overlays repeat their base, and files may hold two objects of one name.
fn told_apart(world: &World, findings: Vec<Finding>) -> Vec<Finding> {
    let peers = world.bgp_peers.iter().map(|it| (format!("BGPPeer/{}", it.name), &it.source));
    let pools = world.ip_pools.iter().map(|it| (format!("IPPool/{}", it.name), &it.source));
    let sources: BTreeMap<_, _> = peers.chain(pools).collect();
    let (mut ids, mut keys, mut all) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for finding in findings {
        let source = sources.get(&finding.subject).filter(|_| finding.file.is_none());
        let mut finding = finding.at(source.and_then(|source| source.file.as_deref()));
        if keys.insert((finding.id.clone(), finding.file.clone(), finding.line, finding.summary.clone())) {
            if let (false, Some(file), Some(line)) = (ids.insert(finding.id.clone()), &finding.file, finding.line) {
                finding.id = format!("{}:{file}:{line}", finding.id);
            }
            all.push(finding);
        }
    }
    all
}

/// The cause, as severe as the worst of its symptoms, and then those.
fn chain(mut cause: Finding, symptoms: &mut Vec<Finding>) -> Vec<Finding> {
    let own: Vec<_> = symptoms.extract_if(.., |symptom| symptom.caused_by.as_ref() == Some(&cause.id)).collect();
    let rest: Vec<_> = own.into_iter().flat_map(|symptom| chain(symptom, symptoms)).collect();
    cause.severity = rest.iter().map(|symptom| symptom.severity).fold(cause.severity, Severity::min);
    std::iter::once(cause).chain(rest).collect()
}

fn accept(world: &World, finding: &mut Finding) {
    let acceptance =
        |subject: &String| world.accepted.iter().find(|it| it.code == finding.code.as_str() && it.subject == *subject);
    let subjects = || std::iter::once(&finding.subject).chain(&finding.other_subjects);
    let Some(given) = subjects().find_map(acceptance) else { return };
    let open: BTreeSet<_> = subjects().filter(|subject| acceptance(subject).is_none()).collect();
    if open.is_empty() {
        (finding.severity, finding.accepted) = (Severity::Info, Some(given.reason.clone()));
    } else {
        let note = format!("The settings accept it for {}, but not for {}.", given.subject, names(open, 5));
        finding.evidence.extend((!finding.evidence.contains(&note)).then_some(note));
    }
}
