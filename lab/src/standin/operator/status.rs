//! Statuses and conditions as KubeDB writes them.

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::Api;
use crate::objects::now;

/// Changes the status as it is now, and fails if someone else writes in between.
pub async fn update(api: &Api, path: &str, change: impl Fn(&mut Value)) -> Result<()> {
    let object = api.get(path).await?;
    let mut status = object["status"].clone();
    change(&mut status);
    if status == object["status"] {
        return Ok(());
    }
    let generation = &object["metadata"]["generation"];
    status["observedGeneration"] = generation.clone();
    for condition in status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        if condition["observedGeneration"].is_null() {
            condition["observedGeneration"] = generation.clone();
        }
    }
    let patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "status": status});
    api.merge(&format!("{path}/status"), &patch).await
}

/// A condition keeps its place in the list, and is left alone unless its status changes.
pub fn set(status: &mut Value, kind: &str, holds: bool, reason: Option<&str>, message: &str) {
    let verdict = if holds { "True" } else { "False" };
    let mut condition = json!({"type": kind, "status": verdict, "message": message, "lastTransitionTime": now()});
    if let Some(reason) = reason {
        condition["reason"] = reason.into();
    }
    let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
    match conditions.iter_mut().find(|present| present["type"] == kind) {
        Some(present) if present["status"] == verdict => {}
        Some(present) => *present = condition,
        None => conditions.push(condition),
    }
    status["conditions"] = conditions.into();
}

pub fn remove(status: &mut Value, kind: &str) {
    if let Some(conditions) = status.get_mut("conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| condition["type"] != kind);
    }
}
