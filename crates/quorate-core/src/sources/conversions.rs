use super::definitions::Definition;
use super::prelude::*;

pub static CONVERSIONS: Source = Source {
    name: "conversion-webhooks",
    reads: "For up to 20 CRDs with a conversion webhook: the metadata of one object in each version, or the webhook's \
            endpoints if that is forbidden. Every 6 s, and at most 30 requests a minute.",
    via: Via::ApiServer,
    polls: Some("Conversion webhooks"),
    permissions: &["{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}"],
    ..Source::DEFAULT
};

const MAX_DEFINITIONS: usize = 20;

/// Only one that fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversion {
    pub definition: String,
    /// `namespace/name`, unless it is called by URL.
    pub service: Option<String>,
    /// What the API server answered to a list. `None` if we may not list, and the Service has no ready endpoint.
    pub error: Option<String>,
    pub changed: Option<LastChange>,
}

impl Kept for Conversion {
    const SOURCE: &'static Source = &CONVERSIONS;
}

/// Each name with its generation. The CRDs of a group share a webhook, so every group gets its turn first.
pub fn wanted(world: &World) -> Vec<(String, usize)> {
    let mut all: Vec<_> = world
        .all::<Definition>()
        .filter(|it| it.has_conversion_webhook && it.deleted.is_none() && !it.is_gone)
        .collect();
    let group = |it: &Definition| it.name.split_once('.').map(|(_, group)| group.to_owned());
    all.sort_by_key(|it| (group(it), it.name.clone()));
    let mut turns: Vec<_> =
        all.chunk_by(|a, b| group(a) == group(b)).flat_map(|group| group.iter().enumerate()).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().take(MAX_DEFINITIONS).map(|(_, it)| (it.name.clone(), it.generation)).collect()
}
