//! Decides which BIRDs to look at, and when. Each exec costs the API server, so their rate is bounded.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::BirdOptions;
use super::detour::api_is_away;
use crate::analysis::Analysis;
use crate::backend::host::Host;
use crate::backend::kubernetes::Api;
use crate::backend::{Sink, bird};
use crate::model::{BirdId, Event, Family, Freshness, Pod, PodRole, Problem, Time, World};

const AT_ONCE: usize = 4;
const MOST_REFLECTORS: usize = 8;
const MOST_TROUBLED: usize = 3;
/// Other nodes looked at when we start, and after a large change.
const SWEEP: usize = 12;
const SELECTED_EVERY: Duration = Duration::from_secs(2);
const WATCHED_EVERY: Duration = Duration::from_secs(5);
const ROTATE_EVERY: Duration = Duration::from_secs(3);
const SOCKET_EVERY: Duration = Duration::from_secs(2);
/// A refused role stays refused, and each exec into a stuck BIRD leaves a stuck birdcl behind.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct Sampler {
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
    selected_asked: Option<Instant>,
    swept: bool,
    sweeps_due: Vec<Instant>,
    expected_at_sweep: usize,
    dead_reflectors: usize,
    resting_until: Instant,
}

impl Sampler {
    pub fn start(options: BirdOptions, api: Option<Api>, hosts: Vec<Host>, sink: Sink) -> Self {
        let now = Instant::now();
        Self {
            hosts,
            on_hosts: BTreeSet::new(),
            sockets: options.sockets.iter().map(|path| read_socket(path.clone(), sink.clone())).collect(),
            api: api.filter(|_| options.exec),
            options,
            sink,
            tasks: JoinSet::new(),
            running: HashSet::new(),
            asked: HashMap::new(),
            queue: VecDeque::new(),
            rotation: (String::new(), now),
            selected_asked: None,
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

    pub fn select(&mut self, node: Option<String>) {
        self.options.node = node;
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
                    self.sockets.spawn(bird::follow_host(host.clone(), family, self.sink.clone()));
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

    pub fn reconcile(&mut self, world: &World, analysis: &Analysis) {
        self.follow_hosts(world);
        let api_state = world.api.freshness(Time::now());
        let waiting = world.nodes.is_loading() || world.pods_loading(PodRole::Calico);
        let Some(api) = self.api.clone().filter(|_| !waiting) else { return };
        if api_is_away(world) && (world.api.probe.value.is_some() || world.detour.value.is_some())
            || Instant::now() < self.resting_until
        {
            return self.queue.clear();
        }
        let runs_bird = world.runs_bird();
        let pods: BTreeMap<&str, &Arc<Pod>> = world
            .pods_of(PodRole::Calico)
            .filter(|pod| runs_bird && pod.running)
            .filter_map(|pod| Some((pod.node.as_deref()?, pod)))
            .collect();
        self.plan(world, analysis, &pods, api_state == Freshness::Live);

        let latency = world.api.probe.value.unwrap_or(Duration::from_secs(8));
        let limit = (Duration::from_secs(6) + 2 * latency).min(Duration::from_secs(30));
        while self.running.len() < AT_ONCE
            && let Some(node) = self.queue.pop_front()
        {
            let Some(pod) = pods.get(node.as_str()) else { continue };
            let addressed = |family: &Family| {
                world.nodes.get(&node).map_or(*family == Family::V4, |n| n.address(*family).is_some())
            };
            let families = Family::BOTH.into_iter().filter(addressed).collect();
            self.asked.insert(node.clone(), Instant::now());
            self.running.insert(node.clone());
            self.tasks.spawn(sample(api.clone(), Arc::clone(pod), node, families, limit, self.sink.clone()));
        }
    }

    /// A struggling API server is asked only about the reflectors and the selected node.
    fn plan(&mut self, world: &World, analysis: &Analysis, pods: &BTreeMap<&str, &Arc<Pod>>, api_is_well: bool) {
        let now = Instant::now();
        let reflectors: Vec<_> = world
            .nodes
            .iter()
            .filter(|n| n.cluster_id.is_some())
            .take(MOST_REFLECTORS)
            .map(|n| n.name.as_str())
            .collect();
        let selected = self.options.node.clone();

        // BIRD needs a moment to follow a change, so look soon and then again.
        let expected = analysis.network.expected_sessions();
        let dead = analysis.sessions.rows.iter().filter(|row| row.reflector && row.bird_is_dead()).count();
        let changed = std::mem::replace(&mut self.dead_reflectors, dead) != dead
            || expected.abs_diff(self.expected_at_sweep) * 20 > self.expected_at_sweep;
        if self.swept && !self.options.once && changed {
            self.sweeps_due = [9_000, 4_000, 1_000].map(|millis| now + Duration::from_millis(millis)).into();
        }
        self.expected_at_sweep = expected;
        if !std::mem::replace(&mut self.swept, true) || self.sweeps_due.pop_if(|due| *due <= now).is_some() {
            selected
                .as_deref()
                .into_iter()
                .chain(reflectors.iter().copied())
                .for_each(|node| self.want(node, Duration::ZERO));
            let others = if api_is_well || reflectors.is_empty() { SWEEP.min(pods.len()) } else { 0 };
            (0..others).for_each(|_| self.rotate(pods));
        }
        if self.options.once {
            return;
        }

        // Scrolling through nodes must not become a stream of execs.
        if let Some(node) = selected.filter(|_| self.selected_asked.is_none_or(|at| now - at > SELECTED_EVERY / 2)) {
            self.selected_asked = Some(now);
            self.want(&node, SELECTED_EVERY);
        }
        let troubled =
            analysis.sessions.rows.iter().filter(|row| !row.reflector && (row.down > 0 || row.failure.is_some()));
        let watched: Vec<_> =
            reflectors.iter().copied().chain(troubled.take(MOST_TROUBLED).map(|row| row.name.as_str())).collect();
        let every = WATCHED_EVERY.max(Duration::from_millis(1_600) * watched.len() as u32);
        watched.into_iter().for_each(|node| self.want(node, every));
        if now - self.rotation.1 > ROTATE_EVERY && (api_is_well || self.running.is_empty()) {
            self.rotate(pods);
            self.asked.retain(|_, at| now.saturating_duration_since(*at) < REST_AFTER_FAILURE);
        }
    }

    fn rotate(&mut self, pods: &BTreeMap<&str, &Arc<Pod>>) {
        let after = pods.range::<str, _>((Bound::Excluded(self.rotation.0.as_str()), Bound::Unbounded));
        if let Some(node) = after.chain(pods).next().map(|(node, _)| (*node).to_owned()) {
            self.want(&node, Duration::from_millis(500));
            self.rotation = (node, Instant::now());
        }
    }

    fn want(&mut self, node: &str, unless_within: Duration) {
        let recent = self.asked.get(node).is_some_and(|at| *at + unless_within > Instant::now());
        if !recent && !self.running.contains(node) && self.queue.iter().all(|queued| queued != node) {
            self.queue.push_back(node.to_owned());
        }
    }
}

async fn sample(
    api: Api,
    pod: Arc<Pod>,
    node: String,
    families: Vec<Family>,
    limit: Duration,
    sink: Sink,
) -> (String, Option<Problem>) {
    let mut problem = None;
    for family in families {
        let mut outcome = bird::sample_pod(&api, &pod, family, limit).await;
        for _ in 0..3 {
            if outcome.as_ref().is_err_and(|failure| failure.problem == Problem::Throttled) {
                sleep(Duration::from_millis(fastrand::u64(1_000..1_500))).await;
                outcome = bird::sample_pod(&api, &pod, family, limit).await;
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
    BirdId::Socket(crate::model::text::clean(&path.to_string_lossy()))
}

async fn read_socket(path: PathBuf, sink: Sink) {
    loop {
        sink.send(Event::Bird(socket_id(&path), bird::sample_socket(&path).await)).await;
        sleep(SOCKET_EVERY).await;
    }
}
