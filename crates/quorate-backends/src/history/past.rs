//! Reads objects as they were at a revision of etcd, through the API server.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use quorate_core::model::{Failure, ObjectRef, Problem, Time, json};
use serde_json::Value;

use crate::kubernetes::list::pages_from;
use crate::kubernetes::{Api, collection_path, encode};

/// As a revision: the newest that the API server's cache has, which spares etcd.
pub const FROM_CACHE: i64 = 0;
const MAX_CAPTURED_BYTES: usize = 16 << 20;

/// Old values that were read in time, so that they outlast etcd's compaction. They stay in memory.
#[derive(Default)]
pub struct Captured(Mutex<(ByObjectAndRevision, usize)>);

type ByObjectAndRevision = BTreeMap<(String, i64), String>;

fn key(object: &ObjectRef) -> String {
    format!("{} {object}", object.api_version)
}

impl Captured {
    pub fn put(&self, object: &ObjectRef, revision: i64, value: &Value) {
        let (text, (all, bytes)) = (value.to_string(), &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        // What was captured first is the likeliest cause, and the first to be compacted.
        if *bytes + text.len() <= MAX_CAPTURED_BYTES {
            *bytes += text.len();
            *bytes -= all.insert((key(object), revision), text).map_or(0, |old| old.len());
        }
    }

    pub fn get(&self, object: &ObjectRef, revision: i64) -> Option<Value> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).0.get(&(key(object), revision))?.parse().ok()
    }

    /// Newest first.
    pub fn revisions(&self, object: &ObjectRef) -> Vec<i64> {
        let (all, _) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.range((key(object), 0)..=(key(object), i64::MAX)).rev().map(|((_, revision), _)| *revision).collect()
    }
}

pub fn revision_of(object: &Value) -> i64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|it| it.parse().ok()).unwrap_or(0)
}

pub fn is_compacted(failure: &Failure) -> bool {
    // etcd says so in words, and an older API server passes those on as a 500.
    failure.problem == Problem::NoData || failure.detail.contains("required revision has been compacted")
}

pub fn too_late(what: impl std::fmt::Display) -> Failure {
    Failure::new(
        Problem::NoData,
        format!("it is too late: etcd has compacted the history of {what}"),
        "Use a snapshot from before: add --snapshot FILE.",
    )
}

/// The objects of `kind`'s kind and namespace, or only the one that it names. Returns the revision that was read.
pub async fn list_at(
    api: &Api,
    kind: &ObjectRef,
    revision: Option<i64>,
    accept: &'static str,
    mut each: impl FnMut(Value),
) -> Result<i64, Failure> {
    let name = if kind.name.is_empty() { String::new() } else { encode(&format!("metadata.name={}", kind.name)) };
    let start = match revision {
        None => String::new(),
        Some(FROM_CACHE) => "&resourceVersion=0".into(),
        Some(revision) => format!("&resourceVersionMatch=Exact&resourceVersion={revision}"),
    };
    let path = format!("{}?fieldSelector={name}", collection_path(kind));
    let read = pages_from(api, &path, &start, accept, |mut it| {
        // A list leaves them out of its items.
        (it["apiVersion"], it["kind"]) = (kind.api_version.as_str().into(), kind.kind.as_str().into());
        each(it)
    });
    Ok(read.await?.parse().unwrap_or(0))
}

/// The object as it is, and the cluster's newest revision.
pub async fn object_now(api: &Api, object: &ObjectRef) -> Result<(Option<Value>, i64), Failure> {
    let mut found = None;
    let revision = list_at(api, object, None, Api::JSON, |it| found = Some(it)).await?;
    Ok((found, revision))
}

pub async fn object_at(api: &Api, object: &ObjectRef, revision: i64) -> Result<Option<Value>, Failure> {
    let mut found = api.captured().get(object, revision);
    if found.is_none() && revision > 0 {
        let read = list_at(api, object, Some(revision), Api::JSON, |it| found = Some(it)).await;
        read.map_err(|why| if is_compacted(&why) { too_late(object) } else { why })?;
    }
    Ok(found)
}

/// What one revision shows, in a search for the start of a state.
pub enum Probe<T> {
    /// The state had begun, at this revision or before it.
    Since(i64),
    Before(T),
}

/// Finds the revision at which a state began that holds at `latest`, and what was there just before. It looks at
/// the nearest revisions first. With `roughly`, the answer may be late by a few percent of the distance.
pub async fn start_of<T, F: Future<Output = Result<Probe<T>, Failure>>>(
    latest: i64,
    roughly: bool,
    probe: impl Fn(i64) -> F,
) -> Result<(i64, Option<T>), Failure> {
    let (mut low, mut high, mut step, mut before) = (0, latest, if roughly { 512 } else { 1 }, None);
    while high - low > 1 + if roughly { (latest - high) / 32 } else { 0 } {
        let revision = (high - step).max(low + (high - low) / 2);
        match probe(revision).await? {
            Probe::Since(since) => high = since.clamp(low + 1, revision),
            Probe::Before(found) => (low, before) = (revision, Some(found)),
        }
        step = step.saturating_mul(8).min(latest);
    }
    Ok((high, before))
}

/// The last version of an object before it came into the state that it has at `latest`.
pub struct Earlier {
    /// The write that ended it.
    pub ended: i64,
    /// `None` if the object did not exist.
    pub value: Option<Value>,
}

pub async fn earlier(
    api: &Api,
    object: &ObjectRef,
    latest: i64,
    is_same_state: impl Fn(&Value) -> bool + Sync,
) -> Result<Earlier, Failure> {
    let is_same_state = &is_same_state;
    let probe = |revision| async move {
        Ok(match object_at(api, object, revision).await {
            Ok(Some(value)) if is_same_state(&value) => Probe::Since(revision_of(&value)),
            Err(why) if !is_compacted(&why) => return Err(why),
            outcome => Probe::Before(outcome),
        })
    };
    let (ended, before) = start_of(latest, false, probe).await?;
    let value = before.transpose()?.flatten();
    value.iter().for_each(|value| api.captured().put(object, ended - 1, value));
    Ok(Earlier { ended, value })
}

/// About the oldest revision that etcd still has.
pub async fn oldest_revision(api: &Api) -> Result<i64, Failure> {
    let object = &ObjectRef::of("v1", "Namespace", None, "kube-system");
    let probe = |revision| async move {
        match object_at(api, object, revision).await {
            Err(why) if is_compacted(&why) => Ok(Probe::Before(())),
            outcome => outcome.map(|_| Probe::Since(revision)),
        }
    };
    Ok(start_of(object_now(api, object).await?.1, true, probe).await?.0)
}

/// etcd does not date its revisions, but leaders renew their Leases every 2 s.
pub async fn time_of(api: &Api, revision: i64) -> Option<Time> {
    let (leases, mut newest) = (ObjectRef::of("coordination.k8s.io/v1", "Lease", Some("kube-system"), ""), None);
    let note = |lease: Value| newest = newest.max(Some((revision_of(&lease), json::time(&lease["spec"]["renewTime"]))));
    list_at(api, &leases, Some(revision), Api::JSON, note).await.ok()?;
    newest?.1
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn the_start_of_a_state_is_found_exactly_and_a_near_one_at_once() {
        let latest = 3_000_000_000;
        for (start, max_probes) in [(latest, 1), (latest - 5, 6), (latest - 700_000, 32), (2, 48), (1, 48)] {
            let probes = &Cell::new(0);
            let probe = |revision| async move {
                probes.set(probes.get() + 1);
                Ok(if revision >= start { Probe::Since(revision) } else { Probe::Before(revision) })
            };
            assert_eq!(start_of(latest, false, probe).await.unwrap(), (start, (start > 1).then(|| start - 1)));
            assert!(probes.get() <= max_probes, "{} probes for {start}", probes.get());
        }
    }
}
