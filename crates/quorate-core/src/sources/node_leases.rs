use super::prelude::*;

pub static NODE_LEASES: Source = Source {
    name: "node-leases",
    reads: "The Leases of up to 500 nodes at first, and then of 100 at a time. Every 6 s, or 25 s from 100 nodes.",
    via: Via::ApiServer,
    polls: Some("Node Leases"),
    permissions: &["{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}"],
    ..Source::DEFAULT
};

/// Only one that has expired, has a wrong time or has lost its Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeLease {
    pub node: String,
    /// Its last renewal.
    pub expired_since: Option<Time>,
    /// The seconds by which the node's clock is ahead of the API server's.
    pub clock_offset: i64,
    /// Its kubelet went on renewing it after its Node was gone.
    pub is_orphan: bool,
}

impl Kept for NodeLease {
    const SOURCE: &'static Source = &NODE_LEASES;
}
