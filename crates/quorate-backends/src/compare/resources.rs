//! Every resource that the API server keeps in its own etcd, which leaves out those of aggregated servers.

use quorate_core::model::{Failure, group_of};
use serde_json::Value;

use crate::json::{items, text};
use crate::kubernetes::list::{Served, pages};
use crate::kubernetes::{Api, api_root, encode};
use crate::stored::{keys, schema};

/// The API server's own, but stored as custom resources are.
const EXTENSIONS: [&str; 2] = ["apiextensions.k8s.io", "apiregistration.k8s.io"];

pub struct Resource {
    /// Where etcd holds it.
    pub folder: String,
    pub kind: String,
    plural: String,
    /// The preferred one first.
    pub api_versions: Vec<String>,
}

impl Resource {
    /// It ends in an empty query.
    pub fn path(&self, api_version: &str) -> String {
        format!("{}/{}?", api_root(api_version), encode(&self.plural))
    }
}

fn add(all: &mut Vec<Resource>, api_version: String, kind: &Value, plural: &Value) {
    let (Some(kind), Some(plural)) = (text(kind), text(plural)) else { return };
    let folder = keys::folder(group_of(&api_version), &plural);
    match all.iter_mut().find(|known| known.folder == folder) {
        Some(known) => known.api_versions.push(api_version),
        None => all.push(Resource { folder, kind, plural, api_versions: vec![api_version] }),
    }
}

/// Also returns what could not be found out.
pub async fn discover(api: &Api) -> Result<(Vec<Resource>, Vec<(String, Failure)>), Failure> {
    let (served, mut all, mut unread) = (Served::discover(api).await?, Vec::new(), Vec::new());
    let is_own = |group: &str| schema::is_built_in(group) || EXTENSIONS.contains(&group);
    for (group, versions) in served.0.iter().filter(|(group, _)| is_own(group)) {
        for version in versions {
            let api_version = format!("{group}/{version}").trim_start_matches('/').to_owned();
            let listing = api.json(&api_root(&api_version)).await?.unwrap_or_default();
            // What cannot be watched is computed, not stored.
            let is_stored = |it: &&Value| items(&it["verbs"]).iter().any(|verb| verb == "watch");
            for resource in items(&listing["resources"]).iter().filter(is_stored) {
                add(&mut all, api_version.clone(), &resource["kind"], &resource["name"]);
            }
        }
    }
    let custom = pages(api, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?", Api::JSON, |definition| {
        let spec = &definition["spec"];
        for version in items(&spec["versions"]).iter().filter(|version| version["served"] == true) {
            let api_version = [&spec["group"], &version["name"]].map(|part| text(part).unwrap_or_default()).join("/");
            add(&mut all, api_version, &spec["names"]["kind"], &spec["names"]["plural"]);
        }
    });
    unread.extend(custom.await.err().map(|failure| ("custom resources".into(), failure)));
    Ok((all, unread))
}
