//! From a revision that rises fast, to the resource that is written, to the object.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use quorate_core::analysis::Facts;
use quorate_core::model::{Failure, Problem, Time, World, json, seconds_between};
use quorate_core::sources::hot_objects::HotObject;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::leases::SYSTEM_LEASES;
use super::metrics::{Metrics, Series};
use super::{Access, Answers, Load, Poll, seconds};
use crate::kubernetes::list::METADATA_ONLY;
use crate::kubernetes::{Api, api_root, encode, watch_cache};

const REQUESTS: &str = "apiserver_request_total";
const HOT_PER_SECOND: f64 = 2.5;
/// Several controllers set a new object up, which is a burst of writes too.
const NEW_SECONDS: f64 = 60.0;
const HOT_IF_NEW_PER_SECOND: f64 = 6.0;
const WATCH_SECONDS: u64 = 1;
/// They are rewritten all the time, grow with the number of pods, or are secret.
const IGNORED: [&str; 6] = ["leases", "events", "endpoints", "endpointslices", "pods", "secrets"];
const MAX_PAUSE: Duration = seconds(300);

#[derive(Default)]
pub struct HotObjects {
    last: Option<(u64, Instant)>,
    /// A rate at which no hot object was found.
    usual: f64,
    /// After a search that found nothing: when it was, and how long the next must wait.
    fruitless: Option<(Instant, Duration)>,
    found: Vec<HotObject>,
    searched: Option<Instant>,
}

/// Its group, version and plural.
type Resource = (String, String, String);

async fn revision(api: &Api) -> Result<(u64, Instant), Failure> {
    let list = api.open(&format!("{SYSTEM_LEASES}?limit=1"), METADATA_ONLY).await?.whole().await?;
    let list: Value = serde_json::from_slice(&list).unwrap_or_default();
    Ok((list["metadata"]["resourceVersion"].as_str().and_then(|it| it.parse().ok()).unwrap_or(0), Instant::now()))
}

impl Poll for HotObjects {
    type Answer = HotObject;
    type Question = ();
    const LOAD: Load = Load::Heavy;

    fn question(&mut self, _: &Facts) -> Option<()> {
        Some(())
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds(3)
    }

    async fn read(&mut self, access: &Access, world: &World, (): &()) -> Answers<Self> {
        let api = access.api()?;
        let (before, then) = match self.last {
            Some(last) => last,
            None => tokio::join!(revision(api), sleep(seconds(1) / 2)).0?,
        };
        let (now, at) = *self.last.insert(revision(api).await?);
        let rate = now.saturating_sub(before) as f64 / (at - then).as_secs_f64();
        self.usual = self.usual.min(rate);
        // Each node renews its Lease every 10 s.
        let is_high = rate > (self.usual * 1.3).max(2.0 + world.nodes.count() as f64 * 0.15) + HOT_PER_SECOND;
        let may_search = self.fruitless.is_none_or(|(at, pause)| at.elapsed() > pause);
        if !is_high
            || !may_search
            || (!self.found.is_empty() && self.searched.is_some_and(|at| at.elapsed() < seconds(30)))
        {
            self.found.retain(|_| is_high);
            return Ok(self.found.clone());
        }
        let mut found = search(api, now, at).await?;
        for hot in &mut found {
            hot.since =
                self.found.iter().find(|known| known.subject == hot.subject).map_or(hot.since, |known| known.since);
        }
        let pause = self
            .fruitless
            .filter(|(at, _)| at.elapsed() < MAX_PAUSE * 2)
            .map_or(seconds(4), |(_, pause)| MAX_PAUSE.min(pause * 2));
        self.fruitless = found.is_empty().then(|| (Instant::now(), pause));
        self.usual = if found.is_empty() { rate } else { 0.0 };
        (self.searched, self.found) = (Some(Instant::now()), found.clone());
        Ok(found)
    }
}

fn written(series: Series) -> Option<Resource> {
    let [group, version, resource, subresource, verb] =
        ["group", "version", "resource", "subresource", "verb"].map(|name| series.label(name));
    // A rollout rewrites the status of its workloads for as long as it lasts.
    let is_counted = subresource.is_empty() || subresource == "scale" || (subresource == "status" && is_custom(group));
    let is_write = ["PUT", "PATCH", "APPLY"].contains(&verb) || (verb == "POST" && resource == "replicasets");
    (is_write && is_counted && series.label("code").starts_with('2') && !IGNORED.contains(&resource))
        .then(|| (group.into(), version.into(), resource.into()))
}

fn is_custom(group: &str) -> bool {
    group.contains('.') && !group.ends_with("k8s.io")
}

/// Among the writes since that revision, which was current at `since`.
async fn search(api: &Api, revision: u64, since: Instant) -> Result<Vec<HotObject>, Failure> {
    let (first, began) = (Metrics::of_api_server(api, &[REQUESTS]).await?, Instant::now());
    sleep(seconds(1)).await;
    let rise = Metrics::of_api_server(api, &[REQUESTS]).await?.since(&first).unwrap_or_default();
    let rates = rise
        .by(REQUESTS, written)
        .into_iter()
        .map(|(resource, writes)| (resource, writes / began.elapsed().as_secs_f64()));
    let mut rates: Vec<_> = rates.filter(|(_, rate)| *rate >= HOT_PER_SECOND * 0.7).collect();
    rates.sort_by(|a, b| b.1.total_cmp(&a.1));
    let watches =
        rates.iter().take(2).map(async |(resource, rate)| match watch(api, resource, revision, since).await {
            Err(why) if why.problem == Problem::Forbidden => {
                let hot = HotObject {
                    resource: resource.2.clone(),
                    writes_per_second: *rate,
                    since: Time::now(),
                    ..HotObject::default()
                };
                Ok(Vec::from_iter((*rate >= HOT_PER_SECOND * 2.0).then_some(hot)))
            }
            outcome => outcome,
        });
    Ok(futures::future::try_join_all(watches).await?.concat())
}

async fn watch(
    api: &Api,
    (group, version, plural): &Resource,
    revision: u64,
    since: Instant,
) -> Result<Vec<HotObject>, Failure> {
    let root = api_root(format!("{group}/{version}").trim_start_matches('/'));
    let changes = watch_cache::changes(
        api,
        &format!("{root}/{}", encode(plural)),
        &revision.to_string(),
        WATCH_SECONDS,
        seconds(WATCH_SECONDS),
    )
    .await?;
    let mut objects: BTreeMap<(String, bool), (BTreeSet<String>, BTreeSet<String>)> = BTreeMap::new();
    let mut new = BTreeSet::new();
    for (kind, object) in changes.iter().map(|change| (&change["type"], &change["object"])) {
        let metadata = &object["metadata"];
        let (key, write) = match () {
            () if kind == "ADDED" && plural == "replicasets" => {
                ((json::workload("ReplicaSet", object), true), &metadata["uid"])
            }
            () if kind != "MODIFIED" => continue,
            () if metadata["generation"].is_number() && !is_custom(group) => {
                ((json::key(object), false), &metadata["generation"])
            }
            () => ((json::key(object), false), &metadata["resourceVersion"]),
        };
        if kind == "MODIFIED"
            && json::time(&metadata["creationTimestamp"])
                .is_some_and(|at| seconds_between(at, Time::now()) < NEW_SECONDS)
        {
            new.insert(key.clone());
        }
        let (writes, writers) = objects.entry(key).or_default();
        writes.insert(write.to_string());
        let entries = json::items(&metadata["managedFields"])
            .iter()
            .filter(|it| is_custom(group) || it["subresource"] != "status");
        let newest = entries.clone().filter_map(|it| it["time"].as_str()).max();
        writers.extend(entries.filter(|it| it["time"].as_str() == newest).filter_map(|it| json::text(&it["manager"])));
    }
    let window = since.elapsed().as_secs_f64();
    objects.retain(|key, (writes, _)| {
        writes.len() as f64 / window >= if new.contains(key) { HOT_IF_NEW_PER_SECOND } else { HOT_PER_SECOND }
    });
    let discovery = if objects.is_empty() { Value::Null } else { api.json(&root).await?.unwrap_or_default() };
    let kind = json::items(&discovery["resources"])
        .iter()
        .find(|it| it["name"] == **plural)
        .and_then(|it| json::text(&it["kind"]));
    let hot = objects.into_iter().take(3).map(|((key, makes_replica_sets), (writes, writers))| HotObject {
        subject: Some(if makes_replica_sets { key } else { format!("{}/{key}", kind.as_ref().unwrap_or(plural)) }),
        resource: plural.clone(),
        writes_per_second: (writes.len() as f64 / window).round(),
        makes_replica_sets,
        writers: Vec::from_iter(writers),
        since: Time::now(),
    });
    Ok(hot.collect())
}
