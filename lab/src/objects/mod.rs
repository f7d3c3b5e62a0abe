//! The objects that the practice cluster starts with.

pub mod calico;
pub mod cluster;
pub mod etcd_pods;
pub mod kubedb;
pub mod kubestash;
pub mod pods;

use jiff::Timestamp;

pub const SYNTHETIC_CALICO_POD: &str = "calico-node-crowd-";
pub const MASTER_LABEL: &str = "node-role.kubernetes.io/master";
pub const MIRROR: &str = "kubernetes.io/config.mirror";

/// A time as Kubernetes writes it.
pub fn seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn now() -> String {
    seconds(Timestamp::now())
}
