//! The published kinds of control-plane outage. Each returns once the cluster itself shows it.

mod admission;
mod api_servers;
mod controllers;
mod deletions;
mod etcd;
mod heal;
mod incident;
pub mod kind;
mod network;
mod nodes;
mod untidy;

use anyhow::Result;

pub use incident::{Damage, Incident};
use kind::Outage::{self, *};
pub use untidy::be_untidy;

pub async fn cause(outage: Outage, it: &Incident<'_>) -> Result<()> {
    it.damage.outages.borrow_mut().push(outage);
    match outage {
        CertificateExpiring => api_servers::certificate_expiring(it).await,
        CertificateExpired => api_servers::certificate_expired(it).await,
        ListStorm => api_servers::list_storm(it).await,
        StarvedClient => api_servers::starved_client(it).await,
        StarvedQuietClient => api_servers::starved_quiet_client(it).await,
        HotLoop => api_servers::hot_loop(it).await,
        RivalControllers => api_servers::rival_controllers(it).await,
        ApiServerCutOff => api_servers::cut_off(it).await,
        BalancerDown => api_servers::balancer_down(it).await,
        AggregatedApiDown => api_servers::aggregated_api_down(it).await,
        ConversionWebhookDown => api_servers::conversion_webhook_down(it).await,
        FrontProxyExpired => api_servers::front_proxy_expired(it).await,
        TunnelDown => api_servers::tunnel_down(it).await,
        EncryptionKeyLost => api_servers::encryption_key_lost(it).await,
        SchedulerFrozen => controllers::scheduler_frozen(it).await,
        SchedulerLeaseHeld => controllers::scheduler_lease_held(it).await,
        ControllerManagerFrozen => controllers::controller_manager_frozen(it).await,
        BadFlag => controllers::bad_flag(it).await,
        OutOfMemory => controllers::out_of_memory(it).await,
        RbacDeleted => controllers::rbac_deleted(it).await,
        RbacTrimmed => controllers::rbac_trimmed(it).await,
        KubeletsTooNew => controllers::kubelets_too_new(it).await,
        WebhookDown => admission::webhook_down(it).await,
        WebhookWrongCa => admission::webhook_wrong_ca(it).await,
        WebhookSelector => admission::webhook_selector(it).await,
        WebhookSlow => admission::webhook_slow(it).await,
        WebhookOnLeases => admission::webhook_on_leases(it).await,
        Quota => admission::quota(it).await,
        AdmissionPolicy => admission::policy(it).await,
        EtcdFull => etcd::full(it).await,
        EtcdSlowDisk => etcd::slow_disk(it).await,
        EtcdLeaderFlaps => etcd::leader_flaps(it).await,
        EtcdRestored => etcd::restored(it).await,
        DamagedPod => etcd::damage(it, "pods").await,
        DamagedConfigMap => etcd::damage(it, "configmaps").await,
        ZoneLost => nodes::zone_lost(it).await,
        NodesTainted => nodes::tainted(it).await,
        NodesDeleted => nodes::deleted(it).await,
        RuntimeStalled => nodes::runtime_stalled(it).await,
        CsrsPending => nodes::csrs_pending(it).await,
        ClockSkew => nodes::clock_skew(it).await,
        Preemption => nodes::preemption(it).await,
        CniRollout => network::cni_rollout(it).await,
        CniOnNoNode => network::cni_on_no_node(it).await,
        CniUnschedulable => network::cni_unschedulable(it).await,
        CniToken => network::cni_token(it).await,
        PodAddresses => network::pod_addresses(it).await,
        NodeRanges => network::node_ranges(it).await,
        ServiceRange => network::service_range(it).await,
        DnsOutOfMemory => network::dns_out_of_memory(it).await,
        DnsLimitRange => network::dns_limit_range(it).await,
        DnsLoop => network::dns_loop(it).await,
        DnsPort => network::dns_port(it).await,
        DnsSelector => network::dns_selector(it).await,
        NetworkPolicy => network::policy(it).await,
        NamespacesDeleted => deletions::namespaces(it).await,
        CrdDeleted => deletions::definition(it).await,
    }
}
