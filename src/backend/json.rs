//! Reads fields of outside JSON, where any field may hold anything.

use serde_json::Value;

use crate::model::text::clean;

/// An empty string counts as unset, as it does for Kubernetes and Calico.
pub fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(clean)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn cleaned(value: &Value) -> Value {
    match value {
        Value::String(text) => clean(text).into(),
        Value::Array(items) => items.iter().map(cleaned).collect(),
        Value::Object(map) => Value::Object(map.iter().map(|(key, value)| (clean(key), cleaned(value))).collect()),
        other => other.clone(),
    }
}
