//! Everything a backend can tell the World.

use std::collections::BTreeMap;
use std::time::Duration;

use super::*;

#[derive(Clone, Debug)]
pub enum Update<T> {
    Listed(Vec<T>),
    Put(T),
    Deleted(String),
    /// The watch is connected again and has missed nothing.
    Resumed,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub enum Event {
    Pointed {
        context: String,
        server: String,
        ca_fingerprint: Option<String>,
    },
    NoCluster(Failure),
    /// The objects come from files, which may hold only part of a cluster. `notes` are what was left out of them.
    Files {
        name: String,
        notes: Vec<String>,
    },
    Snapshot(OpenSnapshot),
    Fallback(Result<Fallback, Failure>),
    FallbackEnded,
    HostWanted(String),
    Host(String, Result<HostFacts, Failure>),
    Accepted(Vec<Acceptance>),
    PlatformChosen(&'static str),
    Inventory(Result<Inventory, Failure>),
    Vitals(Vitals),
    CalicoStore(Result<CalicoStore, Failure>),
    Probe(Result<Duration, Failure>),
    Throttled,
    Version(String),
    KubeSystemUid(String),
    Nodes(Update<Node>),
    BgpPeers(Update<BgpPeer>),
    BgpConfigs(Update<BgpConfig>),
    IpPools(Update<IpPool>),
    NodeStatuses(Update<NodeStatus>),
    CalicoSettings(Update<CalicoSettings>),
    CalicoPart(CalicoPart, Update<CalicoSettings>),
    /// By its name in `World::kinds`.
    KindWanted(String),
    Kind(String, Update<KeptObject>),
    PodsWanted(PodQuery),
    Pods(PodQuery, Update<Pod>),
    Bird(BirdId, Result<BirdSample, Failure>),
    /// It says what it said before, which a recording need not hold again.
    BirdUnchanged(BirdId),
    ExecDisabled,
    /// When a node's earlier logs say that BIRD's sessions were taken away, if they do.
    SessionsRemoved {
        node: String,
        at: Option<Time>,
    },
    Etcd(Result<EtcdRound, Failure>),
    EtcdRecalled(BTreeMap<u64, EtcdMemory>),
    UidRecalled(Option<String>),
    KubeDbWanted,
    Databases(Update<Database>),
    OpsRequests(Update<OpsRequest>),
    /// `None` when the first list is asked for.
    EtcdStatefulSets(Option<Vec<Database>>),
    OpsTypes(Option<Vec<String>>),
    /// By the database's key.
    HostedEtcd(String, Result<HostedRound, Failure>),
    HostedPods(String, Vec<MemberPod>),
    HostedEtcdDropped(String),
    BalancersWanted,
    Exposure(Result<Exposure, Failure>),
    Cloud(Result<Cloud, Failure>),
    RouteWanted(Route),
    Route {
        name: String,
        reading: EdgeReading,
        asked: Time,
    },
    /// Why nothing may be written, or `None` if actions are on.
    ReadOnly(Option<String>),
    Journal(Vec<RunRecord>),
    JournalUnread(Option<Failure>),
    Run(Progress),
    LogSource(String, LogSourceState),
    LogSourceDropped(String),
    ChosenLogsDropped,
    Notes(Vec<Note>),
    /// This cluster's, with those that ended lately.
    Silences(Result<Vec<Silence>, Failure>),
    /// Those that are new or have changed.
    Episodes(Vec<Episode>),
    Guide(Option<Guide>),
    Remark(Moment),
}

impl CalicoStore {
    pub fn listed(&self, part: CalicoPart) -> Event {
        let own = self.parts.iter().filter(|(of, _)| *of == part);
        Event::CalicoPart(part, Update::Listed(own.map(|(_, settings)| settings.clone()).collect()))
    }
}

impl Event {
    pub fn is_failed_update(&self) -> bool {
        use Update::Failed;
        matches!(
            self,
            Self::Nodes(Failed(_))
                | Self::BgpPeers(Failed(_))
                | Self::BgpConfigs(Failed(_))
                | Self::IpPools(Failed(_))
                | Self::NodeStatuses(Failed(_))
                | Self::CalicoSettings(Failed(_))
                | Self::CalicoPart(_, Failed(_))
                | Self::Pods(_, Failed(_))
                | Self::Kind(_, Failed(_))
                | Self::Databases(Failed(_))
                | Self::OpsRequests(Failed(_))
        )
    }

    /// Of a kind that is read from etcd while the API server is down.
    pub fn can_come_from_etcd(&self) -> bool {
        match self {
            Self::Pods(query, _) => query.role != PodRole::Chosen,
            Self::Nodes(_) | Self::BgpPeers(_) | Self::BgpConfigs(_) | Self::IpPools(_) | Self::CalicoSettings(_) => {
                true
            }
            _ => matches!(self, Self::CalicoPart(..) | Self::Databases(_) | Self::OpsRequests(_)),
        }
    }
}

/// What is not a failure waits for Calico's DaemonSet, which a dead API server never shows.
#[test]
fn each_of_calicos_watches_can_fail_at_once() {
    let why = || crate::fixtures::failure(super::Problem::Refused);
    let events = [
        Event::BgpPeers(Update::Failed(why())),
        Event::BgpConfigs(Update::Failed(why())),
        Event::IpPools(Update::Failed(why())),
        Event::NodeStatuses(Update::Failed(why())),
        Event::CalicoSettings(Update::Failed(why())),
    ];
    assert_eq!(events.map(|event| event.is_failed_update()), [true; 5]);
}
