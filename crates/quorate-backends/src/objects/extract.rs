//! Reduces one object to what it depends on.

use std::sync::Arc;

use quorate_core::model::text::clean;
use quorate_core::model::{Dependency, Object, ObjectRef};
use serde_json::Value;

use super::catalogue::{Kind, Layout, Place};
use super::{LAST_APPLIED, escaped, pod_spec, term, unpack_calico_metadata};
use crate::json::{controller, items, text};

/// Kinds that other objects select by label.
const SELECTED_KINDS: [&str; 3] = ["Pod", "Namespace", "HostEndpoint"];

/// The label or annotation that each tool leaves on what it owns.
const OWNERS: [(&str, &str); 9] = [
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("helm.toolkit.fluxcd.io/name", "Flux"),
    ("meta.helm.sh/release-name", "Helm"),
    ("configsync.gke.io/resource-id", "Config Sync"),
    ("objectset.rio.cattle.io/id", "Fleet"),
    ("kapp.k14s.io/app", "kapp"),
    ("addonmanager.kubernetes.io/mode", "The add-on manager"),
];

pub fn object(kind: &Kind, api_version: &str, json: &mut Value, file: Option<String>) -> Object {
    unpack_calico_metadata(json);
    let (json, metadata) = (&*json, &json["metadata"]);
    let controller = controller(json);
    let labels =
        metadata["labels"].as_object().filter(|_| SELECTED_KINDS.contains(&kind.kind.as_str())).into_iter().flatten();
    let places = kind.selectors.iter().filter(|_| !kind.unless_controlled || controller.is_none());
    let finished = items(&json["status"]["conditions"])
        .iter()
        .any(|c| c["status"] == "True" && (c["type"] == "Complete" || c["type"] == "Failed"));
    let spent = ["Succeeded", "Failed", "Released"].iter().any(|phase| json["status"]["phase"] == *phase);
    Object {
        id: ObjectRef {
            api_version: clean(api_version),
            kind: clean(&kind.kind),
            plural: clean(&kind.plural()),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"])
                .or_else(|| text(&metadata["generateName"]))
                .unwrap_or_else(|| "unnamed".into()),
            file,
        },
        labels: labels.map(|(key, value)| (clean(key), text(value).unwrap_or_default())).collect(),
        dependencies: places.flat_map(|place| dependencies(place, json)).map(Arc::new).collect(),
        written_as: written_as(metadata),
        owner: owner(metadata).or_else(|| controller.clone()),
        node: text(&json["spec"]["nodeName"]).or_else(|| text(&json["spec"]["node"])),
        idle: json["spec"]["replicas"] == 0 || json["spec"]["suspend"] == true || finished || spent,
        immutable: kind.immutable,
        network: kind.network,
        makes_host_endpoints: json["spec"]["controllers"]["node"]["hostEndpoint"]["autoCreate"] == "Enabled",
        controller,
    }
}

fn dependencies(place: &Place, json: &Value) -> Vec<Dependency> {
    let mut found = vec![(String::new(), json)];
    for part in &place.path.0 {
        let fits = |key: &str| part.strip_prefix('*').map_or(key == part, |suffix| key.ends_with(suffix));
        let below = |(pointer, value): (String, &'_ Value)| -> Vec<(String, String)> {
            let keys: Vec<_> = match value {
                Value::Object(map) => map.keys().cloned().collect(),
                other => (0..items(other).len()).map(|i| i.to_string()).collect(),
            };
            keys.into_iter().filter(|key| fits(key)).map(|key| (pointer.clone(), key)).collect()
        };
        let pointers = found.into_iter().flat_map(below).map(|(pointer, key)| format!("{pointer}/{}", escaped(&key)));
        found = pointers.filter_map(|pointer| json.pointer(&pointer).map(|value| (pointer, value))).collect();
    }
    let varies = place.path.0.iter().any(|part| part.starts_with('*'));
    let each = |(pointer, value): (String, &Value)| match place.syntax {
        Layout::One(syntax) => {
            let terms: Vec<_> = term(pointer.clone(), syntax, value).into_iter().collect();
            let field = field_name(&pointer);
            (!terms.is_empty())
                .then_some(Dependency { field, selects: place.selects, effect: place.effect, terms, placement: None })
                .into_iter()
                .collect()
        }
        layout => {
            let prefix = if varies {
                format!("{}.", field_name(pointer.trim_end_matches("/spec/template/spec")))
            } else {
                String::new()
            };
            pod_spec::dependencies(&pointer, &prefix, value, place.effect, layout == Layout::PodSpec)
        }
    };
    found.into_iter().flat_map(each).collect()
}

fn field_name(pointer: &str) -> String {
    let short = pointer.strip_prefix("/spec/").or_else(|| pointer.strip_prefix("/metadata/")).unwrap_or(pointer);
    super::unescaped(&short.trim_start_matches('/').replace('/', "."))
        .replace("requiredDuringSchedulingIgnoredDuringExecution", "required")
}

fn written_as(metadata: &Value) -> Vec<(String, String)> {
    let managers = items(&metadata["managedFields"])
        .iter()
        .filter_map(|entry| text(&entry["apiVersion"]).zip(text(&entry["manager"])));
    let applied =
        metadata["annotations"][LAST_APPLIED].as_str().and_then(|json| serde_json::from_str::<Value>(json).ok());
    let mut all: Vec<_> = managers
        .chain(applied.and_then(|applied| Some((text(&applied["apiVersion"])?, "kubectl apply".into()))))
        .collect();
    // Only alpha and beta versions have ever been removed.
    all.retain(|(version, _)| version.contains("beta") || version.contains("alpha"));
    all.dedup();
    all
}

/// The tool that would put the object back as it was.
pub fn owner(metadata: &Value) -> Option<String> {
    let marked =
        OWNERS.iter().find(|(key, _)| ["labels", "annotations"].iter().any(|part| !metadata[*part][*key].is_null()));
    let by_argo = items(&metadata["managedFields"])
        .iter()
        .any(|entry| entry["manager"].as_str().is_some_and(|name| name.starts_with("argocd")));
    let known = marked.map(|(_, tool)| *tool).or(by_argo.then_some("Argo CD"));
    known.map(Into::into).or_else(|| text(&metadata["labels"]["app.kubernetes.io/managed-by"]))
}
