//! What Yandex Cloud holds of the way from a load balancer to a node.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Failure, Labels, Time};

/// The most that one target group holds.
pub const MAX_TARGETS: usize = 254;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cloud {
    pub folder: String,
    /// As the user gave it.
    pub cluster_name: Option<String>,
    pub balancers: Vec<Balancer>,
    pub groups: Vec<TargetGroup>,
    /// `None` if they could not be listed.
    pub vms: Option<Vec<Vm>>,
    /// The IDs that Nodes name and the cloud denies.
    pub gone_vms: BTreeSet<String>,
    pub subnets: BTreeMap<String, Subnet>,
    /// By network: the security group of interfaces that name none.
    pub default_groups: BTreeMap<String, Option<String>>,
    pub ingress_rules: BTreeMap<String, Vec<IngressRule>>,
    /// Only the routes that a controller has labelled, by their table.
    pub routes: BTreeMap<String, Vec<NodeRoute>>,
    pub unread: Vec<(String, Failure)>,
}

impl Cloud {
    // Recordings hold these names, in `unread`.
    pub const VMS: &str = "VMs";
    pub const OTHER_VMS: &str = "VMs outside the folder";
    pub const SUBNETS: &str = "subnets";

    /// Without that, no target can be called missing or stale.
    pub fn places_every_vm(&self) -> bool {
        let needed = [Self::VMS, Self::OTHER_VMS, Self::SUBNETS];
        self.vms.is_some() && self.unread.iter().all(|(what, _)| !needed.contains(&what.as_str()))
    }

    pub fn group(&self, id: &str) -> Option<&TargetGroup> {
        self.groups.iter().find(|group| group.id == id)
    }

    pub fn network_of(&self, target: &Target) -> Option<&String> {
        self.subnets.get(&target.subnet).map(|subnet| &subnet.network)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Balancer {
    pub id: String,
    pub name: String,
    pub labels: Labels,
    /// As the API spells it: `ACTIVE`, `STOPPED`.
    pub status: String,
    /// `None` if the API does not say, and in older recordings.
    pub is_internal: Option<bool>,
    pub created: Option<Time>,
    pub listeners: Vec<Listener>,
    pub attached: Vec<Attachment>,
    pub disabled_zones: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Listener {
    pub address: String,
    pub protocol: String,
    pub port: u16,
    pub target_port: u16,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub group: String,
    pub check_port: Option<u16>,
    /// Health belongs to the pair of balancer and group. `None` if it could not be read.
    pub states: Option<BTreeMap<Target, TargetState>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetState {
    pub status: String,
    pub zone_shifted: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetGroup {
    pub id: String,
    pub name: String,
    pub targets: BTreeSet<Target>,
}

/// The journal stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub subnet: String,
    pub address: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vm {
    pub id: String,
    pub name: String,
    pub zone: String,
    pub status: String,
    pub interfaces: Vec<Interface>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interface {
    pub target: Target,
    pub security_groups: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subnet {
    pub network: String,
    pub route_table: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IngressRule {
    /// `None` for any.
    pub protocol: Option<String>,
    pub ports: (u16, u16),
    /// Empty for a rule that names a security group or the health checks.
    pub cidrs: Vec<String>,
    pub from_health_checks: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRoute {
    pub node: String,
    pub destination: String,
    pub next_hop: String,
}

impl Vm {
    pub fn is_halted(&self) -> bool {
        ["STOPPING", "STOPPED", "ERROR", "CRASHED"].contains(&self.status.as_str())
    }
}

impl TargetState {
    pub fn is_healthy(&self) -> bool {
        self.status == "HEALTHY"
    }

    pub fn takes_traffic(&self) -> bool {
        self.is_healthy() && !self.zone_shifted
    }
}

impl Attachment {
    pub fn serving(&self) -> impl Iterator<Item = &Target> {
        self.states.iter().flatten().filter(|(_, state)| state.takes_traffic()).map(|(target, _)| target)
    }
}

impl std::fmt::Display for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}/{} → {}", self.address, self.port, self.protocol, self.target_port)
    }
}
