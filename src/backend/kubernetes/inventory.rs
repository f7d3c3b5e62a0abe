//! Reads many kinds once. They change slowly and can be huge, so none of them is watched.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use serde_json::Value;

use super::api::unreadable;
use super::{Api, encode};
use crate::backend::lines::Lines;
use crate::backend::objects::{self, Catalogue, Kind};
use crate::model::text::{clean, number};
use crate::model::{DeprecatedCall, Failure, Inventory, Mention, Object, Problem, Version};

const AT_ONCE: usize = 4;
const MOST_OF_A_KIND: usize = 50_000;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// Read the on-demand kinds too.
    pub thorough: bool,
    /// Group and kind of those whose API an upgrade removes. `None` if no upgrade is in question.
    pub removed: Option<Vec<(String, String)>>,
    /// Labels to look for in all other custom resources.
    pub mentions: Vec<String>,
}

/// The versions of each group, the preferred one first.
struct Served(BTreeMap<String, Vec<String>>);

impl Served {
    async fn discover(api: &Api) -> Result<Self, Failure> {
        let list: Value = serde_json::from_slice(&api.get("/apis").await?).map_err(unreadable)?;
        let groups = list["groups"].as_array().into_iter().flatten().filter_map(|group| {
            let versions = group["versions"]
                .as_array()?
                .iter()
                .filter_map(|version| Some(version["version"].as_str()?.to_owned()));
            Some((group["name"].as_str()?.to_owned(), versions.collect()))
        });
        Ok(Self(groups.chain([(String::new(), vec!["v1".into()])]).collect()))
    }

    /// Calls `each` with every object of a kind and its API version. A kind that is not served has none.
    async fn each(
        &self,
        api: &Api,
        kind: &Kind,
        accept: &'static str,
        mut each: impl FnMut(&str, Value),
    ) -> Result<(), Failure> {
        // Later groups are other names for the first, or an aggregated server that may be out of reach.
        let Some((group, versions)) = kind.groups.iter().find_map(|group| self.0.get_key_value(group)) else {
            return Ok(());
        };
        for version in versions {
            let (root, api_version) = if group.is_empty() {
                ("api", encode(version))
            } else {
                ("apis", format!("{}/{}", encode(group), encode(version)))
            };
            let path = format!("/{root}/{api_version}/{}?", encode(&kind.plural()));
            match pages(api, &path, accept, |json| each(&api_version, json)).await {
                Err(failure) if failure.problem == Problem::NotInstalled => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }
}

/// `path` ends in a query, which may be empty.
pub(super) async fn pages(
    api: &Api,
    path: &str,
    accept: &'static str,
    mut each: impl FnMut(Value),
) -> Result<(), Failure> {
    let (mut next, mut read) = (String::new(), 0);
    loop {
        let body = api.open_as(&format!("{path}&limit=500&continue={}", encode(&next)), accept).await?.whole().await?;
        let mut page: Value = serde_json::from_slice(&body).map_err(unreadable)?;
        let items = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        read += items.len();
        items.into_iter().filter(Value::is_object).for_each(&mut each);
        next = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
        if next.is_empty() {
            return Ok(());
        } else if read >= MOST_OF_A_KIND {
            let detail = format!("only the first {} were read", number(MOST_OF_A_KIND));
            return Err(Failure::new(Problem::Unreadable, detail, "Check their manifests with -f."));
        }
    }
}

pub async fn read(api: &Api, catalogue: &Catalogue, survey: &Survey) -> Result<Inventory, Failure> {
    let served = Served::discover(api).await?;
    let mut inventory = Inventory { thorough: survey.thorough, ..Inventory::default() };
    let mut kinds: Vec<_> = catalogue
        .kinds
        .iter()
        .filter(|kind| survey.thorough || !kind.on_demand)
        .map(|kind| (kind.clone(), Api::JSON))
        .collect();
    if let Some(removed) = &survey.removed {
        let unlisted =
            removed.iter().filter(|(group, kind)| catalogue.kinds.iter().all(|known| !known.is(group, kind)));
        kinds.extend(unlisted.map(|(group, kind)| (Kind::bare(group, kind), METADATA_ONLY)));
        inventory.deprecated_calls = Some(deprecated_calls(api).await);
    }
    let served = &served;
    let one = |(kind, accept): (Kind, &'static str)| async move {
        let mut objects = Vec::new();
        let outcome = served
            .each(api, &kind, accept, |version, mut json| {
                objects.push(Arc::new(objects::object(&kind, version, &mut json, None)))
            })
            .await;
        (kind.kind, objects, outcome)
    };
    let reads: Vec<_> = kinds.into_iter().map(one).collect();
    let mut results = futures::stream::iter(reads).buffered(AT_ONCE);
    while let Some((kind, objects, outcome)) = results.next().await {
        inventory.objects.extend(objects);
        inventory.unread.extend(outcome.err().map(|failure| (kind, failure)));
    }
    if !survey.mentions.is_empty() {
        search(api, served, catalogue, &survey.mentions, &mut inventory).await;
    }
    Ok(inventory)
}

async fn search(api: &Api, served: &Served, catalogue: &Catalogue, labels: &[String], inventory: &mut Inventory) {
    let mut kinds = Vec::new();
    let definitions = Kind::bare("apiextensions.k8s.io", "CustomResourceDefinition");
    let listed = served.each(api, &definitions, Api::JSON, |_, json| {
        let names = [&json["spec"]["group"], &json["spec"]["names"]["kind"], &json["spec"]["names"]["plural"]]
            .map(|v| v.as_str().unwrap_or_default());
        if catalogue.kinds.iter().all(|known| !known.is(names[0], names[1])) {
            kinds.push(Kind::bare(names[0], names[1]).with_plural(names[2]));
        }
    });
    inventory.unread.extend(listed.await.err().map(|failure| (definitions.kind.clone(), failure)));
    for kind in kinds {
        let mut found: Vec<Mention> = Vec::new();
        let searched = served.each(api, &kind, Api::JSON, |version, mut json| {
            let Object { id, .. } = objects::object(&kind, version, &mut json, None);
            found.extend(objects::mentions(&id, &json, labels));
        });
        inventory.unread.extend(searched.await.err().map(|failure| (clean(&kind.kind), failure)));
        inventory.mentions.extend(found);
    }
}

async fn deprecated_calls(api: &Api) -> Result<Vec<DeprecatedCall>, Failure> {
    let mut body = api.open_as("/metrics", "text/plain").await?;
    let (mut lines, mut calls) = (Lines::up_to(1_024), Vec::new());
    while let Some(chunk) = body.chunk_in_time().await? {
        calls.extend(lines.feed(&chunk).iter().filter_map(|line| deprecated_call(line)));
    }
    calls.dedup();
    Ok(calls)
}

fn deprecated_call(line: &str) -> Option<DeprecatedCall> {
    let (labels, _) = line.strip_prefix("apiserver_requested_deprecated_apis{")?.split_once('}')?;
    let label = |name: &str| {
        labels.split(',').find_map(|pair| Some(clean(pair.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"'))))
    };
    let api_version = format!("{}/{}", label("group")?, label("version")?).trim_start_matches('/').to_owned();
    // It has no successor, so we list it through this very version ourselves. Its objects are reported instead.
    let resource = label("resource").filter(|resource| resource != "podsecuritypolicies")?;
    Some(DeprecatedCall { api_version, resource, removed_in: Version::parse(&label("removed_release")?)?.minor })
}

/// The network's objects, each with whether something owns it, cleaned for keeping.
pub async fn network_objects(api: &Api, catalogue: &Catalogue) -> Result<Vec<(Value, bool)>, Failure> {
    let served = Served::discover(api).await?;
    let mut all = Vec::new();
    for kind in catalogue.kinds.iter().filter(|kind| kind.network) {
        let keep = |version: &str, mut json: Value| {
            let owned = objects::object(kind, version, &mut json, None).owner.is_some();
            (json["apiVersion"], json["kind"]) = (version.into(), kind.kind.clone().into());
            all.push((objects::for_export(json), owned));
        };
        served.each(api, kind, Api::JSON, keep).await?;
    }
    Ok(all)
}
