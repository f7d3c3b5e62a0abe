use super::prelude::*;

pub static API_LOAD: Source = Source {
    name: "api-load",
    reads: "The API server's table of priority levels, every 5 s. While one is crowded or rejects requests, also \
            four samples of the requests in flight, and their FlowSchemas.",
    via: Via::ApiServer,
    polls: Some("API server load"),
    may_be_hidden: true,
    permissions: &[
        "{nonResourceURLs: [/debug/api_priority_and_fairness/*], verbs: [get]}",
        "{apiGroups: [flowcontrol.apiserver.k8s.io], resources: [flowschemas], verbs: [get, list]}",
    ],
    ..Source::DEFAULT
};

/// Only one that was crowded in every sample, or kept rejecting requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PriorityLevel {
    pub name: String,
    pub since: Time,
    /// The fewest in any sample.
    pub waiting: usize,
    pub rejected_per_second: f64,
    /// The busiest first.
    pub clients: Vec<Client>,
    pub schemas: Vec<FlowSchema>,
}

impl Kept for PriorityLevel {
    const SOURCE: &'static Source = &API_LOAD;
}

/// Its requests that run or wait, on average.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Client {
    pub user: String,
    pub requests: usize,
    pub lists: usize,
    /// What it asks for most, such as `list configmaps`.
    pub asks: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowSchema {
    pub name: String,
    /// The users and groups that it matches.
    pub subjects: Vec<String>,
    /// `None` for one that the API server keeps itself.
    pub changed: Option<LastChange>,
}

/// More than any one well-behaved client has in flight.
pub const CROWD: usize = 10;

/// The API server, the controllers, the scheduler, kube-proxy and the kubelets. An account in kube-system may be an add-on's.
pub fn is_control_plane_user(user: &str) -> bool {
    user.starts_with("system:") && !user.starts_with("system:serviceaccount:") && user != "system:anonymous"
}

/// Clients keep a priority level full.
pub fn is_crowded(world: &World) -> bool {
    world
        .all::<PriorityLevel>()
        .any(|level| level.waiting >= CROWD || level.clients.first().is_some_and(|it| it.lists >= CROWD))
}

/// Then quorate asks for less.
pub fn is_overloaded(world: &World, now: Time) -> bool {
    matches!(world.api.freshness(now), Freshness::Slow { .. }) || is_crowded(world)
}
