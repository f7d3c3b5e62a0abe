//! Objects that are gone, and the last revision that has each of them whole.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use quorate_core::model::{Failure, ObjectRef, Problem, Time, seconds_between};
use serde::Serialize;
use serde_json::Value;

use super::MAX_CONCURRENT;
use super::kinds::{self, Kind};
use super::lives::{self, Life};
use super::past::{self, Probe, is_compacted};
use crate::json;
use crate::kubernetes::Api;
use crate::kubernetes::list::METADATA_ONLY;
use crate::snapshot::Opened;
use crate::stored::keys;
use crate::stored::schema::is_built_in;

/// Their controllers make them again.
const MADE_BY_CONTROLLERS: [&str; 4] = ["pods", "replicasets", "controllerrevisions", "jobs"];
/// Each takes a few requests to date.
const MAX_DATED: usize = 60;
const EMPTIED_WITHIN_SECONDS: f64 = 120.0;

#[derive(Serialize)]
pub struct Deleted {
    pub subject: String,
    /// It is inferred, unless the object recorded it.
    pub time: Option<Time>,
    /// The Namespace that took it along.
    pub deleted_with: Option<String>,
    /// Its deletion has begun, and something holds it up.
    pub terminating: bool,
}

#[derive(Default)]
pub struct Deletions {
    /// Newest first.
    pub deleted: Vec<Deleted>,
    /// Those that are known to be deleted, but compacted.
    pub too_late: Vec<String>,
    pub unread: Vec<(String, Failure)>,
    pub history_since: Option<Time>,
}

pub struct LastAlive {
    pub revision: i64,
    pub value: Value,
    pub deleted: Option<Time>,
}

/// Whether its objects come and go by themselves.
pub fn is_transient(kind: &ObjectRef) -> bool {
    let folder = keys::folder(kind.group(), &kind.plural);
    keys::is_transient(&folder) || keys::is_routine(&folder)
}

pub fn is_made_by_controllers(kind: &ObjectRef) -> bool {
    MADE_BY_CONTROLLERS.contains(&kind.plural.as_str()) && is_built_in(kind.group())
}

/// The revision just before its deletion began, when a Namespace or a CRD still had all its objects.
pub(super) async fn last_alive(api: &Api, life: &Life) -> Result<LastAlive, Failure> {
    let (object, is_it) = (&life.object, |it: &Value| it["metadata"]["uid"] == life.uid);
    let is_deleting = |it: &Value| is_it(it) && it["metadata"]["deletionTimestamp"].is_string();
    let mut revision =
        life.versions.iter().find(|(_, it)| it.deleting.is_some()).map_or(life.seen_at, |(at, _)| at - 1);
    if life.deleted_at.is_none() && life.deleting_since().is_none() {
        let probe = |revision| async move {
            let is_there =
                revision <= life.seen_at || past::object_at(api, object, revision).await?.is_some_and(|it| is_it(&it));
            Ok(if is_there { Probe::Before(()) } else { Probe::Since(revision) })
        };
        revision = past::start_of(past::object_now(api, object).await?.1, false, probe).await?.0 - 1;
    }
    let mut value = past::object_at(api, object, revision).await?;
    let mut deleted = life.deleting_since();
    if let Some(terminating) = value.take_if(|it| is_deleting(it)) {
        let earlier = past::earlier(api, object, past::revision_of(&terminating), is_deleting).await?;
        deleted = json::time(&terminating["metadata"]["deletionTimestamp"]);
        (revision, value) = (earlier.ended - 1, earlier.value);
    }
    let value = value.filter(is_it).ok_or_else(|| past::too_late(object))?;
    api.captured().put(object, revision, &value);
    let deleted = if deleted.is_some() { deleted } else { past::time_of(api, revision).await };
    Ok(LastAlive { revision, value, deleted })
}

fn comes_with_its_namespace(object: &ObjectRef) -> bool {
    [("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")].contains(&(&object.kind, &object.name))
}

fn is_deleted(life: &Life) -> bool {
    life.is_gone || life.deleting_since().is_some()
}

/// The last object of that name that was deleted, if the cluster remembers one.
pub async fn find(api: &Api, object: &ObjectRef) -> Result<Option<LastAlive>, Failure> {
    let kinds = kinds::in_version(api, &object.api_version).await?;
    let Some(kind) = kinds.iter().find(|it| it.all.plural == object.plural) else { return Ok(None) };
    let lives = lives::read(api, kind, object, past::oldest_revision(api).await?, object).await?;
    match lives.iter().filter(|it| is_deleted(it)).max_by_key(|it| it.seen_at) {
        Some(life) => last_alive(api, life).await.map(Some),
        None => Ok(None),
    }
}

/// Each kind that is worth listing, with the objects of it that are asked about.
fn scopes<'a>(kinds: &'a [Kind], namespace: Option<&'a str>) -> impl Iterator<Item = (&'a Kind, ObjectRef)> {
    let lasting = kinds.iter().filter(|kind| !is_transient(&kind.all) && !is_made_by_controllers(&kind.all));
    let wanted = lasting.filter(move |kind| namespace.is_none() || kind.is_namespaced || kind.all.kind == "Namespace");
    wanted
        .map(move |kind| (kind, kind.object(namespace, namespace.filter(|_| !kind.is_namespaced).unwrap_or_default())))
}

/// What the snapshot has and the cluster lacks. Only names are compared.
pub async fn since_snapshot(api: &Api, snapshot: &Opened, namespace: Option<&str>) -> Result<Deletions, Failure> {
    let system = api.object(&ObjectRef::of("v1", "Namespace", None, "kube-system")).await?.unwrap_or_default();
    snapshot.require_cluster(system["metadata"]["uid"].as_str())?;
    let (mut found, mut gone) = (Deletions::default(), Vec::new());
    for (kind, scope) in scopes(&kinds::served(api, |_| true).await?, namespace) {
        let mut missing = snapshot.store().names(&scope).await?;
        let mut present = BTreeSet::new();
        let note = |it: Value| _ = present.insert(format!("{}/{}", kind.all.kind, json::key(&it)));
        if !missing.is_empty()
            && let Err(why) = past::list_at(api, &scope, None, METADATA_ONLY, note).await
        {
            found.unread.push((scope.plural, why));
            continue;
        }
        missing.retain(|it| !comes_with_its_namespace(it) && !present.contains(&it.to_string()));
        gone.extend(missing);
    }
    let subjects: BTreeSet<_> = gone.iter().map(ToString::to_string).collect();
    let entry = |it: &ObjectRef| Deleted {
        subject: it.to_string(),
        time: None,
        deleted_with: it.namespace.as_ref().map(|name| format!("Namespace/{name}")).filter(|it| subjects.contains(it)),
        terminating: false,
    };
    found.deleted = gone.iter().map(entry).collect();
    found.deleted.sort_by_key(|it| it.deleted_with.is_some());
    Ok(found)
}

/// The lives under names that nothing has now, newest first, and the kinds that could not be read.
async fn gone(api: &Api, kinds: &[Kind], namespace: Option<&str>, oldest: i64) -> (Vec<Life>, Vec<(String, Failure)>) {
    let read = |(kind, scope)| async move {
        let kind: &Kind = kind;
        let mut lives =
            lives::read(api, kind, &scope, oldest, &scope).await.map_err(|why| (kind.all.plural.clone(), why))?;
        let present: Vec<_> = lives.iter().filter(|it| !is_deleted(it)).map(|it| it.object.to_string()).collect();
        lives.retain(|it| {
            is_deleted(it)
                && !it.is_automatic()
                && !comes_with_its_namespace(&it.object)
                && !present.contains(&it.object.to_string())
        });
        Ok::<_, (String, Failure)>(lives)
    };
    let reads: Vec<_> = scopes(kinds, namespace).map(read).collect();
    let (mut lives, mut unread) = (Vec::new(), Vec::new());
    for outcome in stream::iter(reads).buffer_unordered(MAX_CONCURRENT).collect::<Vec<_>>().await {
        match outcome {
            Ok(own) => lives.extend(own),
            Err((_, why)) if why.problem == Problem::NotInstalled => {}
            Err(gap) => unread.push(gap),
        }
    }
    lives.sort_by_key(|it| std::cmp::Reverse(it.seen_at));
    (lives, unread)
}

/// A GitOps tool or Helm may empty a Namespace before it deletes it. `revision` is the last at which it was alive.
pub async fn just_before(
    api: &Api,
    kinds: &[Kind],
    namespace: &str,
    revision: i64,
) -> Result<Vec<(ObjectRef, LastAlive)>, Failure> {
    let (oldest, end) = tokio::join!(past::oldest_revision(api), past::time_of(api, revision));
    let (lives, _) = gone(api, kinds, Some(namespace), oldest?).await;
    let earlier = lives
        .iter()
        .filter(|it| it.object.namespace.is_some() && (it.seen_at < revision || it.deleting_since().is_some()));
    let reads: Vec<_> = earlier.map(|life| async move { (life.object.clone(), last_alive(api, life).await) }).collect();
    let mut found = Vec::new();
    for (object, outcome) in stream::iter(reads).buffered(MAX_CONCURRENT).collect::<Vec<_>>().await {
        match outcome {
            Ok(alive) => {
                let is_near =
                    alive.deleted.zip(end).is_none_or(|(at, end)| seconds_between(at, end) < EMPTIED_WITHIN_SECONDS);
                found.extend((alive.revision < revision && is_near).then_some((object, alive)));
            }
            Err(why) if is_compacted(&why) => {}
            Err(why) => return Err(why),
        }
    }
    Ok(found)
}

/// Of every kind, apart from what controllers make.
pub async fn all(api: &Api, namespace: Option<&str>) -> Result<Deletions, Failure> {
    let (kinds, oldest) = tokio::try_join!(kinds::served(api, |_| true), past::oldest_revision(api))?;
    let (lives, unread) = gone(api, &kinds, namespace, oldest).await;
    let lives: BTreeMap<_, _> = lives.into_iter().rev().map(|it| (it.object.to_string(), it)).collect();
    let mut found = Deletions { unread, ..Deletions::default() };
    let parent = |life: &Life| {
        Some(format!("Namespace/{}", life.object.namespace.as_ref()?)).filter(|it| lives.contains_key(it))
    };
    let mut own: Vec<_> = lives.values().filter(|life| parent(life).is_none()).collect();
    own.sort_by_key(|life| std::cmp::Reverse(life.seen_at));
    let date = |(i, life)| async move {
        let life: &Life = life;
        match i < MAX_DATED {
            true => last_alive(api, life).await.map(|it| it.deleted),
            false if life.seen_at < oldest => Err(past::too_late(&life.object)),
            false => Ok(life.deleting_since()),
        }
    };
    let dates: Vec<_> = own.iter().copied().enumerate().map(date).collect();
    for (life, outcome) in own.iter().zip(stream::iter(dates).buffered(MAX_CONCURRENT).collect::<Vec<_>>().await) {
        let subject = life.object.to_string();
        if outcome.as_ref().is_err_and(is_compacted) {
            found.too_late.push(subject);
            continue;
        }
        let (time, inside) =
            (outcome.ok().flatten(), lives.values().filter(|it| parent(it).as_ref() == Some(&subject)));
        let entry = |it: &Life| Deleted {
            subject: it.object.to_string(),
            time,
            deleted_with: parent(it),
            terminating: !it.is_gone,
        };
        found.deleted.extend(std::iter::once(*life).chain(inside).map(entry));
    }
    found.history_since = past::time_of(api, oldest).await;
    Ok(found)
}
