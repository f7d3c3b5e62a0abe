use super::prelude::*;
use crate::model::Vitals;
use crate::rules::leftovers;

pub static SUSPECT_CHANGES: Source = Source {
    name: "suspect-changes",
    reads: "For up to four objects that findings are about: the last edits, with the values before them.",
    via: Via::ApiServer,
    polls: Some("Last edits"),
    is_optional: true,
    ..Source::DEFAULT
};

const MAX_SUSPECTS: usize = 4;
/// Programs write these all the time, or their findings are about a deletion.
const NEVER_SUSPECT: [&str; 6] = ["Node", "Pod", "Lease", "Job", "ReplicaSet", "CertificateSigningRequest"];

impl Kept for PastChange {
    const SOURCE: &'static Source = &SUSPECT_CHANGES;
}

/// For a finding about a webhook whose Service has no pod: the Deployment of the same name, which may be scaled to 0.
pub fn backend_workload(world: &World, finding: &Finding) -> Option<String> {
    let hooks = world.vitals.iter().flat_map(Vitals::all_webhooks).filter(|hook| hook.subject == finding.subject);
    let empty = hooks.flat_map(|hook| &hook.backend).find(|it| it.exists && it.ready + it.unready == 0)?;
    Some(format!("Deployment/{}", empty.service))
}

pub fn suspects(facts: &Facts) -> Vec<ObjectRef> {
    let subjects = |finding: &Finding| {
        // What quorate has left in force names its own change.
        let own = (!leftovers::AREA.has(finding.code)).then(|| finding.subject.clone());
        own.into_iter().chain(backend_workload(facts.world, finding))
    };
    let alarms = facts.findings.iter().filter(|it| it.severity < Severity::Info);
    let objects = alarms.flat_map(subjects).filter_map(|subject| ObjectRef::of_subject(&subject));
    let mut all = Vec::new();
    for object in objects.filter(|it| !NEVER_SUSPECT.contains(&it.kind.as_str())) {
        all.extend((!all.contains(&object) && all.len() < MAX_SUSPECTS).then_some(object));
    }
    all
}

#[test]
fn an_emergency_change_of_our_own_is_no_suspect() {
    use crate::fixtures::{at, healthy};
    use crate::rules::dns::dns_down;

    let findings = [(leftovers::client_throttled::CODE, "FlowSchema/a"), (dns_down::CODE, "Service/b/c")]
        .map(|(code, subject)| Finding::new(code, Severity::Warning, subject, ""));
    let analysis = crate::analysis::Analysis { findings: findings.into(), ..Default::default() };
    assert_eq!(suspects(&analysis.facts(&healthy(), at(0))), [ObjectRef::of("v1", "Service", Some("b"), "c")]);
}
