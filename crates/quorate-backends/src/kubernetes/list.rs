//! Lists whole kinds from the API server, page by page.

use std::collections::BTreeMap;

use quorate_core::model::text::{clean, number};
use quorate_core::model::{DeprecatedCall, Failure, Problem, Version, invalid};
use serde_json::Value;

use super::failures::unreadable;
use super::watch::json_page;
use super::{Api, api_root, encode};
use crate::json::items;
use crate::lines::Lines;
use crate::objects::Kind;

pub const MAX_OF_A_KIND: usize = 50_000;
pub const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json";

/// The versions of each group, the preferred one first.
pub struct Served(pub BTreeMap<String, Vec<String>>);

impl Served {
    pub async fn discover(api: &Api) -> Result<Self, Failure> {
        let list = api.get_json("/apis").await?;
        let groups = items(&list["groups"]).iter().filter_map(|group| {
            let versions = group["versions"].as_array()?.iter().filter_map(|it| it["version"].as_str().map(Into::into));
            Some((group["name"].as_str()?.to_owned(), versions.collect()))
        });
        Ok(Self(groups.chain([(String::new(), vec!["v1".into()])]).collect()))
    }

    /// Calls `each` with every object of a kind and its API version. A kind that is not served has none.
    pub async fn each(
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
            let api_version =
                if group.is_empty() { encode(version) } else { format!("{}/{}", encode(group), encode(version)) };
            let path = format!("{}/{}?", api_root(&api_version), encode(&kind.plural()));
            match pages(api, &path, accept, |json| each(&api_version, json)).await {
                Err(failure) if failure.problem == Problem::NotInstalled => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }
}

/// `path` ends in a query, which may be empty.
pub async fn pages(api: &Api, path: &str, accept: &'static str, each: impl FnMut(Value)) -> Result<(), Failure> {
    pages_from(api, path, "", accept, each).await.map(drop)
}

/// `start` is added to the query of the first page only. Returns the list's resource version.
pub async fn pages_from(
    api: &Api,
    path: &str,
    start: &str,
    accept: &'static str,
    each: impl FnMut(Value),
) -> Result<String, Failure> {
    pages_of(500, api, path, start, accept, each).await
}

pub async fn pages_of(
    size: usize,
    api: &Api,
    path: &str,
    start: &str,
    accept: &'static str,
    mut each: impl FnMut(Value),
) -> Result<String, Failure> {
    let (mut place, mut read) = (start.to_owned(), 0);
    loop {
        let body = api.open_list(&format!("{path}&limit={size}{place}"), accept).await?.whole().await?;
        // One object at a time: as values, a whole page takes ten times its size.
        let decode =
            |json: &str| serde_json::from_str(json).map(|object: Value| object.is_object().then(|| each(object)));
        let mut items = Vec::new();
        let page = json_page(&body, decode, &mut items).map_err(unreadable)?;
        (place, read) = (format!("&continue={}", encode(&page.next_page)), read + items.len());
        if page.next_page.is_empty() {
            return Ok(page.resource_version);
        } else if read >= MAX_OF_A_KIND {
            return Err(too_many());
        }
    }
}

pub async fn deprecated_calls(api: &Api) -> Result<Vec<DeprecatedCall>, Failure> {
    let mut body = api.open("/metrics", "text/plain").await?;
    let (mut lines, mut calls) = (Lines::up_to(1_024), Vec::new());
    while let Some(chunk) = body.chunk_in_time().await? {
        calls.extend(lines.feed(&chunk).iter().filter_map(|line| deprecated_call(line)));
    }
    calls.dedup();
    Ok(calls)
}

pub fn deprecated_call(line: &str) -> Option<DeprecatedCall> {
    let (labels, _) = line.strip_prefix("apiserver_requested_deprecated_apis{")?.split_once('}')?;
    let label = |name: &str| {
        labels.split(',').find_map(|pair| Some(clean(pair.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"'))))
    };
    let api_version = format!("{}/{}", label("group")?, label("version")?).trim_start_matches('/').to_owned();
    // It has no successor, so we list it through this very version ourselves. Its objects are reported instead.
    let resource = label("resource").filter(|resource| resource != "podsecuritypolicies")?;
    Some(DeprecatedCall { api_version, resource, removed_in: Version::parse(&label("removed_release")?)?.minor })
}

pub fn too_many() -> Failure {
    invalid(format!("only the first {} were read", number(MAX_OF_A_KIND)), "Check their manifests with -f.")
}
