//! A route whose traffic is split by weights, and the stepping of that split. The journal stores the first half.

mod redact;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Failure, Time, Verdict};

pub use redact::{is_redacted, public_url, redact_command, redact_url};

/// The two sides of an edge that knows only a percentage. Their weights are hundredths of a point.
pub const SIDES: [&str; 2] = ["live", "standby"];

/// In a run's ending, it shows that the ramp stepped back in good order. Stored journals hold it, so it cannot change.
pub const STEPPED_BACK: &str = " Stepped back to ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub name: String,
    pub edge: Edge,
    pub live: Vec<String>,
    pub standby: Vec<String>,
    /// A URL that shows the standby alive, where the edge cannot.
    pub standby_probe: Option<String>,
    /// The edge turns the rest away itself, so there is no standby to be alive.
    pub rejects: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "driver", rename_all = "kebab-case")]
pub enum Edge {
    Haproxy { sockets: Vec<String>, backend: String },
    YandexAlb { backend_group: String, load_balancer: Option<String> },
    Httproute { namespace: String, name: String, rule: Option<usize> },
    Command { set: Vec<String>, get: Option<Vec<String>> },
    Manual,
}

/// By server.
pub type Weights = BTreeMap<String, u32>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The live side's share, as it was asked for. `None` for a start that could not be read.
    pub percent: Option<f64>,
    /// For each instance of the edge. Empty for one that could not be read.
    pub weights: Vec<Weights>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// Redacted, as are the gates.
    pub route: Route,
    pub from: Split,
    /// Where a failed first step goes back to.
    pub floor: Split,
    /// `None` where a step is only written and read back.
    pub gates: Option<Gates>,
    /// It only lowers the live side's share, so nothing may block it.
    pub is_retreat: bool,
    /// The route and the gates as they were given. They may hold secrets, so only the process that planned has them.
    #[serde(skip)]
    pub unredacted: Option<(Route, Option<Gates>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gates {
    pub soak_seconds: u64,
    pub max_error_percent: f64,
    pub min_requests: u64,
    pub prometheus: Option<Prometheus>,
    pub probe: Option<String>,
    pub person: bool,
    /// The critical findings that there were before. `None` without a cluster.
    pub known_findings: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prometheus {
    pub url: String,
    pub token_file: Option<PathBuf>,
    pub query: String,
    /// `None` if the query gives the error ratio.
    pub max: Option<f64>,
    pub requests_query: Option<String>,
    pub share_query: Option<String>,
}

/// One instance of an edge, as it answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// All of the backend's, whether or not the route names them.
    pub servers: BTreeMap<String, Server>,
    /// It changes with a reload.
    pub process: Option<String>,
    /// A server that is down loses its share to the others.
    pub fails_over: bool,
    /// Why weights would not give a share here.
    pub flaws: Vec<String>,
    pub cautions: Vec<String>,
    /// Why the weights may not be in effect yet.
    pub unconfirmed: Option<String>,
    /// Why weights decide the share only at 0% and 100%.
    pub inexact: Option<String>,
    /// Why the health of some server could not be read, although the edge checks it.
    pub health_unread: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    pub weight: u32,
    /// What a reload goes back to.
    pub configured: Option<u32>,
    /// `None` if nothing checks it.
    pub up: Option<bool>,
    pub counters: Option<Counters>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub requests: u64,
    pub errors: u64,
}

/// In the order of `Edge::instances`.
pub type EdgeReading = Vec<Result<Instance, Failure>>;

/// What a ramp has seen so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RampProgress {
    pub points: Vec<RampPoint>,
    pub gates: Vec<GateReading>,
    /// What the present step is doing: soaking, or holding and why.
    pub standing: String,
}

/// In percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RampPoint {
    pub at: Time,
    pub asked: f64,
    pub measured: Option<f64>,
    pub errors: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GateReading {
    pub name: String,
    pub verdict: Verdict,
    pub detail: String,
}

/// A person's word on one step of a ramp.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nudge {
    Advance,
    Back,
}

/// `35`, `35%` or `0.5`.
pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let number = number.filter(|it| *it == 0.0 || (0.01..=100.0).contains(it));
    number.map(|it| (it.abs() * 100.0).round() / 100.0).ok_or("write a percentage from 0 to 100, as in 35 or 0.5")
}

pub fn sides(percent: f64) -> Weights {
    let live = (percent * 100.0).round() as u32;
    SIDES.map(String::from).into_iter().zip([live, 10_000_u32.saturating_sub(live)]).collect()
}

impl Nudge {
    pub fn named(word: &str) -> Option<Self> {
        match word.trim().to_lowercase().as_str() {
            "advance" => Some(Self::Advance),
            "back" => Some(Self::Back),
            _ => None,
        }
    }
}

impl Edge {
    pub fn instances(&self) -> Vec<String> {
        match self {
            Self::Haproxy { sockets, .. } => sockets.clone(),
            Self::YandexAlb { backend_group, .. } => vec![format!("backend group {backend_group}")],
            Self::Httproute { namespace, name, .. } => vec![format!("HTTPRoute/{namespace}/{name}")],
            Self::Command { set, .. } => vec![format!("the edge behind {}", set.first().map_or("", String::as_str))],
            Self::Manual => vec!["the edge that is set by hand".into()],
        }
    }

    pub fn is_in_cluster(&self) -> bool {
        matches!(self, Self::Httproute { .. })
    }

    pub fn knows_only_percent(&self) -> bool {
        matches!(self, Self::Command { .. } | Self::Manual)
    }

    pub fn can_be_read(&self) -> bool {
        !matches!(self, Self::Command { get: None, .. } | Self::Manual)
    }
}

impl Route {
    pub fn servers(&self) -> impl Iterator<Item = &String> {
        self.live.iter().chain(&self.standby)
    }

    pub fn subject(&self) -> String {
        format!("Traffic/{}", self.name)
    }
}

impl Instance {
    /// Of the servers that the route names.
    pub fn weights(&self, route: &Route) -> Weights {
        route.servers().filter_map(|name| Some((name.clone(), self.servers.get(name)?.weight))).collect()
    }

    pub fn is_down(&self, server: &str) -> bool {
        self.servers.get(server).is_some_and(|server| server.up == Some(false))
    }

    pub fn has_configured_weights(&self, route: &Route) -> bool {
        route.servers().filter_map(|name| self.servers.get(name)).all(|it| it.configured == Some(it.weight))
    }
}

impl Traffic {
    pub fn needs_a_person(&self) -> bool {
        self.route.edge == Edge::Manual || self.gates.as_ref().is_some_and(|gates| gates.person)
    }
}
