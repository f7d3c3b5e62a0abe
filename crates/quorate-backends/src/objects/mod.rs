//! Objects of any kind, wherever they come from: what they depend on, and what they mention.

mod catalogue;
mod extract;
mod features;
pub mod helm_release;
mod pod_spec;
pub mod settings;
pub mod values;

use std::collections::BTreeSet;

use serde_json::Value;

pub use catalogue::{Catalogue, Kind, is_kind_name};
pub use extract::{object, owner};
pub use pod_spec::toleration;

use crate::secrets::Sensitivity;
use quorate_core::model::text::{clean, clean_json, reorders_text};
use quorate_core::model::{Mention, Object, ObjectRef, Syntax, Term};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Where Calico's v3 API keeps the labels and annotations of an object that it stores as v1.
const CALICO_METADATA: &str = "projectcalico.org/metadata";

/// A key as one part of a JSON pointer.
pub fn escaped(key: &str) -> String {
    clean(key).replace('~', "~0").replace('/', "~1")
}

pub fn unescaped(part: &str) -> String {
    part.replace("~1", "/").replace("~0", "~")
}

fn field_name(pointer: &str) -> String {
    let short = pointer.strip_prefix("/spec/").or_else(|| pointer.strip_prefix("/metadata/")).unwrap_or(pointer);
    unescaped(&short.trim_start_matches('/').replace('/', "."))
        .replace("requiredDuringSchedulingIgnoredDuringExecution", "required")
}

/// The fields of a map or the items of a list, each with its pointer.
fn children<'a>(pointer: &str, value: &'a Value) -> impl Iterator<Item = (String, &'a str, &'a Value)> {
    let fields = value.as_object().into_iter().flatten().map(|(key, child)| (escaped(key), key.as_str(), child));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(i, child)| (i.to_string(), "", child));
    fields.chain(items).map(move |(part, key, child)| (format!("{pointer}/{part}"), key, child))
}

/// Stands for a file or a process that is not a Kubernetes object.
pub fn outside_the_api(kind: &str, name: &str) -> Object {
    Object { id: ObjectRef { kind: kind.into(), name: clean(name), ..ObjectRef::default() }, ..Object::default() }
}

/// Where the labels are named, outside the object's metadata and status.
pub fn mentions(id: &ObjectRef, json: &Value, labels: &[String]) -> Vec<Mention> {
    let names = |text: &str, label: &str| {
        let continues = |c: Option<char>| c.is_some_and(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
        text.match_indices(label).any(|(i, _)| {
            !continues(text[..i].chars().next_back()) && !continues(text[i + label.len()..].chars().next())
        })
    };
    let is_body = |key: &str| !["metadata", "status", "apiVersion", "kind"].contains(&key);
    let body = json.as_object().into_iter().flatten().filter(|(key, _)| is_body(key));
    let mut pending: Vec<_> = body.map(|(key, value)| (format!("/{}", escaped(key)), "", value)).collect();
    let mut found = Vec::new();
    while let Some((pointer, key, value)) = pending.pop() {
        let named =
            labels.iter().filter(|label| key == *label || value.as_str().is_some_and(|text| names(text, label)));
        found.extend(named.map(|label| Mention { label: label.clone(), object: id.clone(), pointer: pointer.clone() }));
        pending.extend(children(&pointer, value));
    }
    found
}

fn remove(json: &mut Value, parent: &str, key: &str) -> Option<Value> {
    json.pointer_mut(parent)?.as_object_mut()?.remove(key)
}

/// Moves what Calico's v3 API tucked away back to where it belongs.
fn unpack_calico_metadata(json: &mut Value) {
    let packed =
        remove(json, "/metadata/annotations", CALICO_METADATA).and_then(|it| it.as_str()?.parse::<Value>().ok());
    let Some((packed, metadata)) = packed.zip(json.get_mut("metadata").and_then(Value::as_object_mut)) else { return };
    for part in ["labels", "annotations"] {
        let ours = metadata.entry(part).or_insert_with(|| serde_json::json!({}));
        if let (Value::Object(ours), Value::Object(theirs)) = (ours, &packed[part]) {
            ours.extend(theirs.clone());
        }
    }
}

/// The object as someone would keep it in Git: without what the server adds.
pub fn for_export(mut json: Value) -> Value {
    unpack_calico_metadata(&mut json);
    remove(&mut json, "", "status");
    remove(&mut json, "/metadata/annotations", LAST_APPLIED);
    if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
        let is_empty = |value: &Value| value.as_object().is_some_and(serde_json::Map::is_empty);
        metadata.retain(|key, value| {
            ["name", "namespace", "labels", "annotations"].contains(&key.as_str()) && !is_empty(value)
        });
    }
    json
}

/// YAML that is safe to print and still means the same: it lets bidirectional controls stand, so we escape them.
pub fn as_yaml(json: &Value) -> Result<String, Box<dyn std::error::Error>> {
    let mut text = json.to_string();
    let controls: BTreeSet<_> = text.chars().filter(|c| reorders_text(*c)).collect();
    // A control character before each forces the double quotes in which an escape works.
    controls.iter().for_each(|c| text = text.replace(*c, &format!(r"\u0001{c}")));
    let mut yaml = serde_saphyr::to_string(&text.parse::<Value>()?)?;
    for c in controls {
        let written = c.to_string().replace('\u{2028}', r"\L").replace('\u{2029}', r"\P");
        yaml = yaml.replace(&format!(r"\x01{written}"), &format!(r"\u{:04x}", u32::from(c)));
    }
    Ok(yaml)
}

/// Less `managedFields` and what may be secret.
pub fn shown_as_yaml(mut json: Value) -> String {
    hide_secrets(&mut json);
    let yaml = serde_saphyr::to_string(&json).unwrap_or_else(|_| format!("{json:#}"));
    yaml.lines().map(clean).collect::<Vec<_>>().join("\n")
}

/// Also drops the copies of the object that kubectl and the server keep in it.
fn hide_secrets(json: &mut Value) {
    remove(json, "/metadata", "managedFields");
    remove(json, "/metadata/annotations", LAST_APPLIED);
    Sensitivity::default().hide(json);
}

/// `None` for a selector that is unset or empty, and so restricts nothing.
fn term(pointer: String, syntax: Syntax, raw: &Value) -> Option<Term> {
    let unset = match raw {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty() && !matches!(syntax, Syntax::NodeSelector | Syntax::NodeSelectorTerm),
        _ => false,
    };
    (!unset).then(|| Term { pointer, syntax, raw: clean_json(raw) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mention_is_the_whole_label_outside_the_metadata() {
        let object = json!({
            "metadata": { "labels": { "a/rack": "x" } },
            "spec": { "on": { "a/rack": "r1" }, "rules": ["has(a/rack)", "a/rack-2", "data/rack"] },
        });
        let mut found: Vec<_> =
            mentions(&ObjectRef::default(), &object, &["a/rack".into()]).into_iter().map(|m| m.pointer).collect();
        found.sort();
        assert_eq!(found, ["/spec/on/a~1rack", "/spec/rules/0"]);
    }

    #[test]
    fn shown_yaml_holds_no_environment_values_or_passwords() {
        let mut object = json!({
            "metadata": { "annotations": { LAST_APPLIED: "s3cret" } },
            "spec": { "password": "s3cret", "apiKey": "s3cret", "url": "db://me:s3cret@db", "containers": [{ "args": ["s3cret"], "env": [{ "name": "KEY", "value": "s3cret" }] }], "tolerations": [{ "value": "kept" }] },
        });
        hide_secrets(&mut object);
        assert!(!object.to_string().contains("s3cret") && object.to_string().contains("kept"), "{object}");
    }

    #[test]
    fn yaml_holds_no_bidirectional_control_and_reads_back_the_same() {
        let object = serde_json::json!({"a\u{202e}": ["b\u{2066}\n\u{2028}c\u{2029}", "\u{1}\u{200f}", r"\x01"]});
        let yaml = as_yaml(&object).unwrap();
        assert!(!yaml.contains(reorders_text), "{yaml:?}");
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), object);
    }
}
