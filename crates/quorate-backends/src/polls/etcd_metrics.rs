//! What etcd's own counters say about its disks and its elections.

use std::time::Duration;

use futures::future::join_all;
use quorate_core::analysis::Facts;
use quorate_core::model::{Failure, Problem, Time, World, seconds_between};
use quorate_core::sources::etcd_metrics::MemberMetrics;
use tokio::time::{Instant, sleep};

use super::metrics::Metrics;
use super::{Access, Answers, Load, Poll, seconds};
use crate::etcd::{self, Address, Credentials};

const SYNCS: &str = "etcd_disk_wal_fsync_duration_seconds_count";
const SYNC_SECONDS: &str = "etcd_disk_wal_fsync_duration_seconds_sum";
const SYNC_BUCKETS: &str = "etcd_disk_wal_fsync_duration_seconds_bucket";
const LEADER_CHANGES: &str = "etcd_server_leader_changes_seen_total";
const QUICK_BUCKET: &str = "0.032";
const SLOW_SECONDS: f64 = 0.04;
/// They are a second apart. A spike is over by then.
const MIN_LOOKS: u32 = 3;
/// A quiet cluster takes longer to sync three times.
const MAX_LOOKS: u32 = 8;
/// How long a command waits to see an election, where the counters say that there are many.
const AWAIT_ELECTION: Duration = seconds(7);

#[derive(Default)]
pub struct EtcdMetrics {
    first_read: Option<Instant>,
    /// The reads after a slow read of ours that found the disks quick.
    false_leads: u32,
}

fn has_slow_read(world: &World) -> bool {
    world.etcd.value.iter().flat_map(|round| &round.endpoints).any(|report| report.is_slow)
}

fn slow_syncs(metrics: &Metrics) -> f64 {
    metrics.sum(SYNCS, |_| true) - metrics.sum(SYNC_BUCKETS, |it| it.label("le") == QUICK_BUCKET)
}

async fn member(url: &str, credentials: &Credentials) -> Option<MemberMetrics> {
    let address = Address::parse(url, true).ok()?;
    let sample = async || {
        Some(Metrics::parse(
            &etcd::metrics_page(&address, credentials).await?,
            &[SYNCS, SYNC_SECONDS, SYNC_BUCKETS, LEADER_CHANGES],
        ))
    };
    let (first, mut slow_sync_seconds) = (sample().await?, None);
    for look in (1..=MAX_LOOKS).filter(|_| slow_syncs(&first) >= 3.0) {
        sleep(seconds(1)).await;
        let rise = sample().await?.since(&first)?;
        let (syncs, spent) = (rise.sum(SYNCS, |_| true), rise.sum(SYNC_SECONDS, |_| true));
        let is_slow = slow_syncs(&rise) * 2.0 > syncs && spent >= syncs * SLOW_SECONDS;
        slow_sync_seconds =
            (is_slow && (syncs >= 3.0 || spent >= 1.0)).then(|| (spent / syncs * 100.0).round() / 100.0);
        let needs_more_syncs = is_slow && slow_sync_seconds.is_none();
        if (!is_slow && syncs > 0.0) || (look >= MIN_LOOKS && !needs_more_syncs) {
            break;
        }
    }
    let leader_changes = first.sum(LEADER_CHANGES, |_| true) as usize;
    Some(MemberMetrics { url: url.into(), started: first.started(), leader_changes, slow_sync_seconds })
}

impl Poll for EtcdMetrics {
    type Answer = MemberMetrics;
    /// The members' URLs, and the term.
    type Question = (Vec<String>, Option<u64>);
    const LOAD: Load = Load::None;

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        let members = || facts.etcd.iter().flat_map(|cluster| &cluster.members);
        let urls = members().filter_map(|member| member.url.clone()).collect();
        members()
            .any(|member| member.status.is_some())
            .then(|| (urls, facts.world.etcd_terms.last().map(|(term, _)| *term)))
    }

    fn pause(&self, facts: &Facts, _: Duration) -> Duration {
        match facts.world.all::<MemberMetrics>().any(|it| it.slow_sync_seconds.is_some()) {
            true => seconds(15),
            false if has_slow_read(facts.world) => seconds(1 << self.false_leads.min(8)),
            false => seconds(300),
        }
    }

    fn is_undecided(&self, facts: &Facts) -> bool {
        let are_many = facts.world.all::<MemberMetrics>().any(|it| it.changes_leader_every(600.0, facts.now));
        let has_just_started =
            |it: &MemberMetrics| it.started.is_some_and(|at| seconds_between(at, Time::now()) < 10.0);
        let seen = facts.world.etcd_terms.len().saturating_sub(1) as u32;
        are_many
            && seen < 2
            && !facts.world.all().any(has_just_started)
            && self.first_read.is_some_and(|at| at.elapsed() < AWAIT_ELECTION * (seen + 1))
    }

    async fn read(&mut self, access: &Access, world: &World, (urls, _): &Self::Question) -> Answers<Self> {
        let credentials = access.etcd.as_ref().map_err(Failure::clone)?;
        self.first_read.get_or_insert_with(Instant::now);
        let answers = |url: &&String| {
            world.etcd.value.iter().flat_map(|it| &it.endpoints).any(|it| it.url == **url && it.status.is_ok())
        };
        let mut members: Vec<_> = join_all(urls.iter().filter(answers).map(|url| member(url, credentials)))
            .await
            .into_iter()
            .flatten()
            .collect();
        // One that hangs just now still has the counters that it had.
        let earlier = world
            .all::<MemberMetrics>()
            .filter(|it| urls.contains(&it.url) && members.iter().all(|own| own.url != it.url));
        members.extend(earlier.map(|it| MemberMetrics { slow_sync_seconds: None, ..it.clone() }).collect::<Vec<_>>());
        let is_slow = members.iter().any(|it| it.slow_sync_seconds.is_some());
        self.false_leads = if is_slow || !has_slow_read(world) { 0 } else { self.false_leads + 1 };
        match members.is_empty() {
            true => Err(Failure::new(
                Problem::NotConfigured,
                "no member serves /metrics on its client port",
                "Check etcd's disks by other means.",
            )),
            false => Ok(members),
        }
    }
}
