//! The allowlist: all that a recording can hold. A new field in the model does not compile until it is named here.
//!
//! These names, and the order of a variant's parts, are the format. `format-1.qrec` and `every-event.jsonl` pin
//! them. To rename something in the model, keep its recorded name: `new_name = "old_name"`.

mod actions;
mod traffic;
mod walkthroughs;

use quorate_core::model::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::recording::wire::{Out, Wire, choice, record};

record! {
    World {
        context ca_fingerprint version kube_system_uid remembered_uid api fallback = "detour" snapshot hosts nodes bgp_peers bgp_configs
        ip_pools node_statuses calico_settings pods birds exec_disabled sessions_removed etcd etcd_memory kubedb
        wants_balancers exposure cloud traffic read_only journal run log_sources inventory vitals calico_store departed
        file_notes accepted moments changes routing_generation unready_calico notes guide birds_failed journal_unread calico_parts kinds etcd_terms
        chosen_platform silences silences_unread episodes
    } hiding { server } without { is_recorded pod_generation watch_gap node_summary_cache },
    Reading<T> { value at failure },
    Failure { problem } hiding { detail next_step },
    ApiHealth { first_asked probe throttled_at troubled_at failed_at offline },
    OpenSnapshot { name proven possibly_stale revision as_of kube_system_uid },
    Change { at blind_since what },
    Edit<T> { name before after },
    Moment { at topic severity node } hiding { text },
    Note { at who } hiding { text },
    Silence { id at until who scope ended } hiding { reason },
    SilenceScope { finding covers } hiding { summary },
    Covered { code parts subjects critical affected },
    Episode { finding from until end },
    Acceptance { code subject } hiding { reason },
    Finding { id code severity subject caused_by inferred since } hiding { summary evidence fix accepted }
        without { introduced patches actions fix_parts precaution other_subjects parts database affects log file line },

    Node {
        name labels calico_labels ipv4 ipv6 as_number cluster_id only_vxlan_tunnel ready taints kubelet runtime
        runtime_socket cloud cordoned packages health platform
    },
    NodeHealth { created unready pressure system kernel } unless Self::default,
    Unready { is_unknown since } hiding { message },
    ContainerFault { container restarts is_ready waiting exit } hiding { waiting_message },
    Exit { code reason started at },
    LastChange { at by },
    NodeInCloud { provider_id internal_ip pod_cidr uninitialized leaving group_prefix },
    KeptObject { key } hiding { fields },
    Taint { key value effect },
    Pod { name namespace uid node containers running unready_since restarts app calico_backend started fault api_address service_ranges platform } hiding { etcd_urls },
    PodQuery { role namespace selector },

    BgpPeer {
        name node node_selector peer_selector workload_selector peer_ip peer_port as_number local_as_number allows_own_as
        manual_reverse has_filters source
    },
    BgpConfig { name mesh as_number listen_port program_cluster_routes announces_services },
    IpPool { name family cidr block_size node_selector namespace_selector disabled vxlan ipip exported for_workloads manual source },
    Provenance { api_version file },
    NodeStatus { name node updated refreshing families sessions },
    CalicoSettings { name backend etcd_datastore version felix_routes uses_v3_crds },
    CalicoStore { nodes peers configs pools parts others },
    BirdSample { router_id families sessions },
    Session { peer state since imported exported holding_routes is_brief } hiding { last_error },

    Inventory { objects unread thorough deprecated_calls mentions left_out rendered },
    Object { id labels dependencies written_as owner controller node idle immutable network makes_host_endpoints features detail places doubt },
    ObjectRef { api_version kind plural namespace name file },
    Dependency { field selects effect terms placement is_in_text implied_fix doubt },
    Term { pointer syntax raw },
    Placement { pointer tolerations node_name },
    Toleration { key value effect },
    DeprecatedCall { api_version resource removed_in },
    Mention { label object pointer },
    Vitals { dns webhooks fail_open failed_calls slow_writes last_failed_list marks unread },
    Backend { service exists ready unready nodes ready_nodes dead_since udp_port back_since },
    Webhook { subject name index covers_nodes covers_pods backend covers_leases timeout_seconds ca_expired changed selects_no_namespace },
    FailedCall { webhook at unanswered bad_certificate no_tunnel },
    Mark { kind object_kind name made in_force } hiding { original },

    EtcdRound { origin endpoints client_certificate_expires },
    EndpointReport { url status read is_slow members certificate_expires quota kube_system_uid },
    MemberStatus { cluster_id member_id leader leaderless version term index applied_index size size_in_use learner alarms },
    Member { id name client_urls learner },
    Fallback { url unconfirmed },
    EtcdMemory { members answered_at revision rewind },
    Rewind { from to noticed },

    KubeDb { wanted databases requests types clusters stateful_sets awaits_stateful_sets },
    Database { key uid phase halted paused_since tls_secret auth_secret } without { pods },
    OpsRequest { key uid database kind phase created step_seconds only_if_ready conditions },
    OpsCondition { step about holds at } hiding { message },
    MemberPod { name uid running ready terminating },
    HostedRound { round pods },
    HostedEtcd { reading memory lapses },
    Lapse { request at what },

    LogLine { time origin level marker shape } hiding { text },
    LogOrigin { source place container },
    ContainerRef { namespace pod name },
}

choice! {
    Event {
        Pointed { context server ca_fingerprint } NoCluster(why) Files { name notes } Snapshot(it) Fallback = "Detour" (it)
        FallbackEnded = "DetourEnded"
        HostWanted(host) Host(host it) Accepted(it) Inventory(it) Vitals(it) CalicoStore(it) Probe(it) Throttled Version(it)
        KubeSystemUid(it) Nodes(it) BgpPeers(it) BgpConfigs(it) IpPools(it) NodeStatuses(it) CalicoSettings(it)
        PodsWanted(query) Pods(query it) Bird(id it) BirdUnchanged(id) ExecDisabled SessionsRemoved { node at } Etcd(it) EtcdRecalled(it)
        UidRecalled(it) KubeDbWanted Databases(it) OpsRequests(it) OpsTypes(it) HostedEtcd(key it) HostedPods(key it)
        HostedEtcdDropped(key) BalancersWanted Exposure(it) Cloud(it) RouteWanted(it) Route { name reading asked }
        ReadOnly(why) Journal(it) Run(it) LogSource(name it) LogSourceDropped(name) ChosenLogsDropped Notes(it) Guide(it)
        Remark(it) JournalUnread(why) CalicoPart(part it) KindWanted(source) Kind(source it) PlatformChosen(id)
        EtcdStatefulSets(it) Silences(it) Episodes(it)
    },
    Update<T> { Listed(all) Put(it) Deleted(name) Resumed Failed(why) },
    Changed { Node(edit) BgpPeer(edit) BgpConfig(edit) Version { from to } },
    Problem {
        NotConfigured NotInstalled Forbidden Unauthorized Refused Unreachable TimedOut Throttled Tls Unreadable NoData
    },
    Severity { Critical Warning Info },
    EpisodeEnd { Cleared Unseen Unwatched Worsened },
    Family { V4 V6 },
    CalicoPart { DaemonSet ClusterInformation FelixConfiguration },
    Packages { Apt Dnf },
    PodRole { Chosen ControlPlane Calico },
    BirdId { Pod { node family } Host { host family } Socket(path) },
    Syntax {
        Calico Kubernetes LabelMap LabelSelector LabelSelectors NodeSelector NodeSelectorTerm TopologyTerms TopologyKey
    },
    Selects { Nodes HostEndpoints Namespaces Pods },
    Effect { Peering Pool Announce Policy Daemon Schedule Storage Pod Config Preference },
    Feature {
        Flag { program name value } Gate { program name is_on } AdmissionPlugin(name) ConfigApi(api)
        ScaleTarget { api_version kind name } Released { api_version kind name } Contained { api_version kind name }
        VolumePlugin(name) DnsPlugin(name)
    },
    Detail {
        Pods { replicas labels image } Budget { min_available max_unavailable expected } Autoscaler { min_replicas }
        StrictAffinity
    },
    MarkKind { Bypassed Paused Held },
    Lapsed { MembersDown(pods) LeaderDeleted { pod still_led } },
    Level { Debug Info Warning Error },
    LogSourceState { Opening Following Finished Failed(why) },
}

impl Wire for Fields {
    fn write(&self, out: &mut Out) {
        self.to_json().write(out);
    }

    fn read(value: &Value) -> Option<Self> {
        Some(Self::from_json(&Value::read(value)?))
    }
}

impl Wire for Code {
    fn write(&self, out: &mut Out) {
        self.as_str().write(out);
    }

    fn read(value: &Value) -> Option<Self> {
        Wire::read(value).map(Self::declare)
    }
}

/// In the journal's own spelling.
fn write_as_in_the_journal(value: &impl Serialize, out: &mut Out) {
    let outer = std::mem::replace(&mut out.hides, true);
    serde_json::to_value(value).unwrap_or_default().write(out);
    out.hides = outer;
}

fn read_as_in_the_journal<T: DeserializeOwned>(value: &Value) -> Option<T> {
    serde_json::from_value(Value::read(value)?).ok()
}
