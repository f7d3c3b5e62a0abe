use super::prelude::*;

pub static WATCH_CACHE: Source = Source {
    name: "watch-cache",
    reads: "The Leases in kube-system from the API server's cache, and the newest of them from etcd. Every 5 min, \
            and on suspicion.",
    via: Via::ApiServer,
    polls: Some("API server cache"),
    permissions: &["{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}"],
    ..Source::DEFAULT
};

/// An object of which the API server's cache keeps another version than etcd.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StaleObject {
    pub subject: String,
    pub cached_version: u64,
    /// `None` if etcd does not have the object.
    pub stored_version: Option<u64>,
}

impl Kept for StaleObject {
    const SOURCE: &'static Source = &WATCH_CACHE;
}
