//! Names, on a finding, the change to its subject that came just before it.

use super::Context;
use crate::model::text::{clock, spoken};
use crate::model::{ChangeKind, Finding, OWN_MANAGER, PastChange, Severity, seconds_between};
use crate::sources::suspect_changes;

/// A bad setting may do no harm until a pod restarts.
const LONGEST_DELAY_SECONDS: f64 = 3_600.0;
/// Times in objects are whole seconds, and an inferred one is less exact.
const TOLERANCE_SECONDS: f64 = 5.0;
/// To create one of these can break what worked.
const RESTRICTIONS: [&str; 5] = ["Policy/", "WebhookConfiguration/", "ResourceQuota/", "FlowSchema/", "APIService/"];

fn may_explain(cx: &Context, change: &PastChange, finding: &Finding) -> bool {
    let delay = seconds_between(change.time, finding.since.unwrap_or(cx.cluster_time()));
    (-TOLERANCE_SECONDS..LONGEST_DELAY_SECONDS).contains(&delay)
        && (change.kind != ChangeKind::Created || RESTRICTIONS.iter().any(|kind| change.subject.contains(kind)))
}

/// The last change to the Deployment behind a webhook, if it took all of its pods away.
fn scale_to_zero<'a>(cx: &Context<'a>, finding: &Finding) -> Option<&'a PastChange> {
    let workload = suspect_changes::backend_workload(cx.world, finding)?;
    let last = cx.world.all::<PastChange>().find(|it| it.subject == workload)?;
    last.fields.iter().any(|field| field.starts_with("spec.replicas:") && field.ends_with("→ 0")).then_some(last)
}

fn edit_of_subject<'a>(cx: &Context<'a>, finding: &Finding) -> Option<&'a PastChange> {
    let own = cx.world.all::<PastChange>().filter(|it| it.subject == finding.subject);
    let is_only_a_note =
        |it: &PastChange| !it.fields.is_empty() && it.fields.iter().all(|field| field.starts_with("annotation "));
    // Newest first. What came before our own fix has been dealt with, and to go back from that would bring it back.
    let mut suspects = own.take_while(|it| it.by.as_deref() != Some(OWN_MANAGER)).filter(|it| !is_only_a_note(it));
    suspects.find(|change| may_explain(cx, change, finding))
}

pub fn add(cx: &Context, finding: &mut Finding) {
    let suspect = || scale_to_zero(cx, finding).or_else(|| edit_of_subject(cx, finding));
    let Some(change) = (finding.severity < Severity::Info).then(suspect).flatten() else { return };
    let verb = if change.kind == ChangeKind::Created { "created" } else { "changed" };
    let (subject, when_and_who) = (spoken(&change.subject), change.when_and_who(cx.now));
    finding.evidence.push(format!("Inferred cause: {subject} was {verb} just before, {when_and_who}."));
    finding.evidence.extend(change.fields.iter().take(5).map(|field| format!("That edit changed {field}")));
    // A new object that is meant to exist is only a hint, so it stays out of the top line.
    if change.kind != ChangeKind::Created && !finding.summary.contains(&clock(change.time, cx.now)) {
        let what = if change.subject == finding.subject { "an edit" } else { "a scaling to 0" };
        finding.summary += &format!(", probably since {what} {when_and_who}");
        finding.inferred = true;
    }
    let is_offered = finding.actions.iter().any(|offer| ["rollback", "policy"].contains(&offer.arguments[0].as_str()));
    // A joined fix must stay first, since `fix ID` runs the first action.
    if let Some(offer) = change.offer().filter(|_| !is_offered && finding.fix_parts.is_empty()) {
        finding.fix = format!("If that change is the cause: quorate {}. Otherwise: {}", offer.words(), finding.fix);
        finding.actions.insert(0, offer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Analysis;
    use crate::fixtures::*;
    use crate::model::Backend;

    #[test]
    fn only_someone_elses_recent_edit_of_the_subject_is_named() {
        let found = |subject: &str, second: i64, by: &str| {
            let mut world = healthy();
            world.edit_vitals(|it| it.dns = Some(backend("kube-system/kube-dns", 0)));
            world.keep([PastChange {
                time: at(second),
                subject: subject.into(),
                by: Some(by.into()),
                way_back: Some(vec!["rollback".into(), subject.into()]),
                ..PastChange::default()
            }]);
            let first = Analysis::of(&world, at(0), None).findings.remove(0);
            (first.summary.contains(", probably since an edit at 18:5"), first.inferred, first.actions.len())
        };
        let service = "Service/kube-system/kube-dns";
        assert_eq!(found(service, -300, "kubectl-edit"), (true, true, 1));
        for unrelated in [(service, -9_000, "kubectl-edit"), (service, -300, "quorate"), ("Service/a/b", -300, "helm")]
        {
            assert_eq!(found(unrelated.0, unrelated.1, unrelated.2), (false, false, 0), "{unrelated:?}");
        }
    }

    #[test]
    fn a_webhook_without_pods_is_put_down_only_to_a_scale_to_zero() {
        let first_action = |field: &str| {
            let (mut world, subject) = (healthy(), "Deployment/opa/opa".to_owned());
            world.edit_vitals(|it| it.webhooks[0].backend = Some(Backend { unready: 0, ..backend("opa/opa", 0) }));
            let way_back = Some(vec!["rollback".into(), subject.clone()]);
            world.keep([PastChange {
                time: at(-9),
                subject,
                fields: vec![field.into()],
                way_back,
                ..PastChange::default()
            }]);
            Analysis::of(&world, at(0), None).findings[0].actions[0].words()
        };
        assert_eq!(first_action("spec.replicas: 2 → 0"), "rollback Deployment/opa/opa");
        assert!(first_action("spec.replicas: 2 → 10").starts_with("webhook bypass"));
    }
}
