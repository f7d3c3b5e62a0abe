//! The codes that a cluster's findings can have. Those that only a what-if gives are not among them.

use crate::model::About;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Area {
    Bgp,
    Etcd,
    KubeDb,
    Balancers,
    Traffic,
    Other,
}

const CODES: [(Area, &str); 6] = [
    (
        Area::Bgp,
        "bird-down calico-not-ready no-bgp-address node-isolated peering-as-mismatch peering-duplicate peering-one-sided
        reflector-clients-differ reflector-single-point routes-in-doubt routes-missing sessions-down",
    ),
    (
        Area::Etcd,
        "etcd-alarm etcd-certificate-expiring etcd-foreign etcd-member-down etcd-mixed-versions etcd-near-quota
        etcd-quorum-lost etcd-revision-rewound etcd-split",
    ),
    (Area::KubeDb, "kubedb-paused ops-failed ops-stuck ops-unsafe"),
    (
        Area::Balancers,
        "controller-leaderless controller-unschedulable lb-listener lb-missing lb-no-endpoints lb-no-nodes lb-no-targets
        lb-orphan lb-security-group lb-stopped lb-sync-failed lb-target-claimed lb-target-foreign lb-target-limit
        lb-target-missing lb-target-port lb-target-stale lb-unhealthy lb-zone-disabled node-provider-id
        node-uninitialized node-zone vm-gone vm-stopped vpc-route-stale",
    ),
    (Area::Traffic, "traffic-changed traffic-unserved"),
    (
        Area::Other,
        "api-server-down api-writes-slow autoscaler-paused dns-down label-leaves-next-upgrade restore-open rollout-held
        run-unfinished selector-empty selector-invalid webhook-bypassed webhook-dead",
    ),
];

pub fn area(code: &str) -> Option<Area> {
    CODES.iter().find(|(_, codes)| codes.split_whitespace().any(|own| own == code)).map(|(area, _)| *area)
}

pub fn is_code(word: &str) -> bool {
    area(word).is_some()
}

impl Area {
    /// Whether such a gap could hide a finding of this area.
    pub fn is_hidden_by(self, gap: &About) -> bool {
        match self {
            Self::Bgp => gap.is_bgp(),
            Self::Etcd => gap.is_etcd(),
            Self::KubeDb => gap.is_kubedb(),
            Self::Balancers => *gap == About::Balancers,
            Self::Traffic => *gap == About::Traffic,
            Self::Other => false,
        }
    }
}
