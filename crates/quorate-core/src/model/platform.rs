//! What quorate knows about each distribution of Kubernetes.

use super::World;

#[derive(Debug, PartialEq)]
pub struct Platform {
    pub name: &'static str,
    /// What it adds to the version of Kubernetes, as in `v1.30.2+k3s1`.
    pub version_mark: &'static str,
    /// Its upgrades change the nodes' labels and taints as `assets/upgrades.toml` says of kubeadm.
    pub upgrades_with_kubeadm: bool,
    /// The command that renews the control plane's certificates on one node.
    pub renew_certificates: Option<&'static str>,
}

/// Where a control plane's parts are.
pub struct Layout {
    /// The files below are in this folder on each control-plane node.
    pub folder: &'static str,
    pub manifests: &'static str,
    pub etcd_ca: &'static str,
    /// Without `.crt` and `.key`. The first that exists is used.
    pub etcd_clients: &'static [&'static str],
    /// The namespace and the label selector of its pods.
    pub pods: (&'static str, &'static str),
}

pub const KUBEADM_LAYOUT: Layout = Layout {
    folder: "/etc/kubernetes",
    manifests: "manifests",
    etcd_ca: "pki/etcd/ca.crt",
    // With external etcd, only the API server's is there.
    etcd_clients: &["pki/etcd/healthcheck-client", "pki/apiserver-etcd-client"],
    pods: ("kube-system", "tier=control-plane"),
};

/// kubeadm leaves no mark, so it is assumed when no other platform matches.
static PLATFORMS: &[Platform] = &[
    Platform {
        name: "kubeadm",
        version_mark: "",
        upgrades_with_kubeadm: true,
        renew_certificates: Some("kubeadm certs renew all"),
    },
    Platform::marked("k3s", "+k3s"),
    Platform::marked("RKE2", "+rke2"),
    Platform::marked("k0s", "+k0s"),
    Platform::marked("Amazon EKS", "-eks-"),
    Platform::marked("Google GKE", "-gke."),
    Platform::marked("IBM IKS", "+IKS"),
];

impl Platform {
    /// One that can be recognized, and no more.
    const fn marked(name: &'static str, version_mark: &'static str) -> Self {
        Self { name, version_mark, upgrades_with_kubeadm: false, renew_certificates: None }
    }

    pub fn of(world: &World) -> &'static Self {
        let versions = || world.version.iter().chain(world.nodes.iter().find_map(|node| node.kubelet.as_ref()));
        let matches = |platform: &&Self| versions().any(|version| version.contains(platform.version_mark));
        PLATFORMS[1..].iter().find(matches).unwrap_or(&PLATFORMS[0])
    }
}
