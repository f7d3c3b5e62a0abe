//! The fields in which two versions of an object differ, apart from those that change by themselves.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::backend::objects::LAST_APPLIED;
use crate::backend::secrets::{has_login, is_secret_key};
use crate::backend::stored::schema;
use crate::model::FieldChange;
use crate::model::text::{clean, count};

const MOST_FIELDS: usize = 40;
const LONGEST_VALUE: usize = 160;
const BOOKKEEPING: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
const NOISY_ANNOTATIONS: [&str; 6] = [
    LAST_APPLIED,
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "control-plane.alpha.kubernetes.io/leader",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];

/// What someone asked for. Of the status, only a node's versions count.
fn intent(json: &Value, ignores_body: bool) -> Value {
    let mut json = json.clone();
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| json[field].as_str().unwrap_or_default().to_owned());
    schema::trim(&mut json, schema::fields_of_kind(&api_version, &kind).unwrap_or_default());
    let Value::Object(mut map) = json else { return Value::Null };
    let mut status = map.remove("status").unwrap_or_default();
    map.retain(|key, _| key == "metadata" || !(ignores_body || key == "apiVersion" || key == "kind"));
    for field in ["kubeletVersion", "containerRuntimeVersion"] {
        map.extend(status.pointer_mut(&format!("/nodeInfo/{field}")).map(|version| (field.into(), version.take())));
    }
    if let Some(Value::Object(metadata)) = map.get_mut("metadata") {
        metadata.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !NOISY_ANNOTATIONS.contains(&key.as_str()));
        }
    }
    map.into()
}

/// Two API versions spell the same thing differently, so then the generation speaks for the body.
pub fn between(before: &Value, after: &Value) -> Vec<FieldChange> {
    let (mut found, is_converted) = (Vec::new(), before["apiVersion"] != after["apiVersion"]);
    walk(&mut Vec::new(), &intent(before, is_converted), &intent(after, is_converted), &mut found);
    let [old, new] = [before, after].map(|json| json["metadata"]["generation"].as_i64());
    // A field that is newer than our schema shows only in the generation.
    if (is_converted && old.is_none()) || (old != new && (is_converted || found.is_empty())) {
        let why = if is_converted { "the two are of different API versions" } else { "no field that we know differs" };
        found.push(FieldChange { path: vec!["spec".into()], before: Some(why.into()), after: Some(why.into()) });
    }
    found
}

fn by_name(items: &[Value]) -> Option<Map<String, Value>> {
    let named = items.iter().map(|item| Some((item["name"].as_str()?.to_owned(), item.clone())));
    named.collect::<Option<Map<_, _>>>().filter(|map| map.len() == items.len())
}

fn walk(path: &mut Vec<String>, before: &Value, after: &Value, found: &mut Vec<FieldChange>) {
    if before == after || found.len() == MOST_FIELDS {
        return;
    }
    let mut below = |key: &str, before: &Value, after: &Value| {
        path.push(clean(key));
        walk(path, before, after, found);
        path.pop();
    };
    match (before, after) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null)
            if [before, after].iter().any(|it| it.as_object().is_some_and(|map| !map.is_empty())) =>
        {
            let keys: BTreeSet<_> =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            keys.into_iter().for_each(|key| below(key, &before[key], &after[key]));
        }
        (Value::Array(old), Value::Array(new)) => match by_name(old).zip(by_name(new)).filter(|(a, b)| a != b) {
            Some((old, new)) => walk(path, &old.into(), &new.into(), found),
            None if old.len() == new.len() => (0..old.len()).for_each(|i| below(&i.to_string(), &old[i], &new[i])),
            None => {
                // Only the items that left, and those that came.
                let only_in = |own: &[Value], other: &[Value]| {
                    let items: Vec<_> = own.iter().filter(|item| !other.contains(item)).cloned().collect();
                    shown(path, &items.into()).filter(|text| text != "[]")
                };
                found.push(FieldChange { before: only_in(old, new), after: only_in(new, old), path: path.clone() })
            }
        },
        _ => found.push(FieldChange { before: shown(path, before), after: shown(path, after), path: path.clone() }),
    }
}

fn hides(key: &str) -> bool {
    ["env", "args", "command"].contains(&key) || is_secret_key(key)
}

fn without_secrets(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_secrets).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, it)| (key, if hides(key) { "hidden".into() } else { without_secrets(it) })).collect()
        }
        Value::String(text) if has_login(text) => "hidden".into(),
        other => other.clone(),
    }
}

fn shown(path: &[String], value: &Value) -> Option<String> {
    let is_label = path.get(1).is_some_and(|part| part == "labels");
    let text = match value {
        Value::Null => return None,
        _ if !is_label && (path.iter().any(|key| hides(key)) || path[0] == "binaryData") => "hidden".into(),
        Value::String(text) if text.trim_end().contains('\n') => count(text.lines().count(), "line"),
        Value::String(text) if has_login(text) => "hidden".into(),
        Value::String(text) => text.clone(),
        other => without_secrets(other).to_string(),
    };
    let end = text.floor_char_boundary(LONGEST_VALUE);
    Some(clean(&text[..end]) + if end < text.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_intent_is_compared_and_no_secret_is_shown() {
        let deployment = |revision: &str, labels: Value, containers: Value| {
            json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "status": {"replicas": revision},
                "metadata": {"resourceVersion": revision, "labels": labels, "annotations": {LAST_APPLIED: revision}},
                "spec": {"template": {"spec": {"containers": containers}}},
            })
        };
        let web = |image: &str, key: &str| json!({"name": "web", "image": image, "env": [{"name": "K", "value": key}]});
        let before = deployment("1", json!({"rr": ""}), json!([web("a", "s3cret")]));
        let after = deployment("2", Value::Null, json!([{"name": "side", "args": ["s3cret"]}, web("b", "0ther")]));
        let found: Vec<_> = between(&before, &after).iter().map(ToString::to_string).collect();
        let expected = [
            "label rr: \"\" → none",
            "spec.template.spec.containers.side.args: none → hidden",
            "spec.template.spec.containers.side.name: none → side",
            "spec.template.spec.containers.web.env.K.value: changed (hidden)",
            "spec.template.spec.containers.web.image: a → b",
        ];
        assert_eq!(found, expected);

        let custom = |receivers: Value| json!({"metadata": {}, "spec": {"receivers": receivers}});
        let found = between(
            &custom(json!([{"url": "a"}])),
            &custom(json!([{"url": "a"}, {"API_KEY": "s3cret", "url": "db://u:s3cret@h"}])),
        );
        assert_eq!(found[0].to_string(), r#"spec.receivers: none → [{"API_KEY":"hidden","url":"hidden"}]"#);
    }
}
