//! Trouble that a network failure brings with it. Each folds under that failure only if the evidence links them.

use std::collections::BTreeSet;

use crate::analysis::cause;
use crate::analysis::network::Network;
use crate::analysis::sessions::Sessions;
use crate::model::text::{clock, count, names, shell_word};
use crate::model::{Backend, FailedCall, Finding, Offer, Severity, Time, Vitals, Webhook, World, seconds_between};

const RECENT_SECONDS: f64 = 60.0;
/// Our time for a change and a log's time for its effect come from different clocks.
const CLOCK_SLACK_SECONDS: f64 = 5.0;
/// A webhook that has not failed for this long may be working again.
const QUIET_SECONDS: f64 = 15.0;
const SLOW_WRITES_TO_REPORT: usize = 3;

struct Scene<'a> {
    /// The critical finding about the pod network, if there is one.
    outage: Option<&'a Finding>,
    sessions: &'a Sessions,
    /// What was logged before this is over, or was mended.
    evidence_from: Time,
    now: Time,
}

impl Scene<'_> {
    fn predates_outage(&self, at: Time) -> bool {
        self.outage
            .and_then(|outage| outage.since)
            .is_some_and(|since| seconds_between(at, since) > CLOCK_SLACK_SECONDS)
    }

    fn is_cut_off(&self, node: &str) -> bool {
        self.sessions.row(node).is_some_and(|row| {
            row.reach.is_some_and(|(learns, lacks)| lacks > learns)
                || row.bird_is_dead()
                || (row.down > 0 && row.up == 0)
        })
    }

    fn is_total(&self) -> bool {
        self.sessions.rows.iter().all(|row| row.reach.is_none_or(|(learns, lacks)| lacks > learns))
    }

    /// A Service that is gone, or was dead before the outage, is not the network's doing.
    fn explains(&self, backend: &Backend) -> bool {
        let on_the_wrong_side = if backend.nodes.is_empty() {
            self.is_total()
        } else {
            backend.nodes.iter().all(|node| self.is_cut_off(node))
        };
        backend.exists && on_the_wrong_side && !backend.dead_since.is_some_and(|at| self.predates_outage(at))
    }

    fn cause(&self, linked: bool) -> Option<String> {
        self.outage.filter(|_| linked).map(|outage| outage.id.clone())
    }
}

/// The last change since then that may have brought routes back.
fn last_mend(world: &World, network: &Network, since: Time) -> Option<Time> {
    world.vitals.as_ref().filter(|it| !it.failed_calls.is_empty() || !it.slow_writes.is_empty())?;
    let mut recent = world.changes.iter().rev().take_while(|it| seconds_between(it.at, since) < CLOCK_SLACK_SECONDS);
    recent.find(|change| cause::may_mend(&change.what, &network.selectors)).map(|change| change.at)
}

pub fn all(world: &World, network: &Network, sessions: &Sessions, earlier: &[Finding], now: Time) -> Vec<Finding> {
    let outage = earlier.iter().find(|finding| matches!(finding.code, "routes-missing" | "node-isolated"));
    let recent = now
        - jiff::SignedDuration::from_secs_f64(if outage.is_some() { 10.0 * RECENT_SECONDS } else { RECENT_SECONDS });
    let mended = outage.is_none().then(|| last_mend(world, network, recent)).flatten();
    let evidence_from =
        mended.map_or(recent, |at| recent.max(at + jiff::SignedDuration::from_secs_f64(CLOCK_SLACK_SECONDS)));
    let scene = Scene { outage, sessions, evidence_from, now };

    let mut findings = Vec::new();
    if let Some(vitals) = &world.vitals {
        findings.extend(vitals.webhooks.iter().filter_map(|hook| webhook(&scene, hook, vitals)));
        findings.extend(slow_writes(&scene, vitals, &findings));
        findings.extend(vitals.dns.as_ref().and_then(|backend| dns(&scene, backend)));
    }
    findings.extend(unready_calico(world, sessions, earlier, now));
    findings
}

fn set_policy(hook: &Webhook, policy: &str) -> String {
    let (kind, name) = hook.subject.split_once('/').unwrap_or_default();
    let patch = serde_json::json!([{ "op": "replace", "path": format!("/webhooks/{}/failurePolicy", hook.index), "value": policy }]);
    format!(
        "kubectl patch {} {} --type=json -p {}",
        kind.to_lowercase(),
        shell_word(name),
        shell_word(&patch.to_string())
    )
}

/// A webhook that died with the network also refuses the label that would mend the network.
pub fn route_the_fix_around_webhooks(world: &World, findings: &mut [Finding]) {
    let hooks = || world.vitals.iter().flat_map(|vitals| &vitals.webhooks).filter(|hook| hook.covers_nodes);
    let is_dead = |hook: &&Webhook| {
        findings.iter().any(|finding| finding.id == format!("webhook-dead:{}:{}", hook.subject, hook.name))
    };
    let is_label = |offer: &Offer| offer.arguments.starts_with(&["node".into(), "label".into()]);
    let (dead, doubtful): (Vec<_>, Vec<_>) = hooks().partition(is_dead);
    let Some(outage) =
        findings.iter_mut().find(|finding| finding.code == "routes-missing" && finding.actions.iter().any(is_label))
    else {
        return;
    };
    let warnings = doubtful.iter().map(|hook| {
        format!(
            "The webhook {} vets this fix and may be cut off too. If it blocks the fix, first run: {}",
            hook.name,
            set_policy(hook, "Ignore")
        )
    });
    outage.evidence.splice(..0, warnings);
    if !dead.is_empty() {
        let all = |policy| dead.iter().map(|hook| set_policy(hook, policy)).collect::<Vec<_>>().join(" && ");
        outage.actions.insert(0, Offer::bypass(dead.iter().map(|hook| (hook.subject.as_str(), hook.name.as_str()))));
        outage.fix = format!("{} && {}; {}", all("Ignore"), outage.fix, all("Fail"));
        outage.evidence.insert(
            0,
            "A dead webhook would refuse the label, so the fix steps around it and then puts it back.".into(),
        );
    }
}

fn describe(backend: &Backend) -> String {
    match backend {
        Backend { exists: false, service, .. } => format!("The Service {service} does not exist."),
        Backend { service, ready, unready, .. } => {
            format!("The Service {service} has {} ready and {unready} not ready.", count(*ready, "endpoint"))
        }
    }
}

/// Its failures have stopped for longer than they ever paused.
fn has_gone_quiet(calls: &[&FailedCall], now: Time) -> bool {
    let mut times: Vec<_> = calls.iter().map(|call| call.at).collect();
    times.sort();
    let longest_pause = times.windows(2).map(|pair| seconds_between(pair[0], pair[1])).fold(0.0, f64::max);
    times.last().is_some_and(|last| seconds_between(*last, now) > QUIET_SECONDS + longest_pause)
}

fn webhook(scene: &Scene, hook: &Webhook, vitals: &Vitals) -> Option<Finding> {
    let calls: Vec<_> =
        vitals.failed_calls.iter().filter(|call| call.webhook == hook.name && call.at > scene.evidence_from).collect();
    let dead = hook.backend.as_ref().filter(|backend| backend.ready == 0);
    let last = calls.iter().map(|call| call.at).max();
    let (severity, what) = match (dead, last) {
        (None, None) => return None,
        // Only its failures are logged, so it is not known to be back.
        (None, Some(at)) if scene.outage.is_none() && has_gone_quiet(&calls, scene.now) => {
            (Severity::Info, format!("failed when called, but not since {}", clock(at, scene.now)))
        }
        (None, Some(_)) => (Severity::Warning, "has failed when called, so the writes it covers may be refused".into()),
        (Some(_), _) => (
            if hook.covers_nodes || hook.covers_pods { Severity::Critical } else { Severity::Warning },
            "has no ready backend, so the writes it covers are refused".into(),
        ),
    };
    let finding =
        Finding::new("webhook-dead", severity, &hook.subject, format!("Admission webhook {} {what}", hook.name))
            .part(&hook.name)
            .evidence(hook.backend.iter().map(describe))
            .evidence(
                last.map(|at| format!("{} failed, the last at {}.", count(calls.len(), "call"), clock(at, scene.now))),
            );
    if severity == Severity::Info {
        return Some(finding.fix("To be sure that it works again, try a write that it covers with --dry-run=server."));
    }
    let mut finding = finding
        .fix(format!("Bring its backend back. Until then, this lets writes past it: {}", set_policy(hook, "Ignore")))
        .offer([Offer::bypass([(hook.subject.as_str(), hook.name.as_str())])]);
    // Calls that went unanswered, and only once the routes were gone, point at the network.
    let began_with_it = calls.iter().all(|call| call.unanswered && !scene.predates_outage(call.at));
    finding.caused_by = scene.cause(match &hook.backend {
        Some(backend) => began_with_it && scene.explains(backend),
        None => began_with_it && scene.is_total() && scene.outage.is_some_and(|outage| outage.since.is_some()),
    });
    Some(finding)
}

fn slow_writes(scene: &Scene, vitals: &Vitals, webhooks: &[Finding]) -> Option<Finding> {
    let writes: Vec<_> = vitals.slow_writes.iter().filter(|(at, _)| *at > scene.evidence_from).collect();
    let longest = writes
        .iter()
        .map(|(_, seconds)| *seconds)
        .reduce(f64::max)
        .filter(|_| writes.len() >= SLOW_WRITES_TO_REPORT)?;
    let summary = format!("API writes are slow: {} took up to {longest:.0} s", count(writes.len(), "write"));
    let mut finding = Finding::new("api-writes-slow", Severity::Warning, "APIServer/kube-apiserver", summary)
        .evidence(["The API server traced them in its own log.".into()])
        .fix("Check the admission webhooks, and etcd's disks.");
    // A write that ended when a webhook call gave up was waiting for it.
    let held_by = |name: &str| {
        let calls = || vitals.failed_calls.iter().filter(|call| call.unanswered && call.webhook == name);
        writes.iter().filter(|(at, _)| calls().any(|call| seconds_between(call.at, *at).abs() < 2.0)).count()
    };
    let suspects: BTreeSet<_> = vitals.failed_calls.iter().map(|call| call.webhook.as_str()).collect();
    let worst = suspects.into_iter().map(|name| (held_by(name), name)).max();
    if let Some((held, name)) = worst.filter(|(held, _)| held * 2 > writes.len()) {
        finding.evidence.push(format!("{held} of them ended when a call to the admission webhook {name} gave up."));
        finding.fix = format!("Check the backend of the admission webhook {name}.");
        // One that fails open has no finding of its own.
        if let Some(cause) = webhooks.iter().find(|it| it.id == format!("webhook-dead:{}:{name}", it.subject)) {
            (finding.caused_by, finding.severity) = (Some(cause.id.clone()), finding.severity.max(cause.severity));
        }
    }
    Some(finding)
}

fn dns(scene: &Scene, backend: &Backend) -> Option<Finding> {
    (backend.ready == 0).then(|| Finding {
        caused_by: scene.cause(scene.explains(backend)),
        ..Finding::new(
            "dns-down",
            Severity::Critical,
            format!("Service/{}", backend.service),
            "Cluster DNS has no ready endpoint",
        )
        .evidence([describe(backend)])
        .fix("Check the DNS pods: kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide")
    })
}

fn unready_calico(world: &World, sessions: &Sessions, earlier: &[Finding], now: Time) -> Option<Finding> {
    // A pod is unready for a while at each restart, and for good on a node that is down.
    let now = world.snapshot.as_ref().map_or(Some(now), |snapshot| snapshot.as_of)?;
    let unready: Vec<_> = world
        .unready_calico
        .iter()
        .filter(|pod| pod.unready_since.is_some_and(|at| seconds_between(at, now) > RECENT_SECONDS))
        .filter_map(|pod| Some((pod, world.nodes.get(pod.node.as_ref()?).filter(|node| node.ready)?.name.as_str())))
        .collect();
    let (first, _) = unready.first()?;
    let nodes: Vec<_> = unready.iter().map(|(_, node)| *node).collect();
    let subject = format!("Pod/{}/{}", first.namespace, first.name);
    let mut finding = Finding::new(
        "calico-not-ready",
        Severity::Warning,
        subject,
        format!("calico-node is not ready on {}", names(&nodes, 3)),
    )
    .also_about("Pod", unready.iter().map(|(pod, _)| format!("{}/{}", pod.namespace, pod.name)))
    .fix("Read its Unhealthy Events and its log, in the Logs pane.");
    finding.since = unready.iter().filter_map(|(pod, _)| pod.unready_since).min();
    let explained = |node: &&str| {
        sessions.row(node).is_some_and(|row| row.lacks_routes() || row.bird_is_dead() || row.down > 0)
            || sessions.down.iter().any(|down| down.row.peer_node.as_deref() == Some(node))
    };
    let bgp = earlier
        .iter()
        .find(|other| matches!(other.code, "routes-missing" | "node-isolated" | "bird-down" | "sessions-down"));
    finding.caused_by = bgp.filter(|_| nodes.iter().all(explained)).map(|cause| cause.id.clone());
    Some(finding)
}
