use super::prelude::*;

pub static DEFINITIONS: Source = Source {
    name: "crds",
    reads: "The metadata of every CustomResourceDefinition, and of those that the API server remembers as deleted. Watched.",
    via: Via::ApiServer,
    watches: &[Kind { only_metadata: true, with_deleted: true, ..Kind::new("CRDs", RESOURCE, keep) }],
    ..Source::DEFAULT
};

pub const RESOURCE: &str = "customresourcedefinitions.apiextensions.k8s.io";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub name: String,
    pub generation: usize,
    pub has_conversion_webhook: bool,
    /// When its deletion began.
    pub deleted: Option<Time>,
    pub is_gone: bool,
    pub is_undeleted: bool,
}

impl Kept for Definition {
    const SOURCE: &'static Source = &DEFINITIONS;
}

fn keep(object: &Value) -> Option<Fields> {
    Some(Fields::of(Definition {
        name: json::key(object),
        generation: json::count(&object["metadata"]["generation"]),
        // Its schema can be a megabyte, and the record of who set which field tells as much.
        has_conversion_webhook: LastChange::of(object, "/f:spec/f:conversion/f:webhook")
            .is_some_and(|it| it.by.is_some()),
        deleted: json::time(&object["metadata"]["deletionTimestamp"]),
        is_gone: object["gone"] == true,
        is_undeleted: is_undeleted(object),
    }))
}
