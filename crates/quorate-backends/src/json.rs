//! Reads fields of outside JSON, where any field may hold anything.

use quorate_core::model::text::clean;
use quorate_core::model::{Labels, Time};
use serde_json::Value;

use super::secrets::hide_secrets;

/// An empty string counts as unset, as it does for Kubernetes and Calico.
pub fn text(value: &Value) -> Option<String> {
    known(value.as_str()?)
}

/// Free text from a controller, which may quote a secret.
pub fn message(value: &Value) -> Option<String> {
    known(&hide_secrets(value.as_str()?))
}

pub fn known(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| clean(text))
}

pub fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok()
}

pub fn labels(map: &Value) -> Labels {
    map.as_object().into_iter().flatten().map(|(key, value)| (clean(key), text(value).unwrap_or_default())).collect()
}

/// Of a pod or a node.
pub fn is_ready(object: &Value) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// The reference to the owner that controls it.
pub fn controlling_owner(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

/// `Kind/name`.
pub fn controller(object: &Value) -> Option<String> {
    let owner = controlling_owner(object)?;
    Some(format!("{}/{}", text(&owner["kind"])?, text(&owner["name"])?))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
