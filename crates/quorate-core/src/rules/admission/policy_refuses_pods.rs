use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::sources::admission_policies::{self, Policy};
use crate::sources::events::{Refuser, What};
use crate::sources::stuck_objects;

rule! {
    /// An admission policy that was created or changed within the last hour refuses the pods of applications.
    ///
    /// It is a warning, and critical from three workloads or two namespaces. An older policy that refuses a tenant's
    /// pods is doing its job, and raises nothing. It shows only once a pod is needed.
    ///
    /// What to do: if that was not meant, run `quorate policy suspend`, and then correct the policy.
    code: "policy-refuses-pods",
    needs: [EVENTS, STUCK_OBJECTS, ADMISSION_POLICIES],
}

fn check(cx: &Context) -> Vec<Finding> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (stuck, notice) in stuck_objects::with_reasons(cx) {
        if let What::PodRefused(Refuser::Policy(name)) = &notice.what {
            all.entry(name).or_default().push((stuck, notice));
        }
    }
    let finding = |(name, refused): (&String, system_pods_refused::Refused)| {
        let (subject, change) =
            (format!("ValidatingAdmissionPolicy/{name}"), admission_policies::recent_change(cx, name)?);
        let is_reported = cx.found(system_pods_refused::CODE).iter().any(|it| it.subject == subject);
        let is_suspended = cx.world.all::<Policy>().any(|it| it.name == *name && it.is_suspended);
        (!is_reported && !is_suspended).then_some(())?;
        let owners: BTreeSet<_> = refused.iter().map(|(stuck, _)| &stuck.owner).collect();
        let namespaces: BTreeSet<_> = refused.iter().map(|(stuck, _)| &stuck.object.namespace).collect();
        let severity = if owners.len() >= 3 || namespaces.len() >= 2 { Critical } else { Warning };
        let whose = names(owners.iter().map(|it| spoken(it)), 2);
        let summary = format!(
            "The ValidatingAdmissionPolicy {name} refuses the pods of {whose}. It was set {}",
            change.describe(cx.now)
        );
        let suspend = Offer::suspend_policy(name);
        let finding = Finding::new(CODE, severity, subject, summary)
            .log(refused.first().map(|(_, notice)| notice.message.clone()))
            .fix(format!("If that was not meant: quorate {}. Then correct the policy.", suspend.words()));
        Some(finding.since(Some(change.at)).affects(owners).offer([suspend]))
    };
    all.into_iter().filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let refuse = |second: i64, subjects: &'static [&str]| {
        move |world: &mut World| {
            let changed = Some(LastChange { at: at(second), by: Some("helm".into()) });
            world.keep([Policy { name: "strict".into(), changed, ..Policy::default() }]);
            let why = "pods is forbidden: ValidatingAdmissionPolicy 'strict' with binding 'b' denied";
            subjects.iter().for_each(|subject| world.report(subject, "FailedCreate", why));
        }
    };
    test.fires(
        Warning,
        "strict refuses the pods of ReplicaSet shop/web. It was set at 18:59:00Z by helm",
        refuse(-60, &["ReplicaSet/shop/web"]),
    );
    test.fires(Critical, "strict refuses", refuse(-60, &["ReplicaSet/shop/web", "ReplicaSet/bank/web"]));
    test.quiet("the policy is old", refuse(-90_000, &["ReplicaSet/shop/web"]));
    test.quiet("another rule reports a system workload", refuse(-60, &["DaemonSet/kube-system/cni"]));
}
