//! The outages that the lab can cause.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Outage {
    /// The API server's certificate has three days of its year left
    CertificateExpiring,
    /// The API server's certificate has expired
    CertificateExpired,
    /// One service account lists large ConfigMaps from 200 loops
    ListStorm,
    /// A FlowSchema puts an operator into a priority level without seats
    StarvedClient,
    /// The same, but the operator backs off, and asks only every few seconds
    StarvedQuietClient,
    /// A webhook changes each new ReplicaSet, so the Deployment controller makes another
    HotLoop,
    /// Two clients undo each other's change to a ConfigMap
    RivalControllers,
    /// One of three API servers loses its way to etcd
    ApiServerCutOff,
    /// The load balancer closes every connection
    BalancerDown,
    /// metrics-server is scaled to zero
    AggregatedApiDown,
    /// A CRD gets a new storage version, and a conversion webhook that is not there
    ConversionWebhookDown,
    /// The front-proxy client certificate has expired
    FrontProxyExpired,
    /// The tunnel from the API server to the nodes loses its agents
    TunnelDown,
    /// The API server restarts with another encryption key
    EncryptionKeyLost,
    /// Both schedulers hang
    SchedulerFrozen,
    /// A scheduler that no longer runs holds the Lease, for a day
    SchedulerLeaseHeld,
    /// The controller manager hangs
    ControllerManagerFrozen,
    /// Both schedulers get a flag that no longer exists
    BadFlag,
    /// The controller manager needs more memory than it may use
    OutOfMemory,
    /// The scheduler's ClusterRoleBinding is deleted
    RbacDeleted,
    /// The scheduler's ClusterRole loses the right to bind pods
    RbacTrimmed,
    /// Two kubelets are upgraded before the API server
    KubeletsTooNew,
    /// The backend of a webhook that fails closed is scaled to zero
    WebhookDown,
    /// That webhook gets the wrong CA bundle
    WebhookWrongCa,
    /// Its Service gets a selector that matches no pod
    WebhookSelector,
    /// A webhook on pods takes 4 s for each call
    WebhookSlow,
    /// A webhook on Leases fails open, and never answers
    WebhookOnLeases,
    /// A quota in kube-system allows no more pods
    Quota,
    /// A ValidatingAdmissionPolicy refuses pods on the host's network
    AdmissionPolicy,
    /// ConfigMaps fill etcd
    EtcdFull,
    /// Each fdatasync of two etcd members takes 300 ms
    EtcdSlowDisk,
    /// Each new leader of etcd hangs for a while
    EtcdLeaderFlaps,
    /// etcd is restored under a running API server, without a revision bump
    EtcdRestored,
    /// etcd holds a pod that cannot be decoded
    DamagedPod,
    /// The same with a ConfigMap
    DamagedConfigMap,
    /// The nodes of zone-b fall silent
    ZoneLost,
    /// Four workers get a NoExecute taint
    NodesTainted,
    /// Four Nodes are deleted while their kubelets run
    NodesDeleted,
    /// The container runtime stalls on the nodes with a new kernel
    RuntimeStalled,
    /// Nothing approves the kubelets' new certificates, and their old ones expire
    CsrsPending,
    /// One node's clock is 15 minutes ahead
    ClockSkew,
    /// A Deployment with a higher priority takes the shop's place
    Preemption,
    /// The network plugin is rolled out with a command that fails
    CniRollout,
    /// The network plugin gets a node selector that matches no node
    CniOnNoNode,
    /// The network plugin is rolled out with a request for more CPU than any node has
    CniUnschedulable,
    /// The network plugin's token is no longer valid
    CniToken,
    /// One node gets more pods than it has addresses
    PodAddresses,
    /// More nodes join than the cluster's pod range has room for
    NodeRanges,
    /// Services take every address of their range
    ServiceRange,
    /// CoreDNS needs more memory than it may use
    DnsOutOfMemory,
    /// A LimitRange gives CoreDNS less memory than it needs
    DnsLimitRange,
    /// CoreDNS forwards to itself
    DnsLoop,
    /// The DNS Service gets a target port on which nothing listens
    DnsPort,
    /// The DNS Service gets a selector that matches no pod
    DnsSelector,
    /// A NetworkPolicy denies all traffic into kube-system
    NetworkPolicy,
    /// Four namespaces with workloads are deleted at once
    NamespacesDeleted,
    /// A CRD is deleted with its objects
    CrdDeleted,
}

impl Outage {
    pub fn random() -> Self {
        Self::value_variants()[fastrand::usize(..Self::value_variants().len())]
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}
