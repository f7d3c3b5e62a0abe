use std::collections::BTreeMap;

use super::*;
use crate::sources::events::{Notice, Refuser, What};
use crate::sources::stuck_objects::{self, Stuck};
use crate::sources::system_workloads::{Workload, is_system_namespace};

rule! {
    /// A quota, Pod Security, an admission policy or a webhook refuses the pods of a system workload.
    ///
    /// It is critical. It shows when such a pod is needed: on a new node, or in a rollout. A system workload is in
    /// kube-system or a namespace like it, or is a DaemonSet with a system priority or a network plugin. A tenant at
    /// its quota raises nothing.
    ///
    /// What to do: exempt that namespace from the policy, or raise that one quota. `quorate policy suspend` lifts a policy at once.
    code: "system-pods-refused",
    needs: [EVENTS, STUCK_OBJECTS],
}

pub(super) type Refused<'a> = Vec<(&'a Stuck, &'a Notice)>;

fn check(cx: &Context) -> Vec<Finding> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (stuck, notice) in stuck_objects::with_reasons(cx) {
        let namespace = stuck.object.namespace.as_deref().unwrap_or_default();
        let is_system = is_system_namespace(namespace)
            || cx.world.all::<Workload>().any(|it| it.is_system && it.subject() == stuck.owner);
        if let (What::PodRefused(by), true) = (&notice.what, is_system) {
            all.entry(refuser(cx, by, stuck, namespace)).or_default().push((stuck, notice));
        }
    }
    let finding = |((subject, who, fix), refused): ((String, String, String), Refused)| {
        let owners: std::collections::BTreeSet<_> = refused.iter().map(|(stuck, _)| &stuck.owner).collect();
        let suspend = subject.strip_prefix("ValidatingAdmissionPolicy/").map(Offer::suspend_policy);
        Finding::new(
            CODE,
            Critical,
            subject,
            format!("{who} refuses the pods of {}", names(owners.iter().map(|it| spoken(it)), 2)),
        )
        .evidence(refused.iter().map(|(stuck, notice)| {
            format!("{} lacks pods, and failed to create one at {}.", stuck.object, clock(notice.last, cx.now))
        }))
        .log(refused.first().map(|(_, notice)| notice.message.clone()))
        .since(refused.iter().map(|(_, notice)| notice.first).min())
        .affects(owners)
        .offer(suspend)
        .fix(fix)
    };
    all.into_iter().map(finding).collect()
}

/// Its subject, what to call it, and the fix.
fn refuser(cx: &Context, by: &Refuser, stuck: &Stuck, namespace: &str) -> (String, String, String) {
    let edit = |subject: String, who, first_step: &str| {
        (subject.clone(), who, format!("{first_step}: {}", kubectl("edit", &subject)))
    };
    let exempt = format!("Exempt the namespace {namespace} from it");
    match by {
        Refuser::Quota(name) => edit(
            format!("ResourceQuota/{namespace}/{name}"),
            format!("The ResourceQuota {namespace}/{name}"),
            "Raise or remove that quota",
        ),
        Refuser::Policy(name) => {
            edit(format!("ValidatingAdmissionPolicy/{name}"), format!("The ValidatingAdmissionPolicy {name}"), &exempt)
        }
        Refuser::Webhook(name) => {
            let hook = cx.world.vitals.iter().flat_map(Vitals::all_webhooks).find(|hook| hook.name == *name);
            edit(
                hook.map_or(stuck.owner.clone(), |hook| hook.subject.clone()),
                format!("The admission webhook {name}"),
                &exempt,
            )
        }
        Refuser::PodSecurity => {
            let fix = format!(
                "Allow them: kubectl label namespace {} --overwrite pod-security.kubernetes.io/enforce=privileged",
                shell_word(namespace)
            );
            (format!("Namespace/{namespace}"), format!("Pod Security in the namespace {namespace}"), fix)
        }
        Refuser::Other => (
            stuck.owner.clone(),
            "Admission".into(),
            format!("Read why, and fix that: {}", kubectl("describe", &stuck.object.to_string())),
        ),
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let refuse = |subject: &'static str, why: &'static str| {
        move |world: &mut World| world.report(subject, "FailedCreate", &format!("pods is forbidden: {why}"))
    };
    let (cni, quota) = ("DaemonSet/kube-system/cni", "exceeded quota: freeze, requested: pods=1");
    test.fires(
        Critical,
        "The ResourceQuota kube-system/freeze refuses the pods of DaemonSet kube-system/cni",
        refuse(cni, quota),
    );
    test.fires(
        Critical,
        "The ValidatingAdmissionPolicy strict ",
        refuse(cni, "ValidatingAdmissionPolicy 'strict' with binding 'b' denied"),
    );
    test.fires(Critical, "Pod Security", refuse(cni, "violates PodSecurity \"baseline:latest\""));
    test.quiet("a tenant at its quota", refuse("ReplicaSet/shop/web", quota));
    test.quiet("it has its pods by now", |world| {
        refuse(cni, quota)(world);
        world.keep::<Stuck>([]);
    });
}
