use super::*;
use crate::analysis::common_factor;
use crate::rules::dns::dns_config_invalid;
use crate::rules::routes::routes_missing;
use crate::sources::last_logs;
use crate::sources::suspect_pods::{SCHEDULING_SECONDS, SuspectPod};

rule! {
    /// Pods of a system workload keep crashing, run out of memory, cannot start, or stay unready for 3 minutes.
    ///
    /// It is a warning. For DNS, the network plugin and kube-proxy it is critical from half of the pods, or if every
    /// pod of a new revision fails. A system workload is a Deployment in kube-system, or a DaemonSet in a namespace
    /// like it, with a system priority or with a network plugin. Pods on lost nodes do not count,
    /// and pods that find no node count only after a rollout.
    ///
    /// What to do: if it began with a rollout, pause whatever deploys it, and roll back. If it runs out of memory,
    /// raise the limit. More replicas alone may not help.
    code: "system-workload-failing",
    needs: [SUSPECT_PODS],
    also_reads: [SYSTEM_WORKLOADS, DNS_AND_WEBHOOKS],
    caused_by: [dns_config_invalid, network_policy_blocks, routes_missing] if follows,
}

const UNREADY_SECONDS: f64 = 180.0;
const RECENT_SECONDS: f64 = 3_600.0;

fn is_from(change: &LastChange, pod: &SuspectPod) -> bool {
    pod.created.is_some_and(|at| (-2.0..UNREADY_SECONDS).contains(&seconds_between(change.at, at)))
}

/// A spare replica may stay Pending for good, and one of a Deployment may wait for a new node.
fn finds_no_node(cx: &Context, pod: &SuspectPod, workload: &Workload) -> bool {
    let is_urgent = workload.kind == "DaemonSet" || (workload.is_dns() && workload.available == 0);
    let grace = if is_urgent { SCHEDULING_SECONDS } else { UNREADY_SECONDS };
    pod.unschedulable.is_some()
        && pod.created.is_some_and(|at| cx.seconds_since(at) > grace)
        && workload.changed.iter().any(|change| cx.seconds_since(change.at) < RECENT_SECONDS && is_from(change, pod))
}

/// `Some(None)` for a pod that has long been unready, but does not crash.
fn failure_of(cx: &Context, pod: &SuspectPod, workload: Option<&Workload>) -> Option<Option<Crash>> {
    let unready = pod.node.as_ref().and_then(|name| cx.world.nodes.get(name)?.health.unready.as_ref());
    // Only the network plugin can be why its node is not Ready.
    unready.is_none_or(|it| !it.is_unknown && workload.is_some_and(|it| it.is_network)).then_some(())?;
    // calico-not-ready tells more about those.
    let is_unready = pod.is_running
        && !pod.owner.ends_with("/calico-node")
        && pod.unready_since.is_some_and(|at| cx.seconds_since(at) > UNREADY_SECONDS);
    pod.crash(cx.cluster_time())
        .map(Some)
        .or((is_unready || workload.is_some_and(|it| finds_no_node(cx, pod, it))).then_some(None))
}

fn check(cx: &Context) -> Vec<Finding> {
    let owners: BTreeSet<_> =
        cx.world.all::<SuspectPod>().filter(|pod| !pod.is_ready || pod.fault.is_some()).map(|pod| &pod.owner).collect();
    let mut found: Vec<_> = owners.into_iter().filter_map(|owner| judge(cx, owner)).collect();
    // The others may fail for lack of a network.
    found.sort_by_key(|finding| !finding.subject.starts_with("DaemonSet/"));
    found
}

fn judge(cx: &Context, owner: &str) -> Option<Finding> {
    let workload = cx.world.all::<Workload>().find(|it| it.subject() == owner);
    let pods = cx
        .world
        .all::<SuspectPod>()
        .filter(|pod| pod.owner == owner && (workload.is_some_and(|it| it.is_system) || !pod.services.is_empty()));
    let (failing, others): (Vec<_>, Vec<_>) = pods.partition(|pod| failure_of(cx, pod, workload).is_some());
    let first = failing.iter().max_by_key(|pod| pod.fault.is_some())?;
    let crash = failure_of(cx, first, workload)?;
    let log = last_logs::of_any(cx.world, failing.iter().map(|pod| (&pod.namespace, &pod.name)));
    let rollout = workload.and_then(|it| it.changed.as_ref()).filter(|change| {
        let is_new = |pod: &&SuspectPod| pod.created.is_some_and(|at| seconds_between(change.at, at) > -2.0);
        cx.seconds_since(change.at) < RECENT_SECONDS
            && failing.iter().all(is_new)
            // Pods that were created well after a finished rollout fail for another reason.
            && (workload.is_some_and(|it| !it.is_rolled_out) || failing.iter().any(|pod| is_from(change, pod)))
            && !others.iter().any(|pod| is_new(pod) && pod.is_ready)
    });
    let all = workload.map_or(0, |it| it.wanted).max(failing.len() + others.len());
    let is_vital = workload.is_some_and(|it| it.is_network || it.is_dns());
    let severity = if is_vital && (rollout.is_some() || failing.len() >= others.len()) { Critical } else { Warning };
    let nodes = |pods: &[&SuspectPod]| {
        pods.iter().filter_map(|pod| Some(&**cx.world.nodes.get(pod.node.as_ref()?)?)).collect::<Vec<_>>()
    };
    let factor = common_factor::between(cx.world, &nodes(&failing), &nodes(&others));
    let circumstance = match (rollout, &factor) {
        (Some(change), _) => format!(" since its rollout {}", change.describe(cx.now)),
        (None, Some(factor)) => format!(", {}", factor.description),
        (None, None) => String::new(),
    };
    let has_default_limit = crash == Some(Crash::OutOfMemory) && first.has_default_memory_limit;
    let cause = match log.and_then(|log| log.cause.as_ref()) {
        _ if has_default_limit => ": a LimitRange sets its limit".into(),
        Some(cause) => format!(": {}", cause.describe()),
        None => String::new(),
    };
    let what =
        crash.map_or(if first.unschedulable.is_some() { "is unschedulable" } else { "is not ready" }, Crash::words);
    let summary =
        format!("{} {what} in {} of {}{circumstance}{cause}", spoken(owner), number(failing.len()), count(all, "pod"));
    let limit = first.memory_limit.as_ref().map(|limit| format!(" of {limit}")).unwrap_or_default();
    // Before our own rollback lies the revision that broke it.
    let can_roll_back = rollout.is_some_and(|it| it.by.as_deref() != Some(OWN_MANAGER));
    let with_fix = |finding: Finding| match crash {
        _ if has_default_limit => finding.fix(format!(
            "Raise the default memory limit{limit}, and then delete the pods that crash: kubectl -n {} edit limitrange",
            shell_word(&first.namespace)
        )),
        Some(Crash::OutOfMemory) => finding.fix(format!("Raise its memory limit{limit}: {}", kubectl("edit", owner))),
        _ if can_roll_back => finding.fix_after(
            "Pause whatever deploys the workload",
            format!("roll back: quorate rollback {}", shell_word(owner)),
        ),
        _ => {
            let pod = format!("Pod/{}/{}", first.namespace, first.name);
            finding.fix(format!("Read why it fails: {}", kubectl("describe", &pod)))
        }
    };
    let on_nodes = failing.iter().flat_map(|pod| &pod.node).filter(|_| workload.is_some_and(|it| it.is_network));
    let finding = Finding::new(CODE, severity, owner, summary)
        .evidence(
            factor
                .into_iter()
                .flat_map(|factor| factor.evidence)
                .chain(failing.iter().take(3).map(|pod| pod.describe(cx.now))),
        )
        .log(log.into_iter().flat_map(last_logs::LastLog::lines))
        .affects(on_nodes.map(|node| format!("Node/{node}")).chain([owner.into()]));
    Some(
        with_fix(finding)
            .since(rollout.map(|change| change.at).or(failing.iter().filter_map(|pod| pod.unready_since).min()))
            .offer(can_roll_back.then(|| Offer::rollback(owner))),
    )
}

fn follows(cx: &Context, symptom: &Finding, cause: &Finding) -> bool {
    let pods = || cx.world.all::<SuspectPod>().filter(|pod| pod.owner == symptom.subject);
    match cause.code {
        routes_missing::CODE => {
            pods().all(|pod| matches!(pod.crash(cx.cluster_time()), None | Some(Crash::Exits)))
                && !symptom.since.is_some_and(|at| crate::rules::network_outage::began_after(cause, at))
        }
        _ => cause.affects.contains(&symptom.subject),
    }
}

/// The network plugin's new revision crashes on those nodes. The others still run the old one.
#[cfg(test)]
pub(crate) fn roll_out(world: &mut World, nodes: &[&str]) {
    let (kind, namespace, name) = ("DaemonSet".into(), "kube-system".into(), "cni".into());
    let changed = Some(LastChange { at: at(-70), by: Some("argocd".into()) });
    world.keep([Workload {
        kind,
        namespace,
        name,
        wanted: 5,
        changed,
        is_network: true,
        is_system: true,
        ..Workload::default()
    }]);
    world.keep(NODE_NAMES.map(|node| match suspect_pod("DaemonSet/cni", node) {
        pod if nodes.contains(&node) => SuspectPod {
            revision: Some("8".into()),
            created: Some(at(-65)),
            is_ready: false,
            fault: Some(crashing("Error")),
            ..pod
        },
        pod => pod,
    }));
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let summary = "DaemonSet kube-system/cni is crashing in 2 of 5 pods since its rollout at 18:58:50Z by argocd";
    let found = test.fires(Critical, summary, |world| roll_out(world, &["cp-1", "worker-1"]));
    assert!(
        found.evidence[0].starts_with("2 of the 2 nodes with revision 8 of DaemonSet")
            && found.fix.ends_with("quorate rollback DaemonSet/kube-system/cni")
    );
    test.follows(dns_config_invalid::CODE, |world| {
        dns_config_invalid::log(world, "[FATAL] plugin/loop: Loop (127.0.0.1:1 -> :53) detected")
    });
    let edited = |edit: fn(&mut Workload, &mut SuspectPod)| {
        move |world: &mut World| {
            roll_out(world, &["cp-1"]);
            let mut workload = world.all::<Workload>().next().unwrap().clone();
            let mut pod = world.all::<SuspectPod>().find(|pod| !pod.is_ready).unwrap().clone();
            edit(&mut workload, &mut pod);
            world.keep([workload]);
            world.keep([pod]);
        }
    };
    let later = test.fires(
        Critical,
        "is crashing",
        edited(|workload, _| {
            (workload.is_rolled_out, workload.changed) = (true, Some(LastChange { at: at(-600), by: None }));
        }),
    );
    assert!(!later.summary.contains("rollout"), "{later:?}");
    let rolled_back = test.fires(
        Critical,
        "is crashing",
        edited(|workload, _| workload.changed = Some(LastChange { at: at(-70), by: Some(OWN_MANAGER.into()) })),
    );
    assert!(rolled_back.actions.is_empty() && rolled_back.fix.starts_with("Read why it fails"), "{rolled_back:?}");
    let limited = test.fires(
        Critical,
        "a LimitRange sets its limit",
        edited(|_, pod| {
            (pod.fault, pod.has_default_memory_limit) = (Some(crashing("OOMKilled")), true);
        }),
    );
    assert!(limited.fix.ends_with("edit limitrange"));
    let pending = |created| {
        move |world: &mut World| {
            roll_out(world, &[]);
            let (unschedulable, created) = (Some("Insufficient cpu".into()), Some(at(created)));
            let pod = suspect_pod("DaemonSet/cni", "cp-1");
            world.keep([SuspectPod { unschedulable, created, node: None, is_ready: false, is_running: false, ..pod }]);
        }
    };
    test.fires(Critical, "is unschedulable in 1 of 5 pods since its rollout", pending(-65));
    test.quiet("it was Pending before the rollout", pending(-9_000));
    test.quiet("their node is lost", |world| {
        roll_out(world, &["worker-1"]);
        world.fail_nodes(&["worker-1"], "");
    });
    test.quiet("a rollout that advances", |world| {
        roll_out(world, &[]);
        world.keep([SuspectPod {
            is_ready: false,
            unready_since: Some(at(-20)),
            ..suspect_pod("DaemonSet/cni", "cp-1")
        }]);
    });
}
