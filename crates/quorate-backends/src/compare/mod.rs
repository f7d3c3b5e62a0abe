//! Compares a snapshot with another store or with an API server, one resource at a time.

pub(super) mod fields;
pub(super) mod resources;

use std::collections::{BTreeSet, HashSet};

use quorate_core::model::text::clean;
use quorate_core::model::{Comparison, Failure, ObjectChange, ObjectRef, Problem, Verb, invalid};
use serde_json::Value;

use super::inventory::Origin;
use super::json::{items, text};
use super::kubernetes::Api;
use super::kubernetes::list::{METADATA_ONLY, pages};
use super::snapshot::{Index, Opened};
use crate::stored::{Depth, Entry, keys};
use resources::Resource;

const MAX_SILENT: usize = 5;
const MAX_CHANGES: usize = 200_000;
/// Compared by name alone: folder, API version and kind. All but Secrets come and go as a matter of course.
const BY_NAME: [(&str, &str, &str); 4] = [
    (keys::SECRETS, "v1", "Secret"),
    ("pods/", "v1", "Pod"),
    ("replicasets/", "apps/v1", "ReplicaSet"),
    ("controllerrevisions/", "apps/v1", "ControllerRevision"),
];

/// One side's version of an object. It has no JSON if that is not read, or cannot be.
struct Version {
    revision: i64,
    json: Option<Value>,
    /// What it was decoded from, unless the API server served it.
    stored: Option<Entry>,
}

impl From<Entry> for Version {
    fn from(entry: Entry) -> Self {
        Self { revision: entry.revision, json: entry.object().ok(), stored: Some(entry) }
    }
}

struct Folder<'a> {
    name: &'a str,
    before: &'a Index,
    seen: HashSet<String>,
    changes: &'a mut Vec<ObjectChange>,
    failure: Option<Failure>,
}

pub async fn compare(before: &Opened, after: &Origin) -> Result<Comparison, Failure> {
    let (index, before) = (&before.index, &before.store());
    let (mut found, mut names) = (Comparison::default(), BTreeSet::from_iter(before.folders().await?));
    let (mut served, mut is_whole) = (Vec::new(), true);
    match after {
        Origin::Store(store) => names.extend(store.folders().await?),
        Origin::Api(api) => {
            (served, found.unread) = resources::discover(api).await?;
            is_whole = found.unread.is_empty();
            names.extend(served.iter().map(|resource| resource.folder.clone()));
        }
    }
    for name in names.iter().filter(|name| !keys::is_transient(name)) {
        let mut folder =
            Folder { name, before: index, seen: HashSet::new(), changes: &mut found.changes, failure: None };
        let listed = match (after, served.iter().find(|resource| resource.folder == *name)) {
            (Origin::Store(store), _) => store.scan(name, folder.depth(), |entry| folder.take_stored(entry)).await,
            _ if name == keys::SECRETS => Err(Failure::new(
                Problem::NotConfigured,
                "they are never listed through the API server",
                "With etcd's certificates or --ssh, their names are compared.",
            )),
            (Origin::Api(api), Some(resource)) => folder.list(api, resource).await,
            (Origin::Api(_), None) if is_whole => Ok(()),
            (Origin::Api(_), None) => continue,
        };
        // What was not listed whole must not pass for deleted.
        match listed.and_then(|()| folder.finish()) {
            Ok(()) => {}
            // One kind may hang on a dead conversion webhook. Several mean that the server has gone.
            Err(failure) if found.unread.iter().filter(|(_, why)| why.problem.is_transient()).count() >= MAX_SILENT => {
                found.unread.push((format!("{} and all after it", plural(name)), failure));
                break;
            }
            Err(failure) => found.unread.push((plural(name), failure)),
        }
    }
    Ok(found)
}

fn plural(folder: &str) -> String {
    clean(keys::plural(folder))
}

fn balancer(version: &Option<Version>) -> Option<String> {
    let json =
        version.as_ref()?.json.as_ref().filter(|it| it["kind"] == "Service" && it["spec"]["type"] == "LoadBalancer")?;
    let ingress = items(&json["status"]["loadBalancer"]["ingress"]).first();
    Some(ingress.and_then(|it| text(&it["ip"]).or_else(|| text(&it["hostname"]))).unwrap_or_default())
}

impl Folder<'_> {
    fn depth(&self) -> Depth {
        if BY_NAME.iter().any(|(folder, ..)| *folder == self.name) { Depth::Keys } else { Depth::Values }
    }

    fn earlier(&mut self, key: &str) -> Option<Entry> {
        self.seen.insert(key.into());
        self.before.get(key, self.depth()).map_err(|failure| self.failure = Some(failure)).ok()?
    }

    fn take_stored(&mut self, entry: Entry) -> bool {
        let (earlier, key) = (self.earlier(&entry.key), entry.key.clone());
        let is_same =
            |it: &Entry| it.value == entry.value && (self.name != keys::SECRETS || it.revision == entry.revision);
        if !earlier.as_ref().is_some_and(is_same) {
            self.note(&key, earlier.map(Into::into), Some(entry.into()));
        }
        self.failure.is_none()
    }

    async fn list(&mut self, api: &Api, resource: &Resource) -> Result<(), Failure> {
        // Asked for in the version that is stored, its fields are spelt the same.
        let mut stored_as = None;
        self.before.scan(self.name, self.depth(), |entry| {
            stored_as = entry.object().ok().and_then(|json| text(&json["apiVersion"]));
            false
        })?;
        let api_version = stored_as.filter(|it| resource.api_versions.contains(it));
        let Some(api_version) = api_version.as_ref().or(resource.api_versions.first()) else { return Ok(()) };
        let accept = if self.depth() == Depth::Keys { METADATA_ONLY } else { Api::JSON };
        pages(api, &resource.path(api_version), accept, |mut json| {
            (json["apiVersion"], json["kind"]) = (api_version.as_str().into(), resource.kind.as_str().into());
            self.take_served(json);
        })
        .await
    }

    fn take_served(&mut self, json: Value) {
        let metadata = &json["metadata"];
        let parts: Vec<_> = ["namespace", "name"].iter().filter_map(|part| metadata[part].as_str()).collect();
        let key = format!("{}{}", self.name, parts.join("/"));
        let revision = metadata["resourceVersion"].as_str().and_then(|it| it.parse().ok()).unwrap_or(0);
        let earlier = self.earlier(&key).map(Version::from);
        // A newer server adds its defaults to what nobody has touched, so the revision decides.
        let is_same = |it: &Version| {
            self.depth() == Depth::Keys
                || (it.revision == revision
                    && it.json.as_ref().is_none_or(|it| it["metadata"]["uid"] == metadata["uid"]))
        };
        if !earlier.as_ref().is_some_and(is_same) {
            self.note(&key, earlier, Some(Version { revision, json: Some(json), stored: None }));
        }
    }

    fn finish(mut self) -> Result<(), Failure> {
        self.before.scan(self.name, self.depth(), |entry| {
            if self.failure.is_none() && !self.seen.contains(&entry.key) {
                self.note(&entry.key.clone(), Some(entry.into()), None);
            }
            self.failure.is_none()
        })?;
        self.failure.map_or(Ok(()), Err)
    }

    fn note(&mut self, key: &str, before: Option<Version>, after: Option<Version>) {
        let [old, new] = [&before, &after].map(|version| version.as_ref().and_then(|it| it.json.as_ref()));
        let stored = || [&before, &after].into_iter().flatten().flat_map(|version| &version.stored);
        let fields =
            old.zip(new).map(|(old, new)| fields::between(old, new, || stored().any(Entry::has_unknown_fields)));
        let verb = match (old.zip(new), &before, &after) {
            (_, None, _) => Verb::Created,
            (_, _, None) => Verb::Deleted,
            (Some((old, new)), ..) if old["metadata"]["uid"] != new["metadata"]["uid"] => Verb::Replaced,
            _ if fields.as_ref().is_some_and(Vec::is_empty) => return,
            _ => Verb::Changed,
        };
        if self.changes.len() == MAX_CHANGES {
            return self.failure =
                Some(invalid("there are too many changes to list", "Compare with a newer snapshot."));
        }
        let (json, by_name) = (new.or(old).unwrap_or(&Value::Null), BY_NAME.iter().find(|(it, ..)| *it == self.name));
        let name = key.strip_prefix(self.name).unwrap_or(key);
        let (namespace, name) = name.split_once('/').map_or((None, name), |(space, name)| (Some(clean(space)), name));
        let object = ObjectRef {
            api_version: by_name.map(|it| it.1.into()).or_else(|| text(&json["apiVersion"])).unwrap_or_default(),
            kind: by_name.map(|it| it.2.into()).or_else(|| text(&json["kind"])).unwrap_or_else(|| plural(self.name)),
            plural: plural(self.name),
            namespace,
            name: clean(name),
            file: None,
        };
        let is_scheduled = object.kind == "Job" && !items(&json["metadata"]["ownerReferences"]).is_empty();
        let routine = (by_name.is_some() && self.name != keys::SECRETS) || is_scheduled || keys::is_routine(self.name);
        let balancer = [balancer(&before), balancer(&after)];
        self.changes.push(ObjectChange { object, verb, fields: fields.unwrap_or_default(), routine, balancer });
    }
}
