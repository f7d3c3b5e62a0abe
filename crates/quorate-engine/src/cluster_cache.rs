//! What we keep about a cluster between runs. It holds no secret, and losing it costs only a rediscovery.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use quorate_backends::etcd::Address;
use quorate_backends::kubernetes::fingerprint;
use quorate_core::model::text::clean;
use quorate_core::model::{EtcdMemory, Member, Rewind, Time};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const CLUSTERS_KEPT: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CachedCluster {
    pub kube_system_uid: Option<String>,
    pub endpoints: Vec<Address>,
    pub etcd: BTreeMap<u64, EtcdMemory>,
    /// The API servers' own addresses, for the day their load balancer fails.
    pub api_servers: Vec<String>,
}

impl CachedCluster {
    pub fn same_but_for_revision(&self, other: &Self) -> bool {
        let timeless = |memory: &Self| {
            let mut memory = memory.clone();
            memory.etcd.values_mut().for_each(|cluster| cluster.revision = 0);
            memory
        };
        timeless(self) == timeless(other)
    }
}

/// The file for one CA. Clusters that share a CA are told apart by their kube-system UID, or else by their server.
pub struct CacheFile {
    path: PathBuf,
    server: String,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredFile {
    version: u32,
    #[serde(default)]
    clusters: Vec<StoredCluster>,
}

#[derive(Serialize, Deserialize)]
struct StoredCluster {
    server: String,
    kube_system_uid: Option<String>,
    endpoints: Vec<String>,
    etcd: Vec<StoredEtcd>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    api_servers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredEtcd {
    cluster_id: u64,
    members: Vec<StoredMember>,
    answered_at: BTreeMap<String, u64>,
    revision: i64,
    rewind: Option<(i64, i64, Time)>,
}

#[derive(Serialize, Deserialize)]
struct StoredMember {
    id: u64,
    name: String,
    client_urls: Vec<String>,
    learner: bool,
}

impl StoredCluster {
    /// In an outage people point at one control-plane node instead of the load balancer.
    fn has_node(&self, server: &str) -> bool {
        let host_of = |url: &str| Address::parse(url, true).ok().map(|address| address.host);
        let Some(host) = host_of(server) else { return false };
        let mut names = self.etcd.iter().flat_map(|etcd| &etcd.members).map(|member| &member.name);
        self.endpoints.iter().chain(&self.api_servers).any(|url| host_of(url).as_ref() == Some(&host))
            || names.any(|name| *name == host)
    }
}

impl CacheFile {
    pub fn for_cluster(folder: &Path, authority: Option<Vec<u8>>, server: String) -> Self {
        let fingerprint = fingerprint(authority.as_deref().unwrap_or(server.as_bytes()));
        Self { path: folder.join("clusters").join(format!("{fingerprint}.json")), server }
    }

    pub fn for_endpoints(folder: &Path, addresses: &[Address]) -> Self {
        let mut urls: Vec<_> = addresses.iter().map(|address| address.url.as_str()).collect();
        urls.sort_unstable();
        Self::for_cluster(folder, None, urls.join(","))
    }

    fn read(&self) -> StoredFile {
        std::fs::read(&self.path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn load(&self) -> CachedCluster {
        let file = self.read();
        let exact = file.clusters.iter().find(|cluster| cluster.server == self.server);
        let Some(stored) = exact.or_else(|| file.clusters.iter().find(|cluster| cluster.has_node(&self.server))) else {
            return CachedCluster::default();
        };
        let member = |m: &StoredMember| Member {
            id: m.id,
            name: clean(&m.name),
            client_urls: m.client_urls.iter().map(|url| clean(url)).collect(),
            learner: m.learner,
        };
        let etcd = stored.etcd.iter().map(|etcd| {
            let rewind = etcd.rewind.map(|(from, to, noticed)| Rewind { from, to, noticed });
            let (members, answered_at) = (etcd.members.iter().map(member).collect(), etcd.answered_at.clone());
            (etcd.cluster_id, EtcdMemory { members, answered_at, revision: etcd.revision, rewind })
        });
        CachedCluster {
            kube_system_uid: stored.kube_system_uid.clone(),
            endpoints: stored.endpoints.iter().filter_map(|url| Address::parse(url, true).ok()).collect(),
            etcd: etcd.collect(),
            api_servers: stored.api_servers.iter().map(|address| clean(address)).collect(),
        }
    }

    pub fn store(&self, memory: &CachedCluster) {
        if let Err(error) = self.write(memory) {
            tracing::warn!("etcd's endpoints cannot be remembered in {}: {error}", self.path.display());
        }
    }

    fn write(&self, memory: &CachedCluster) -> io::Result<()> {
        let mut file = self.read();
        if file.version > VERSION {
            return Err(io::Error::other("a later release wrote it"));
        }
        let member = |m: &Member| StoredMember {
            id: m.id,
            name: m.name.clone(),
            client_urls: m.client_urls.clone(),
            learner: m.learner,
        };
        let etcd = memory.etcd.iter().map(|(id, etcd)| StoredEtcd {
            cluster_id: *id,
            members: etcd.members.iter().map(member).collect(),
            answered_at: etcd.answered_at.clone(),
            revision: etcd.revision,
            rewind: etcd.rewind.map(|rewind| (rewind.from, rewind.to, rewind.noticed)),
        });
        let ours = StoredCluster {
            server: self.server.clone(),
            kube_system_uid: memory.kube_system_uid.clone(),
            endpoints: memory.endpoints.iter().map(|address| address.url.clone()).collect(),
            etcd: etcd.collect(),
            api_servers: memory.api_servers.clone(),
        };
        let same_cluster =
            |other: &StoredCluster| other.kube_system_uid.is_some() && other.kube_system_uid == ours.kube_system_uid;
        file.clusters.retain(|other| other.server != ours.server && !same_cluster(other));
        file.clusters.insert(0, ours);
        file.clusters.truncate(CLUSTERS_KEPT);
        file.version = VERSION;

        quorate_backends::gate::replace_json(&self.path, &file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_core::fixtures::released;

    fn memory(uid: &str, endpoint: &str) -> CachedCluster {
        let endpoints = vec![Address::parse(endpoint, true).unwrap()];
        CachedCluster {
            kube_system_uid: Some(uid.into()),
            endpoints,
            etcd: [(u64::MAX, EtcdMemory::default())].into(),
            api_servers: Vec::new(),
        }
    }

    #[test]
    fn a_cluster_is_known_at_its_nodes_and_is_not_taken_for_another_under_the_same_ca() {
        let folder = tempfile::tempdir().unwrap();
        let cache_file = |ca: &str, server: &str| CacheFile::for_cluster(folder.path(), Some(ca.into()), server.into());
        let one = CachedCluster { api_servers: vec!["10.0.0.1:6443".into()], ..memory("one", "a:1") };
        cache_file("ca", "https://balancer").store(&one);
        assert_eq!(cache_file("ca", "https://second").load(), CachedCluster::default());
        assert_eq!(cache_file("other ca", "https://balancer").load(), CachedCluster::default());

        cache_file("ca", "https://second").store(&memory("two", "b:1"));
        for server in ["https://balancer", "https://a:6443", "https://10.0.0.1:6443"] {
            assert_eq!(cache_file("ca", server).load(), one, "{server}");
        }
    }

    #[test]
    fn a_file_of_format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let cache_file = CacheFile { path: folder.path().join("x.json"), server: "https://api".into() };
        let stored = r#"{"version": 1, "clusters": [{
            "server": "https://api", "kube_system_uid": "one", "endpoints": ["https://a:1"],
            "etcd": [{"cluster_id": 7, "answered_at": {"https://a:1": 2}, "revision": 5, "rewind": [9, 5, "1970-01-01T00:00:00Z"],
                      "members": [{"id": 2, "name": "a", "client_urls": ["https://a:1"], "learner": true}]}]}]}"#;
        std::fs::write(&cache_file.path, stored).unwrap();
        let etcd = EtcdMemory {
            members: vec![Member { id: 2, name: "a".into(), client_urls: vec!["https://a:1".into()], learner: true }],
            answered_at: [("https://a:1".into(), 2)].into(),
            revision: 5,
            rewind: Some(Rewind { from: 9, to: 5, noticed: Time::UNIX_EPOCH }),
        };
        assert_eq!(cache_file.load(), CachedCluster { etcd: [(7, etcd)].into(), ..memory("one", "a:1") });
    }

    #[test]
    fn what_the_first_release_wrote_opens_whole() {
        let path = released::path("clusters/a710386331f17dbf3be168d18cc65236.json");
        let stored = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        released::assert_whole(&stored, &CacheFile { path, server: String::new() }.read());
    }

    #[test]
    fn a_later_releases_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let cache_file = CacheFile { path: folder.path().join("x.json"), server: String::new() };
        std::fs::write(&cache_file.path, r#"{"version": 2}"#).unwrap();
        cache_file.store(&memory("one", "a:1"));
        assert_eq!(std::fs::read_to_string(&cache_file.path).unwrap(), r#"{"version": 2}"#);
    }
}
