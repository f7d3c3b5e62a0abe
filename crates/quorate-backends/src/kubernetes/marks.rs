//! What an emergency change leaves on its object: who, when and the original value. Any console can then report it,
//! and anyone can put it back.

use quorate_core::model::text::clean;
use quorate_core::model::{Mark, MarkKind, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::text;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct StoredMark {
    version: u32,
    pub by: String,
    pub at: Time,
    pub original: Value,
}

/// The annotation. Workloads carry a label of the same name, so that they can be found without listing all.
pub fn key(kind: MarkKind) -> &'static str {
    match kind {
        MarkKind::Bypassed => "quorate/bypassed",
        MarkKind::Paused => "quorate/paused",
        MarkKind::Held => "quorate/held",
    }
}

impl StoredMark {
    pub fn new(by: &str, original: Value) -> Self {
        let at = Time::from_second(Time::now().as_second()).unwrap_or_default();
        Self { version: VERSION, by: by.into(), at, original }
    }

    /// `Some(None)` if the annotation is there but cannot be read.
    pub fn on(object: &Value, kind: MarkKind) -> Option<Option<Self>> {
        Self::under(object, key(kind))
    }

    pub fn under(object: &Value, key: &str) -> Option<Option<Self>> {
        let annotation = object["metadata"]["annotations"][key].as_str()?;
        Some(serde_json::from_str(annotation).ok().filter(|mark: &Self| mark.version <= VERSION))
    }

    pub fn annotation(&self) -> Value {
        serde_json::to_string(self).unwrap_or_default().into()
    }
}

pub fn read(object: &Value, object_kind: &str, kind: MarkKind) -> Option<Mark> {
    let stored = StoredMark::on(object, kind)?;
    let metadata = &object["metadata"];
    let namespace = text(&metadata["namespace"]).map(|namespace| format!("{namespace}/")).unwrap_or_default();
    let original = stored.as_ref().map_or(&Value::Null, |mark| &mark.original);
    let is_bypassed = |hook: &Value| {
        let original = &original[hook["name"].as_str().unwrap_or_default()];
        original.is_object() && ["failurePolicy", "timeoutSeconds"].iter().any(|field| original[field] != hook[field])
    };
    Some(Mark {
        kind,
        object_kind: object_kind.into(),
        name: format!("{namespace}{}", text(&metadata["name"])?),
        in_force: match kind {
            MarkKind::Bypassed => stored.is_none() || crate::json::items(&object["webhooks"]).iter().any(is_bypassed),
            MarkKind::Paused => object["spec"]["replicas"] == 0,
            MarkKind::Held => object["spec"]["updateStrategy"]["type"] == "OnDelete",
        },
        original: clean(&original.to_string()),
        made: stored.map(|mark| (clean(&mark.by), mark.at)),
    })
}
