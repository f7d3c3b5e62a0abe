//! Reads fields of outside JSON, where any field may hold anything.

use serde_json::Value;

use super::text::clean;
use super::text::secrets::hide_secrets;
use super::{Labels, Time};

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

/// 0 if it is unset.
pub fn count(value: &Value) -> usize {
    value.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

/// `[namespace/]name`.
pub fn key(object: &Value) -> String {
    let parts = ["namespace", "name"].into_iter().filter_map(|field| text(&object["metadata"][field]));
    parts.collect::<Vec<_>>().join("/")
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == kind)
}

/// The workload that an object of that kind belongs to, as `Kind/namespace/name`. Without one, the object itself.
pub fn workload(kind: &str, object: &Value) -> String {
    let metadata = &object["metadata"];
    let Some(owner) = controlling_owner(object).filter(|owner| owner["kind"] != "Node") else {
        return format!("{kind}/{}", key(object));
    };
    let [kind, namespace, name] =
        [&owner["kind"], &metadata["namespace"], &owner["name"]].map(|it| text(it).unwrap_or_default());
    // A Deployment names each ReplicaSet after itself and the hash in the pods' label.
    let hash = text(&metadata["labels"]["pod-template-hash"]).filter(|_| kind == "ReplicaSet");
    match hash.and_then(|hash| name.strip_suffix(&format!("-{hash}"))) {
        Some(deployment) => format!("Deployment/{namespace}/{deployment}"),
        None => format!("{kind}/{namespace}/{name}"),
    }
}

/// A label selector, or a Service's map of labels, as for `kubectl -l`.
pub fn selector(selector: &Value) -> String {
    let is_map = selector.get("matchLabels").is_none() && selector.get("matchExpressions").is_none();
    let equal = labels(if is_map { selector } else { &selector["matchLabels"] });
    let expressions = items(&selector["matchExpressions"]).iter().filter_map(|it| {
        let (key, values) =
            (text(&it["key"])?, items(&it["values"]).iter().filter_map(text).collect::<Vec<_>>().join(","));
        Some(match it["operator"].as_str()? {
            "Exists" => key,
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({values})", clean(&operator.to_lowercase())),
        })
    });
    equal.iter().map(|(key, value)| format!("{key}={value}")).chain(expressions).collect::<Vec<_>>().join(",")
}

/// Of a container or an EndpointSlice. `field` holds the number.
pub fn udp_ports<'a>(holder: &'a Value, field: &'a str) -> impl Iterator<Item = u16> {
    items(&holder["ports"])
        .iter()
        .filter(|it| it["protocol"] == "UDP")
        .filter_map(move |it| it[field].as_u64()?.try_into().ok())
}
