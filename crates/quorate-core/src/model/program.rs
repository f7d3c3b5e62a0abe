//! The programs of a control-plane node.

pub const ETCD: &str = "etcd";
pub const API_SERVER: &str = "kube-apiserver";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const SCHEDULER: &str = "kube-scheduler";
pub const KUBELET: &str = "kubelet";
pub const PROXY: &str = "kube-proxy";

/// Each depends on those before it.
pub const CONTROL_PLANE: [&str; 4] = [ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER];

/// The systemd units of the container runtimes.
pub const RUNTIMES: [&str; 4] = ["containerd", "containerd-deckhouse", "crio", "docker"];
