//! What etcd's endpoints answered in one round of questions.

use std::collections::BTreeMap;

use super::{Failure, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EtcdRound {
    /// Where the endpoints came from.
    pub origin: String,
    pub endpoints: Vec<EndpointReport>,
    pub client_certificate_expires: Option<Time>,
}

impl EtcdRound {
    /// Every member serves as it did then. Only its counters and its size may differ.
    pub fn is_as_healthy_as(&self, earlier: &Self) -> bool {
        let gist = |report: &EndpointReport| {
            let status = report.status.as_ref().ok().filter(|it| it.alarms.is_empty() && !report.is_slow)?;
            let status = MemberStatus { index: 0, applied_index: 0, size: 0, size_in_use: 0, ..status.clone() };
            Some(EndpointReport { status: Ok(status), read: Ok(0), ..report.clone() })
        };
        let goes_on = |(now, then): (&EndpointReport, &EndpointReport)| {
            matches!((&now.read, &then.read), (Ok(now), Ok(then)) if now >= then)
                && gist(now).is_some_and(|it| Some(it) == gist(then))
        };
        self.endpoints.len() == earlier.endpoints.len() && self.endpoints.iter().zip(&earlier.endpoints).all(goes_on)
    }

    /// The newest term that has a leader, and that leader.
    pub(super) fn reign(&self) -> Option<(u64, u64)> {
        self.answers().filter_map(|(_, status)| Some((status.term, status.leader?))).max()
    }

    /// The endpoints that gave their status.
    pub(super) fn answers(&self) -> impl Iterator<Item = (&EndpointReport, &MemberStatus)> {
        self.endpoints.iter().filter_map(|report| Some((report, report.status.as_ref().ok()?)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EndpointReport {
    pub url: String,
    pub status: Result<MemberStatus, Failure>,
    /// The revision that a linearizable read returned.
    pub read: Result<i64, Failure>,
    /// The read took 100 ms longer than the status, as when it has to wait for a disk.
    pub is_slow: bool,
    pub members: Option<Vec<Member>>,
    pub certificate_expires: Option<Time>,
    pub quota: Option<u64>,
    /// The UID of the kube-system namespace stored there.
    pub kube_system_uid: Option<String>,
}

impl EndpointReport {
    pub fn failed(url: String, failure: Failure) -> Self {
        let (status, read) = (Err(failure.clone()), Err(failure));
        Self {
            url,
            status,
            read,
            is_slow: false,
            members: None,
            certificate_expires: None,
            quota: None,
            kube_system_uid: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberStatus {
    pub cluster_id: u64,
    pub member_id: u64,
    pub leader: Option<u64>,
    /// It had no leader both before and after a read that it gave up itself. An election is over sooner than that.
    pub leaderless: bool,
    pub version: String,
    pub term: u64,
    pub index: u64,
    pub applied_index: u64,
    pub size: u64,
    pub size_in_use: u64,
    pub learner: bool,
    pub alarms: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub id: u64,
    /// Empty until the member has started once.
    pub name: String,
    pub client_urls: Vec<String>,
    pub learner: bool,
}

/// The member that objects are read from while the API server is down.
#[derive(Clone, Debug, PartialEq)]
pub struct Fallback {
    pub url: String,
    /// There is a kubeconfig, and nothing shows that this etcd belongs to its cluster.
    pub unconfirmed: bool,
}

/// What is known of one etcd cluster from earlier rounds and earlier runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EtcdMemory {
    pub members: Vec<Member>,
    /// Which member last answered at which URL.
    pub answered_at: BTreeMap<String, u64>,
    pub revision: i64,
    pub rewind: Option<Rewind>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rewind {
    pub from: i64,
    pub to: i64,
    pub noticed: Time,
}

/// Brings the memory of each cluster, by cluster ID, up to date with a round.
pub fn remember_round(memories: &mut BTreeMap<u64, EtcdMemory>, round: &EtcdRound, at: Time) {
    // A restore gives the cluster a new ID, so the revision to compare with follows the URL.
    let mut revisions: BTreeMap<u64, (i64, i64)> = BTreeMap::new();
    for (report, status) in round.answers() {
        let Ok(revision) = report.read else { continue };
        let earlier = memories
            .iter()
            .filter(|(id, memory)| **id == status.cluster_id || memory.answered_at.contains_key(&report.url))
            .filter(|(id, _)| **id == status.cluster_id || !round.answers().any(|(_, other)| other.cluster_id == **id))
            .map(|(_, memory)| memory.revision)
            .max();
        let (before, now) = revisions.entry(status.cluster_id).or_default();
        *before = earlier.unwrap_or(0).max(*before);
        *now = revision.max(*now);
    }
    for (id, (before, now)) in revisions {
        let memory = memories.entry(id).or_default();
        if now < before {
            memory.rewind = Some(Rewind { from: before, to: now, noticed: at });
        }
        memory.revision = now;
    }
    // The member furthest along has the newest member list, so it goes last.
    let mut ordered: Vec<_> = round.answers().collect();
    ordered.sort_by_key(|(_, status)| status.applied_index);
    for (report, status) in ordered {
        for (id, memory) in memories.iter_mut() {
            let was_here = memory.answered_at.remove(&report.url).is_some();
            if was_here && *id != status.cluster_id && memory.answered_at.is_empty() {
                memory.members.clear();
                memory.revision = 0;
            }
        }
        let memory = memories.entry(status.cluster_id).or_default();
        memory.answered_at.insert(report.url.clone(), status.member_id);
        if let Some(members) = &report.members {
            memory.members.clone_from(members);
        }
    }
    // A silent URL that a live cluster lists is that one's now, as after a restore that we did not see.
    let listed = round.answers().flat_map(|(report, _)| report.members.iter().flatten()).flat_map(|it| &it.client_urls);
    for url in listed {
        let silent = memories.iter_mut().filter(|(id, _)| round.answers().all(|(_, status)| status.cluster_id != **id));
        silent.for_each(|(_, memory)| memory.answered_at.retain(|known, _| known != url));
    }
    memories.retain(|_, memory| !memory.answered_at.is_empty());
}

pub const NOSPACE: &str = "NOSPACE";
pub const CORRUPT: &str = "CORRUPT";

/// A cluster's or a member's ID, as etcdctl and the journal spell it.
pub fn hex_id(id: u64) -> String {
    format!("{id:x}")
}
