use super::api_services::ApiService;
use super::prelude::*;
use super::system_workloads::Workload;

pub static SUSPECT_PODS: Source = Source {
    name: "suspect-pods",
    reads: "The pods of cluster DNS. On suspicion, up to 200 pods each of a system workload that lacks some, and of \
            a Service that the API server cannot reach or the Deployment of its name.",
    via: Via::ApiServer,
    polls: Some("System pods"),
    permissions: &[
        "{apiGroups: [''], resources: [pods, services], verbs: [get, list]}",
        "{apiGroups: [apps], resources: [deployments], verbs: [get]}",
    ],
    ..Source::DEFAULT
};

const MAX_GROUPS: usize = 12;
const RECENT_SECONDS: f64 = 3_600.0;
/// A new pod may have to wait for the one that it replaces.
pub const SCHEDULING_SECONDS: f64 = 5.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SuspectPod {
    pub namespace: String,
    pub name: String,
    pub node: Option<String>,
    /// The workload, as a subject. For a pod without one, the pod itself.
    pub owner: String,
    /// The Services, as `namespace/name`, for which it was read.
    pub services: Vec<String>,
    /// A Service that is named after its Deployment, but selects no pod. With the selector that would match.
    pub missed_by: Option<(String, String)>,
    pub revision: Option<String>,
    pub created: Option<Time>,
    pub is_ready: bool,
    pub unready_since: Option<Time>,
    pub is_running: bool,
    /// The scheduler's reason, unless it is making room for it.
    pub unschedulable: Option<String>,
    pub fault: Option<ContainerFault>,
    pub memory_limit: Option<String>,
    /// A LimitRange gave it that limit.
    pub has_default_memory_limit: bool,
}

impl Kept for SuspectPod {
    const SOURCE: &'static Source = &SUSPECT_PODS;
}

impl SuspectPod {
    pub fn crash(&self, now: Time) -> Option<Crash> {
        self.fault.as_ref()?.crash(now)
    }

    /// Why it is not ready.
    pub fn describe(&self, now: Time) -> String {
        let state = self.fault.as_ref().map(|it| it.describe(now)).or(self.unschedulable.clone());
        format!("Pod {}: {}.", self.name, state.as_deref().unwrap_or("it is not Ready").trim_end_matches('.'))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Group {
    /// `state` differs whenever the pods may have changed.
    Selected { namespace: String, selector: String, is_daemon_set: bool, state: [usize; 3] },
    /// `namespace/name`, and its ready endpoints.
    Service(String, usize),
}

/// The pods that are worth reading now, the most important first.
pub fn suspects(facts: &Facts) -> Vec<Group> {
    let world = facts.world;
    let nodes = world.node_summary();
    let unready = || nodes.unhealthy.iter().filter_map(|node| node.health.unready.as_ref());
    let (unready, lost) = (unready().count(), unready().filter(|it| it.is_unknown).count());
    let is_suspect = |it: &&Workload| {
        let is_fresh = it.changed.as_ref().is_some_and(|change| facts.seconds_since(change.at) < RECENT_SECONDS);
        // A lost node explains one missing pod of each DaemonSet.
        let explained = if it.kind == "DaemonSet" && !is_fresh { lost } else { 0 };
        (it.is_system && it.wanted > it.available + explained) || (it.kind == "DaemonSet" && is_fresh && unready > 1)
    };
    let mut workloads: Vec<_> = world.all::<Workload>().filter(is_suspect).collect();
    workloads.sort_by_key(|it| !(it.is_network || it.is_dns()));
    let of_workloads = workloads.into_iter().flat_map(|it| {
        let newest = it.template_generation.as_ref().filter(|_| it.updated < it.wanted);
        let selectors = newest.map(|number| format!("{},pod-template-generation={number}", it.selector));
        selectors.into_iter().chain([it.selector.clone()]).map(|selector| Group::Selected {
            namespace: it.namespace.clone(),
            selector,
            is_daemon_set: it.kind == "DaemonSet",
            state: [it.wanted, it.available, it.updated],
        })
    });
    let vitals = world.vitals.iter();
    let dns = vitals.clone().flat_map(|it| &it.dns);
    let webhooks =
        vitals.flat_map(|it| &it.webhooks).flat_map(|hook| &hook.backend).filter(|it| it.ready == 0 && it.exists);
    let backends = dns.chain(webhooks).map(|backend| Group::Service(backend.service.clone(), backend.ready));
    let apis =
        world.all::<ApiService>().filter(|it| it.unavailable.is_some()).map(|it| Group::Service(it.service.clone(), 0));
    let mut groups: Vec<_> = backends.chain(apis).chain(of_workloads).collect();
    groups.dedup();
    groups.truncate(MAX_GROUPS);
    groups
}

pub fn behind<'a>(world: &'a World, service: &'a str) -> impl Iterator<Item = &'a SuspectPod> + Clone {
    world.all::<SuspectPod>().filter(move |pod| pod.services.iter().any(|it| it == service))
}

/// A moment later, it will be known whether it finds a node. The scheduler may not have tried yet.
pub fn has_new_unscheduled(facts: &Facts) -> bool {
    let created = facts.world.all::<SuspectPod>().filter(|pod| pod.node.is_none()).filter_map(|pod| pod.created);
    created.max().is_some_and(|at| facts.seconds_since(at) <= SCHEDULING_SECONDS)
}
