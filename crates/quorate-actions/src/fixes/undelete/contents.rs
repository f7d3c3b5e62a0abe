//! What a Namespace or a CRD held, and which of that should return.

use futures::{StreamExt, TryStreamExt, stream};
use quorate_backends::history::kinds::{self, Kind};
use quorate_backends::history::{deleted, past};
use quorate_backends::json::{self, items};
use quorate_backends::kubernetes::Api;
use quorate_backends::registry::Store;
use quorate_core::model::text::names;
use quorate_core::model::{Failure, ObjectRef, Problem, Saved, invalid};
use serde_json::Value;

use super::is_alive;
use crate::fixes::saved::Archive;
use crate::{Env, MAX_CONCURRENT};

pub struct Found {
    pub object: ObjectRef,
    pub value: Value,
    pub saved: Saved,
}

#[derive(Default)]
pub struct Contents {
    pub objects: Vec<Found>,
    /// What will not return, and why.
    pub notes: Vec<String>,
    pub needs_second_run: bool,
}

/// The objects of one kind, and why others of it cannot be read.
type Listing = (Vec<(ObjectRef, Value)>, Vec<String>);

fn reference(kind: &ObjectRef, value: &Value) -> ObjectRef {
    let [api_version, namespace, name] =
        [&value["apiVersion"], &value["metadata"]["namespace"], &value["metadata"]["name"]].map(json::text);
    ObjectRef {
        api_version: api_version.unwrap_or_default(),
        namespace,
        name: name.unwrap_or_default(),
        ..kind.clone()
    }
}

async fn in_store(store: &Store, kind: &ObjectRef) -> Result<Listing, Failure> {
    let (mut objects, mut unread) = Listing::default();
    for object in store.names(kind).await? {
        match store.whole_object(&object).await {
            Ok(value) => objects.extend(value.map(|value| (reference(kind, &value), value))),
            Err(why) if why.problem == Problem::Unreadable && !past::is_compacted(&why) => unread.push(why.detail),
            Err(why) => return Err(why),
        }
    }
    Ok((objects, unread))
}

async fn in_history(api: &Api, kind: &ObjectRef, revision: i64) -> Result<Listing, Failure> {
    let mut objects = Vec::new();
    match past::list_at(api, kind, Some(revision), Api::JSON, |it| objects.push((reference(kind, &it), it))).await {
        Err(why) if why.problem == Problem::Forbidden => {
            Ok((Vec::new(), vec![format!("this user may not list {}", kind.plural)]))
        }
        outcome => outcome.map(|_| (objects, Vec::new())),
    }
}

/// In the version that is stored, which needs no conversion webhook.
fn kind_of_definition(definition: &Value) -> ObjectRef {
    let spec = &definition["spec"];
    let versions = items(&spec["versions"]).iter().filter(|it| it["served"] == true);
    let version = versions.max_by_key(|it| it["storage"] == true).map_or(&Value::Null, |it| &it["name"]);
    let [group, version, kind, plural] = [&spec["group"], version, &spec["names"]["kind"], &spec["names"]["plural"]]
        .map(|it| json::text(it).unwrap_or_default());
    ObjectRef { plural, ..ObjectRef::of(&format!("{group}/{version}"), &kind, None, "") }
}

/// The cluster makes it again by itself.
fn returns_by_itself(object: &ObjectRef, value: &Value, all: &[(ObjectRef, Value)]) -> bool {
    let has_selector = |(other, it): &(ObjectRef, Value)| {
        other.kind == "Service" && other.name == object.name && it["spec"]["selector"].is_object()
    };
    match (object.group(), object.kind.as_str(), object.name.as_str()) {
        ("", "ConfigMap", "kube-root-ca.crt") => true,
        ("", "ServiceAccount", "default") => {
            value["imagePullSecrets"].is_null()
                && value["metadata"]["annotations"].is_null()
                && value["automountServiceAccountToken"].is_null()
        }
        ("", "Endpoints", _) => all.iter().any(has_selector),
        (_, "EndpointSlice", _) => value["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"]
            .as_str()
            .is_some_and(|it| it.ends_with(".k8s.io")),
        _ => deleted::is_made_by_controllers(object) && json::controlling_owner(value).is_some(),
    }
}

async fn listed(api: &Api, store: Option<&Store>, saved: &Saved, kinds: &[ObjectRef]) -> Result<Listing, Failure> {
    let list = |kind| async move {
        match (store, saved) {
            (Some(store), _) => in_store(store, kind).await,
            (None, Saved::History { revision }) => in_history(api, kind, *revision).await,
            _ => Ok(Listing::default()),
        }
    };
    let lists: Vec<_> = kinds.iter().map(list).collect();
    let lists: Vec<_> = stream::iter(lists).buffered(MAX_CONCURRENT).try_collect().await?;
    let (objects, unread): (Vec<_>, Vec<_>) = lists.into_iter().unzip();
    Ok((objects.concat(), unread.concat()))
}

impl Contents {
    pub async fn of_namespace(env: &Env, archive: &Archive, name: &str, saved: &Saved) -> Result<Self, Failure> {
        let (api, mut contents) = (env.api()?, Self::default());
        let served = kinds::served(api, |_| true).await?;
        // Someone may have written the endpoints of a Service by hand.
        let is_wanted =
            |it: &&Kind| it.is_namespaced && (!deleted::is_transient(&it.all) || it.all.kind.starts_with("Endpoint"));
        let kinds: Vec<_> = served.iter().filter(is_wanted).map(|it| it.object(Some(name), "")).collect();
        contents.add(api, listed(api, archive.store(env, saved).await?.as_ref(), saved, &kinds).await?, saved);
        let Saved::History { revision } = saved else { return Ok(contents) };
        let known = contents.objects.len();
        for (object, alive) in deleted::just_before(api, &served, name, *revision).await? {
            if !contents.objects.iter().any(|it| it.object == object) {
                contents.add(
                    api,
                    (vec![(object, alive.value)], Vec::new()),
                    &Saved::History { revision: alive.revision },
                );
            }
        }
        if contents.objects.len() > known {
            let early = names(contents.objects[known..].iter().map(|it| it.object.to_string()), 4);
            contents
                .notes
                .push(format!("Included, since they were deleted just before it: {early}. --exclude leaves one out."));
        }
        Ok(contents)
    }

    pub async fn of_definition(
        env: &Env,
        archive: &Archive,
        definition: &Value,
        saved: &Saved,
        exists: bool,
    ) -> Result<Self, Failure> {
        // Without its CRD, the API server does not know the kind.
        let saved = match saved {
            Saved::History { revision } if !exists => &Saved::Etcd { revision: *revision },
            other => other,
        };
        let (api, mut contents) = (env.api()?, Self::default());
        let note = match archive.store(env, saved).await {
            Ok(store) => {
                contents.add(api, listed(api, store.as_ref(), saved, &[kind_of_definition(definition)]).await?, saved);
                "What its objects owned was deleted too. Undelete their Secrets and claims before their operator runs."
                    .into()
            }
            Err(why) => {
                contents.needs_second_run = true;
                let again = "Run this again right afterwards: with the CRD back, the API server can read them.";
                format!("Its objects do NOT return in this run, because {}. {again}", why.detail)
            }
        };
        contents.notes.push(note);
        Ok(contents)
    }

    fn add(&mut self, api: &Api, (all, unread): Listing, saved: &Saved) {
        self.notes.extend((!unread.is_empty()).then(|| format!("Not everything can return: {}.", names(unread, 6))));
        let is_wanted = |(object, value): &&(ObjectRef, Value)| {
            value["metadata"]["deletionTimestamp"].is_null() && !returns_by_itself(object, value, &all)
        };
        let runs_once = |(object, _): &&(ObjectRef, Value)| {
            ["Pod", "Job"].contains(&object.kind.as_str()) && deleted::is_made_by_controllers(object)
        };
        let (one_time, lasting): (Vec<_>, Vec<_>) = all.iter().filter(is_wanted).partition(runs_once);
        if !one_time.is_empty() {
            let listed = names(one_time.iter().map(|(object, _)| object.to_string()), 4);
            self.notes
                .push(format!("Left out, since they would run again: {listed}. Each can be undeleted by its name."));
        }
        for (object, value) in lasting.into_iter().cloned() {
            if let Saved::History { revision } | Saved::Etcd { revision } = saved {
                api.captured().put(&object, *revision, &value);
            }
            self.objects.push(Found { object, value, saved: saved.clone() });
        }
    }

    /// Each is `Kind`, `Kind/name` or `Kind/namespace/name`.
    pub async fn leave_out(&mut self, api: &Api, patterns: &[String]) -> Result<(), Failure> {
        let served = if patterns.is_empty() { Vec::new() } else { kinds::served(api, |_| true).await? };
        for pattern in patterns {
            let (word, key) = pattern.split_once('/').map_or((pattern.as_str(), None), |(word, key)| (word, Some(key)));
            let is_it = |it: &ObjectRef| {
                let is_its_kind = |kind: &Kind| kind.all.kind == it.kind && kind.is_called(word);
                (it.kind.eq_ignore_ascii_case(word) || served.iter().any(is_its_kind))
                    && key.is_none_or(|key| it.to_string().ends_with(&format!("/{key}")))
            };
            if self.objects.extract_if(.., |it| is_it(&it.object)).count() == 0 {
                return Err(invalid(
                    format!("--exclude {pattern} matches nothing that it held"),
                    "Write it as Kind or Kind/name.",
                ));
            }
        }
        Ok(())
    }

    pub async fn leave_existing(&mut self, api: &Api) -> Result<(), Failure> {
        let reads: Vec<_> = self.objects.iter().map(|it| api.object(&it.object)).collect();
        let mut present = stream::iter(reads).buffered(MAX_CONCURRENT).try_collect::<Vec<_>>().await?.into_iter();
        self.objects.retain(|_| !is_alive(&present.next().flatten()));
        Ok(())
    }
}
