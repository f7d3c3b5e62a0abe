//! The recent life of every object of a kind, from metadata alone.

use std::collections::BTreeMap;

use quorate_core::model::{Failure, Labels, LastChange, ObjectRef, Time, json};
use serde_json::Value;

use super::edits;
use super::kinds::Kind;
use super::past::{FROM_CACHE, is_compacted, list_at, revision_of};
use crate::kubernetes::list::METADATA_ONLY;
use crate::kubernetes::{Api, collection_path, watch_cache};

#[derive(Clone)]
pub struct Version {
    pub generation: Option<u64>,
    pub labels: Labels,
    /// Its deletion has begun.
    pub deleting: Option<Time>,
    /// The newest time in it, so it was written then or later.
    pub not_before: Option<Time>,
}

pub struct Life {
    pub object: ObjectRef,
    pub uid: String,
    pub created: Option<LastChange>,
    /// By revision.
    pub versions: BTreeMap<i64, Version>,
    /// Those that are not routine.
    pub writes: Vec<LastChange>,
    /// The revision of its deletion, if the watch cache has it.
    pub deleted_at: Option<i64>,
    /// The newest revision at which it is known to have existed.
    pub seen_at: i64,
    pub is_gone: bool,
    /// etcd may have a version that is older than all of these.
    pub has_gap: bool,
}

#[derive(Default)]
struct Lives(BTreeMap<String, Life>);

impl Lives {
    fn note(&mut self, kind: &Kind, object: &Value, seen_at: i64) -> &mut Life {
        let metadata = &object["metadata"];
        let [uid, namespace, name] = ["uid", "namespace", "name"].map(|field| json::text(&metadata[field]));
        let uid = uid.unwrap_or_default();
        let life = self.0.entry(uid.clone()).or_insert_with(|| Life {
            object: kind.object(namespace.as_deref(), &name.unwrap_or_default()),
            uid,
            created: edits::created(object),
            versions: BTreeMap::new(),
            writes: Vec::new(),
            deleted_at: None,
            seen_at: 0,
            is_gone: true,
            has_gap: true,
        });
        for write in edits::writes(object).filter(|it| !edits::is_routine(it)) {
            life.writes.extend((!life.writes.contains(&write)).then_some(write));
        }
        let version = Version {
            generation: metadata["generation"].as_u64(),
            labels: json::labels(&metadata["labels"]),
            deleting: json::time(&metadata["deletionTimestamp"]),
            not_before: json::items(&metadata["managedFields"]).iter().filter_map(|it| json::time(&it["time"])).max(),
        };
        life.versions.insert(revision_of(object), version);
        life.seen_at = life.seen_at.max(seen_at);
        life
    }
}

/// The objects in `at_oldest` are also listed as they were at `oldest`, since an event lacks what came before it.
pub async fn read(
    api: &Api,
    kind: &Kind,
    scope: &ObjectRef,
    oldest: i64,
    at_oldest: &ObjectRef,
) -> Result<Vec<Life>, Failure> {
    let (mut lives, path) = (Lives::default(), collection_path(scope));
    let filter = if scope.name.is_empty() { String::new() } else { format!("metadata.name={}", scope.name) };
    watch_cache::replay(api, &path, &filter, |event| {
        let (object, is_deletion) = (&event["object"], event["type"] == "DELETED");
        let revision = revision_of(object);
        let life = lives.note(kind, object, revision - i64::from(is_deletion));
        life.deleted_at = is_deletion.then_some(revision);
        life.has_gap &= event["type"] != "ADDED";
    })
    .await?;
    let listed = list_at(api, at_oldest, Some(oldest), METADATA_ONLY, |it| _ = lives.note(kind, &it, oldest)).await;
    listed.map(drop).or_else(|why| if is_compacted(&why) { Ok(()) } else { Err(why) })?;
    let now = list_at(api, scope, Some(FROM_CACHE), METADATA_ONLY, |it| {
        lives.note(kind, &it, revision_of(&it)).is_gone = false
    })
    .await?;
    // Another API server's cache may be behind the one that was watched.
    let settle = |life: Life| Life {
        is_gone: life.deleted_at.is_some() || (life.is_gone && life.seen_at < now),
        has_gap: life.has_gap && life.versions.keys().all(|revision| *revision > oldest),
        ..life
    };
    Ok(lives.0.into_values().map(settle).collect())
}

impl Life {
    pub fn revision(&self) -> i64 {
        self.versions.keys().next_back().copied().unwrap_or(0)
    }

    /// The API server keeps an APIService for each group of CRDs.
    pub fn is_automatic(&self) -> bool {
        self.versions.values().any(|it| it.labels.contains_key("kube-aggregator.kubernetes.io/automanaged"))
    }

    pub fn deleting_since(&self) -> Option<Time> {
        self.versions.values().find_map(|it| it.deleting)
    }

    /// The last revision that removed or changed a label, and how. A removal leaves no record in the object.
    pub fn lost_labels(&self) -> Option<(i64, Vec<String>)> {
        let pairs = self.versions.values().zip(self.versions.iter().skip(1));
        let lost = |(old, (revision, new)): (&Version, (&i64, &Version))| {
            let changed = old.labels.iter().filter(|(key, value)| new.labels.get(key) != Some(value));
            let shown =
                |value: Option<&str>| value.map_or("none", |it| if it.is_empty() { "\"\"" } else { it }).to_owned();
            let line = |(key, value)| format!("label {key}: {} → {}", shown(Some(value)), shown(new.labels.get(key)));
            Some((*revision, changed.map(line).collect::<Vec<_>>())).filter(|(_, lines)| !lines.is_empty())
        };
        pairs.rev().find_map(lost)
    }
}

/// When each revision was written, at the earliest.
#[derive(Default)]
pub struct Calendar(BTreeMap<i64, Time>);

impl Calendar {
    pub fn note(&mut self, life: &Life) {
        self.0.extend(life.versions.iter().filter_map(|(revision, it)| Some((*revision, it.not_before?))));
    }

    /// A revision is no older than any before it.
    pub fn settled(mut self) -> Self {
        self.0.values_mut().fold(Time::MIN, |newest, time| {
            *time = newest.max(*time);
            *time
        });
        self
    }

    pub fn not_before(&self, revision: i64) -> Option<Time> {
        self.0.range(..=revision).next_back().map(|(_, time)| *time)
    }
}
