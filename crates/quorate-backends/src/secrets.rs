//! The one filter for secrets: in free text, and in objects, where a field's place says more than its text.

use serde_json::Value;

pub use quorate_core::model::text::secrets::{HIDDEN, hide_secrets};
use quorate_core::model::text::secrets::{is_descriptive_name, is_file_path, is_secret_name};

/// How the values at some place in an object are treated, the most open first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    /// Shown as they are, since selectors read them.
    Labels,
    /// Searched as free text.
    #[default]
    Text,
    /// Variables or headers: the names are shown, and the values are not.
    Pairs,
    /// An item such as `{name: password, value: …}`.
    NamedItem,
    /// Hidden, except for fields that describe it, such as a Secret's name.
    Secret,
    /// Hidden whole.
    Opaque,
}

impl Sensitivity {
    pub fn of_field(self, key: &str) -> Self {
        match (self, key) {
            (Self::Labels | Self::Opaque, _) => self,
            (Self::Pairs, "name" | "valueFrom") => Self::Text,
            (Self::Pairs, _) | (Self::NamedItem, "value") => Self::Opaque,
            (_, "labels" | "matchLabels" | "nodeSelector" | "selector") => Self::Labels,
            (_, "args" | "command" | "binaryData" | "stringData") => Self::Opaque,
            _ if key == "env" || key.to_lowercase().ends_with("headers") => Self::Pairs,
            _ if key == "secrets" || key == "tokens" || is_secret_name(key) => Self::Secret,
            (Self::Secret, _) if !is_descriptive_name(key) => self,
            _ => Self::Text,
        }
    }

    pub fn of_item(self, item: &Value) -> Self {
        match self {
            Self::Text if item["name"].as_str().is_some_and(is_secret_name) => Self::NamedItem,
            // Written as `NAME=value`.
            Self::Pairs if item.is_string() => Self::Opaque,
            _ => self,
        }
    }

    /// Replaces each secret in `value` by `[hidden]`.
    pub fn hide(self, value: &mut Value) {
        match (self, &mut *value) {
            (Self::Labels, _) | (_, Value::Null | Value::Bool(_)) => {}
            (_, Value::String(text)) if text.is_empty() || (self == Self::Secret && is_file_path(text)) => {}
            (Self::Opaque, _) | (Self::Secret, Value::String(_) | Value::Number(_)) => *value = HIDDEN.into(),
            (_, Value::Array(items)) => items.iter_mut().for_each(|item| self.of_item(item).hide(item)),
            (_, Value::Object(map)) => map.iter_mut().for_each(|(key, it)| self.of_field(key).hide(it)),
            (_, Value::String(text)) => *text = hide_secrets(&in_embedded_json(text).unwrap_or(text.clone())).into(),
            (_, Value::Number(_)) => {}
        }
    }
}

/// ConfigMaps and annotations often hold whole documents. `None` if it is not JSON, or holds no secret.
fn in_embedded_json(text: &str) -> Option<String> {
    let original = serde_json::from_str::<Value>(text).ok().filter(|it| it.is_object() || it.is_array())?;
    let shown = without_secrets(&original);
    (shown != original).then(|| shown.to_string())
}

pub fn without_secrets(object: &Value) -> Value {
    let mut shown = object.clone();
    Sensitivity::default().hide(&mut shown);
    shown
}

/// Removes the fields that hold a secret, for an object that will be applied again. Returns their paths.
pub fn remove_secrets(object: &mut Value) -> Vec<String> {
    fn remove(value: &mut Value, shown: &Value, path: &str, removed: &mut Vec<String>) -> bool {
        match value {
            _ if value == shown => true,
            Value::Object(map) if shown.is_object() => {
                map.retain(|key, it| remove(it, &shown[key], &format!("{path}.{key}"), removed));
                true
            }
            Value::Array(items) if shown.is_array() && items.iter().all(Value::is_object) => {
                items.iter_mut().enumerate().all(|(i, it)| remove(it, &shown[i], &format!("{path}.{i}"), removed))
            }
            _ => {
                removed.push(path.trim_start_matches('.').into());
                false
            }
        }
    }
    let (shown, mut removed) = (without_secrets(object), Vec::new());
    remove(object, &shown, "", &mut removed);
    removed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_loses_its_secrets_and_keeps_the_names_of_its_secrets() {
        let object = |secret: &str, args: Value| {
            json!({
                "metadata": {"labels": {"api-key": "a"}, "annotations": {"a.io/api-token": secret, "a.io/secret-name": "b"}},
                "data": {"env": "prod", "dsn": format!("db://app:{secret}@db"), "tls.key": secret},
                "config": json!({"credentials": {"bob": secret}}).to_string(),
                "parameters": [{"name": "db.password", "value": secret}, {"name": "db.port", "value": "5"}],
                "automountServiceAccountToken": false,
                "containers": [{
                    "name": "auth", "image": "auth:v2", "args": args,
                    "env": [{"name": "A", "value": secret}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pw"}}}],
                    "livenessProbe": {"httpGet": {"path": format!("/?k={secret}"), "httpHeaders": [{"name": "X-A", "value": secret}]}},
                }],
                "volumes": [{"name": "token", "secret": {"secretName": "db", "defaultMode": 420, "items": [{"key": "a"}]}}],
                "tolerations": [{"key": "a", "value": "b"}],
            })
        };
        assert_eq!(without_secrets(&object("s3cret", json!(["s3cret"]))), object(HIDDEN, HIDDEN.into()));
    }

    #[test]
    fn an_export_loses_whole_fields_and_no_reference() {
        let calico = json!({"spec": {"password": {"secretKeyRef": {"name": "bgp", "key": "rr"}}, "nodeSelector": "token == 'a'"}});
        assert!(remove_secrets(&mut calico.clone()).is_empty());
        let mut peer =
            json!({"metadata": {"annotations": {"a": "token=s3cret"}}, "spec": {"password": "s3cret", "myASN": 1}});
        assert_eq!(remove_secrets(&mut peer), ["metadata.annotations.a", "spec.password"]);
        assert_eq!(peer, json!({"metadata": {"annotations": {}}, "spec": {"myASN": 1}}));
    }
}
