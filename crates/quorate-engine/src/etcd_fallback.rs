//! Reads the objects from etcd while the API server is down, and switches back when it recovers.

use std::time::Duration;

use quorate_backends::etcd::objects::Reader;
use quorate_backends::etcd::{Address, Credentials};
use quorate_backends::registry::{Feed, Store};
use quorate_core::model::{EndpointReport, Event, Failure, Fallback, Problem, Time, World};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::world_store::WorldStore;

const PROBE_EVERY: Duration = Duration::from_millis(1_500);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const RETRY_ABSENT_AFTER: Duration = Duration::from_secs(30);

/// What has to reach the World together, so that no view shows half of it.
pub type EventBatch = Vec<Event>;

pub struct EtcdFallback {
    credentials: Credentials,
    feeds: Vec<Feed>,
    store: watch::Sender<Option<Store>>,
    following: Option<Following>,
    /// The member that failed last, and when to try again.
    failed: Option<(String, Instant)>,
}

struct Following {
    url: String,
    news: mpsc::Receiver<EventBatch>,
    _task: JoinSet<()>,
}

/// What the kubeconfig's cluster is known by.
struct Expected {
    kube_system_uid: Option<String>,
    ca_fingerprint: Option<String>,
    has_kubeconfig: bool,
    knows_version: bool,
}

pub fn api_is_down(world: &World) -> bool {
    world.api.freshness(Time::now()).failure().is_some()
}

impl EtcdFallback {
    pub fn new(credentials: Credentials, feeds: Vec<Feed>, store: watch::Sender<Option<Store>>) -> Self {
        Self { credentials, feeds, store, following: None, failed: None }
    }

    pub async fn news(&mut self) -> EventBatch {
        let news = match &mut self.following {
            Some(following) => following.news.recv().await,
            None => None,
        };
        let Some(news) = news else { return std::future::pending().await };
        if let Some(Event::Fallback(Err(failure))) = news.first() {
            let wait = if failure.problem.is_transient() { RETRY_AFTER } else { RETRY_ABSENT_AFTER };
            self.failed = self.following.take().map(|following| (following.url, Instant::now() + wait));
            self.store.send_replace(None);
        }
        news
    }

    /// Whether a first answer is still to come.
    pub fn is_awaited(&self, world: &World) -> bool {
        api_is_down(world) && world.fallback.is_loading() && (self.following.is_some() || world.etcd.is_loading())
    }

    /// Returns whether the API server has taken over again.
    pub fn reconcile(&mut self, world: &mut WorldStore) -> bool {
        let now = Time::now();
        if !api_is_down(world) {
            if world.reads_from_etcd() && !world.etcd_is_foreign() && world.api.is_suspect(now) {
                return false;
            }
            let was_in_use = world.fallback.value.is_some();
            (self.following, self.failed) = (None, None);
            self.store.send_replace(None);
            world.apply(Event::FallbackEnded, now);
            return was_in_use;
        }
        let uid = world.kubeconfig_uid().cloned();
        let is_foreign =
            |report: &&EndpointReport| report.kube_system_uid.as_ref().zip(uid.as_ref()).is_some_and(|(a, b)| a != b);
        let reports = world.etcd.value.iter().flat_map(|round| &round.endpoints);
        let rank = |report: &&EndpointReport| {
            let is_kept = self.following.as_ref().is_some_and(|it| it.url == report.url);
            let failed = self.failed.as_ref().filter(|(url, _)| *url == report.url);
            let has_failed = failed.is_some_and(|(_, again)| again.elapsed() < RETRY_ABSENT_AFTER);
            let applied = report.status.as_ref().map_or(0, |status| status.applied_index);
            // Among those that serve, the one in use stays. Among the others, the furthest along wins.
            let serves = report.read.is_ok();
            (report.kube_system_uid.is_some(), serves, serves && is_kept, !has_failed, applied, is_kept)
        };
        let is_usable = |report: &&EndpointReport| report.status.as_ref().is_ok_and(|status| !status.learner);
        let best = reports.filter(is_usable).filter(|report| !is_foreign(report)).max_by_key(rank);
        let is_due = self.failed.as_ref().is_none_or(|(_, again)| Instant::now() >= *again);
        let is_new = |best: &&EndpointReport| is_due && self.following.as_ref().is_none_or(|it| it.url != best.url);
        if let Some(address) = best.filter(is_new).and_then(|best| Address::parse(&best.url, true).ok()) {
            let expected = Expected {
                kube_system_uid: uid,
                ca_fingerprint: world.ca_fingerprint.clone(),
                has_kubeconfig: world.server.is_some(),
                knows_version: world.api.probe.value.is_some(),
            };
            let ((sender, news), mut task, url) = (mpsc::channel(64), JoinSet::new(), address.url.clone());
            let (credentials, feeds, store) = (self.credentials.clone(), self.feeds.clone(), self.store.clone());
            task.spawn(async move {
                let Err(failure) = follow(&address, &credentials, &feeds, &expected, &store, &sender).await;
                let _ = sender.send(vec![Event::Fallback(Err(failure))]).await;
            });
            self.following = Some(Following { url, news, _task: task });
        }
        false
    }
}

async fn identify(store: &Store, url: &str, expected: &Expected) -> Result<Fallback, Failure> {
    let absent =
        |why: &str| Err(Failure::new(Problem::NotInstalled, format!("{url} {why}"), "Check --etcd-endpoints."));
    let uid = match store.kube_system_uid().await {
        Ok(Some(uid)) => uid,
        Ok(None) => return absent("holds no Kubernetes cluster that can be read"),
        Err(failure) if failure.problem == Problem::Forbidden => return absent("does not let this user read objects"),
        Err(failure) => return Err(failure),
    };
    let is_confirmed = match (&expected.kube_system_uid, &expected.ca_fingerprint) {
        (Some(known), _) if *known != uid => return absent("holds another cluster"),
        (Some(_), _) => true,
        (None, Some(ca)) => store.authorities().await?.iter().any(|stored| stored.sha256.starts_with(ca)),
        (None, None) => !expected.has_kubeconfig,
    };
    Ok(Fallback { url: url.into(), unconfirmed: !is_confirmed })
}

async fn follow(
    address: &Address,
    credentials: &Credentials,
    feeds: &[Feed],
    expected: &Expected,
    shared: &watch::Sender<Option<Store>>,
    sender: &mpsc::Sender<EventBatch>,
) -> Result<std::convert::Infallible, Failure> {
    let reader = Reader::connect(address, credentials).await?;
    let newest = Store::Etcd(reader.clone().into());
    let fallback = identify(&newest, &address.url, expected).await?;
    let send = async |mut news: EventBatch| {
        news.insert(0, Event::Fallback(Ok(fallback.clone())));
        let _ = sender.send(news).await;
    };
    loop {
        let revision = reader.newest_revision().await?;
        let (store, mut news) = (Store::Etcd(reader.at(revision).into()), Vec::new());
        let feeds = futures::future::try_join_all(feeds.iter().map(|feed| feed.found_in(&store))).await?;
        for feed in &feeds {
            news.push(feed.list(&store).await?);
        }
        if !expected.knows_version {
            news.extend(store.versions().await?.into_iter().next().map(Event::Version));
        }
        let failed: Vec<_> = news.iter().map(Event::is_failed_update).collect();
        let starts: Vec<_> = feeds.iter().map(|feed| feed.start.as_str()).collect();
        let mut changes = reader.watch(&starts, revision).await?;
        shared.send_replace(Some(newest.clone()));
        send(news).await;

        let mut probe_at = Instant::now() + PROBE_EVERY;
        'watching: loop {
            let mut news = Vec::new();
            match tokio::time::timeout_at(probe_at, changes.next()).await {
                Ok(batch) => {
                    for (entry, deleted) in batch? {
                        let matching = feeds.iter().zip(&failed).filter(|(it, _)| entry.key.starts_with(&it.start));
                        for (feed, failed) in matching {
                            // A kind that was absent or unreadable needs a whole list.
                            let Some(event) = feed.change(&entry, deleted).filter(|_| !failed) else { break 'watching };
                            news.push(event);
                        }
                    }
                }
                // A dead watch is silent, so only an answer on the same connection proves freshness.
                Err(_) => probe_at = reader.newest_revision().await.map(|_| Instant::now() + PROBE_EVERY)?,
            }
            send(news).await;
        }
        sleep(RETRY_AFTER).await;
    }
}
