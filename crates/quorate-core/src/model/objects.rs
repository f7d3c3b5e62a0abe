//! The few fields we keep of each watched object.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::Serialize;

use super::{
    ContainerFault, Database, KeptObject, Labels, NodeHealth, NodeInCloud, Object, OpsRequest, Session, Taint, Time,
};

pub trait Named {
    fn name(&self) -> &str;
}

macro_rules! named {
    (by $field:ident: $($kind:ty),*) => {
        $(impl Named for $kind {
            fn name(&self) -> &str {
                &self.$field
            }
        })*
    };
}

named!(by name: Node, BgpPeer, BgpConfig, IpPool, NodeStatus, CalicoSettings, Pod);
named!(by key: Database, OpsRequest, KeptObject);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    #[default]
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    /// Labels that only Calico sees. A Kubernetes label of the same key hides one.
    pub calico_labels: Labels,
    pub ipv4: Option<IpAddr>,
    pub ipv6: Option<IpAddr>,
    pub as_number: Option<u32>,
    /// Having one is what makes a node a route reflector.
    pub cluster_id: Option<u32>,
    pub only_vxlan_tunnel: bool,
    pub ready: bool,
    /// Without those that only mirror the node's condition, which come and go.
    pub taints: Vec<Taint>,
    pub kubelet: Option<String>,
    /// As in `containerd://1.6.8`.
    pub runtime: Option<String>,
    pub runtime_socket: Option<String>,
    #[serde(skip)]
    pub cloud: NodeInCloud,
    #[serde(skip)]
    pub cordoned: bool,
    #[serde(skip)]
    pub packages: Option<Packages>,
    #[serde(skip)]
    pub health: NodeHealth,
    /// The ID of the platform that it has a mark of.
    #[serde(skip)]
    pub platform: Option<&'static str>,
}

/// The package manager that a node's operating system suggests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packages {
    Apt,
    Dnf,
}

impl Node {
    pub fn is_control_plane(&self) -> bool {
        [MASTER, CONTROL_PLANE].iter().any(|role| self.labels.contains_key(role))
    }

    pub fn zone(&self) -> Option<&str> {
        ZONE_LABELS.iter().find_map(|key| self.labels.get(key))
    }

    /// This Kubernetes node, with what Calico stores about it in a Node of its own.
    pub fn with_calico(self, stored: &Self) -> Self {
        let Self { ipv4, ipv6, as_number, cluster_id, only_vxlan_tunnel, .. } = *stored;
        // One that Kubernetes has too is a synced copy, and goes when the original does.
        let own = stored.calico_labels.iter().filter(|(key, _)| !self.labels.contains_key(key));
        Self { calico_labels: own.collect(), ipv4, ipv6, as_number, cluster_id, only_vxlan_tunnel, ..self }
    }

    /// A stored Calico Node with no Kubernetes one beside it. If it does not say which labels are synced, all may be.
    pub fn alone(mut self) -> Self {
        if self.labels.is_empty() {
            std::mem::swap(&mut self.labels, &mut self.calico_labels);
        }
        self
    }

    /// A label as Calico's selectors see it.
    pub fn calico_label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).or_else(|| self.calico_labels.get(key))
    }

    /// The keys, in order, whose value Calico sees differently on `other`.
    pub fn changed_labels<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let keys: BTreeSet<_> =
            [self, other].into_iter().flat_map(|node| node.labels.keys().chain(node.calico_labels.keys())).collect();
        keys.into_iter().filter(|key| self.calico_label(key) != other.calico_label(key))
    }

    pub fn address(&self, family: Family) -> Option<IpAddr> {
        match family {
            Family::V4 => self.ipv4,
            Family::V6 => self.ipv6,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct BgpPeer {
    pub name: String,
    pub node: Option<String>,
    pub node_selector: Option<String>,
    pub peer_selector: Option<String>,
    pub workload_selector: Option<String>,
    pub peer_ip: Option<IpAddr>,
    pub peer_port: Option<u16>,
    /// As written; 0 means unset.
    pub as_number: u32,
    pub local_as_number: Option<u32>,
    pub allows_own_as: bool,
    pub manual_reverse: bool,
    pub has_filters: bool,
    #[serde(skip)]
    pub source: Provenance,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct BgpConfig {
    pub name: String,
    pub mesh: Option<bool>,
    pub as_number: Option<u32>,
    pub listen_port: Option<u16>,
    pub program_cluster_routes: Option<String>,
    pub announces_services: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct IpPool {
    pub name: String,
    #[serde(skip)]
    pub family: Family,
    #[serde(skip)]
    pub cidr: Option<String>,
    /// The prefix length of the blocks that nodes take from it, if that is not the default.
    #[serde(skip)]
    pub block_size: Option<u32>,
    pub node_selector: Option<String>,
    pub namespace_selector: Option<String>,
    pub disabled: bool,
    pub vxlan: bool,
    pub ipip: bool,
    pub exported: bool,
    pub for_workloads: bool,
    /// Pods get its addresses only when they ask for it by name.
    #[serde(skip)]
    pub manual: bool,
    #[serde(skip)]
    pub source: Provenance,
}

/// A CalicoNodeStatus that someone else created.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeStatus {
    pub name: String,
    pub node: String,
    /// Moves only when the content does, so an old one may mean a quiet node or a dead reporter.
    pub updated: Option<Time>,
    pub refreshing: bool,
    /// The families that the report speaks for.
    pub families: Vec<Family>,
    pub sessions: Vec<Session>,
}

/// What one object says about how Calico is installed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CalicoSettings {
    pub name: String,
    pub backend: Option<String>,
    pub etcd_datastore: bool,
    pub version: Option<String>,
    /// Felix's `programClusterRoutes`.
    pub felix_routes: Option<String>,
    /// calico-node reads `projectcalico.org/v3`. What is left in `crd.projectcalico.org` is a dead copy.
    pub uses_v3_crds: bool,
}

/// The kinds that hold [`CalicoSettings`], besides the ConfigMap of a manifest install.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CalicoPart {
    DaemonSet,
    ClusterInformation,
    FelixConfiguration,
}

impl CalicoPart {
    pub const ALL: [Self; 3] = [Self::DaemonSet, Self::ClusterInformation, Self::FelixConfiguration];
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub node: Option<String>,
    pub containers: Vec<String>,
    pub running: bool,
    pub unready_since: Option<Time>,
    pub restarts: u32,
    /// The name its log lines go by: `calico-node`, `etcd`, `web`.
    pub app: String,
    pub calico_backend: Option<String>,
    /// etcd client URLs that it serves or uses.
    pub etcd_urls: Vec<String>,
    /// When the last of its running containers started.
    pub started: Option<Time>,
    pub fault: Option<Box<ContainerFault>>,
    /// Of an API server: its own `host:port`, and the ranges of Services.
    pub api_address: Option<String>,
    pub service_ranges: Option<String>,
    /// The ID of the platform that it has a mark of.
    pub platform: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodRole {
    Chosen,
    ControlPlane,
    Calico,
}

/// One pod watch. It is always confined to a namespace and a selector.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodQuery {
    pub role: PodRole,
    pub namespace: String,
    pub selector: String,
}

/// Calico's resources where it keeps them in etcd rather than in the API server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CalicoStore {
    pub nodes: Vec<Node>,
    pub peers: Vec<BgpPeer>,
    pub configs: Vec<BgpConfig>,
    pub pools: Vec<IpPool>,
    pub parts: Vec<(CalicoPart, CalicoSettings)>,
    pub others: Vec<std::sync::Arc<Object>>,
}

/// Where a typed object came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    pub api_version: Option<String>,
    pub file: Option<String>,
}

pub const MASTER: &str = "node-role.kubernetes.io/master";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

pub const CALICO_NAMESPACES: [&str; 2] = ["kube-system", "calico-system"];
