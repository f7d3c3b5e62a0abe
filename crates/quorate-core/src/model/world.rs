//! Everything known about one cluster. Cloning it is cheap, so views get a copy of their own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use super::*;

#[derive(Clone, Debug, Default)]
pub struct World {
    pub context: Option<String>,
    pub server: Option<String>,
    pub ca_fingerprint: Option<String>,
    pub version: Option<String>,
    /// The ID of the platform that the settings name.
    pub chosen_platform: Option<&'static str>,
    pub kube_system_uid: Option<String>,
    /// What the API server gave for it in an earlier run.
    pub remembered_uid: Option<String>,
    pub api: ApiHealth,
    /// Has a value while the objects come from etcd instead of the API server.
    pub fallback: Reading<Fallback>,
    pub snapshot: Option<OpenSnapshot>,
    /// By the name that ssh was given.
    pub hosts: BTreeMap<String, Reading<HostFacts>>,
    pub nodes: Watched<Node>,
    pub node_summary_cache: NodeSummaryCache,
    pub bgp_peers: Watched<BgpPeer>,
    pub bgp_configs: Watched<BgpConfig>,
    pub ip_pools: Watched<IpPool>,
    pub node_statuses: Watched<NodeStatus>,
    pub calico_settings: Watched<CalicoSettings>,
    pub calico_parts: BTreeMap<CalicoPart, Watched<CalicoSettings>>,
    pub pods: BTreeMap<PodQuery, Watched<Pod>>,
    /// What only rules read: each watched kind by its resource, and each polled source by its name.
    pub kinds: BTreeMap<String, Watched<KeptObject>>,
    pub birds: BTreeMap<BirdId, Reading<Arc<BirdSample>>>,
    /// When each last failed. A reading's own time stays that of its sample.
    pub birds_failed: BTreeMap<BirdId, Time>,
    pub exec_disabled: bool,
    pub sessions_removed: BTreeMap<String, Option<Time>>,
    pub etcd: Reading<Arc<EtcdRound>>,
    pub etcd_memory: BTreeMap<u64, EtcdMemory>,
    /// The last few terms of the control plane's etcd, each with when it was first seen.
    pub etcd_terms: Vec<(u64, Time)>,
    pub kubedb: KubeDb,
    pub wants_balancers: bool,
    pub exposure: Reading<Arc<Exposure>>,
    pub cloud: Reading<Arc<Cloud>>,
    /// The routes in the settings, by name.
    pub traffic: BTreeMap<String, (Route, Reading<Arc<EdgeReading>>)>,
    /// Why nothing may be written, or `None` if actions are on.
    pub read_only: Option<String>,
    /// The newest runs in the journal, oldest first and of every cluster.
    pub journal: Arc<Vec<RunRecord>>,
    /// Why a file in it holds no run that can be read.
    pub journal_unread: Option<Failure>,
    /// The last action that was started here.
    pub run: Option<Arc<Progress>>,
    pub log_sources: BTreeMap<String, LogSourceState>,
    pub inventory: Reading<Arc<Inventory>>,
    pub vitals: Option<Vitals>,
    /// Set only while Calico's resources are not in the API server.
    pub calico_store: Reading<Arc<CalicoStore>>,
    /// The addresses of deleted nodes, which a BGPPeer that still names one must not pass off as a router's.
    pub departed: BTreeSet<IpAddr>,
    /// The files that were skipped, each as `path: reason`.
    pub file_notes: Vec<String>,
    pub accepted: Vec<Acceptance>,
    pub moments: Arc<VecDeque<Moment>>,
    /// Oldest first.
    pub changes: Arc<VecDeque<Change>>,
    /// The last time that a watch was down: from when, and until it came back. Its backlog arrives just after that.
    pub watch_gap: Option<(Time, Time)>,
    /// Rises whenever something that routing depends on is different.
    pub routing_generation: u64,
    /// Rises whenever the pods are different.
    pub pod_generation: u64,
    /// The calico-node pods that are not Ready, which spares each turn a search of thousands.
    pub unready_calico: Arc<Vec<Arc<Pod>>>,
    pub notes: Arc<Vec<Note>>,
    /// Also those that ended lately, for the timeline.
    pub silences: Arc<Vec<Silence>>,
    /// Why they cannot be read. None applies then.
    pub silences_unread: Option<Failure>,
    /// The warnings and critical findings that were seen, also by earlier consoles. Oldest first.
    pub episodes: Arc<Vec<Episode>>,
    /// The walkthrough that is open.
    pub guide: Option<Arc<Guide>>,
    /// It comes from a recording, so nothing more can be asked.
    pub is_recorded: bool,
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

impl World {
    pub fn is_from_files(&self) -> bool {
        self.api.offline && self.snapshot.is_none()
    }

    /// Each with its reason.
    pub fn skipped_files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.file_notes.iter().map(|note| note.rsplit_once(": ").unwrap_or((note, "")))
    }

    pub fn left_out(&self) -> impl Iterator<Item = &(String, Failure)> {
        self.inventory.value.iter().flat_map(|inventory| &inventory.left_out)
    }

    pub fn kubeconfig_uid(&self) -> Option<&String> {
        self.kube_system_uid.as_ref().or(self.remembered_uid.as_ref())
    }

    pub fn etcd_is_foreign(&self) -> bool {
        let mut uids = self.etcd.value.iter().flat_map(|round| &round.endpoints).flat_map(|it| &it.kube_system_uid);
        self.kubeconfig_uid().is_some_and(|ours| uids.any(|theirs| theirs != ours))
    }

    /// Files or a snapshot.
    pub fn is_offline(&self) -> bool {
        self.api.offline
    }

    /// The objects come from etcd, so a silent API server does not leave us blind.
    pub fn reads_from_etcd(&self) -> bool {
        self.fallback.value_if_ok().is_some()
    }

    /// The member that the objects come from cannot prove that it has the newest.
    pub fn fallback_may_lag(&self) -> bool {
        let reports = self.etcd.value.iter().flat_map(|round| &round.endpoints);
        let mut serving = reports.filter(|report| report.read.is_ok());
        self.fallback.value.as_ref().is_some_and(|fallback| !serving.any(|report| report.url == fallback.url))
    }

    pub fn source_name(&self) -> &'static str {
        match &self.snapshot {
            _ if self.is_recorded => "recording",
            Some(_) => "snapshot",
            None if self.api.offline => "files",
            None if self.fallback.value.is_some() => "etcd",
            None => "api-server",
        }
    }

    /// Where the objects come from, if not from the API server.
    pub fn source_label(&self) -> Option<&'static str> {
        match &self.fallback.value {
            Some(_) if self.fallback_may_lag() => Some("from etcd, may lag"),
            Some(_) => Some("from etcd"),
            None if self.snapshot.is_some() => Some("from snapshot"),
            None => self.api.offline.then_some("from files"),
        }
    }

    /// Of whatever the objects come from now.
    pub fn source_freshness(&self, now: Time) -> Freshness {
        match (self.fallback.at, &self.fallback.failure) {
            (None, _) => self.api.freshness(now),
            (Some(since), Some(why)) => Freshness::Stale { since, why: why.clone() },
            (Some(_), None) => Freshness::Live,
        }
    }

    /// Without the API server, etcd may still tell which cluster this is.
    pub fn cluster_id(&self) -> ClusterId {
        let reports = || self.etcd.value.iter().flat_map(|round| &round.endpoints);
        let endpoints = || reports().map(|report| report.url.as_str()).collect::<Vec<_>>().join(",");
        let in_etcd = || reports().find_map(|report| report.kube_system_uid.clone()).filter(|_| self.server.is_none());
        ClusterId {
            context: self.context.clone(),
            server: self.server.clone().unwrap_or_else(endpoints),
            ca_fingerprint: self.ca_fingerprint.clone(),
            kube_system_uid: self.kube_system_uid.clone().or_else(in_etcd),
        }
    }

    pub fn known_uid(&self) -> Option<String> {
        self.cluster_id().kube_system_uid.or_else(|| self.remembered_uid.clone())
    }

    /// Whether a run was made on this cluster, or on its etcd or its nodes by another way.
    pub fn owns(&self, run: &RunRecord) -> bool {
        let is_our_etcd = |id: &String| self.etcd_memory.keys().any(|known| hex_id(*known) == *id);
        let hostname = |host: &str| Some(&self.hosts.get(host)?.value.as_ref()?.hostname);
        let is_our_host = |machine: &Machine| hostname(&machine.host) == Some(&machine.hostname);
        let job = &run.recipe.job;
        run.recipe.cluster.is(&self.cluster_id())
            || (job.is_outside_the_cluster() && (run.recipe.cluster.context.is_none() || self.context.is_none()))
            || job.etcd_id().is_some_and(is_our_etcd)
            || job.machines().iter().any(is_our_host)
    }

    /// This cluster's part of the journal, oldest first.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &RunRecord> {
        self.journal.iter().filter(|run| self.owns(run))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        let stored = self.calico_store.value.iter().flat_map(|store| &store.others);
        self.inventory.value.iter().flat_map(|inventory| &inventory.objects).chain(stored)
    }

    /// How far a watched kind can be trusted.
    pub fn freshness<T>(&self, kind: &Watched<T>, now: Time) -> Freshness {
        let api = self.source_freshness(now);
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
        let mut settings = self.calico_part(CalicoPart::DaemonSet).chain(self.calico_settings.iter());
        from_pod.or_else(|| settings.find_map(|settings| settings.backend.as_deref()))
    }

    pub fn calico_part(&self, part: CalicoPart) -> impl Iterator<Item = &Arc<CalicoSettings>> {
        self.calico_parts.get(&part).into_iter().flat_map(|all| all.iter())
    }

    /// Its CRDs and its annotations on the nodes may outlast Calico itself.
    pub fn has_calico_node(&self) -> bool {
        self.calico_part(CalicoPart::DaemonSet).next().is_some() || self.pods_of(PodRole::Calico).next().is_some()
    }

    /// BIRD is Calico's default, so it runs unless the install says otherwise.
    pub fn runs_bird(&self) -> bool {
        !matches!(self.calico_backend(), Some("vxlan" | "none"))
    }

    /// A new Kubernetes version changes no route by itself.
    pub fn last_routing_change(&self) -> Option<&Change> {
        self.changes.iter().rev().find(|change| !matches!(change.what, Changed::Version { .. }))
    }
}
