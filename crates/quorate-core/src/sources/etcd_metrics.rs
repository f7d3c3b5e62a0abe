use super::prelude::*;

pub static ETCD_METRICS: Source = Source {
    name: "etcd-metrics",
    reads: "Each etcd member's `/metrics`, again if it has had slow syncs. Every 5 min, and after a slow read or an election.",
    polls: Some("etcd's metrics"),
    may_be_hidden: true,
    ..Source::DEFAULT
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemberMetrics {
    pub url: String,
    pub started: Option<Time>,
    /// Since it started.
    pub leader_changes: usize,
    /// The mean seconds of its latest syncs to the write-ahead log, if most of them were slow.
    pub slow_sync_seconds: Option<f64>,
}

impl Kept for MemberMetrics {
    const SOURCE: &'static Source = &ETCD_METRICS;
}

impl MemberMetrics {
    /// More than restarts of the other members would explain, and at least one in so many seconds.
    pub fn changes_leader_every(&self, seconds: f64, now: Time) -> bool {
        self.leader_changes >= 4
            && self.started.is_some_and(|at| seconds_between(at, now) < seconds * self.leader_changes as f64)
    }
}
