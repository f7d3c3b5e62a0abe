use super::leader_leases::Lease;
use super::prelude::*;

pub static API_SERVERS: Source = Source {
    name: "api-servers",
    reads: "`/readyz`, the certificate and the clock at the kubeconfig's address, on a new connection. Also of each API \
            server by its own address, if there are several or the kubeconfig's fails. Every 6 s.",
    polls: Some("API server health"),
    permissions: &[
        "{nonResourceURLs: [/readyz], verbs: [get]}",
        "{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get]}",
    ],
    ..Source::DEFAULT
};

/// One way to the API: the kubeconfig's address, or one server's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Route {
    /// `host:port`.
    pub address: String,
    pub is_kubeconfig: bool,
    pub node: Option<String>,
    /// Of several connections, the worst.
    pub state: State,
    /// Other connections to this address found a server that is ready.
    pub is_partly_ready: bool,
    /// When it was first seen not to be ready.
    pub since: Option<Time>,
    /// It was not ready in two rounds running.
    pub is_confirmed: bool,
    pub version: Option<String>,
    /// The seconds by which its clock is ahead of ours, or 0 if they are few.
    pub clock_offset: i64,
    pub certificates: Vec<Certificate>,
}

impl Kept for Route {
    const SOURCE: &'static Source = &API_SERVERS;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Ready,
    /// It answers, but does not tell us whether it is ready.
    Answers,
    Starting,
    Stopping,
    /// With the checks that fail.
    Failing(Vec<String>),
    NoAnswer(Failure),
    /// It was not asked, since the kubeconfig's address leads to it alone.
    NotAsked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub role: CertificateRole,
    pub from: Time,
    pub until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CertificateRole {
    Serving,
    Authority,
    Client,
}

impl Route {
    pub fn name(&self) -> &str {
        self.node.as_ref().unwrap_or(&self.address)
    }

    pub fn answers(&self) -> bool {
        !matches!(self.state, State::NoAnswer(_) | State::NotAsked)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready | State::Answers)
    }

    pub fn describe(&self) -> String {
        match &self.state {
            State::Ready => "is ready".into(),
            State::Answers => "answers".into(),
            State::Starting => "is starting".into(),
            State::Stopping => "is shutting down".into(),
            State::Failing(checks) => format!("fails /readyz ({})", names(checks, 3)),
            State::NoAnswer(why) if why.problem == Problem::Refused => "refuses connections".into(),
            State::NoAnswer(_) => "does not answer".into(),
            State::NotAsked => "was not asked".into(),
        }
    }
}

pub fn kubeconfig_route(world: &World) -> Option<&Route> {
    world.all::<Route>().find(|route| route.is_kubeconfig)
}

pub fn direct_routes(world: &World) -> impl Iterator<Item = &Route> + Clone {
    world.all::<Route>().filter(|route| !route.is_kubeconfig && route.state != State::NotAsked)
}

/// The addresses that the pods name, and those of the nodes that hold an API server's Lease, each with its node.
pub fn known_servers(world: &World, port: Option<u16>) -> Vec<(String, Option<String>)> {
    let of_pods =
        world.pods_of(PodRole::ControlPlane).filter_map(|pod| Some((pod.api_address.clone()?, pod.node.clone())));
    let of_leases = world.all::<Lease>().filter_map(|lease| {
        let node = world.nodes.get(lease.api_server_host.as_ref()?)?;
        Some((format!("{}:{}", node.cloud.internal_ip.as_ref()?, port?), Some(node.name.clone())))
    });
    of_pods.chain(of_leases).collect()
}
