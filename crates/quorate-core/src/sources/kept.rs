//! The sources that only rules read. Each watches some kinds or is polled, and keeps a small type of its own.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::prelude::*;

const NOT_RECORDED: &str = "this recording does not hold them";

/// What a source keeps. Recordings hold it as it serializes, so its field names are fixed and new ones need a default.
pub trait Kept: Serialize + DeserializeOwned + Send + Sync + 'static {
    const SOURCE: &'static Source;
}

/// What is kept of it is held in memory, so that must not grow with the number of pods.
pub struct Kind {
    /// What users call them, such as `APIServices`.
    pub label: &'static str,
    /// As kubectl takes it, such as `daemonsets.apps`.
    pub resource: &'static str,
    pub version: &'static str,
    /// `None` for all namespaces, and for a kind that has none.
    pub namespace: Option<&'static str>,
    pub field_selector: &'static str,
    pub only_metadata: bool,
    /// Those that are gone are kept too, as far back as the API server remembers them.
    pub with_deleted: bool,
    /// It is watched only while its CRD exists.
    pub is_custom: bool,
    /// `None` for an object that no rule cares about. An object that is gone has `"gone": true`.
    pub keep: fn(&Value) -> Option<Fields>,
}

impl Kind {
    pub const fn new(label: &'static str, resource: &'static str, keep: fn(&Value) -> Option<Fields>) -> Self {
        let (only_metadata, with_deleted, is_custom) = (false, false, false);
        Self {
            label,
            resource,
            version: "v1",
            namespace: None,
            field_selector: "",
            only_metadata,
            with_deleted,
            is_custom,
            keep,
        }
    }

    pub fn plural_and_group(&self) -> (&'static str, &'static str) {
        self.resource.split_once('.').unwrap_or((self.resource, ""))
    }

    pub fn decode(&self, json: &str, is_gone: bool) -> serde_json::Result<KeptObject> {
        let mut object: Value = serde_json::from_str(json)?;
        object.as_object_mut().into_iter().for_each(|fields| drop(fields.insert("gone".into(), is_gone.into())));
        // A name can come back, and the object that had it before is still gone.
        let key = if self.with_deleted { json::text(&object["metadata"]["uid"]) } else { Some(json::key(&object)) };
        Ok(KeptObject { key: key.unwrap_or_default(), fields: (self.keep)(&object).unwrap_or_default() })
    }
}

/// Each with its source.
pub fn kinds() -> impl Iterator<Item = (&'static Source, &'static Kind)> {
    super::ALL.iter().flat_map(|source| source.watches.iter().map(move |kind| (*source, kind)))
}

/// An older recording lacks all these sources, which is one gap.
pub fn join_unrecorded(gaps: impl Iterator<Item = Unchecked>) -> Vec<Unchecked> {
    let (unrecorded, mut others): (Vec<_>, Vec<_>) = gaps.partition(|gap| gap.reason == NOT_RECORDED);
    let rules: std::collections::BTreeSet<_> = unrecorded.iter().flat_map(|gap| gap.rules.clone()).collect();
    let source = names(unrecorded.iter().map(|gap| &gap.source), 2);
    others.extend(unrecorded.into_iter().next().map(|first| Unchecked {
        source,
        rules: Vec::from_iter(rules),
        ..first
    }));
    others
}

impl World {
    pub fn all<T: Kept>(&self) -> impl Iterator<Item = &T> + Clone {
        let stores = T::SOURCE.stores().filter_map(|(name, _)| self.kinds.get(name)?.value.as_ref());
        stores.flat_map(|objects| objects.values()).filter_map(|object| object.fields.get())
    }
}

impl Source {
    /// Its places in `World::kinds`, each with its label.
    pub fn stores(&self) -> impl Iterator<Item = (&'static str, &'static str)> + Clone {
        self.watches.iter().map(|kind| (kind.resource, kind.label)).chain(self.polls.map(|label| (self.name, label)))
    }

    fn failure(&self, facts: &Facts, objects: &Watched<KeptObject>) -> Option<Failure> {
        let failure = if self.via == Via::Direct { objects.failure.clone() } else { facts.failure_of(objects) };
        failure.filter(|why| why.problem != Problem::NotInstalled).map(|why| match why.problem {
            Problem::Forbidden if self.may_be_hidden => {
                let next_step = "A managed cluster may hide it. Elsewhere, `quorate doctor` names the permission.";
                Failure::new(Problem::NotConfigured, format!("not visible here: {}", why.detail), next_step)
            }
            _ => why,
        })
    }

    pub(super) fn add_status_of_stores(&self, facts: &Facts, status: &mut Status) {
        let not_recorded = || Failure::new(Problem::NotConfigured, NOT_RECORDED, "Check the cluster.");
        let mut has_data = false;
        for (name, label) in self.stores() {
            let objects = facts.world.kinds.get(name);
            status.gap(
                label,
                objects.map_or_else(|| facts.world.is_recorded.then(not_recorded), |it| self.failure(facts, it)),
            );
            status.loading("the control plane", objects.is_some_and(|it| facts.is_loading(it)));
            has_data |= objects.is_some_and(Watched::is_answered);
        }
        if let Some((_, label)) = self.stores().next() {
            status.require(has_data, &format!("not read: {label}"));
        }
    }

    pub(super) fn rows_of_stores(&self, facts: &Facts) -> Vec<Row> {
        let row = |(name, label)| {
            let objects = facts.world.kinds.get(name)?;
            let state = if self.polls.is_some() { "read as needed" } else { "watched" };
            let row = Row::new(label, self.failure(facts, objects).map_or(Ok(state.into()), Err));
            let needs = if self.polls.is_some() { self.permissions.join(", ") } else { format!("list, watch {name}") };
            Some(if needs.is_empty() { row } else { row.needs(&needs) })
        };
        self.stores().filter_map(row).collect()
    }
}
