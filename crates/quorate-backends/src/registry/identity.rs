//! Which cluster a store holds, and which Kubernetes wrote it.

use quorate_core::model::text::clean;
use quorate_core::model::{Authority, Failure, Version, tag_version};
use serde_json::Value;

use super::Store;
use crate::json::{items, text};
use crate::stored::{AUTHORITIES, KUBE_SYSTEM, authority, keys};

fn image_version(pod: &Value) -> Option<String> {
    tag_version(&text(&items(&pod["spec"]["containers"]).first()?["image"])?)
}

impl Store {
    pub async fn kube_system_uid(&self) -> Result<Option<String>, Failure> {
        Ok(self.get(KUBE_SYSTEM).await?.and_then(|namespace| text(&namespace["metadata"]["uid"])))
    }

    pub async fn authorities(&self) -> Result<Vec<Authority>, Failure> {
        let mut found = Vec::new();
        for place in AUTHORITIES {
            let config_map = self.get(&format!("configmaps/kube-system/{}", place.0)).await?;
            found.extend(config_map.and_then(|it| authority(&it, place)));
        }
        Ok(found)
    }

    /// Of the API servers, oldest first: during an upgrade there are two. kubeadm's own note is the fallback.
    pub async fn versions(&self) -> Result<Vec<String>, Failure> {
        let mut versions = Vec::new();
        let start = format!("{}kube-system/kube-apiserver-", keys::folder("", "pods"));
        let note = |pod| {
            versions.extend(image_version(&pod));
            versions.len() < 64
        };
        self.decodable(&start, note).await?;
        if versions.is_empty() {
            let settings = self.get("configmaps/kube-system/kubeadm-config").await?.unwrap_or_default();
            let mut lines = settings["data"]["ClusterConfiguration"].as_str().unwrap_or_default().lines();
            let noted = lines.find_map(|line| line.strip_prefix("kubernetesVersion:"));
            versions.extend(noted.map(|version| clean(version.trim())).filter(|it| Version::parse(it).is_some()));
        }
        versions.sort_by_cached_key(|version| (Version::parse(version), version.clone()));
        versions.dedup();
        Ok(versions)
    }
}
