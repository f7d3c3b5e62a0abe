use super::api_servers::{Route, State};
use super::events::{self, What};
use super::node_leases::NodeLease;
use super::prelude::*;
use super::{API_SERVER_LOG, kept, leader_leases};

pub static API_METRICS: Source = Source {
    name: "api-metrics",
    reads: "On suspicion, the API server's `/metrics`, twice if a counter of failures is above zero. Also every 5 min \
            on a cluster with webhooks, unless the API server's log tells as much.",
    via: Via::ApiServer,
    polls: Some("API server metrics"),
    may_be_hidden: true,
    permissions: &["{nonResourceURLs: [/metrics], verbs: [get]}"],
    ..Source::DEFAULT
};

/// Of one API server. What is `recent` happened between two samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiMetrics {
    pub started: Option<Time>,
    pub webhooks: Vec<WebhookCalls>,
    /// The ValidatingAdmissionPolicies that recently denied a request.
    pub denying_policies: Vec<String>,
    /// The resources that recently could not be decrypted. Before 1.31 the name is empty.
    pub undecryptable: Vec<String>,
    /// Those of which an object recently could not be decoded, as kubectl takes them.
    pub undecodable: Vec<String>,
    pub recent_etcd_writes: Calls,
    pub recent_etcd_reads: Calls,
    pub database_bytes: Option<u64>,
    pub largest: Option<Largest>,
}

impl Kept for ApiMetrics {
    const SOURCE: &'static Source = &API_METRICS;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WebhookCalls {
    pub name: String,
    pub since_start: Calls,
    pub recent: Calls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    pub count: usize,
    pub failed: usize,
    /// It answered, and said no.
    pub denied: usize,
    /// Of them all together.
    pub seconds: f64,
}

/// The resource that takes the most room in etcd.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Largest {
    pub resource: String,
    pub objects: Option<usize>,
    pub bytes: Option<u64>,
    /// Where most of a sample of them are.
    pub namespace: Option<String>,
}

impl Calls {
    pub fn mean_seconds(&self) -> f64 {
        self.seconds / self.count.max(1) as f64
    }
}

impl Largest {
    /// `configmaps (3,000 objects, about 28 MiB, most in the namespace reports)`.
    pub fn describe(&self) -> String {
        let details = [
            self.objects.map(|objects| count(objects, "object")),
            self.bytes.map(|size| format!("about {}", text::bytes(size))),
            self.namespace.as_ref().map(|name| format!("most in the namespace {name}")),
        ];
        format!("{} ({})", self.resource, names(details.into_iter().flatten(), 3))
    }
}

/// Why they are worth reading now.
#[derive(Clone, Debug, PartialEq)]
pub enum Sign {
    LeaderLate,
    NodesLate,
    NotReady,
    SlowReads,
    /// Our own, or those by which the API server fills its caches.
    ListsFail,
    WebhookFailed,
    /// If clients give up before a dead webhook times out, the log shows nothing else.
    SlowWrites,
    /// The cluster has webhooks, of which one was last changed then.
    Webhooks(Option<Time>),
}

/// In a minute. Fewer happen on any cluster.
pub const MIN_SLOW_WRITES: usize = 3;

fn do_lists_fail(facts: &Facts) -> bool {
    let world = facts.world;
    let kept = kept::kinds().filter_map(|(_, kind)| Some(&world.kinds.get(kind.resource)?.failure));
    let failures = kept.chain(world.pods.values().map(|pods| &pods.failure)).chain([&world.nodes.failure]);
    (!facts.has_api_just_returned() && failures.flatten().any(|why| why.problem == Problem::Unreachable))
        || world.vitals.iter().filter_map(|it| it.last_failed_list).any(|at| facts.seconds_since(at) < 60.0)
}

pub fn signs(facts: &Facts) -> Vec<Sign> {
    let world = facts.world;
    let webhooks = || world.vitals.iter().flat_map(Vitals::all_webhooks);
    let is_unready = |route: &Route| matches!(route.state, State::Failing(_) | State::Starting);
    let has_failed = events::recent(facts, 1_200.0).any(|it| matches!(it.what, What::WebhookFailed { .. }));
    let slow_writes = world.vitals.iter().flat_map(|it| &it.slow_writes).filter(|it| facts.seconds_since(it.0) < 60.0);
    let is_log_enough = API_SERVER_LOG.status(facts).why_incomplete.is_none();
    let changed = webhooks().filter_map(|hook| Some(hook.changed.as_ref()?.at)).max();
    [
        (Sign::LeaderLate, leader_leases::is_any_leader_late(world)),
        (
            Sign::NodesLate,
            world.all::<NodeLease>().filter(|it| it.expired_since.is_some()).count() * 2 > world.nodes.count(),
        ),
        (Sign::NotReady, world.all::<Route>().any(is_unready)),
        (Sign::SlowReads, world.api.probe.value.is_some_and(|latency| latency.as_millis() > 500)),
        (Sign::ListsFail, do_lists_fail(facts)),
        (Sign::WebhookFailed, has_failed),
        (Sign::SlowWrites, webhooks().next().is_some() && slow_writes.count() >= MIN_SLOW_WRITES),
        (Sign::Webhooks(changed), webhooks().next().is_some() && !is_log_enough),
    ]
    .into_iter()
    .filter_map(|(sign, shows)| shows.then_some(sign))
    .collect()
}

#[test]
fn slow_writes_beside_a_webhook_are_a_reason_to_read_them() {
    use crate::fixtures::{at, healthy};

    let is_suspect = |ended| {
        let mut world = healthy();
        world.edit_vitals(|it| it.slow_writes = vec![(at(ended), 10.0); MIN_SLOW_WRITES]);
        signs(&crate::analysis::Analysis::of(&world, at(0), None).facts(&world, at(0))).contains(&Sign::SlowWrites)
    };
    assert_eq!([is_suspect(-5), is_suspect(-300)], [true, false]);
}
