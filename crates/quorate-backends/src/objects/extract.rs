//! Reduces one object to what it depends on.

use std::sync::Arc;

use quorate_core::model::text::clean;
use quorate_core::model::{Dependency, Labels, Object, ObjectRef};
use serde_json::Value;

use super::catalogue::{Kind, Layout, Path, Place};
use super::{LAST_APPLIED, escaped, features, field_name, pod_spec, term, unpack_calico_metadata, values};
use crate::json::{controller, items, labels, text};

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
    let is_selected = SELECTED_KINDS.contains(&kind.kind.as_str());
    let places = kind.selectors.iter().filter(|_| !kind.unless_controlled || controller.is_none());
    let finished = items(&json["status"]["conditions"])
        .iter()
        .any(|c| c["status"] == "True" && (c["type"] == "Complete" || c["type"] == "Failed"));
    let spent = ["Succeeded", "Failed", "Released"].iter().any(|phase| json["status"]["phase"] == *phase);
    let mut object = Object {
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
        labels: if is_selected { labels(&metadata["labels"]) } else { Labels::default() },
        dependencies: places.flat_map(|place| dependencies(place, json)).map(Arc::new).collect(),
        written_as: written_as(metadata),
        owner: owner(metadata).or_else(|| controller.clone()),
        node: text(&json["spec"]["nodeName"]).or_else(|| text(&json["spec"]["node"])),
        idle: json["spec"]["replicas"] == 0 || json["spec"]["suspend"] == true || finished || spent,
        immutable: kind.immutable,
        network: kind.network,
        makes_host_endpoints: json["spec"]["controllers"]["node"]["hostEndpoint"]["autoCreate"] == "Enabled",
        controller,
        ..Object::default()
    };
    let pod_specs = kind.selectors.iter().filter(|place| place.syntax == Layout::PodSpec);
    features::add(&mut object, json, pod_specs.flat_map(|place| matches(&place.path, json)));
    object
}

/// The values that a path with wildcards leads to, each with its JSON pointer.
fn matches<'a>(path: &Path, json: &'a Value) -> Vec<(String, &'a Value)> {
    let mut found = vec![(String::new(), json)];
    for part in &path.0 {
        let fits = |key: &str| part.strip_prefix('*').map_or(key == part, |suffix| key.ends_with(suffix));
        for (parent, value) in std::mem::take(&mut found) {
            let fields = value.as_object().into_iter().flatten().map(|(key, child)| (key.clone(), child));
            let elements = items(value).iter().enumerate().map(|(i, child)| (i.to_string(), child));
            let children = fields.chain(elements).filter(|(key, _)| fits(key));
            found.extend(children.map(|(key, child)| (format!("{parent}/{}", escaped(&key)), child)));
        }
    }
    found
}

fn dependencies(place: &Place, json: &Value) -> Vec<Dependency> {
    let (mut all, selects, effect) = (Vec::new(), place.selects, place.effect);
    let varies = place.path.0.iter().any(|part| part.starts_with('*'));
    for (pointer, value) in matches(&place.path, json) {
        if let Layout::One(syntax) = place.syntax {
            let Some(term) = term(pointer.clone(), syntax, value) else { continue };
            all.push(Dependency {
                field: field_name(&pointer),
                selects,
                effect,
                terms: vec![term],
                ..Dependency::default()
            });
        } else if place.syntax == Layout::Values {
            all.extend(values::dependencies(&pointer, value, effect));
        } else {
            let parent = pointer.trim_end_matches("/spec/template/spec");
            let prefix = if varies { field_name(parent) + "." } else { String::new() };
            all.extend(pod_spec::dependencies(&pointer, &prefix, value, effect, place.syntax == Layout::PodSpec));
        }
    }
    all
}

fn written_as(metadata: &Value) -> Vec<(String, String)> {
    let entry = |it: &Value| text(&it["apiVersion"]).zip(text(&it["manager"]));
    let mut all: Vec<_> = items(&metadata["managedFields"]).iter().filter_map(entry).collect();
    let applied = metadata["annotations"][LAST_APPLIED].as_str().and_then(|json| json.parse::<Value>().ok());
    all.extend(applied.and_then(|applied| Some((text(&applied["apiVersion"])?, "kubectl apply".into()))));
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wildcard_finds_elements_and_keys_with_any_character() {
        let json = json!({ "pools": [{ "a/b": 1, "c\td": 2 }] });
        let found = matches(&Path(["pools", "*", "*"].map(Into::into).into()), &json);
        assert_eq!(found, [("/pools/0/a~1b".into(), &json!(1)), ("/pools/0/c d".into(), &json!(2))]);
    }
}
