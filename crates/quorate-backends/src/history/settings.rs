//! The part of an object that people set, as opposed to its status and its bookkeeping.

use std::collections::BTreeSet;

use quorate_core::model::text::{clean, names, shorten};
use quorate_core::model::{FieldChange, json};
use serde_json::{Value, json};

use crate::compare::fields::{NOISY_ANNOTATIONS, between};
use crate::objects::{escaped, unescaped};
use crate::secrets::without_secrets;
use crate::stored::schema;

const MAX_LINES: usize = 6;
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
pub const RESTARTED: &str = "pods restarted";

fn settings(object: &Value) -> Value {
    let mut object = object.clone();
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| json::text(&object[field]).unwrap_or_default());
    schema::trim(&mut object, schema::fields_of_kind(&api_version, &kind).unwrap_or_default());
    let Value::Object(mut all) = object else { return Value::Null };
    let metadata = all.remove("metadata").unwrap_or_default();
    let [labels, mut annotations] =
        ["labels", "annotations"].map(|part| metadata[part].as_object().cloned().unwrap_or_default());
    annotations.retain(|key, _| !NOISY_ANNOTATIONS.contains(&key.as_str()));
    all.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
    all.insert("metadata".into(), json!({ "labels": labels, "annotations": annotations }));
    all.into()
}

pub fn are_same(a: &Value, b: &Value) -> bool {
    settings(a) == settings(b)
}

/// Whether it has all that `wanted` sets. An API server may add defaults that an older one did not know.
pub fn has_all(object: &Value, wanted: &Value) -> bool {
    fn contains(whole: &Value, part: &Value) -> bool {
        match (whole, part) {
            (_, Value::Object(map)) => map.iter().all(|(key, it)| contains(&whole[key], it)),
            (Value::Array(all), Value::Array(own)) => {
                all.len() == own.len() && all.iter().zip(own).all(|(whole, part)| contains(whole, part))
            }
            _ => whole == part,
        }
    }
    contains(&settings(object), &settings(wanted))
}

/// The pointers of the fields that differ. A list counts as one field.
pub fn pointers(a: &Value, b: &Value) -> Vec<String> {
    fn walk(pointer: String, a: &Value, b: &Value, found: &mut Vec<String>) {
        match (a, b) {
            _ if a == b => {}
            (Value::Object(own), Value::Object(other)) => {
                for key in own.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
                    walk(format!("{pointer}/{}", escaped(key)), &a[key], &b[key], found);
                }
            }
            _ => found.push(pointer),
        }
    }
    let mut found = Vec::new();
    walk(String::new(), &settings(a), &settings(b), &mut found);
    found
}

/// `current`, with those fields as `source` has them.
pub fn with_fields(current: &Value, pointers: &[String], source: &Value) -> Value {
    fn set(object: &mut Value, keys: &[String], value: Option<&Value>) {
        if object.is_null() && value.is_some() {
            *object = json!({});
        }
        let (Some(map), [key, deeper @ ..]) = (object.as_object_mut(), keys) else { return };
        match (deeper.is_empty(), value) {
            (true, Some(value)) => _ = map.insert(key.clone(), value.clone()),
            (true, None) => _ = map.remove(key),
            (false, _) if value.is_some() || map.contains_key(key) => {
                set(map.entry(key).or_insert(Value::Null), deeper, value)
            }
            (false, _) => {}
        }
    }
    let mut object = current.clone();
    for pointer in pointers {
        set(&mut object, &pointer.split('/').skip(1).map(unescaped).collect::<Vec<_>>(), source.pointer(pointer));
    }
    object
}

/// The names of the fields that differ, without their values.
pub fn hidden_differences(before: &Value, after: &Value) -> Vec<String> {
    let line =
        |pointer: &String| format!("{} is different (hidden)", clean(&unescaped(&pointer[1..].replace('/', "."))));
    pointers(before, after).iter().map(line).collect()
}

/// A line for each field that differs, with no secret in it.
pub fn differences(before: &Value, after: &Value) -> Vec<String> {
    if after["kind"] == "Secret" {
        return hidden_differences(before, after);
    }
    let [old, new] = [before, after].map(settings);
    let is_not_a_mark = |field: &FieldChange| field.path.last().is_none_or(|key| !key.starts_with("quorate/"));
    let describe = |field: FieldChange| match &field.path[..] {
        [data, key]
            if data == "data"
                && let Some(lines) = changed_lines(&old, &new, key) =>
        {
            format!("{key}: {lines}")
        }
        [spec, taints, ..] if spec == "spec" && taints == "taints" => changed_taints(&old, &new),
        [.., key] if key == RESTARTED_AT => RESTARTED.into(),
        _ => field.to_string().replacen("spec.template.spec.", "", 1),
    };
    let mut lines: Vec<_> = between(&old, &new, || false).into_iter().filter(is_not_a_mark).map(describe).collect();
    lines.dedup();
    // A new image says the most in the fewest words.
    lines.sort_by_key(|line| !line.contains(".image: "));
    lines
}

fn added_and_removed(old: &[String], new: &[String]) -> Vec<String> {
    let only = |own: &[String], other: &[String], sign| -> Vec<_> {
        own.iter().filter(|it| !other.contains(it)).map(|it| format!("{sign} {it}")).collect()
    };
    [only(new, old, "+"), only(old, new, "-")].concat()
}

/// For a file in a ConfigMap.
fn changed_lines(old: &Value, new: &Value, key: &str) -> Option<String> {
    let lines = |object: &Value| -> Option<Vec<_>> {
        let shown = without_secrets(&json!({ key: object["data"][key] }));
        Some(shown[key].as_str()?.lines().map(|line| shorten(clean(line.trim()), 80)).collect())
    };
    let (old, new) = lines(old).zip(lines(new)).filter(|(old, new)| old.len().max(new.len()) > 1)?;
    let changed = added_and_removed(&old, &new);
    (!changed.is_empty()).then(|| names(changed, MAX_LINES))
}

fn changed_taints(old: &Value, new: &Value) -> String {
    let taint = |it: &Value| {
        let [key, value, effect] = ["key", "value", "effect"].map(|field| json::text(&it[field]));
        format!(
            "{}{}:{}",
            key.unwrap_or_default(),
            value.map(|it| format!("={it}")).unwrap_or_default(),
            effect.unwrap_or_default()
        )
    };
    let [old, new] = [old, new].map(|node| json::items(&node["spec"]["taints"]).iter().map(taint).collect::<Vec<_>>());
    format!("taints: {}", added_and_removed(&old, &new).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_compared_by_its_lines_and_no_secret_is_shown() {
        let of = |kind: &str, text: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {}, "data": {"a.conf": text}});
        let (old, new) = (".:53 {\n  whoami\n}", ".:53 {\n  forward . 127.0.0.1\n  password=s3cret\n}");
        assert_eq!(
            differences(&of("ConfigMap", old), &of("ConfigMap", new)),
            ["a.conf: + forward . 127.0.0.1, + password=[hidden], - whoami"]
        );
        assert_eq!(differences(&of("Secret", "YQ=="), &of("Secret", "Yg==")), ["data.a.conf is different (hidden)"]);
    }

    #[test]
    fn taking_one_edit_back_leaves_the_later_ones() {
        let (before, after) = (json!({"data": {"a": "1", "gone": "x"}}), json!({"data": {"a": "2", "new": "y"}}));
        let current = json!({"data": {"a": "2", "new": "y", "later": "z"}});
        let expected = json!({"data": {"a": "1", "gone": "x", "later": "z"}});
        assert_eq!(with_fields(&current, &pointers(&before, &after), &before), expected);
    }

    #[test]
    fn status_and_bookkeeping_are_not_settings() {
        let node = |version: &str, labels: Value| {
            let metadata = json!({"resourceVersion": version, "labels": labels, "finalizers": [version]});
            json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"phase": version}})
        };
        assert!(are_same(&node("1", json!({})), &node("2", Value::Null)));
        assert_eq!(pointers(&node("1", json!({"a/b": ""})), &node("2", Value::Null)), ["/metadata/labels/a~1b"]);
    }
}
