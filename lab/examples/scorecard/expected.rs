//! What must come first for each outage.

pub struct Expected {
    pub outage: &'static str,
    pub code: &'static str,
    /// An open console has seen it happen, and may know a deeper cause.
    pub in_console: &'static str,
    /// The thing to fix, which the finding's subject, summary or fix must name.
    pub names: &'static str,
    /// A kubeconfig alone cannot show it.
    pub needs_etcd: bool,
}

const fn cause(outage: &'static str, code: &'static str, names: &'static str) -> Expected {
    Expected { outage, code, in_console: code, names, needs_etcd: false }
}

const fn in_etcd(outage: &'static str, code: &'static str, names: &'static str) -> Expected {
    Expected { needs_etcd: true, ..cause(outage, code, names) }
}

pub const ALL: &[Expected] = &[
    cause("certificate-expiring", "api-certificate-expiring", "certificate"),
    cause("certificate-expired", "api-certificate-expiring", "expired"),
    cause("list-storm", "api-list-storm", "telemetry"),
    cause("starved-client", "api-requests-rejected", "autoscaler"),
    cause("starved-quiet-client", "api-requests-rejected", "autoscaler"),
    cause("hot-loop", "hot-loop", "ReplicaSet"),
    cause("rival-controllers", "hot-loop", "gitops, mesh-operator"),
    cause("api-server-cut-off", "api-server-unready", "etcd"),
    in_etcd("balancer-down", "api-balancer-down", "balancer"),
    cause("aggregated-api-down", "api-service-unavailable", "metrics"),
    cause("conversion-webhook-down", "conversion-webhook-failing", "conversion"),
    cause("front-proxy-expired", "front-proxy-rejected", "front"),
    cause("tunnel-down", "kubelets-unreachable", "kubelet"),
    cause("encryption-key-lost", "objects-undecryptable", "ecret"),
    cause("scheduler-frozen", "scheduler-leaderless", "kube-scheduler"),
    cause("scheduler-lease-held", "scheduler-leaderless", "delete lease/kube-scheduler"),
    cause("controller-manager-frozen", "controller-manager-leaderless", "kube-controller-manager"),
    cause("bad-flag", "component-crashing", "kube-scheduler"),
    cause("out-of-memory", "component-crashing", "kube-controller-manager"),
    cause("rbac-deleted", "system-rbac-missing", "system:kube-scheduler"),
    cause("rbac-trimmed", "system-rbac-missing", "create pods/binding"),
    cause("kubelets-too-new", "version-skew", "kubelet"),
    cause("webhook-down", "webhook-dead", "WebhookConfiguration/"),
    cause("webhook-wrong-ca", "webhook-dead", "certificate"),
    cause("webhook-selector", "webhook-dead", "selector is app=policy"),
    cause("webhook-slow", "webhook-slow", "WebhookConfiguration/"),
    cause("webhook-on-leases", "admission-blocks-leases", "WebhookConfiguration/"),
    cause("quota", "system-pods-refused", "ResourceQuota/"),
    cause("admission-policy", "system-pods-refused", "ValidatingAdmissionPolicy/"),
    in_etcd("etcd-full", "etcd-alarm", "configmaps"),
    in_etcd("etcd-slow-disk", "etcd-slow", "disk"),
    in_etcd("etcd-leader-flaps", "etcd-leader-flapping", "leader"),
    Expected { in_console: "etcd-revision-rewound", ..cause("etcd-restored", "api-cache-stale", "cache") },
    cause("damaged-pod", "objects-undecodable", "pods"),
    cause("damaged-config-map", "objects-undecodable", "configmaps"),
    cause("zone-lost", "nodes-lost", "zone-b"),
    cause("nodes-tainted", "nodes-tainted", "NoExecute"),
    cause("nodes-deleted", "nodes-deleted", "4 "),
    cause("runtime-stalled", "node-runtime-down", "kernel"),
    cause("csrs-pending", "node-certificates-pending", "certificate"),
    cause("clock-skew", "clock-skew", "worker-"),
    cause("preemption", "pods-preempted", "PriorityClass urgent"),
    cause("cni-rollout", "system-workload-failing", "DaemonSet/kube-system/cni"),
    cause("cni-on-no-node", "network-daemonset-empty", "DaemonSet/kube-system/cni"),
    cause("cni-unschedulable", "system-workload-failing", "cni is unschedulable"),
    cause("cni-token", "cni-unauthorized", "cni"),
    cause("pod-addresses", "pod-addresses-exhausted", "worker-"),
    cause("node-ranges", "node-ranges-exhausted", "range"),
    cause("service-range", "service-range-exhausted", "Service"),
    cause("dns-out-of-memory", "system-workload-failing", "memory"),
    cause("dns-limit-range", "system-workload-failing", "LimitRange"),
    cause("dns-loop", "dns-config-invalid", "coredns"),
    cause("dns-port", "dns-port-mismatch", "5353"),
    cause("dns-selector", "dns-down", "selector is k8s-app=kube-dns"),
    cause("network-policy", "network-policy-blocks", "NetworkPolicy/kube-system/"),
    cause("namespaces-deleted", "namespaces-deleted", "4 "),
    cause("crd-deleted", "crds-deleted", "CustomResourceDefinition/"),
];
