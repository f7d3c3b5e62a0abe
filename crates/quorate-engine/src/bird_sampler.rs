//! Decides which BIRDs to look at, and when. Each exec costs the API server, so their rate is bounded.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::net::IpAddr;
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use quorate_backends::bird::Detail;
use quorate_backends::host::Host;
use quorate_backends::kubernetes::Api;
use quorate_backends::{Sink, bird};
use quorate_core::analysis::Analysis;
use quorate_core::analysis::sessions::NodeRow;
use quorate_core::model::{BirdId, Event, Family, Freshness, Pod, PodRole, Problem, Time, World};
use quorate_core::sources::api_load;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::BirdOptions;
use super::etcd_fallback::api_is_down;

const MAX_CONCURRENT: usize = 4;
const MAX_REFLECTORS: usize = 8;
const MAX_TROUBLED: usize = 3;
/// Other nodes looked at when we start, and after a large change.
const SWEEP: usize = 12;
const SELECTED_EVERY: Duration = Duration::from_secs(2);
const WATCHED_EVERY: Duration = Duration::from_secs(5);
/// Between two samples of reflectors and troubled nodes, and between two at other nodes.
const GAPS: [Duration; 2] = [Duration::from_millis(1_600), Duration::from_secs(3)];
const IDLE_GAPS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(10)];
/// At rest, where a reflector has many sessions. To list 5,000 of them, it sends 400 kB through the API server.
const IDLE_LARGE_GAPS: [Duration; 2] = [Duration::from_secs(10); 2];
/// While a client overloads the API server.
const CROWDED_GAPS: [Duration; 2] = [Duration::from_secs(12), Duration::from_secs(20)];
const IDLE_AFTER: Duration = Duration::from_secs(60);
const SOCKET_EVERY: Duration = Duration::from_secs(2);
/// A refused role stays refused, and each exec into a stuck BIRD leaves a stuck birdcl behind.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(30);

type Pods = BTreeMap<String, Arc<Pod>>;

pub struct BirdSampler {
    options: BirdOptions,
    api: Option<Api>,
    sink: Sink,
    /// Held so that the socket readers stop when we do.
    sockets: JoinSet<()>,
    hosts: Vec<Host>,
    on_hosts: BTreeSet<BirdId>,
    tasks: JoinSet<(String, Option<Problem>)>,
    running: HashSet<String>,
    asked: HashMap<String, Instant>,
    queue: VecDeque<String>,
    /// The last node that the rotation reached, and when.
    rotation: (String, Instant),
    watched_asked: Instant,
    selected_asked: Option<Instant>,
    detail: watch::Sender<Detail>,
    /// The running calico-node pods by node, and the World's count of pod changes when they were gathered.
    pods: (Arc<Pods>, u64),
    restless_until: Instant,
    swept: bool,
    sweeps_due: Vec<Instant>,
    expected_at_sweep: usize,
    dead_reflectors: usize,
    resting_until: Instant,
}

impl BirdSampler {
    pub fn start(options: BirdOptions, api: Option<Api>, hosts: Vec<Host>, sink: Sink) -> Self {
        let now = Instant::now();
        let detail =
            watch::Sender::new(if options.once && options.node.is_some() { Detail::All } else { Detail::Of(None) });
        let reader = |path: &PathBuf| read_socket(path.clone(), detail.subscribe(), sink.clone());
        Self {
            hosts,
            on_hosts: BTreeSet::new(),
            sockets: options.sockets.iter().map(reader).collect(),
            api: api.filter(|_| options.exec),
            options,
            sink,
            tasks: JoinSet::new(),
            running: HashSet::new(),
            asked: HashMap::new(),
            queue: VecDeque::new(),
            rotation: (String::new(), now),
            watched_asked: now,
            selected_asked: None,
            detail,
            pods: Default::default(),
            restless_until: now,
            swept: false,
            sweeps_due: Vec::new(),
            expected_at_sweep: 0,
            dead_reflectors: 0,
            resting_until: now,
        }
    }

    pub fn selected(&self) -> Option<&str> {
        self.options.node.as_deref()
    }

    pub fn select(&mut self, node: Option<String>, peer: Option<IpAddr>) {
        self.options.node = node;
        self.detail.send_replace(Detail::Of(peer));
    }

    pub fn is_busy(&self, world: &World) -> bool {
        let socket_unread = |path: &PathBuf| !world.birds.contains_key(&socket_id(path));
        !self.queue.is_empty()
            || !self.tasks.is_empty()
            || self.options.sockets.iter().any(socket_unread)
            || self.on_hosts.iter().any(|id| !world.birds.contains_key(id))
    }

    fn follow_hosts(&mut self, world: &World) {
        for host in &self.hosts {
            let families =
                world.hosts.get(host.name()).and_then(|it| it.value.as_ref()).into_iter().flat_map(|it| &it.birds);
            // Calico leaves a socket for IPv6 even where it is not in use.
            let has_ipv6 = || world.node_of_host(host.name()).is_some_and(|node| node.ipv6.is_some());
            for family in families.copied().filter(|family| *family == Family::V4 || has_ipv6()) {
                if world.runs_bird() && self.on_hosts.insert(BirdId::Host { host: host.name().into(), family }) {
                    let detail = self.detail.subscribe();
                    self.sockets.spawn(bird::follow_host(host.clone(), family, detail, self.sink.clone()));
                }
            }
        }
    }

    pub fn reap(&mut self, world: &World) {
        while let Some(Ok((node, problem))) = self.tasks.try_join_next() {
            self.running.remove(&node);
            match problem {
                Some(Problem::Forbidden) => {
                    self.queue.clear();
                    self.resting_until = Instant::now() + REST_AFTER_FAILURE;
                }
                Some(Problem::TimedOut) if !world.api.is_suspect(Time::now()) => {
                    self.asked.insert(node, Instant::now() + REST_AFTER_FAILURE);
                }
                _ => {}
            }
        }
    }

    pub fn reconcile(&mut self, world: &World, analysis: &Analysis, reflectors: &[String]) {
        self.follow_hosts(world);
        let api_state = world.api.freshness(Time::now());
        let waiting = world.nodes.is_loading() || world.pods_loading(PodRole::Calico);
        let Some(api) = self.api.clone().filter(|_| !waiting) else { return };
        if api_is_down(world) && (world.api.probe.value.is_some() || world.fallback.value.is_some())
            || Instant::now() < self.resting_until
        {
            return self.queue.clear();
        }
        if self.pods.1 != world.pod_generation {
            let running = world.pods_of(PodRole::Calico).filter(|pod| pod.running);
            let by_node = running.filter_map(|pod| Some((pod.node.clone()?, pod.clone())));
            self.pods = (Arc::new(by_node.collect()), world.pod_generation);
        }
        let pods = if world.runs_bird() { self.pods.0.clone() } else { Arc::default() };
        self.plan(world, analysis, reflectors, &pods, api_state == Freshness::Live);

        let latency = world.api.probe.value.unwrap_or(Duration::from_secs(8));
        let limit = (Duration::from_secs(6) + 2 * latency).min(Duration::from_secs(30));
        while self.running.len() < MAX_CONCURRENT
            && let Some(node) = self.queue.pop_front()
        {
            let Some(pod) = pods.get(node.as_str()) else { continue };
            // Calico's addresses are unknown while its own datastore is unread.
            let known = world.nodes.get(&node).filter(|it| it.ipv4.or(it.ipv6).is_some());
            let addressed = |family: &Family| known.map_or(*family == Family::V4, |it| it.address(*family).is_some());
            let families = Family::BOTH.into_iter().filter(addressed).collect();
            let detail = match *self.detail.borrow() {
                // Whether outside routers help is shown by their route counts.
                _ if !has_many_sessions(world, analysis, &node) || analysis.network.in_doubt.is_some() => Detail::All,
                wanted if self.options.node.as_ref() == Some(&node) => wanted,
                _ => Detail::Of(None),
            };
            self.asked.insert(node.clone(), Instant::now());
            self.running.insert(node.clone());
            self.tasks.spawn(sample(api.clone(), Arc::clone(pod), node, families, detail, limit, self.sink.clone()));
        }
    }

    /// A struggling API server is asked only about the reflectors and the selected node.
    fn plan(&mut self, world: &World, analysis: &Analysis, reflectors: &[String], pods: &Pods, api_is_well: bool) {
        let now = Instant::now();
        let reflectors: Vec<_> = reflectors.iter().take(MAX_REFLECTORS).map(String::as_str).collect();
        let selected = self.options.node.clone();

        // BIRD needs a moment to follow a change, so look soon and then again.
        let expected = analysis.network.expected_sessions();
        let dead = analysis.sessions.rows.observed().filter(|row| row.reflector && row.bird_is_dead()).count();
        let changed = std::mem::replace(&mut self.dead_reflectors, dead) != dead
            || expected.abs_diff(self.expected_at_sweep) * 20 > self.expected_at_sweep;
        if self.swept && !self.options.once && changed {
            self.sweeps_due = [9_000, 4_000, 1_000].map(|millis| now + Duration::from_millis(millis)).into();
            self.restless_until = now + IDLE_AFTER;
        }
        self.expected_at_sweep = expected;
        if !std::mem::replace(&mut self.swept, true) || self.sweeps_due.pop_if(|due| *due <= now).is_some() {
            selected.as_deref().iter().chain(&reflectors).for_each(|node| self.want(node, Duration::ZERO));
            let others = if api_is_well || reflectors.is_empty() { SWEEP.min(pods.len()) } else { 0 };
            (0..others).for_each(|_| self.rotate(pods));
        }
        if self.options.once {
            return;
        }

        // Scrolling through nodes must not become a stream of execs.
        if let Some(node) = selected.filter(|_| self.selected_asked.is_none_or(|at| now - at > SELECTED_EVERY / 2)) {
            self.selected_asked = Some(now);
            self.want(&node, if has_many_sessions(world, analysis, &node) { WATCHED_EVERY } else { SELECTED_EVERY });
        }
        let troubled = troubled(world, analysis);
        let is_idle = troubled.is_empty() && now > self.restless_until;
        let [watched_gap, others_gap] = match () {
            () if api_load::is_crowded(world) => CROWDED_GAPS,
            () if is_idle && reflectors.iter().any(|node| has_many_sessions(world, analysis, node)) => IDLE_LARGE_GAPS,
            () if is_idle => IDLE_GAPS,
            () => GAPS,
        };
        // One at a time, since each reflector sees the others fail.
        let watched = reflectors.into_iter().chain(troubled).filter(|node| pods.contains_key(*node));
        let next = watched.filter(|node| self.may_ask(node, WATCHED_EVERY)).min_by_key(|node| self.asked.get(*node));
        if let Some(node) = next.filter(|_| now - self.watched_asked > watched_gap) {
            self.watched_asked = now;
            self.want(node, WATCHED_EVERY);
        }
        if now - self.rotation.1 > others_gap && (api_is_well || self.running.is_empty()) {
            self.rotate(pods);
            self.asked.retain(|_, at| now.saturating_duration_since(*at) < REST_AFTER_FAILURE);
        }
    }

    fn rotate(&mut self, pods: &Pods) {
        let after = pods.range::<str, _>((Bound::Excluded(self.rotation.0.as_str()), Bound::Unbounded));
        if let Some(node) = after.chain(pods).next().map(|(node, _)| node.clone()) {
            self.want(&node, Duration::from_millis(500));
            self.rotation = (node, Instant::now());
        }
    }

    fn may_ask(&self, node: &str, unless_within: Duration) -> bool {
        let recent = self.asked.get(node).is_some_and(|at| *at + unless_within > Instant::now());
        !recent && !self.running.contains(node) && self.queue.iter().all(|queued| queued != node)
    }

    fn want(&mut self, node: &str, unless_within: Duration) {
        if self.may_ask(node, unless_within) {
            self.queue.push_back(node.to_owned());
        }
    }
}

fn has_many_sessions(world: &World, analysis: &Analysis, node: &str) -> bool {
    let row = analysis.sessions.row(node);
    let seen = row.and_then(NodeRow::latest).map(|sighting| sighting.sample.sessions.len());
    // Until the peerings or the node itself have been read, it may peer with every other.
    let expected = match analysis.network.routing {
        None if seen.is_none() => world.nodes.count(),
        _ => row.map_or(0, |row| row.expected),
    };
    expected.max(seen.unwrap_or(0)) > bird::MAX_IN_DETAIL
}

/// Those seen in trouble, then the far ends of sessions that are down. The rotation would take hours to reach them.
fn troubled<'a>(world: &World, analysis: &'a Analysis) -> Vec<&'a str> {
    let in_trouble = analysis.sessions.rows.observed().filter(|row| row.down > 0 || row.failure.is_some());
    let seen = in_trouble.map(|row| row.name.as_str());
    let far_ends = analysis.sessions.down.iter().filter_map(|down| down.row.peer_node.as_deref());
    let mut troubled = Vec::new();
    for name in seen.chain(far_ends) {
        if troubled.len() == MAX_TROUBLED {
            break;
        }
        let is_worth_asking = world.nodes.get(name).is_none_or(|node| node.ready && node.cluster_id.is_none());
        troubled.extend(Some(name).filter(|name| is_worth_asking && !troubled.contains(name)));
    }
    troubled
}

async fn sample(
    api: Api,
    pod: Arc<Pod>,
    node: String,
    families: Vec<Family>,
    detail: Detail,
    limit: Duration,
    sink: Sink,
) -> (String, Option<Problem>) {
    let mut problem = None;
    for family in families {
        let mut outcome = bird::sample_pod(&api, &pod, family, detail, limit).await;
        for _ in 0..3 {
            if outcome.as_ref().is_err_and(|failure| failure.problem == Problem::Throttled) {
                sleep(Duration::from_millis(fastrand::u64(1_000..1_500))).await;
                outcome = bird::sample_pod(&api, &pod, family, detail, limit).await;
            }
        }
        if let Err(failure) = &outcome {
            tracing::debug!("BIRD on {node}: {}", failure.detail);
            problem = Some(failure.problem);
        }
        sink.send(Event::Bird(BirdId::Pod { node: node.clone(), family }, outcome)).await;
    }
    (node, problem)
}

fn socket_id(path: &std::path::Path) -> BirdId {
    BirdId::Socket(quorate_core::model::text::clean(&path.to_string_lossy()))
}

async fn read_socket(path: PathBuf, detail: watch::Receiver<Detail>, sink: Sink) {
    loop {
        let detail = *detail.borrow();
        sink.send(Event::Bird(socket_id(&path), bird::sample_socket(&path, detail).await)).await;
        sleep(SOCKET_EVERY).await;
    }
}
