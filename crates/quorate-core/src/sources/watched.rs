//! A kind of object that needs no more than a watch. Its source names it, and the engine keeps it up to date.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::prelude::*;

/// Every object of it is held in memory, so it must not grow with the number of pods.
pub struct Kind {
    /// What users call them, such as `APIServices`.
    pub label: &'static str,
    pub api_version: &'static str,
    pub plural: &'static str,
    /// `None` for all namespaces, and for a kind that has none.
    pub namespace: Option<&'static str>,
    /// `keep::<T>`, where `T` has the fields that rules read. Only those are kept and recorded.
    pub keep: fn(&str) -> serde_json::Result<KeptObject>,
}

pub fn keep<T: DeserializeOwned + Serialize>(json: &str) -> serde_json::Result<KeptObject> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
        namespace: Option<String>,
    }
    let Object { metadata: Metadata { name, namespace } } = serde_json::from_str(json)?;
    let key = namespace.map(|namespace| format!("{namespace}/{name}")).unwrap_or(name);
    let fields = serde_json::to_value(serde_json::from_str::<T>(json)?)?;
    Ok(KeptObject { key: text::clean(&key), fields: text::clean_json(&fields) })
}

/// Each with the name of its source.
pub fn kinds() -> impl Iterator<Item = (&'static str, &'static Kind)> {
    super::ALL.iter().filter_map(|source| Some((source.name, source.watches.as_ref()?)))
}

impl Kind {
    pub(super) fn status(&self, name: &str, facts: &Facts, status: &mut Status) {
        let objects = facts.world.kinds.get(name);
        let not_recorded =
            || Failure::new(Problem::NotConfigured, "this recording does not hold them", "Check the cluster.");
        match objects {
            Some(objects) => status.gap(self.label, facts.failure_of(objects)),
            None => status.gap(self.label, facts.world.is_recorded.then(not_recorded)),
        }
        status.loading(self.label, objects.is_some_and(|it| facts.is_loading(it)));
        status.require(objects.is_some_and(Watched::is_answered), &format!("the {} were not read", self.label));
    }

    pub(super) fn doctor(&self, name: &str, world: &World) -> Vec<Row> {
        let permission = format!("list, watch {}.{}", self.plural, group_of(self.api_version));
        let row = |objects| Row::of_kind(self.label, objects).needs(permission.trim_end_matches('.'));
        Vec::from_iter(world.kinds.get(name).map(row))
    }
}

impl Source {
    /// The objects of a watched kind, each with its `[namespace/]name`.
    pub fn objects<'a, T: DeserializeOwned>(&self, world: &'a World) -> impl Iterator<Item = (&'a str, T)> {
        let all = world.kinds.get(self.name).into_iter().flat_map(|objects| objects.iter());
        all.filter_map(|object| Some((object.key.as_str(), T::deserialize(&object.fields).ok()?)))
    }
}
