use super::*;
use crate::sources::leader_leases::{self, Lease};
use crate::sources::node_leases::NodeLease;

rule! {
    /// A webhook or an admission policy keeps Leases from being renewed.
    ///
    /// It is critical. Leases are late, and a webhook that covers them is slow, denies them, or fails closed. Failing
    /// open does not help: a renewal gives up after 5 s, and a webhook's default timeout is 10 s.
    ///
    /// What to do: exclude kube-system and kube-node-lease from it, or delete it. Webhooks are never called for
    /// webhook configurations, so that edit passes.
    code: "admission-blocks-leases",
    needs: [DNS_AND_WEBHOOKS],
    also_reads: [LEADER_LEASES, NODE_LEASES, API_METRICS, EVENTS],
}

fn check(cx: &Context) -> Vec<Finding> {
    let lost_nodes = cx.world.all::<NodeLease>().filter_map(|lease| lease.expired_since);
    let are_nodes_late = lost_nodes.clone().count() * 2 > cx.world.nodes.count();
    if !(leader_leases::is_any_leader_late(cx.world) || are_nodes_late) {
        return Vec::new();
    }
    let since =
        cx.world.all::<Lease>().filter(|it| it.is_leader()).filter_map(|it| it.late_since).min().or(lost_nodes.max());
    let webhooks =
        cx.world.vitals.iter().flat_map(Vitals::all_webhooks).filter(|hook| hook.covers_leases).filter_map(|hook| {
            let summary = format!("Admission webhook {} {}, so Leases cannot be renewed", hook.name, fault(cx, hook)?);
            let finding =
                Finding::new(CODE, Critical, &hook.subject, summary).part(&hook.name).evidence(facts_about(cx, hook));
            Some(finding.fix(format!(
                "Exclude Leases, or kube-system and kube-node-lease, from it: {}",
                kubectl("edit", &hook.subject)
            )))
        });
    // A policy's counter does not say what it denied, so all leaders must be late.
    let are_all_late = cx.world.all::<Lease>().filter(|it| it.is_leader()).all(|it| it.late_since.is_some());
    let policies =
        cx.world.all::<ApiMetrics>().flat_map(|it| &it.denying_policies).filter(|_| are_all_late).map(|name| {
            let (subject, summary) = (
                format!("ValidatingAdmissionPolicy/{name}"),
                format!("The admission policy {name} denies requests, and Leases are not renewed"),
            );
            let fix =
                format!("If it matches Leases, exclude them from its matchConstraints: {}", kubectl("edit", &subject));
            Finding {
                inferred: true,
                ..Finding::new(CODE, Critical, subject, summary).fix(fix).offer([Offer::suspend_policy(name)])
            }
        });
    let late = cx.world.all::<Lease>().filter(|it| it.is_leader() && it.late_since.is_some()).map(|it| it.name.clone());
    let late = names(late.chain(are_nodes_late.then(|| "most nodes".into())), 3);
    let evidence = format!("Leases are not renewed by: {late}.");
    webhooks
        .chain(policies)
        .map(|finding| finding.evidence([evidence.clone()]).since(since).affects([links::ALL_LEASES]))
        .collect()
}

fn fault(cx: &Context, hook: &Webhook) -> Option<&'static str> {
    let calls =
        calls_of(cx, hook).map(|it| if it.recent.count > 0 { it.recent } else { it.since_start }).unwrap_or_default();
    let is_closed = webhook_dead::webhooks(cx).any(|it| it == hook);
    let logged: Vec<_> =
        events::failed_calls(cx.world).filter(|it| it.webhook == hook.name && cx.seconds_since(it.at) < 60.0).collect();
    match () {
        () if calls.mean_seconds() > 3.0 || logged.iter().any(|it| it.unanswered && hook.timeout_seconds >= 5) => {
            Some("is too slow")
        }
        () if is_closed
            && (webhook_dead::has_no_backend(hook) || calls.failed * 2 > calls.count || !logged.is_empty()) =>
        {
            Some("fails")
        }
        () => (calls.denied * 2 > calls.count).then_some("denies requests"),
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let takes = |seconds, is_late| {
        move |world: &mut World| {
            world.edit_vitals(|it| {
                it.fail_open = vec![Webhook { covers_leases: true, timeout_seconds: 10, ..it.webhooks.remove(0) }]
            });
            webhook_slow::measure(world, Calls { count: 1, failed: 1, seconds, ..Calls::default() });
            if is_late {
                world.expire_lease(program::SCHEDULER);
            }
        }
    };
    test.fires(Critical, "opa.example is too slow, so Leases cannot be renewed", takes(5.0, true));
    test.quiet("it fails open at once", takes(0.01, true));
    test.quiet("the Leases are renewed all the same", takes(4.0, false));
}
