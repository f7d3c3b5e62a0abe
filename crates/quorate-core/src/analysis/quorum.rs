//! etcd's health. Only evidence moves quorum away from unknown: a false "lost" gets a healthy cluster restored.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::{
    EndpointReport, EtcdMemory, EtcdRound, Failure, HostedEtcd, Member, MemberStatus, Offer, Problem, Rewind, Time,
    World,
};

pub const DEFAULT_QUOTA: u64 = 2 << 30;

/// Whether an etcd cluster can take writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Quorum {
    /// A member has served a linearizable read.
    Held,
    /// There is evidence that it cannot.
    Lost,
    /// Too few members could be asked.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemberState {
    /// It served a linearizable read, so it is caught up and part of a quorum.
    Serving,
    Learning,
    NoLeader,
    /// It reports its status but served no read.
    NotServing,
    /// Its advertised URL refuses connections.
    Down,
    /// We could not ask it, which says nothing about it.
    Unseen,
}

#[derive(Clone, Debug)]
pub struct EtcdMember {
    pub name: String,
    /// `None` for an endpoint that no known member accounts for.
    pub id: Option<u64>,
    pub url: Option<String>,
    pub state: MemberState,
    pub learner: bool,
    pub leads: bool,
    pub lag: Option<u64>,
    pub status: Option<MemberStatus>,
    pub failure: Option<Failure>,
    pub quota: Option<u64>,
    pub certificate_expires: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct EtcdCluster {
    pub name: String,
    /// The key of its KubeDB database; `None` for the control plane's.
    pub database: Option<String>,
    pub id: Option<u64>,
    pub quorum: Quorum,
    pub voters: usize,
    pub confirmed: usize,
    /// Without a member list, only those that answer are counted, which would flatter every sum.
    pub roster_known: bool,
    pub can_lose: Option<usize>,
    pub revision: Option<i64>,
    pub members: Vec<EtcdMember>,
    /// Members share its ID but serve reads under different leaders and member lists.
    pub diverged: bool,
    pub rewind: Option<Rewind>,
    pub kube_system_uid: Option<String>,
}

/// The voters that a quorum takes.
pub fn needed(voters: usize) -> usize {
    voters / 2 + 1
}

impl Quorum {
    pub fn word(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Lost => "lost",
            Self::Unknown => "unknown",
        }
    }
}

impl EtcdMember {
    pub fn is_well(&self) -> bool {
        matches!(self.state, MemberState::Serving | MemberState::Learning)
    }

    /// It is certainly no part of a quorum. One that merely has no leader may be holding an election.
    pub fn is_out(&self) -> bool {
        let outlasted_an_election = self.status.as_ref().is_some_and(|status| status.leaderless);
        self.state == MemberState::Down || (self.state == MemberState::NoLeader && outlasted_an_election)
    }

    pub fn state_word(&self) -> &'static str {
        match self.state {
            MemberState::Serving if self.leads => "leader",
            MemberState::Serving => "follower",
            MemberState::Learning => "learner",
            MemberState::NoLeader => "no leader",
            MemberState::NotServing => "not serving",
            MemberState::Down => "down",
            MemberState::Unseen => self.failure.as_ref().map_or("unseen", |failure| failure.problem.label()),
        }
    }
}

impl EtcdCluster {
    /// `etcd`, or `etcd data/kv`.
    pub fn title(&self) -> String {
        self.database.as_ref().map_or("etcd".into(), |key| format!("etcd {key}"))
    }

    /// An `etcd` action on this cluster.
    pub fn offer(&self, title: String, words: &[&str]) -> Offer {
        Offer::new(title, ["etcd"].iter().chain(words).copied().chain(self.database.as_deref()))
    }

    pub fn leader(&self) -> Option<&EtcdMember> {
        self.members.iter().find(|member| member.leads)
    }

    pub fn alarms(&self) -> BTreeSet<&str> {
        self.members.iter().flat_map(|m| &m.status).flat_map(|status| &status.alarms).map(String::as_str).collect()
    }

    /// `quorum held 3/3, can lose 1`.
    pub fn standing(&self) -> String {
        match (self.can_lose, self.quorum) {
            (Some(spare), _) => format!("quorum held {}/{}, can lose {spare}", self.confirmed, self.voters),
            (None, Quorum::Held) => "quorum held, but no member has given the member list".into(),
            (None, quorum) => format!("quorum {}", quorum.word()),
        }
    }
}

pub fn clusters(world: &World) -> Vec<EtcdCluster> {
    let round = world.etcd.value.as_deref().filter(|_| world.etcd.failure.is_none());
    round.map(|round| of_round(round, &world.etcd_memory)).unwrap_or_default()
}

/// KubeDB's clusters, each under its database's key. They are seen through the API server, and only while it answers.
pub fn hosted(world: &World, now: Time) -> Vec<EtcdCluster> {
    let named = |(key, etcd): (&String, &HostedEtcd)| {
        let seen = etcd.reading.value.as_deref().filter(|seen| etcd.reading.failure.is_none() && !seen.pods.is_empty());
        let mut clusters = seen.map(|seen| of_round(&seen.round, &etcd.memory)).unwrap_or_default();
        for cluster in &mut clusters {
            (cluster.name, cluster.database) = (cluster.name.replacen("etcd", key, 1), Some(key.clone()));
        }
        clusters
    };
    world.kubedb.clusters.iter().filter(|_| world.api.freshness(now).is_current()).flat_map(named).collect()
}

/// More than one means a split.
pub fn of_round(round: &EtcdRound, memories: &BTreeMap<u64, EtcdMemory>) -> Vec<EtcdCluster> {
    let answering: BTreeSet<_> =
        round.endpoints.iter().flat_map(|r| &r.status).map(|status| status.cluster_id).collect();
    let silent_at = |memory: &EtcdMemory| {
        round.endpoints.iter().any(|report| report.status.is_err() && memory.answered_at.contains_key(&report.url))
    };
    let known = memories.iter().filter(|(id, memory)| answering.contains(*id) || silent_at(memory));
    let mut clusters: Vec<_> = known.map(|(id, memory)| cluster(Some(*id), memory, round)).collect();
    if clusters.is_empty() {
        clusters.push(cluster(None, &EtcdMemory::default(), round));
    }
    clusters.sort_by_key(|cluster| std::cmp::Reverse(cluster.voters));

    let accounted_for = |url: &String| {
        let lists = |memory: &EtcdMemory| memory.members.iter().any(|member| member.client_urls.contains(url));
        memories.values().any(|memory| memory.answered_at.contains_key(url) || lists(memory))
    };
    let strays = round.endpoints.iter().filter(|report| report.status.is_err() && !accounted_for(&report.url));
    for (i, cluster) in clusters.iter_mut().enumerate().skip(1) {
        cluster.name = format!("etcd-{}", i + 1);
    }
    if let Some(first) = clusters.first_mut() {
        first.members.extend(strays.map(|report| unseen(report.url.clone(), None, Some(report))));
    }
    clusters
}

fn cluster(id: Option<u64>, memory: &EtcdMemory, round: &EtcdRound) -> EtcdCluster {
    let answers: Vec<_> = round
        .endpoints
        .iter()
        .filter_map(|report| Some((report, report.status.as_ref().ok().filter(|s| Some(s.cluster_id) == id)?)))
        .collect();
    let serving: Vec<_> = answers.iter().filter(|(report, _)| report.read.is_ok()).collect();

    // A member that answers is a member, even when no member list could be had.
    let mut roster = memory.members.clone();
    for (_, status) in &answers {
        if roster.iter().all(|member| member.id != status.member_id) {
            roster.push(Member { id: status.member_id, learner: status.learner, ..Member::default() });
        }
    }
    let mut members: Vec<_> = roster.iter().map(|member| member_health(member, memory, &answers, round)).collect();
    members.sort_by(|a, b| a.name.cmp(&b.name));

    // A cut-off leader goes on claiming the title, so only a member that served a read is believed.
    let leader = serving.iter().max_by_key(|(_, status)| status.term).and_then(|(_, status)| status.leader);
    let head = answers.iter().map(|(_, status)| status.index).max().unwrap_or(0);
    for member in &mut members {
        member.leads = leader.is_some() && member.id == leader;
        member.lag = member.status.as_ref().map(|status| head.saturating_sub(status.applied_index));
    }

    let voting = || members.iter().filter(|member| !member.learner);
    let voters = voting().count();
    let (needed, confirmed) = (needed(voters), voting().filter(|member| member.state == MemberState::Serving).count());
    let roster_known = !memory.members.is_empty();
    let quorum = if !serving.is_empty() {
        Quorum::Held
    } else if roster_known && voting().filter(|member| member.is_out()).count() >= needed {
        Quorum::Lost
    } else {
        Quorum::Unknown
    };
    let ids =
        |report: &EndpointReport| report.members.as_ref().map(|all| all.iter().map(|m| m.id).collect::<BTreeSet<_>>());
    EtcdCluster {
        name: "etcd".into(),
        database: None,
        id,
        quorum,
        voters,
        confirmed,
        roster_known,
        can_lose: (quorum == Quorum::Held && roster_known).then_some(confirmed.saturating_sub(needed)),
        revision: serving.iter().filter_map(|(report, _)| report.read.as_ref().ok().copied()).max(),
        diverged: serving.windows(2).any(|pair| {
            pair[0].1.leader != pair[1].1.leader && ids(pair[0].0).zip(ids(pair[1].0)).is_some_and(|(a, b)| a != b)
        }),
        rewind: memory.rewind,
        kube_system_uid: answers.iter().find_map(|(report, _)| report.kube_system_uid.clone()),
        members,
    }
}

fn member_health(
    member: &Member,
    memory: &EtcdMemory,
    answers: &[(&EndpointReport, &MemberStatus)],
    round: &EtcdRound,
) -> EtcdMember {
    let name = if member.name.is_empty() { format!("{:x}", member.id) } else { member.name.clone() };
    let own = answers.iter().filter(|(_, status)| status.member_id == member.id);
    if let Some((report, status)) = own.max_by_key(|(report, _)| report.read.is_ok()) {
        let state = match report.read {
            _ if status.learner => MemberState::Learning,
            Ok(_) => MemberState::Serving,
            Err(_) if status.leader.is_none() => MemberState::NoLeader,
            Err(_) => MemberState::NotServing,
        };
        return EtcdMember {
            state,
            learner: status.learner,
            status: Some((*status).clone()),
            failure: report.read.clone().err().filter(|_| !status.learner),
            quota: report.quota,
            certificate_expires: report.certificate_expires,
            ..unseen(name, Some(member), Some(report))
        };
    }
    // A URL that several members advertise, or a tunnel of ours, says nothing about this one when it refuses.
    let advertised = |url: &String| {
        member.client_urls.contains(url) && memory.members.iter().filter(|m| m.client_urls.contains(url)).count() == 1
    };
    let is_its_url = |url: &String| advertised(url) || memory.answered_at.get(url) == Some(&member.id);
    let failed: Vec<_> = round.endpoints.iter().filter(|it| it.status.is_err() && is_its_url(&it.url)).collect();
    let refuses = |report: &&EndpointReport| report.status.as_ref().is_err_and(|f| f.problem == Problem::Refused);
    let down = failed.iter().all(refuses) && failed.iter().any(|report| advertised(&report.url));
    let telling = failed.iter().find(|report| !refuses(report)).or(failed.first()).copied();
    let state = if down { MemberState::Down } else { MemberState::Unseen };
    EtcdMember { state, ..unseen(name, Some(member), telling) }
}

fn unseen(name: String, member: Option<&Member>, report: Option<&EndpointReport>) -> EtcdMember {
    EtcdMember {
        name,
        id: member.map(|member| member.id),
        url: report.map(|report| report.url.clone()).or_else(|| member?.client_urls.first().cloned()),
        state: MemberState::Unseen,
        learner: member.is_some_and(|member| member.learner),
        leads: false,
        lag: None,
        status: None,
        failure: report.and_then(|report| report.status.clone().err()),
        quota: None,
        certificate_expires: None,
    }
}
