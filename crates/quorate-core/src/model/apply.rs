//! How each Event changes the World.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::*;

/// Enough to hold a relabelling of every node in the largest cluster, twice.
const CHANGES_KEPT: usize = 10_000;
const MOMENTS_KEPT: usize = 2_000;
const EPISODES_KEPT: usize = 300;
const TERMS_KEPT: usize = 32;
const BIRD_SAMPLES_KEPT: usize = 96;
/// The probe goes on confirming a silent watch until the silence is noticed.
const SILENCE_NOTICED_WITHIN: Duration = Duration::from_secs(7);
const BACKLOG_ARRIVES_WITHIN_SECONDS: f64 = 2.0;

impl World {
    pub fn apply(&mut self, event: Event, at: Time) {
        match event {
            Event::Pointed { context, server, ca_fingerprint } => {
                (self.context, self.server, self.ca_fingerprint) = (Some(context), Some(server), ca_fingerprint);
                self.api.first_asked = Some(at);
            }
            Event::NoCluster(failure) => self.api.probe.record(Err(failure), at),
            Event::Files { name, notes } => {
                (self.context, self.file_notes, self.api.offline) = (Some(name), notes, true)
            }
            Event::Snapshot(snapshot) => {
                (self.context, self.api.offline) = (Some(snapshot.name.clone()), true);
                self.snapshot = Some(snapshot);
            }
            Event::Fallback(outcome) => {
                if outcome.is_ok() {
                    self.confirm_watches(at);
                }
                // Nothing renews these without the API server, so they would pass for current.
                if let Some(vitals) = self.vitals.as_mut().filter(|_| outcome.is_ok() && self.fallback.value.is_none())
                {
                    *vitals = Vitals { marks: std::mem::take(&mut vitals.marks), ..Vitals::default() };
                }
                self.fallback.record(outcome, at);
            }
            Event::FallbackEnded => self.fallback = Reading::default(),
            Event::HostWanted(host) => drop(self.hosts.entry(host).or_default()),
            Event::Host(host, outcome) => self.hosts.entry(host).or_default().record(outcome, at),
            Event::PlatformChosen(id) => self.chosen_platform = Some(id),
            Event::Accepted(accepted) => self.accepted = accepted,
            Event::Inventory(outcome) => {
                self.routing_generation += 1;
                self.inventory.record(outcome.map(Arc::new), at);
            }
            Event::Vitals(vitals) => self.vitals = Some(vitals.following(self.vitals.take().unwrap_or_default(), at)),
            Event::CalicoStore(outcome) => self.record_calico_store(outcome, at),
            // The API server goes on saying that it has none of these.
            Event::BgpPeers(Update::Failed(_))
            | Event::BgpConfigs(Update::Failed(_))
            | Event::IpPools(Update::Failed(_))
            | Event::CalicoPart(CalicoPart::ClusterInformation | CalicoPart::FelixConfiguration, Update::Failed(_))
                if self.calico_store.value.is_some() => {}
            Event::Probe(outcome) => {
                self.remark_on_api(&outcome, at);
                if outcome.is_ok() {
                    self.confirm_watches(at);
                }
                self.api.record(outcome, at);
                if self.api.troubled_at == Some(at) {
                    for (id, reading) in &mut self.birds {
                        if matches!(id, BirdId::Pod { .. }) && reading.value.is_some() {
                            reading.failure.take_if(|failure| failure.problem.is_transient());
                        }
                    }
                }
            }
            Event::Throttled => self.api.throttled_at = Some(at),
            Event::Version(to) => {
                if let Some(from) = self.version.replace(to.clone()).filter(|from| *from != to) {
                    self.note(Change { at, blind_since: None, what: Changed::Version { from, to } });
                }
            }
            Event::KubeSystemUid(uid) => self.kube_system_uid = Some(uid),
            Event::Nodes(update) => self.update_nodes(update, at),
            Event::BgpPeers(update) => {
                self.update_routing(|w| &mut w.bgp_peers, update, at, |e| Some(Changed::BgpPeer(e)));
            }
            Event::BgpConfigs(update) => {
                self.update_routing(|w| &mut w.bgp_configs, update, at, |e| Some(Changed::BgpConfig(e)));
            }
            Event::IpPools(update) => self.update_routing(|w| &mut w.ip_pools, update, at, |_| None),
            Event::CalicoSettings(update) => self.update_routing(|w| &mut w.calico_settings, update, at, |_| None),
            Event::CalicoPart(part, update) => {
                let known = self.calico_parts.entry(part).or_default();
                let was_read = known.value.is_some();
                let has_changed = !known.update(update, at).is_empty() || was_read != known.value.is_some();
                self.routing_generation += u64::from(has_changed);
            }
            Event::NodeStatuses(update) => drop(self.node_statuses.update(update, at)),
            Event::KindWanted(name) => drop(self.kinds.entry(name).or_default()),
            Event::Kind(name, update) => drop(self.kinds.entry(name).or_default().update(update, at)),
            Event::PodsWanted(query) => drop(self.pods.entry(query).or_default()),
            Event::Pods(query, update) => {
                let install = |world: &Self| (world.calico_backend().map(str::to_owned), world.has_calico_node());
                let before = install(self);
                let is_list = matches!(update, Update::Listed(_) | Update::Failed(_));
                let edits = self.pods.entry(query).or_default().update(update, at);
                if is_list || !edits.is_empty() {
                    self.pod_generation += 1;
                    let unready = self.pods_of(PodRole::Calico).filter(|pod| pod.unready_since.is_some());
                    self.unready_calico = Arc::new(unready.cloned().collect());
                }
                self.routing_generation += u64::from(before != install(self));
            }
            Event::Bird(id, outcome) => self.record_bird(id, outcome, at),
            Event::BirdUnchanged(id) => {
                self.birds.entry(id).and_modify(|reading| (reading.at, reading.failure) = (Some(at), None));
            }
            Event::ExecDisabled => self.exec_disabled = true,
            Event::SessionsRemoved { node, at } => drop(self.sessions_removed.insert(node, at)),
            Event::Etcd(outcome) => {
                if let Ok(round) = &outcome {
                    remember_round(&mut self.etcd_memory, round, at);
                    self.note_term(round, at);
                    let news = self.etcd.value.as_ref().map(|before| moments::of_etcd(before, round, at));
                    self.remark(news.unwrap_or_default());
                }
                self.etcd.record(outcome.map(Arc::new), at);
            }
            Event::EtcdRecalled(memories) => self.etcd_memory = memories,
            Event::UidRecalled(uid) => self.remembered_uid = uid,
            Event::KubeDbWanted => self.kubedb.wanted = true,
            Event::Databases(update) => drop(self.kubedb.databases.update(update, at)),
            Event::OpsRequests(update) => {
                let edits = self.kubedb.requests.update(update, at);
                self.remark(edits.iter().filter_map(|edit| moments::of_request(edit, at)).collect());
            }
            Event::EtcdStatefulSets(all) => {
                self.kubedb.awaits_stateful_sets = all.is_none();
                self.kubedb.stateful_sets = all.into_iter().flatten().map(Arc::new).collect();
            }
            Event::OpsTypes(types) => self.kubedb.types = types,
            Event::HostedEtcd(database, outcome) => self.kubedb.record_round(database, outcome, at),
            Event::HostedPods(database, pods) => self.kubedb.record_pods(&database, &pods, at),
            Event::HostedEtcdDropped(database) => drop(self.kubedb.clusters.remove(&database)),
            Event::BalancersWanted => self.wants_balancers = true,
            Event::Exposure(outcome) => self.exposure.record(outcome.map(Arc::new), at),
            Event::Cloud(outcome) => self.cloud.record(outcome.map(Arc::new), at),
            Event::RouteWanted(route) => drop(self.traffic.insert(route.name.clone(), (route, Reading::default()))),
            Event::Route { name, reading, asked } => {
                self.traffic.entry(name).and_modify(|(_, known)| known.record(Ok(Arc::new(reading)), asked));
            }
            Event::ReadOnly(why) => self.read_only = why,
            Event::Journal(runs) => self.journal = Arc::new(runs),
            Event::JournalUnread(why) => self.journal_unread = why,
            Event::Run(progress) => self.run = Some(Arc::new(progress)),
            Event::LogSource(name, state) => drop(self.log_sources.insert(name, state)),
            Event::ChosenLogsDropped => {
                self.pod_generation += 1;
                self.pods.retain(|query, _| query.role != PodRole::Chosen);
                self.log_sources.retain(|name, _| !name.starts_with(FILE_LOGS));
            }
            Event::Notes(notes) => self.notes = Arc::new(notes),
            Event::Silences(outcome) => {
                self.silences_unread = outcome.as_ref().err().cloned();
                self.silences = Arc::new(outcome.unwrap_or_default());
            }
            Event::Episodes(changes) => {
                let all = Arc::make_mut(&mut self.episodes);
                Episode::merge(all, changes);
                // One that is open would only begin again.
                let excess = all.iter().filter(|it| it.until.is_some()).count().saturating_sub(EPISODES_KEPT);
                all.extract_if(.., |it| it.until.is_some()).take(excess).for_each(drop);
            }
            Event::Guide(guide) => self.guide = guide.map(Arc::new),
            Event::Remark(moment) => self.remark(vec![moment]),
            Event::LogSourceDropped(name) => drop(self.log_sources.remove(&name)),
        }
    }

    /// Most updates of a node or a pod are heartbeats, which change nothing that we keep.
    pub fn knows_already(&self, event: &Event) -> bool {
        fn holds<T: Named + PartialEq>(kind: &Watched<T>, object: &T) -> bool {
            kind.failure.is_none() && kind.get(object.name()).is_some_and(|known| **known == *object)
        }
        match event {
            Event::Nodes(Update::Put(node)) => holds(&self.nodes, node),
            Event::Pods(query, Update::Put(pod)) => self.pods.get(query).is_some_and(|pods| holds(pods, pod)),
            Event::Kind(name, Update::Put(object)) => self.kinds.get(name).is_some_and(|kind| holds(kind, object)),
            Event::Kind(name, Update::Deleted(key)) => self.kinds.get(name).is_some_and(|kind| kind.get(key).is_none()),
            Event::Kind(name, Update::Listed(all)) => self.kinds.get(name).is_some_and(|kind| {
                kind.value_if_ok().is_some_and(|known| known.len() == all.len()) && all.iter().all(|it| holds(kind, it))
            }),
            Event::JournalUnread(why) => self.journal_unread == *why,
            Event::KubeSystemUid(uid) => self.kube_system_uid.as_ref() == Some(uid),
            _ => false,
        }
    }

    /// It says only that what is fine is still so, which can wait for the next turn.
    pub fn is_routine(&self, event: &Event) -> bool {
        let is_quick = |latency: &Duration| latency.as_millis() < 500;
        match event {
            Event::Probe(Ok(latency)) => is_quick(latency) && self.api.probe.value_if_ok().is_some_and(is_quick),
            Event::Bird(id, Ok(sample)) => {
                self.birds.get(id).and_then(Reading::value_if_ok).is_some_and(|known| known.says_the_same(sample))
            }
            Event::Etcd(Ok(round)) => self.etcd.value_if_ok().is_some_and(|known| round.is_as_healthy_as(known)),
            _ => false,
        }
    }

    /// Watches that are connected are as fresh as the probe, which dates a later gap.
    fn confirm_watches(&mut self, at: Time) {
        confirm(&mut self.nodes, at);
        confirm(&mut self.bgp_peers, at);
        confirm(&mut self.bgp_configs, at);
        confirm(&mut self.ip_pools, at);
        confirm(&mut self.kubedb.requests, at);
        self.kinds.values_mut().for_each(|kind| confirm(kind, at));
    }

    fn update_nodes(&mut self, mut update: Update<Node>, at: Time) {
        if let Some(store) = &self.calico_store.value {
            let stored: BTreeMap<_, _> = store.nodes.iter().map(|node| (&node.name, node)).collect();
            let nodes = match &mut update {
                Update::Listed(nodes) => nodes.as_mut_slice(),
                Update::Put(node) => std::slice::from_mut(node),
                _ => &mut [],
            };
            for node in nodes {
                *node = node.clone().with_calico(stored.get(&node.name).unwrap_or(&&Node::default()));
            }
        }
        self.update_routing(|world| &mut world.nodes, update, at, |edit| Some(Changed::Node(edit)));
    }

    fn record_calico_store(&mut self, outcome: Result<CalicoStore, Failure>, at: Time) {
        let earlier = self.calico_store.value.clone();
        self.calico_store.record(outcome.map(Arc::new), at);
        let Some(store) = self.calico_store.value_if_ok().cloned() else { return };
        // With no API server to ask, Calico's own Nodes are all there is.
        if self.context.is_none() {
            self.update_nodes(Update::Listed(store.nodes.iter().cloned().map(Node::alone).collect()), at);
        } else if self.nodes.value.is_some() && earlier.as_ref().is_none_or(|earlier| earlier.nodes != store.nodes) {
            let (failure, confirmed, history) = (self.nodes.failure.clone(), self.nodes.at, self.changes.clone());
            self.update_nodes(Update::Listed(self.nodes.iter().map(|node| Node::clone(node)).collect()), at);
            (self.nodes.failure, self.nodes.at) = (failure, confirmed);
            // Learning the addresses for the first time changed nothing in the cluster.
            if earlier.is_none() {
                self.changes = history;
            }
        }
        self.routing_generation += u64::from(earlier.is_none_or(|earlier| earlier.others != store.others));
        self.apply(store.listed(CalicoPart::ClusterInformation), at);
        self.apply(store.listed(CalicoPart::FelixConfiguration), at);
        self.apply(Event::BgpPeers(Update::Listed(store.peers.clone())), at);
        self.apply(Event::BgpConfigs(Update::Listed(store.configs.clone())), at);
        self.apply(Event::IpPools(Update::Listed(store.pools.clone())), at);
    }

    fn note_term(&mut self, round: &EtcdRound, at: Time) {
        let term = round
            .reign()
            .map(|(term, _)| term)
            .filter(|term| self.etcd_terms.last().is_none_or(|(last, _)| last < term));
        self.etcd_terms.extend(term.map(|term| (term, at)));
        self.etcd_terms.drain(..self.etcd_terms.len().saturating_sub(TERMS_KEPT));
    }

    fn remark(&mut self, news: Vec<Moment>) {
        if !news.is_empty() {
            let moments = Arc::make_mut(&mut self.moments);
            moments.extend(news);
            moments.drain(..moments.len().saturating_sub(MOMENTS_KEPT));
        }
    }

    fn remark_on_api(&mut self, outcome: &Result<Duration, Failure>, at: Time) {
        let Freshness::Stale { since, .. } = self.api.freshness(at) else { return };
        if outcome.is_ok() {
            let moment =
                |at, severity, text: &str| Moment { node: None, at, topic: "api", severity, text: text.into() };
            self.remark(vec![
                moment(since, Severity::Warning, "the API server's last answer before a gap"),
                moment(at, Severity::Info, "the API server answers again"),
            ]);
        }
    }

    fn update_routing<T: Named + PartialEq>(
        &mut self,
        kind: fn(&mut Self) -> &mut Watched<T>,
        update: Update<T>,
        at: Time,
        describe: fn(Edit<T>) -> Option<Changed>,
    ) {
        let Reading { at: seen, failure, .. } = kind(self);
        let (seen, ended) =
            (*seen, failure.as_ref().filter(|_| !matches!(update, Update::Failed(_))).map(|it| it.problem));
        let blind_since = self.blind_since(seen, ended, at);
        let watched = kind(self);
        let state = |watched: &Watched<T>| (watched.value.is_some(), watched.is_loading());
        let before = state(watched);
        let edits = watched.update(update, at);
        if before != state(watched) || !edits.is_empty() {
            self.routing_generation += 1;
        }
        for what in edits.into_iter().filter_map(describe).filter(Changed::can_alter_routes) {
            self.note(Change { at, blind_since, what });
        }
    }

    /// Since when a watch that was last `seen` to work may have missed changes. `ended` is a failure that is now over.
    fn blind_since(&mut self, seen: Option<Time>, ended: Option<Problem>, at: Time) -> Option<Time> {
        let unnoticed = if ended == Some(Problem::TimedOut) { SILENCE_NOTICED_WITHIN } else { Duration::ZERO };
        let began = seen.filter(|_| ended.is_some()).and_then(|seen| seen.checked_sub(unnoticed).ok());
        let recent = self.watch_gap.filter(|(_, until)| seconds_between(*until, at) < BACKLOG_ARRIVES_WITHIN_SECONDS);
        let gap = began.into_iter().chain(recent.map(|(from, _)| from)).min();
        if began.is_some() {
            self.watch_gap = gap.map(|from| (from, at));
        }
        gap.into_iter().chain(seen.filter(|seen| seconds_between(*seen, at) > 15.0)).min()
    }

    fn note(&mut self, change: Change) {
        if let Changed::Node(Edit { before: Some(node), after: None, .. }) = &change.what
            && self.departed.len() < CHANGES_KEPT
        {
            self.departed.extend([node.ipv4, node.ipv6].into_iter().flatten());
        }
        let changes = Arc::make_mut(&mut self.changes);
        if changes.len() == CHANGES_KEPT {
            changes.pop_front();
        }
        changes.push_back(change);
    }

    fn record_bird(&mut self, id: BirdId, outcome: Result<BirdSample, Failure>, at: Time) {
        let (BirdId::Pod { node: name, .. } | BirdId::Host { host: name, .. } | BirdId::Socket(name)) = &id;
        let before = self.birds.get(&id).and_then(|reading| reading.value.as_deref());
        let problem = outcome.as_ref().err().map(|failure| failure.problem);
        let in_transit = problem.is_some_and(|problem| problem.is_transient() && problem != Problem::Refused);
        if in_transit && before.is_some() && matches!(id, BirdId::Pod { .. }) && self.api.is_suspect(at) {
            return;
        }
        if let (Some(before), Ok(after)) = (before, &outcome) {
            self.remark(moments::of_bird(name, before, after, at));
        }
        match outcome {
            Ok(_) => self.birds_failed.remove(&id),
            Err(_) => self.birds_failed.insert(id.clone(), at),
        };
        let reading = self.birds.entry(id).or_default();
        // A dead daemon has no sessions, whatever it said before. Other failures leave the sample to age.
        if reading.value.is_none() || problem == Some(Problem::Refused) {
            (reading.value, reading.at) = (None, Some(at));
        }
        reading.record(outcome.map(Arc::new), at);
        if self.birds.len() > BIRD_SAMPLES_KEPT {
            let pods = self.birds.iter().filter(|(id, _)| matches!(id, BirdId::Pod { .. }));
            if let Some(oldest) = pods.min_by_key(|(_, reading)| reading.at).map(|(id, _)| id.clone()) {
                self.birds.remove(&oldest);
                self.birds_failed.remove(&oldest);
            }
        }
    }
}

fn confirm<T>(kind: &mut Watched<T>, at: Time) {
    if kind.value_if_ok().is_some() {
        kind.at = Some(at);
    }
}

impl Changed {
    fn can_alter_routes(&self) -> bool {
        match self {
            Self::Node(Edit { before: Some(before), after: Some(after), .. }) => {
                let (ready, runtime, cloud) = (before.ready, before.runtime.clone(), before.cloud.clone());
                **before
                    != Node {
                        ready,
                        runtime,
                        cloud,
                        cordoned: before.cordoned,
                        health: before.health.clone(),
                        ..Node::clone(after)
                    }
            }
            _ => true,
        }
    }
}
