//! The fields in which two versions of an object differ, apart from those that change by themselves.

use std::collections::BTreeSet;

use quorate_core::model::FieldChange;
use quorate_core::model::text::{clean, count};
use serde_json::{Map, Value};

use crate::objects::LAST_APPLIED;
use crate::secrets::{HIDDEN, Sensitivity};
use crate::stored::schema;

const MAX_FIELDS: usize = 40;
const MAX_VALUE: usize = 160;
const BOOKKEEPING: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
pub const NOISY_ANNOTATIONS: [&str; 6] = [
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
        metadata.retain(|_, value| !schema::is_zero(value));
    }
    map.into()
}

/// `has_unknown_fields` says that one of them was stored with fields that our schema lacks. It decodes them again.
pub fn between(before: &Value, after: &Value, has_unknown_fields: impl FnOnce() -> bool) -> Vec<FieldChange> {
    let (mut found, is_converted) = (Vec::new(), before["apiVersion"] != after["apiVersion"]);
    let intents = [before, after].map(|json| intent(json, is_converted));
    walk(&mut Vec::new(), Sensitivity::default(), &intents[0], &intents[1], &mut found);
    let [old, new] = [before, after].map(|json| json["metadata"]["generation"].as_i64());
    // The generation also rises when a change is taken back, so it counts only where the fields cannot be compared.
    let why = if is_converted && (old.is_none() || old != new) {
        Some("the two are of different API versions")
    } else {
        (old != new && found.is_empty() && has_unknown_fields()).then_some("no field that we know differs")
    };
    found.extend(why.map(|why| FieldChange {
        path: vec!["spec".into()],
        before: Some(why.into()),
        after: Some(why.into()),
    }));
    found
}

fn by_name(items: &[Value]) -> Option<Map<String, Value>> {
    let named = items.iter().map(|item| Some((item["name"].as_str()?.to_owned(), item.clone())));
    named.collect::<Option<Map<_, _>>>().filter(|map| map.len() == items.len())
}

fn walk(path: &mut Vec<String>, secrecy: Sensitivity, before: &Value, after: &Value, found: &mut Vec<FieldChange>) {
    if before == after || found.len() == MAX_FIELDS {
        return;
    }
    let mut below = |key: &str, secrecy: Sensitivity, before: &Value, after: &Value| {
        path.push(clean(key));
        walk(path, secrecy, before, after, found);
        path.pop();
    };
    match (before, after) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null)
            if [before, after].iter().any(|it| it.as_object().is_some_and(|map| !map.is_empty())) =>
        {
            let keys: BTreeSet<_> =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            keys.into_iter().for_each(|key| below(key, secrecy.of_field(key), &before[key], &after[key]));
        }
        (Value::Array(old), Value::Array(new)) => match by_name(old).zip(by_name(new)).filter(|(a, b)| a != b) {
            Some((old, new)) => {
                for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    let [old, new] = [&old, &new].map(|items| items.get(name).unwrap_or(&Value::Null));
                    below(name, secrecy.of_item(old).max(secrecy.of_item(new)), old, new);
                }
            }
            None if old.len() == new.len() => {
                for (i, (old, new)) in old.iter().zip(new).enumerate() {
                    below(&i.to_string(), secrecy.of_item(old).max(secrecy.of_item(new)), old, new);
                }
            }
            None => {
                let [before, after] = [(old, new), (new, old)].map(|(own, other)| Some(resized(secrecy, own, other)));
                found.push(FieldChange { before, after, path: path.clone() })
            }
        },
        _ => {
            found.push(FieldChange { before: shown(secrecy, before), after: shown(secrecy, after), path: path.clone() })
        }
    }
}

/// One side of a list whose length has changed: its length, and the items that the other side lacks.
fn resized(secrecy: Sensitivity, own: &[Value], other: &[Value]) -> String {
    let only_here: Vec<_> = own.iter().filter(|item| !other.contains(item)).cloned().collect();
    let is_whole = only_here.len() == own.len();
    let items = Some(only_here).filter(|it| !it.is_empty()).and_then(|it| shown(secrecy, &it.into()));
    match items {
        Some(items) if items == "hidden" => count(own.len(), "item") + " (hidden)",
        Some(items) if is_whole && own.iter().all(Value::is_string) => items,
        Some(items) => format!("{}, including {items}", count(own.len(), "item")),
        None => count(own.len(), "item"),
    }
}

fn shown(secrecy: Sensitivity, value: &Value) -> Option<String> {
    let mut value = value.clone();
    secrecy.hide(&mut value);
    let text = match value {
        Value::Null => return None,
        Value::String(text) if text == HIDDEN => "hidden".into(),
        Value::String(text) if text.trim_end().contains('\n') => count(text.lines().count(), "line"),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let end = text.floor_char_boundary(MAX_VALUE);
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
        let found: Vec<_> = between(&before, &after, || false).iter().map(ToString::to_string).collect();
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
            || false,
        );
        let expected =
            r#"spec.receivers: 1 item → 2 items, including [{"API_KEY":"[hidden]","url":"db://u:[hidden]@h"}]"#;
        assert_eq!(found[0].to_string(), expected);
    }

    #[test]
    fn a_higher_generation_is_a_change_only_where_some_field_is_unknown() {
        let before = json!({"metadata": {"generation": 1}, "spec": {"a": 1}});
        let after = json!({"metadata": {"generation": 3, "annotations": {LAST_APPLIED: "{}"}}, "spec": {"a": 1}});
        assert_eq!([false, true].map(|is_partial| between(&before, &after, || is_partial).len()), [0, 1]);
    }
}
