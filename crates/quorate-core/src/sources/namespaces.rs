use super::prelude::*;

pub static NAMESPACES: Source = Source {
    name: "namespaces",
    reads: "Every Namespace, and those that the API server remembers as deleted. Watched.",
    via: Via::ApiServer,
    watches: &[Kind { with_deleted: true, ..Kind::new("Namespaces", "namespaces", keep) }],
    ..Source::DEFAULT
};

/// Only one that is deleted or undeleted, and kube-system, which is as old as the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Namespace {
    pub name: String,
    pub created: Option<Time>,
    /// When its deletion began.
    pub deleted: Option<Time>,
    pub is_gone: bool,
    pub is_undeleted: bool,
    /// Its deletion waits for an API that does not answer.
    pub waits_for_an_api: bool,
}

impl Kept for Namespace {
    const SOURCE: &'static Source = &NAMESPACES;
}

fn keep(object: &Value) -> Option<Fields> {
    let (name, is_gone) = (json::key(object), object["gone"] == true);
    let [created, deleted] =
        ["creationTimestamp", "deletionTimestamp"].map(|field| json::time(&object["metadata"][field]));
    let waits_for_an_api =
        json::condition(object, "NamespaceDeletionDiscoveryFailure").is_some_and(|it| it["status"] == "True");
    let is_undeleted = is_undeleted(object);
    (deleted.is_some() || is_undeleted || name == "kube-system")
        .then(|| Fields::of(Namespace { name, created, deleted, is_gone, is_undeleted, waits_for_an_api }))
}
