//! What the API server's counters say about webhooks, encryption and etcd.

use std::collections::VecDeque;
use std::time::Duration;

use quorate_core::analysis::Facts;
use quorate_core::model::{Freshness, World};
use quorate_core::sources::api_metrics::{self, ApiMetrics, Calls, Largest, Sign, WebhookCalls};
use quorate_core::sources::api_servers::{self, State};
use tokio::time::{Instant, sleep};

use super::metrics::{Metrics, Series};
use super::{Access, Answers, Load, Poll, seconds, slowing};

const WEBHOOK_CALLS: &str = "apiserver_admission_webhook_admission_duration_seconds_count";
const WEBHOOK_SECONDS: &str = "apiserver_admission_webhook_admission_duration_seconds_sum";
const WEBHOOK_REJECTIONS: &str = "apiserver_admission_webhook_rejection_count";
const WEBHOOK_SKIPS: &str = "apiserver_admission_webhook_fail_open_count";
const POLICY_CHECKS: &str = "apiserver_validating_admission_policy_check_total";
const TRANSFORMATIONS: &str = "apiserver_storage_transformation_operations_total";
const DECODE_ERRORS: &str = "apiserver_storage_decode_errors_total";
const ETCD_CALLS: &str = "etcd_request_duration_seconds_count";
const ETCD_SECONDS: &str = "etcd_request_duration_seconds_sum";
const ETCD_ERRORS: &str = "etcd_request_errors_total";
const DATABASE_BYTES: &str = "apiserver_storage_size_bytes";
const OBJECTS: &str = "apiserver_storage_objects";
const RESOURCE_OBJECTS: &str = "apiserver_resource_objects";
const RESOURCE_BYTES: &str = "apiserver_resource_size_estimate_bytes";
const WRITTEN_BYTES: &str = "apiserver_request_body_size_bytes_sum";
const NAMES: [&str; 15] = [
    WEBHOOK_CALLS,
    WEBHOOK_SECONDS,
    WEBHOOK_REJECTIONS,
    WEBHOOK_SKIPS,
    POLICY_CHECKS,
    TRANSFORMATIONS,
    DECODE_ERRORS,
    ETCD_CALLS,
    ETCD_SECONDS,
    ETCD_ERRORS,
    DATABASE_BYTES,
    OBJECTS,
    RESOURCE_OBJECTS,
    RESOURCE_BYTES,
    WRITTEN_BYTES,
];

/// What is recent lies within this time.
const WINDOW: Duration = seconds(20);
/// So that a latency around the limit does not raise the suspicion anew each time.
const SLOW_REMEMBERED: Duration = seconds(600);

#[derive(Default)]
pub struct ApiServerMetrics {
    samples: VecDeque<(Instant, Metrics)>,
    signs: Vec<Sign>,
    slow_at: Option<Instant>,
    shows_trouble: bool,
}

impl Poll for ApiServerMetrics {
    type Answer = ApiMetrics;
    type Question = Vec<Sign>;
    const LOAD: Load = Load::Heavy;

    fn question(&mut self, facts: &Facts) -> Option<Vec<Sign>> {
        let mut signs = api_metrics::signs(facts);
        self.slow_at = signs.contains(&Sign::SlowReads).then(Instant::now).or(self.slow_at);
        signs.retain(|sign| *sign != Sign::SlowReads);
        signs.extend(self.slow_at.filter(|at| at.elapsed() < SLOW_REMEMBERED).map(|_| Sign::SlowReads));
        // Without etcd, the page takes 20 s.
        let lacks_etcd =
            |state: &State| matches!(state, State::Failing(checks) if checks.iter().any(|it| it == "etcd"));
        let is_hopeless =
            api_servers::kubeconfig_route(facts.world).is_some_and(|it| lacks_etcd(&it.state) && !it.is_partly_ready);
        let is_throttled = matches!(facts.world.api.freshness(facts.now), Freshness::Slow { throttled: true, .. });
        (!signs.is_empty() && !is_hopeless && !is_throttled).then_some(signs)
    }

    fn pause(&self, facts: &Facts, age: Duration) -> Duration {
        let age = match self.signs[..] {
            [Sign::Webhooks(changed)] => changed.map_or(Duration::MAX, |at| seconds(facts.seconds_since(at) as u64)),
            _ => age,
        };
        slowing(age, seconds(if self.shows_trouble { 30 } else { 300 }))
    }

    async fn read(&mut self, access: &Access, _: &World, signs: &Vec<Sign>) -> Answers<Self> {
        // A sign that has gone may have been fixed, and what came before must not count against that.
        let has_improved = std::mem::replace(&mut self.signs, signs.clone()).iter().any(|sign| !signs.contains(sign));
        self.samples.retain(|(at, _)| at.elapsed() < WINDOW && !has_improved);
        let began = Instant::now();
        loop {
            let latest = Metrics::of_api_server(access.api()?, &NAMES).await?;
            let recent = self.samples.iter().find_map(|(_, earlier)| latest.since(earlier));
            let (total, answer) =
                (summarize(&latest, &latest), summarize(&latest, recent.as_ref().unwrap_or(&Metrics::default())));
            self.samples.push_back((Instant::now(), latest));
            let is_suspect = |calls: &Calls| calls.failed > 0 || calls.mean_seconds() > 1.0;
            let only_webhooks = matches!(signs[..], [Sign::Webhooks(_)]);
            let wants_rates = !only_webhooks
                || !total.undecodable.is_empty()
                || !total.undecryptable.is_empty()
                || total.webhooks.iter().any(|it| is_suspect(&it.since_start));
            // While leaders wait for their Leases, few writes are tried.
            let has_few_writes = signs.contains(&Sign::LeaderLate)
                && total.recent_etcd_writes.failed > 0
                && answer.recent_etcd_writes.count < 3;
            if !(wants_rates && (recent.is_none() || has_few_writes)) || began.elapsed() > seconds(5) {
                self.shows_trouble = !answer.undecryptable.is_empty()
                    || !answer.undecodable.is_empty()
                    || answer
                        .webhooks
                        .iter()
                        .any(|it| is_suspect(&it.recent) || it.since_start.failed * 2 > it.since_start.count)
                    || answer.recent_etcd_writes.failed > 0
                    || answer.recent_etcd_writes.mean_seconds() > 0.1;
                return Ok(vec![answer]);
            }
            sleep(Duration::from_millis(1_800)).await;
        }
    }
}

fn summarize(total: &Metrics, recent: &Metrics) -> ApiMetrics {
    let webhook = |name: &str| WebhookCalls {
        name: name.into(),
        since_start: webhook_calls(total, name),
        recent: webhook_calls(recent, name),
    };
    let is_undecrypted = |it: Series| it.label("transformation_type") == "from_storage" && it.label("status") != "OK";
    let database_bytes = total.series(DATABASE_BYTES).map(|(_, bytes)| bytes as u64).max().filter(|bytes| *bytes > 0);
    ApiMetrics {
        started: total.started(),
        webhooks: total.by(WEBHOOK_CALLS, |it| Some(it.label("name"))).into_keys().map(webhook).collect(),
        denying_policies: recent
            .by(POLICY_CHECKS, |it| (it.label("enforcement_action") == "deny").then(|| it.label("policy").into()))
            .into_keys()
            .collect(),
        undecryptable: recent
            .by(TRANSFORMATIONS, |it| is_undecrypted(it).then(|| it.label("resource").into()))
            .into_keys()
            .collect(),
        undecodable: recent.by(DECODE_ERRORS, resource).into_keys().collect(),
        recent_etcd_writes: etcd_calls(recent, &["create", "update"]),
        recent_etcd_reads: etcd_calls(recent, &["get"]),
        largest: largest(total, database_bytes),
        database_bytes,
    }
}

fn webhook_calls(metrics: &Metrics, name: &str) -> Calls {
    let own = |series: &str| metrics.sum(series, |it| it.label("name") == name);
    let rejected =
        |error: &str| metrics.sum(WEBHOOK_REJECTIONS, |it| it.label("name") == name && it.label("error_type") == error);
    Calls {
        count: own(WEBHOOK_CALLS) as usize,
        failed: (rejected("calling_webhook_error") + own(WEBHOOK_SKIPS)) as usize,
        denied: rejected("no_error") as usize,
        seconds: own(WEBHOOK_SECONDS),
    }
}

fn etcd_calls(metrics: &Metrics, operations: &[&str]) -> Calls {
    let sum = |series: &str| metrics.sum(series, |it| operations.contains(&it.label("operation")));
    Calls { count: sum(ETCD_CALLS) as usize, failed: sum(ETCD_ERRORS) as usize, denied: 0, seconds: sum(ETCD_SECONDS) }
}

/// Before Kubernetes 1.34, the group is part of the resource's label.
fn resource(it: Series) -> Option<String> {
    Some(format!("{}.{}", it.label("resource"), it.label("group")).trim_end_matches('.').to_owned())
}

/// The API server counts and measures its objects only once a minute, so a flood may show only in what was written.
fn largest(metrics: &Metrics, database_bytes: Option<u64>) -> Option<Largest> {
    let top = |name| metrics.by(name, resource).into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let objects = |wanted: &str| {
        [RESOURCE_OBJECTS, OBJECTS]
            .into_iter()
            .find_map(|name| metrics.by(name, resource).remove(wanted))
            .map(|it| it as usize)
    };
    let is_much = |(_, bytes): &(String, f64)| database_bytes.is_some_and(|all| *bytes * 4.0 > all as f64);
    if let Some((resource, bytes)) = top(RESOURCE_BYTES).filter(is_much) {
        return Some(Largest { objects: objects(&resource), bytes: Some(bytes as u64), resource, namespace: None });
    }
    let by_count = top(RESOURCE_OBJECTS).or_else(|| top(OBJECTS)).filter(|(_, objects)| *objects >= 50_000.0);
    let created = metrics.by(WRITTEN_BYTES, |it| {
        resource(it).filter(|_| it.label("verb") == "create" && !it.label("resource").ends_with("reviews"))
    });
    let by_writes = created.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(is_much);
    let by_count =
        by_count.map(|(resource, objects)| Largest { resource, objects: Some(objects as usize), ..Largest::default() });
    by_count.or(by_writes.map(|(resource, bytes)| Largest {
        resource,
        bytes: database_bytes.min(Some(bytes as u64)),
        ..Largest::default()
    }))
}
