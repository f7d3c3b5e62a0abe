//! Which cluster a store holds, and which Kubernetes wrote it.

use ring::digest;
use serde_json::Value;
use x509_parser::pem::Pem;

use super::{Store, keys};
use crate::backend::json::{items, text};
use crate::model::text::{clean, hex};
use crate::model::{Authority, Failure, Version};

pub const KUBE_SYSTEM: &str = "namespaces/kube-system";
/// The first is what pods trust the API server by. The second is the clients' CA, which under kubeadm is the same.
pub const AUTHORITIES: [(&str, &str); 2] =
    [("kube-root-ca.crt", "ca.crt"), ("extension-apiserver-authentication", "client-ca-file")];

pub fn authority(config_map: &Value, (from, field): (&'static str, &str)) -> Option<Authority> {
    let first = Pem::iter_from_buffer(config_map["data"][field].as_str()?.as_bytes()).next()?.ok()?;
    let subject = clean(&first.parse_x509().ok()?.subject().to_string());
    Some(Authority { subject, sha256: hex(digest::digest(&digest::SHA256, &first.contents).as_ref()), from })
}

fn image_version(pod: &Value) -> Option<String> {
    tag_version(&text(&items(&pod["spec"]["containers"]).first()?["image"])?)
}

/// An image's tag, if that is a version.
pub fn tag_version(image: &str) -> Option<String> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    Version::parse(tag).map(|_| tag.to_owned())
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
        self.scan(&start, super::Depth::Values, |entry| {
            versions.extend(entry.object().ok().as_ref().and_then(image_version));
            versions.len() < 64
        })
        .await?;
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
