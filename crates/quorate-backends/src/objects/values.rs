//! Selectors in Helm values and kustomize patches. Nearly every chart names them as a pod spec does.

use quorate_core::model::{Dependency, Effect};
use serde_json::{Map, Value, json};

use super::{children, field_name, pod_spec, unescaped};
use crate::documents;
use crate::json::items;

const PLACEMENT: [&str; 4] = ["nodeSelector", "affinity", "topologySpreadConstraints", "tolerations"];
/// Values in a patch in an Application are as deep as it gets.
const MAX_TEXTS_INSIDE_EACH_OTHER: usize = 3;

pub fn dependencies(pointer: &str, json: &Value, effect: Effect) -> Vec<Dependency> {
    let mut search = Search { effect, found: Vec::new() };
    search.walk(pointer, json, 0);
    search.found
}

/// Whether a text may change where pods run.
pub fn mentions_placement(text: &str) -> bool {
    text.contains("Affinity") || PLACEMENT.iter().any(|key| text.contains(key))
}

struct Search {
    effect: Effect,
    found: Vec<Dependency>,
}

impl Search {
    /// `texts` is the number of strings that it lies in.
    fn walk(&mut self, pointer: &str, json: &Value, texts: usize) {
        if json["enabled"] == false || texts > MAX_TEXTS_INSIDE_EACH_OTHER {
            return;
        } else if let Some(text) = json.as_str().filter(|text| mentions_placement(text)) {
            let documents = documents::values(text.as_bytes()).unwrap_or_default();
            return documents.iter().filter(|it| !it.is_string()).for_each(|it| self.walk(pointer, it, texts + 1));
        } else if let Some(assigned) = assignment(json) {
            return self.walk(pointer, &assigned, texts + 1);
        }
        let spec: Map<_, _> =
            PLACEMENT.iter().filter_map(|key| Some((key.to_string(), as_in_a_pod(json.get(key)?)?))).collect();
        if !spec.is_empty() {
            let is_in_text = texts > 0 || PLACEMENT.iter().any(|key| json[key].is_string());
            let prefix = if pointer.is_empty() { String::new() } else { field_name(pointer) + "." };
            // Without tolerations of their own, the chart's apply, which are not known.
            let (has_tolerations, spec) = (!items(spec.get("tolerations").unwrap_or_default()).is_empty(), spec.into());
            let all = pod_spec::dependencies(pointer, &prefix, &spec, self.effect, has_tolerations).into_iter();
            self.found.extend(all.filter(|it| !it.terms.is_empty()).map(|it| Dependency { is_in_text, ..it }));
        }
        for (pointer, _, child) in children(pointer, json).filter(|(_, key, _)| !PLACEMENT.contains(key)) {
            self.walk(&pointer, child, texts);
        }
    }
}

/// Some charts take it as a text, and a null deletes what is there. `None` for another kind of selector.
fn as_in_a_pod(value: &Value) -> Option<Value> {
    let parsed = value.as_str().and_then(|text| documents::values(text.as_bytes()).ok()?.pop());
    match parsed.unwrap_or_else(|| value.clone()) {
        Value::Object(map) if map.contains_key("matchLabels") || map.contains_key("matchExpressions") => None,
        Value::Object(map) => Some(map.into_iter().filter(|(key, it)| !it.is_null() && key != "$patch").collect()),
        list @ Value::Array(_) => Some(list),
        _ => None,
    }
}

/// What an operation of a JSON patch or a Helm parameter sets, nested as its path says.
fn assignment(json: &Value) -> Option<Value> {
    let path: Vec<_> = match (json["op"].as_str(), json["path"].as_str(), json["name"].as_str()) {
        (Some("add" | "replace"), Some(path), _) => path.split('/').skip(1).map(unescaped).collect(),
        (Some(_), Some(_), _) => return Some(Value::Null),
        (.., Some(name)) if name.contains("nodeSelector.") => {
            name.replace("\\.", "\0").split('.').map(|part| part.replace('\0', ".")).collect()
        }
        _ => return None,
    };
    let nest = |inner, part: &String| match part == "-" || part.parse::<usize>().is_ok() {
        true => json!([inner]),
        false => json!({ part: inner }),
    };
    Some(path.iter().take(documents::limits::MAX_DEPTH).rev().fold(json.get("value")?.clone(), nest))
}

#[cfg(test)]
mod tests {
    use quorate_core::analysis::selector::Selector;

    use super::*;

    #[test]
    fn each_way_to_write_a_selector_gives_the_same_one() {
        let selectors = |yaml: &str| {
            let found = dependencies("", &documents::values(yaml.as_bytes()).unwrap()[0], Effect::Schedule);
            found.iter().map(|it| Selector::of_terms(&it.terms).unwrap().text()).collect::<Vec<_>>()
        };
        for yaml in [
            "a: {b: {nodeSelector: {x.io/y: z, old: null}}}",
            "values: |\n  a:\n    nodeSelector: {x.io/y: z}",
            "nodeSelector: |\n  x.io/y: z",
            r"parameters: [{name: 'a.nodeSelector.x\.io/y', value: z}]",
            "patch: '[{op: add, path: /spec/nodeSelector/x.io~1y, value: z}]'",
        ] {
            assert_eq!(selectors(yaml), ["x.io/y == 'z'"], "{yaml}");
        }
        for yaml in [
            "a: {enabled: false, nodeSelector: {x: z}}",
            "nodeSelector: {matchLabels: {x: z}}",
            "[{op: test, path: /spec, value: {nodeSelector: {x: z}}}]",
            "note: set nodeSelector here",
        ] {
            assert_eq!(selectors(yaml), [""; 0], "{yaml}");
        }
    }
}
