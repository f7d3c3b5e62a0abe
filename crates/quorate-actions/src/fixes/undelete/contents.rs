//! What a Namespace or a CRD held, and which of that should return.

use futures::{StreamExt, TryStreamExt, stream};
use quorate_backends::history::{deleted, kinds, past};
use quorate_backends::json::{self, items};
use quorate_backends::kubernetes::Api;
use quorate_backends::registry::Store;
use quorate_core::model::text::names;
use quorate_core::model::{Failure, ObjectRef, Problem, Saved, invalid};
use serde_json::Value;

use super::{DEFINITION, is_alive};
use crate::fixes::saved::{Archive, too_late_if_compacted};
use crate::{Env, MAX_CONCURRENT};

pub struct Contents {
    pub objects: Vec<(ObjectRef, Value)>,
    /// Where they are.
    pub saved: Saved,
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
            Err(why) if why.problem == Problem::Unreadable && !why.detail.contains("compacted") => {
                unread.push(why.detail)
            }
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

impl Contents {
    pub async fn of(
        env: &Env,
        archive: &Archive,
        holder: &ObjectRef,
        value: &Value,
        saved: &Saved,
        exists: bool,
    ) -> Result<Self, Failure> {
        let (api, mut contents) = (
            env.api()?,
            Self { objects: Vec::new(), saved: saved.clone(), notes: Vec::new(), needs_second_run: false },
        );
        let kinds = match holder.kind.as_str() {
            "Namespace" => {
                let is_wanted = |it: &&kinds::Kind| {
                    it.is_namespaced && (!deleted::is_transient(&it.all) || it.all.kind.starts_with("Endpoint"))
                };
                kinds::served(api, |_| true)
                    .await?
                    .iter()
                    .filter(is_wanted)
                    .map(|it| it.object(Some(&holder.name), ""))
                    .collect()
            }
            DEFINITION => {
                // Without its CRD, the API server does not know the kind.
                if let (Saved::History { revision }, false) = (saved, exists) {
                    contents.saved = Saved::Etcd { revision: *revision };
                    if let Err(why) = archive.store(env, &contents.saved).await {
                        let again = "Run this again right afterwards: with the CRD back, the API server can read them.";
                        contents
                            .notes
                            .push(format!("Its objects do NOT return in this run, because {}. {again}", why.detail));
                        return Ok(Self { needs_second_run: true, ..contents });
                    }
                }
                let owned = "What its objects owned was deleted with them. Undelete their Secrets and claims before their operator runs.";
                contents.notes.push(owned.into());
                vec![kind_of_definition(value)]
            }
            _ => Vec::new(),
        };
        let (store, saved) = (archive.store(env, &contents.saved).await?, &contents.saved);
        let list = |kind| async move {
            match (store, saved) {
                (Some(store), _) => in_store(store, kind).await,
                (None, Saved::History { revision }) => in_history(api, kind, *revision).await,
                _ => Ok(Listing::default()),
            }
        };
        let lists: Vec<_> = kinds.iter().map(list).collect();
        let lists = stream::iter(lists).buffered(MAX_CONCURRENT).try_collect::<Vec<_>>().await;
        let (objects, unread): (Vec<_>, Vec<_>) =
            lists.map_err(|why| too_late_if_compacted(why, holder))?.into_iter().unzip();
        contents.notes.extend(
            Some(unread.concat())
                .filter(|it| !it.is_empty())
                .map(|it| format!("Not everything can return: {}.", names(it, 6))),
        );
        contents.take(api, &objects.concat());
        Ok(contents)
    }

    fn take(&mut self, api: &Api, all: &[(ObjectRef, Value)]) {
        let wanted = all.iter().filter(|(object, value)| {
            value["metadata"]["deletionTimestamp"].is_null() && !returns_by_itself(object, value, all)
        });
        let (one_time, lasting): (Vec<_>, Vec<_>) = wanted.cloned().partition(|(object, _)| {
            ["Pod", "Job"].contains(&object.kind.as_str()) && deleted::is_made_by_controllers(object)
        });
        if !one_time.is_empty() {
            let listed = names(one_time.iter().map(|(object, _)| object.to_string()), 4);
            self.notes
                .push(format!("Left out, since they would run again: {listed}. Each can be undeleted by its name."));
        }
        if let Saved::History { revision } | Saved::Etcd { revision } = self.saved {
            lasting.iter().for_each(|(object, value)| api.captured().put(object, revision, value));
        }
        self.objects = lasting;
    }

    /// Each is `Kind`, `Kind/name` or `Kind/namespace/name`.
    pub fn leave_out(&mut self, patterns: &[String]) -> Result<(), Failure> {
        for pattern in patterns {
            let is_it = |it: &ObjectRef| {
                [it.kind.clone(), format!("{}/{}", it.kind, it.name), it.to_string()]
                    .iter()
                    .any(|it| it.eq_ignore_ascii_case(pattern))
            };
            if self.objects.extract_if(.., |(object, _)| is_it(object)).count() == 0 {
                return Err(invalid(
                    format!("--exclude {pattern} matches nothing that it held"),
                    "Write it as Kind or Kind/name.",
                ));
            }
        }
        Ok(())
    }

    pub async fn leave_existing(&mut self, api: &Api) -> Result<(), Failure> {
        let reads: Vec<_> = self.objects.iter().map(|(object, _)| api.object(object)).collect();
        let mut present = stream::iter(reads).buffered(MAX_CONCURRENT).try_collect::<Vec<_>>().await?.into_iter();
        self.objects.retain(|_| !is_alive(&present.next().flatten()));
        Ok(())
    }
}
