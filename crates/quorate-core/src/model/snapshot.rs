//! What an etcd snapshot file turned out to be.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Time;

/// Where an API server keeps its keys, unless it is told otherwise.
pub const DEFAULT_PREFIX: &str = "/registry";
/// In version 2, a manifest has hidden values.
pub const SIDE_FILE_VERSION: u32 = 2;

#[derive(Debug)]
pub struct Snapshot {
    pub gzipped: bool,
    pub integrity: Integrity,
}

#[derive(Debug)]
pub enum Integrity {
    /// The digest at its end matches, and its pages are sound.
    Proven { sha256: String, contents: Contents },
    /// Its pages are sound, but there is no digest to show a changed value.
    Unproven(Contents),
    /// Nothing in it is reported, since any of it may be wrong.
    Damaged(Damage),
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Damage {
    pub cause: DamageCause,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DamageCause {
    Truncated,
    Digest,
    Structure,
    Compression,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Contents {
    /// Unpacked, and without the digest.
    pub bytes: u64,
    pub revision: i64,
    /// Live keys. `None` if there are too many to count.
    pub keys: Option<usize>,
    pub encrypted: Option<usize>,
    /// When the last Lease to be written was renewed. The file holds no time of its own.
    pub last_heartbeat: Option<Time>,
    pub etcd_version: Option<String>,
    pub members: Vec<String>,
    #[serde(skip)]
    pub roster: Vec<SavedMember>,
    pub alarms: Vec<&'static str>,
    /// One etcd can hold several, each under its own prefix.
    pub clusters: Vec<StoredCluster>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct StoredCluster {
    pub prefix: String,
    /// `None` if it is encrypted or cannot be decoded.
    pub kube_system_uid: Option<String>,
    pub ca: Option<Authority>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Authority {
    pub subject: String,
    pub sha256: String,
    /// The ConfigMap in kube-system that holds it.
    pub from: &'static str,
}

impl Contents {
    /// The one that is meant: that under the usual prefix, or the only one.
    pub fn cluster(&self) -> Option<&StoredCluster> {
        let usual = self.clusters.iter().find(|cluster| cluster.prefix == DEFAULT_PREFIX);
        usual.or(self.clusters.first().filter(|_| self.clusters.len() == 1))
    }
}

impl Integrity {
    pub fn contents(&self) -> Option<&Contents> {
        match self {
            Self::Proven { contents, .. } | Self::Unproven(contents) => Some(contents),
            Self::Damaged(_) => None,
        }
    }
}

/// Completes a sentence that begins with the file's name.
impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "is {}: {}", if self.cause == DamageCause::Truncated { "truncated" } else { "damaged" }, self.detail)
    }
}

/// A snapshot that stands in for a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenSnapshot {
    pub name: String,
    pub proven: bool,
    pub possibly_stale: bool,
    pub revision: i64,
    pub as_of: Option<Time>,
    pub kube_system_uid: Option<String>,
}

/// Users keep these files: add fields with a default, but never rename or remove one.
#[derive(Debug, Serialize, Deserialize)]
pub struct SideFile {
    pub version: u32,
    pub saved_at: Time,
    /// The digest at the end of the snapshot that it belongs to.
    pub sha256: String,
    pub revision: i64,
    pub possibly_stale: bool,
    pub member: String,
    pub node: Option<String>,
    pub etcd_cluster_id: String,
    pub etcd_version: String,
    /// Oldest first. There are two in the middle of an upgrade.
    pub kubernetes_versions: Vec<String>,
    pub kube_system_uid: Option<String>,
    pub members: Vec<SavedMember>,
    /// By the name that ssh was given.
    pub hosts: BTreeMap<String, SavedHost>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedMember {
    pub name: String,
    /// In hex.
    pub id: String,
    pub learner: bool,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
    /// The one that it showed on its client port.
    pub certificate: Option<CertificateNames>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SavedHost {
    pub hostname: Option<String>,
    pub manifests: BTreeMap<String, String>,
    pub certificates: BTreeMap<String, CertificateNames>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertificateNames {
    pub subject: String,
    pub names: Vec<String>,
    pub expires: Option<Time>,
}
