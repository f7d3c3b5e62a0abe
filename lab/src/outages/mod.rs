//! The published kinds of control-plane outage. Each returns once the cluster itself shows it.

mod admission;
mod api_servers;
mod controllers;
mod deletions;
mod etcd;
mod incident;
mod network;
mod nodes;
mod untidy;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use incident::{Damage, Incident};
pub use untidy::be_untidy;

macro_rules! outages {
    ($(#[doc = $help:literal] $variant:ident $cause:path,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
        pub enum Outage {
            $(#[doc = $help] $variant,)*
        }

        impl Outage {
            pub async fn cause(self, incident: &Incident<'_>) -> Result<()> {
                incident.damage.outages.borrow_mut().push(self);
                match self {
                    $(Self::$variant => Box::pin($cause(incident)).await,)*
                }
            }
        }
    };
}

outages! {
    /// The API server's certificate has three days of its year left
    CertificateExpiring api_servers::certificate_expiring,
    /// The API server's certificate has expired
    CertificateExpired api_servers::certificate_expired,
    /// One service account lists large ConfigMaps from 200 loops
    ListStorm api_servers::list_storm,
    /// A FlowSchema puts an operator into a priority level without seats
    StarvedClient api_servers::starved_client,
    /// A webhook changes each new ReplicaSet, so the Deployment controller makes another
    HotLoop api_servers::hot_loop,
    /// Two clients undo each other's change to a ConfigMap
    RivalControllers api_servers::rival_controllers,
    /// One of three API servers loses its way to etcd
    ApiServerCutOff api_servers::cut_off,
    /// The load balancer closes every connection
    BalancerDown api_servers::balancer_down,
    /// metrics-server is scaled to zero
    AggregatedApiDown api_servers::aggregated_api_down,
    /// A CRD gets a new storage version, and a conversion webhook that is not there
    ConversionWebhookDown api_servers::conversion_webhook_down,
    /// The front-proxy client certificate has expired
    FrontProxyExpired api_servers::front_proxy_expired,
    /// The tunnel from the API server to the nodes loses its agents
    TunnelDown api_servers::tunnel_down,
    /// The API server restarts with another encryption key
    EncryptionKeyLost api_servers::encryption_key_lost,
    /// Both schedulers hang
    SchedulerFrozen controllers::scheduler_frozen,
    /// The controller manager hangs
    ControllerManagerFrozen controllers::controller_manager_frozen,
    /// Both schedulers get a flag that no longer exists
    BadFlag controllers::bad_flag,
    /// The controller manager needs more memory than it may use
    OutOfMemory controllers::out_of_memory,
    /// The scheduler's ClusterRoleBinding is deleted
    RbacDeleted controllers::rbac_deleted,
    /// Two kubelets are upgraded before the API server
    KubeletsTooNew controllers::kubelets_too_new,
    /// The backend of a webhook that fails closed is scaled to zero
    WebhookDown admission::webhook_down,
    /// That webhook gets the wrong CA bundle
    WebhookWrongCa admission::webhook_wrong_ca,
    /// A webhook on pods takes 4 s for each call
    WebhookSlow admission::webhook_slow,
    /// A webhook on Leases fails open, and never answers
    WebhookOnLeases admission::webhook_on_leases,
    /// A quota in kube-system allows no more pods
    Quota admission::quota,
    /// A ValidatingAdmissionPolicy refuses pods on the host's network
    AdmissionPolicy admission::policy,
    /// ConfigMaps fill etcd
    EtcdFull etcd::full,
    /// Each fdatasync of two etcd members takes 300 ms
    EtcdSlowDisk etcd::slow_disk,
    /// Each new leader of etcd hangs for a while
    EtcdLeaderFlaps etcd::leader_flaps,
    /// etcd is restored under a running API server, without a revision bump
    EtcdRestored etcd::restored,
    /// The nodes of zone-b fall silent
    ZoneLost nodes::zone_lost,
    /// Four workers get a NoExecute taint
    NodesTainted nodes::tainted,
    /// Four Nodes are deleted while their kubelets run
    NodesDeleted nodes::deleted,
    /// The container runtime stalls on the nodes with a new kernel
    RuntimeStalled nodes::runtime_stalled,
    /// Nothing approves the kubelets' new certificates, and their old ones expire
    CsrsPending nodes::csrs_pending,
    /// One node's clock is 15 minutes ahead
    ClockSkew nodes::clock_skew,
    /// A Deployment with a higher priority takes the shop's place
    Preemption nodes::preemption,
    /// The network plugin is rolled out with a command that fails
    CniRollout network::cni_rollout,
    /// The network plugin's token is no longer valid
    CniToken network::cni_token,
    /// One node gets more pods than it has addresses
    PodAddresses network::pod_addresses,
    /// More nodes join than the cluster's pod range has room for
    NodeRanges network::node_ranges,
    /// Services take every address of their range
    ServiceRange network::service_range,
    /// CoreDNS needs more memory than it may use
    DnsOutOfMemory network::dns_out_of_memory,
    /// CoreDNS forwards to itself
    DnsLoop network::dns_loop,
    /// A NetworkPolicy denies all traffic into kube-system
    NetworkPolicy network::policy,
    /// Four namespaces with workloads are deleted at once
    NamespacesDeleted deletions::namespaces,
    /// A CRD is deleted with its objects
    CrdDeleted deletions::definition,
}

impl Outage {
    pub fn random() -> Self {
        Self::value_variants()[fastrand::usize(..Self::value_variants().len())]
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}
