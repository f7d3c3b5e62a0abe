//! Everything known about one cluster. Cloning it is cheap, so views get a copy of their own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::*;

pub type Objects<T> = Arc<BTreeMap<String, Arc<T>>>;
pub type Watched<T> = Reading<Objects<T>>;

/// Enough to hold a relabelling of every node in the largest cluster, twice.
const CHANGES_KEPT: usize = 10_000;
const BIRD_SAMPLES_KEPT: usize = 96;

#[derive(Clone, Debug, Default)]
pub struct World {
    pub context: Option<String>,
    pub server: Option<String>,
    pub version: Option<String>,
    pub kube_system_uid: Option<String>,
    pub api: ApiHealth,
    pub nodes: Watched<Node>,
    pub bgp_peers: Watched<BgpPeer>,
    pub bgp_configs: Watched<BgpConfig>,
    pub ip_pools: Watched<IpPool>,
    pub node_statuses: Watched<NodeStatus>,
    pub calico_settings: Watched<CalicoSettings>,
    pub pods: BTreeMap<PodQuery, Watched<Pod>>,
    pub birds: BTreeMap<BirdId, Reading<Arc<BirdSample>>>,
    pub exec_disabled: bool,
    pub sessions_removed: BTreeMap<String, Option<Time>>,
    pub etcd: Reading<Arc<EtcdRound>>,
    pub etcd_memory: BTreeMap<u64, EtcdMemory>,
    pub log_sources: BTreeMap<String, LogSourceState>,
    /// Oldest first.
    pub changes: Arc<VecDeque<Change>>,
    /// Rises whenever something that routing depends on is different.
    pub routing_generation: u64,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub at: Time,
    /// Set when we were not watching: it happened between then and `at`.
    pub blind_since: Option<Time>,
    pub what: Changed,
}

#[derive(Clone, Debug)]
pub enum Changed {
    Node(Edit<Node>),
    BgpPeer(Edit<BgpPeer>),
    BgpConfig(Edit<BgpConfig>),
    Version { from: String, to: String },
}

#[derive(Clone, Debug)]
pub struct Edit<T> {
    pub name: String,
    pub before: Option<Arc<T>>,
    pub after: Option<Arc<T>>,
}

impl<T> Watched<T> {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.value.iter().flat_map(|objects| objects.values())
    }

    pub fn get(&self, name: &str) -> Option<&Arc<T>> {
        self.value.as_ref()?.get(name)
    }

    pub fn objects(&self) -> Objects<T> {
        self.value.clone().unwrap_or_default()
    }
}

impl<T: Named + PartialEq> Watched<T> {
    /// Returns what changed. The first list changes nothing: it is where knowledge starts.
    fn update(&mut self, update: Update<T>, at: Time) -> Vec<Edit<T>> {
        let mut edits = Vec::new();
        let mut set = |objects: &mut Objects<T>, name: String, after: Option<Arc<T>>| {
            let before = objects.get(&name).cloned();
            if before != after {
                match &after {
                    Some(object) => Arc::make_mut(objects).insert(name.clone(), object.clone()),
                    None => Arc::make_mut(objects).remove(&name),
                };
                edits.push(Edit { name, before, after });
            }
        };
        match (update, &mut self.value) {
            (Update::Failed(failure), value) => {
                if failure.problem == Problem::NotInstalled {
                    *value = None;
                }
                self.failure = Some(failure);
                return edits;
            }
            (Update::Listed(all), value) => {
                let listed: BTreeMap<_, _> = all.into_iter().map(|o| (o.name().to_owned(), Arc::new(o))).collect();
                if let Some(objects) = value {
                    let gone: Vec<_> = objects.keys().filter(|name| !listed.contains_key(*name)).cloned().collect();
                    gone.into_iter().for_each(|name| set(objects, name, None));
                    listed.into_iter().for_each(|(name, object)| set(objects, name, Some(object)));
                } else {
                    *value = Some(Arc::new(listed));
                }
            }
            (Update::Put(object), Some(objects)) => set(objects, object.name().to_owned(), Some(Arc::new(object))),
            (Update::Deleted(name), Some(objects)) => set(objects, name, None),
            (Update::Resumed, _) | (_, None) => {}
        }
        self.at = Some(at);
        self.failure = None;
        edits
    }
}

impl World {
    pub fn apply(&mut self, event: Event, at: Time) {
        match event {
            Event::Pointed { context, server } => {
                (self.context, self.server) = (Some(context), Some(server));
                self.api.first_asked = Some(at);
            }
            Event::NoCluster(failure) => self.api.probe.record(Err(failure), at),
            Event::Probe(outcome) => {
                // Watches that are connected are as fresh as the probe, which dates a later gap.
                if outcome.is_ok() {
                    confirm(&mut self.nodes, at);
                    confirm(&mut self.bgp_peers, at);
                    confirm(&mut self.bgp_configs, at);
                    confirm(&mut self.ip_pools, at);
                }
                self.api.probe.record(outcome, at);
            }
            Event::Throttled => self.api.throttled_at = Some(at),
            Event::Version(to) => {
                if let Some(from) = self.version.replace(to.clone()).filter(|from| *from != to) {
                    self.note(Change { at, blind_since: None, what: Changed::Version { from, to } });
                }
            }
            Event::KubeSystemUid(uid) => self.kube_system_uid = Some(uid),
            Event::Nodes(update) => self.update_routing(|w| &mut w.nodes, update, at, |e| Some(Changed::Node(e))),
            Event::BgpPeers(update) => {
                self.update_routing(|w| &mut w.bgp_peers, update, at, |e| Some(Changed::BgpPeer(e)));
            }
            Event::BgpConfigs(update) => {
                self.update_routing(|w| &mut w.bgp_configs, update, at, |e| Some(Changed::BgpConfig(e)));
            }
            Event::IpPools(update) => self.update_routing(|w| &mut w.ip_pools, update, at, |_| None),
            Event::CalicoSettings(update) => self.update_routing(|w| &mut w.calico_settings, update, at, |_| None),
            Event::NodeStatuses(update) => drop(self.node_statuses.update(update, at)),
            Event::PodsWanted(query) => drop(self.pods.entry(query).or_default()),
            Event::Pods(query, update) => {
                let backend = self.calico_backend().map(str::to_owned);
                self.pods.entry(query).or_default().update(update, at);
                self.routing_generation += u64::from(backend.as_deref() != self.calico_backend());
            }
            Event::Bird(id, outcome) => self.record_bird(id, outcome, at),
            Event::ExecDisabled => self.exec_disabled = true,
            Event::SessionsRemoved { node, at } => drop(self.sessions_removed.insert(node, at)),
            Event::Etcd(outcome) => {
                if let Ok(round) = &outcome {
                    remember_round(&mut self.etcd_memory, round, at);
                }
                self.etcd.record(outcome.map(Arc::new), at);
            }
            Event::EtcdRecalled(memories) => self.etcd_memory = memories,
            Event::LogSource(name, state) => drop(self.log_sources.insert(name, state)),
            Event::LogSourceDropped(name) => drop(self.log_sources.remove(&name)),
        }
    }

    fn update_routing<T: Named + PartialEq>(
        &mut self,
        kind: fn(&mut Self) -> &mut Watched<T>,
        update: Update<T>,
        at: Time,
        describe: fn(Edit<T>) -> Option<Changed>,
    ) {
        let watched = kind(self);
        let state = |watched: &Watched<T>| (watched.value.is_some(), watched.is_loading());
        let before = state(watched);
        let blind_since = watched.at.filter(|seen| seconds_between(*seen, at) > 15.0);
        let edits = watched.update(update, at);
        if before != state(watched) || !edits.is_empty() {
            self.routing_generation += 1;
        }
        for what in edits.into_iter().filter_map(describe).filter(Changed::can_alter_routes) {
            self.note(Change { at, blind_since, what });
        }
    }

    fn note(&mut self, change: Change) {
        let changes = Arc::make_mut(&mut self.changes);
        if changes.len() == CHANGES_KEPT {
            changes.pop_front();
        }
        changes.push_back(change);
    }

    fn record_bird(&mut self, id: BirdId, outcome: Result<BirdSample, Failure>, at: Time) {
        let reading = self.birds.entry(id).or_default();
        // A dead daemon has no sessions, whatever it said before. Other failures leave the sample to age.
        if reading.value.is_none() || outcome.as_ref().is_err_and(|failure| failure.problem == Problem::Refused) {
            (reading.value, reading.at) = (None, Some(at));
        }
        reading.record(outcome.map(Arc::new), at);
        if self.birds.len() > BIRD_SAMPLES_KEPT {
            let pods = self.birds.iter().filter(|(id, _)| matches!(id, BirdId::Pod { .. }));
            if let Some(oldest) = pods.min_by_key(|(_, reading)| reading.at).map(|(id, _)| id.clone()) {
                self.birds.remove(&oldest);
            }
        }
    }

    /// How far a kind that comes from the API server can be trusted.
    pub fn freshness<T>(&self, kind: &Watched<T>, now: Time) -> Freshness {
        let api = self.api.freshness(now);
        let failure = kind.failure.clone().filter(|failure| failure.problem != Problem::Throttled);
        match (kind.at.filter(|_| kind.value.is_some()), failure, api) {
            (None, Some(why), _) | (None, None, Freshness::Failed(why) | Freshness::Stale { why, .. }) => {
                Freshness::Failed(why)
            }
            (None, None, _) => Freshness::Loading,
            (Some(_), _, api @ Freshness::Stale { .. }) => api,
            (Some(since), Some(why), _) => Freshness::Stale { since, why },
            (Some(since), None, Freshness::Failed(why)) if seconds_between(since, now) > 4.0 => {
                Freshness::Stale { since, why }
            }
            (Some(_), None, api @ Freshness::Slow { .. }) => api,
            (Some(_), None, _) => Freshness::Live,
        }
    }

    pub fn pods_of(&self, role: PodRole) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(move |(query, _)| query.role == role).flat_map(|(_, pods)| pods.iter())
    }

    pub fn pods_loading(&self, role: PodRole) -> bool {
        self.pods.iter().any(|(query, pods)| query.role == role && pods.is_loading())
    }

    /// `bird`, `vxlan` or `none`, if the install says.
    pub fn calico_backend(&self) -> Option<&str> {
        let from_pod = self.pods_of(PodRole::Calico).next().and_then(|pod| pod.calico_backend.as_deref());
        from_pod.or_else(|| self.calico_settings.iter().find_map(|settings| settings.backend.as_deref()))
    }
}

fn confirm<T>(kind: &mut Watched<T>, at: Time) {
    if kind.value.is_some() && kind.failure.is_none() {
        kind.at = Some(at);
    }
}

impl Changed {
    fn can_alter_routes(&self) -> bool {
        match self {
            Self::Node(Edit { before: Some(before), after: Some(after), .. }) => {
                **before != Node { ready: before.ready, ..Node::clone(after) }
            }
            _ => true,
        }
    }
}
