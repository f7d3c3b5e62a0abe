//! The codes that a cluster's findings can have, and what each must have read.

use crate::model::{About, PodRole, Problem, Unchecked, Version, World};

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
        "bgp-address-duplicate bird-down calico-not-ready ip-pool-missing no-bgp-address node-isolated
        peering-as-mismatch peering-duplicate peering-one-sided reflector-clients-differ reflector-single-point
        routes-in-doubt routes-missing sessions-down",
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
    (Area::Traffic, "traffic-changed traffic-reduced traffic-unserved"),
    (
        Area::Other,
        "api-server-down api-writes-slow autoscaler-paused dns-down label-leaves-next-upgrade restore-open rollout-held
        run-unfinished selector-empty selector-invalid webhook-bypassed webhook-dead",
    ),
];

/// Only a what-if gives these.
const FORECAST_CODES: &str = "announcement-lost api-removed api-removed-in-use daemon-pods-deleted daemon-pods-stranded
    etcd-version-floor host-policy-changes label-deprecated label-mentioned network-objects-unowned peering-at-risk
    pods-evicted pool-without-nodes runtime-unsupported selector-shrinks selector-starts-matching service-loses-pods
    sessions-lost upgrade-notes version-skew volume-unreachable workload-unschedulable";

/// Those of a what-if too.
pub fn all() -> impl Iterator<Item = &'static str> {
    CODES.iter().map(|(_, codes)| *codes).chain([FORECAST_CODES]).flat_map(str::split_whitespace)
}

pub fn area(code: &str) -> Option<Area> {
    CODES.iter().find(|(_, codes)| codes.split_whitespace().any(|own| own == code)).map(|(area, _)| *area)
}

pub fn is_code(word: &str) -> bool {
    area(word).is_some()
}

/// Why the absence of such a finding proves nothing. `None` if everything that it rests on was read.
pub fn why_unknown(code: &str, world: &World, gaps: &[Unchecked]) -> Option<String> {
    let first_gap = |hides: &dyn Fn(&Unchecked) -> bool| {
        let gap = gaps.iter().find(|gap| gap.problem != Problem::NotInstalled && hides(gap))?;
        Some(format!("{}: {}", gap.source, gap.reason))
    };
    let gap = |hides: &dyn Fn(&About) -> bool| first_gap(&|gap| hides(&gap.about));
    let unless = |is_read: bool, why: &str| (!is_read).then(|| why.to_owned());
    let api = || gap(&|about| *about == About::ApiServer);
    let objects = || api().filter(|_| world.detour.value.is_none() || world.detour.failure.is_some());
    let calico = || objects().or_else(|| gap(&|about| matches!(about, About::Nodes | About::Calico)));
    let hosts = || {
        let has_control_plane = world.reached_hosts().any(|(_, facts)| facts.api_server_listens.is_some());
        gap(&|about| *about == About::Hosts).or(unless(has_control_plane, "it needs --ssh with a control-plane node"))
    };
    let vitals = || {
        api().or_else(|| match &world.vitals {
            None => Some("DNS and the admission webhooks have not been read".into()),
            Some(vitals) => vitals.unread.first().map(|(what, why)| format!("{what}: {}", why.detail)),
        })
    };
    let workloads = || match &world.inventory.value {
        None => Some("the workloads have not been read".into()),
        Some(inventory) => inventory.unread.first().map(|(kind, why)| format!("{kind}: {}", why.detail)),
    };
    let logs_are_known = world.pods_of(PodRole::ControlPlane).any(|pod| pod.app == "kube-apiserver");
    let logs_slow_writes = world.version.as_deref().and_then(Version::parse).is_some_and(|it| it.minor < 31);
    match (code, area(code)) {
        ("api-server-down" | "restore-open", _) => hosts(),
        ("run-unfinished", _) => gap(&|about| *about == About::Journal),
        ("api-writes-slow", _) => vitals()
            .or(unless(logs_are_known, "the API server's log cannot be read"))
            .or(unless(logs_slow_writes, "from Kubernetes 1.31, the API server does not log slow writes by default")),
        ("selector-empty" | "selector-invalid" | "label-leaves-next-upgrade", _) => calico().or_else(workloads),
        ("routes-missing" | "routes-in-doubt", _) => {
            // Without BIRD, there are no sessions to predict routes from.
            let hides = |it: &Unchecked| it.about == About::Reach && (world.runs_bird() || !it.problem.is_absence());
            calico().or_else(|| first_gap(&hides))
        }
        ("bird-down" | "calico-not-ready" | "node-isolated" | "sessions-down", _) => {
            calico().or_else(|| gap(&|about| *about == About::Sessions))
        }
        (_, Some(Area::Bgp)) => calico(),
        (_, Some(Area::Etcd)) => gap(&About::is_etcd).or(unless(world.etcd.value.is_some(), "etcd has not answered")),
        (_, Some(Area::KubeDb)) => objects().or_else(|| gap(&About::is_kubedb)),
        (_, Some(Area::Balancers)) => api()
            .or_else(|| gap(&|about| *about == About::Balancers))
            .or(unless(world.cloud.value.is_some(), "the load balancers have not been read")),
        (_, Some(Area::Traffic)) => {
            gap(&|about| *about == About::Traffic).or(unless(!world.traffic.is_empty(), "the settings have no route"))
        }
        (_, Some(Area::Other)) => vitals(),
        (_, None) => Some(format!("{code} is not the code of a finding")),
    }
}
