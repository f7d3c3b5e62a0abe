//! What a pod spec asks of a node.

use quorate_core::model::{Dependency, Effect, Placement, Selects, Syntax, Term, Toleration};
use serde_json::Value;

use super::term;
use crate::json::{items, text};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// One dependency for all that must hold, and one for each preference.
pub fn dependencies(pointer: &str, prefix: &str, spec: &Value, effect: Effect, with_taints: bool) -> Vec<Dependency> {
    let at = |path: String, syntax| term(format!("{pointer}{path}"), syntax, spec.pointer(&path)?);
    let each = |list: String, inner: &str, syntax| -> Vec<Term> {
        (0..spec.pointer(&list).map_or(0, |list| items(list).len()))
            .filter_map(|i| at(format!("{list}/{i}{inner}"), syntax))
            .collect()
    };
    let spreads = |hard: bool| {
        let constraints = items(&spec["topologySpreadConstraints"]).iter().enumerate();
        let chosen =
            constraints.filter(|(_, constraint)| (constraint["whenUnsatisfiable"] != "ScheduleAnyway") == hard);
        chosen
            .filter_map(|(i, _)| at(format!("/topologySpreadConstraints/{i}/topologyKey"), Syntax::TopologyKey))
            .collect::<Vec<_>>()
    };
    let required = [
        ("nodeSelector", at("/nodeSelector".into(), Syntax::LabelMap).into_iter().collect()),
        ("nodeAffinity", at(format!("/affinity/nodeAffinity/{REQUIRED}"), Syntax::NodeSelector).into_iter().collect()),
        (
            "topologyKey",
            [spreads(true), each(format!("/affinity/podAffinity/{REQUIRED}"), "/topologyKey", Syntax::TopologyKey)]
                .concat(),
        ),
    ];
    // A node without the key of an anti-affinity is allowed: the rule just stops separating pods.
    let preferred = [
        each(format!("/affinity/nodeAffinity/{PREFERRED}"), "/preference", Syntax::NodeSelectorTerm),
        spreads(false),
        each(format!("/affinity/podAntiAffinity/{REQUIRED}"), "/topologyKey", Syntax::TopologyKey),
        each(format!("/affinity/podAntiAffinity/{PREFERRED}"), "/podAffinityTerm/topologyKey", Syntax::TopologyKey),
        each(format!("/affinity/podAffinity/{PREFERRED}"), "/podAffinityTerm/topologyKey", Syntax::TopologyKey),
    ];

    let fields: Vec<_> = required.iter().filter(|(_, terms)| !terms.is_empty()).map(|(name, _)| *name).collect();
    let placement = with_taints.then(|| Placement {
        pointer: pointer.into(),
        tolerations: items(&spec["tolerations"]).iter().map(toleration).collect(),
        // The scheduler fills in a running pod's node, so there it says nothing about the next one.
        node_name: text(&spec["nodeName"]).filter(|_| effect != Effect::Pod),
    });
    let main = Dependency {
        field: format!("{prefix}{}", if fields.is_empty() { "tolerations".into() } else { fields.join("+") }),
        selects: Selects::Nodes,
        effect,
        terms: required.into_iter().flat_map(|(_, terms)| terms).collect(),
        placement,
        ..Dependency::default()
    };
    let preference = |(i, term): (usize, Term)| Dependency {
        field: format!("{prefix}preference.{i}"),
        selects: Selects::Nodes,
        effect: Effect::Preference,
        terms: vec![term],
        ..Dependency::default()
    };
    std::iter::once(main).chain(preferred.into_iter().flatten().enumerate().map(preference)).collect()
}

pub fn toleration(json: &Value) -> Toleration {
    let value = match &json["value"] {
        unquoted @ (Value::Bool(_) | Value::Number(_)) => unquoted.to_string(),
        other => text(other).unwrap_or_default(),
    };
    Toleration {
        key: text(&json["key"]).unwrap_or_default(),
        value: (json["operator"] != "Exists").then_some(value),
        effect: text(&json["effect"]).unwrap_or_default(),
    }
}
