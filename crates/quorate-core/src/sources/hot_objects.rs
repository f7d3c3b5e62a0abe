use super::prelude::*;

pub static HOT_OBJECTS: Source = Source {
    name: "hot-objects",
    reads: "The cluster's revision, every 4 s. If it rises faster than the nodes explain: `/metrics` twice, and for \
            2 s the metadata of the resources that are written most, but never of Secrets.",
    via: Via::ApiServer,
    polls: Some("Frequent writes"),
    may_be_hidden: true,
    permissions: &["{apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}"],
    ..Source::DEFAULT
};

/// An object that is rewritten several times a second, or whose controller makes ReplicaSets that fast.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HotObject {
    /// `None` if we may not watch the resource.
    pub subject: Option<String>,
    pub resource: String,
    pub writes_per_second: f64,
    pub makes_replica_sets: bool,
    /// The field managers that wrote it.
    pub writers: Vec<String>,
    pub since: Time,
}

impl Kept for HotObject {
    const SOURCE: &'static Source = &HOT_OBJECTS;
}
