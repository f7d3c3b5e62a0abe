//! A container's requests and limits, as Kubernetes writes them.

use serde_json::Value;

pub const PARTS: [&str; 2] = ["requests", "limits"];
/// Only these decide the QoS class, and only these can change in place.
pub const COMPUTE: [&str; 2] = ["cpu", "memory"];

/// A quantity in thousandths of its unit.
pub fn quantity(text: &str) -> Option<i128> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(digits);
    let power = |letters: &str, letter: &str| letters.find(letter).filter(|_| letter.len() == 1).map(|i| i as i32 + 1);
    let factor = match suffix {
        "" => 1.0,
        "m" => 1e-3,
        _ if suffix.ends_with('i') => 1024f64.powi(power("KMGTPE", suffix.strip_suffix('i')?)?),
        _ if suffix.len() == 1 => 1000f64.powi(power("kMGTPE", suffix)?),
        _ => 10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let thousandths = number.parse::<f64>().ok()? * factor * 1e3;
    (thousandths < 1e24).then(|| thousandths.round() as i128)
}

pub fn amount(value: &Value) -> Option<i128> {
    value.as_str().map_or_else(|| quantity(&value.as_number()?.to_string()), quantity)
}

/// Each `(part, resource, quantity)`.
pub fn entries(resources: &Value) -> impl Iterator<Item = (&'static str, &String, &Value)> {
    PARTS.into_iter().flat_map(|part| resources[part].as_object().into_iter().flatten().map(move |(k, v)| (part, k, v)))
}

/// Whether `actual` has every amount in `wanted`. The API server respells them: `1024Mi` comes back as `1Gi`.
pub fn covers(actual: &Value, wanted: &Value) -> bool {
    entries(wanted).all(|(part, name, value)| amount(&actual[part][name]) == amount(value))
}

pub fn same(a: &Value, b: &Value) -> bool {
    covers(a, b) && covers(b, a)
}

pub fn set(resources: &mut Value, part: &str, name: &str, value: Value) {
    if !resources.is_object() {
        *resources = Value::Object(Default::default());
    }
    if !resources[part].is_object() {
        resources[part] = Value::Object(Default::default());
    }
    resources[part][name] = value;
}

/// As a pod gets them: a missing request takes its limit's value.
pub fn defaulted(resources: &Value) -> Value {
    let mut filled = resources.clone();
    for (_, name, value) in entries(resources).filter(|(_, name, _)| resources["requests"][name].is_null()) {
        set(&mut filled, "requests", name, value.clone());
    }
    filled
}

pub fn qos_class<'a>(containers: impl IntoIterator<Item = &'a Value>) -> &'static str {
    let amounts = |resources: &Value| {
        let resources = defaulted(resources);
        COMPUTE.map(|name| PARTS.map(|part| amount(&resources[part][name]).filter(|amount| *amount > 0)))
    };
    let all: Vec<_> = containers.into_iter().flat_map(amounts).collect();
    if all.iter().all(|pair| *pair == [None, None]) {
        "BestEffort"
    } else if all.iter().all(|[request, limit]| limit.is_some() && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// `requests.memory: 1Gi → 2Gi`, for each amount that differs.
pub fn differences(before: &Value, after: &Value) -> Vec<String> {
    let keys: std::collections::BTreeSet<_> =
        entries(before).chain(entries(after)).map(|(part, name, _)| (part == "limits", part, name)).collect();
    let show = |value: &Value| match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    keys.into_iter()
        .filter(|(_, part, name)| amount(&before[part][name]) != amount(&after[part][name]))
        .map(|(_, part, name)| format!("{part}.{name}: {} → {}", show(&before[part][name]), show(&after[part][name])))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_equal_in_any_spelling() {
        for (a, b) in [("1Gi", "1024Mi"), ("0.5", "500m"), ("1.5Gi", "1536Mi"), ("2e3", "2k"), ("1G", "1000000000")] {
            assert!(quantity(a).is_some() && quantity(a) == quantity(b), "{a} {b}");
        }
        for bad in ["", "Gi", "-1", "1GB", "1gi", "1i", "1.2.3", "1e999", "1 Gi", "2KMi", "1é"] {
            assert_eq!(quantity(bad), None, "{bad}");
        }
    }

    #[test]
    fn the_qos_class_counts_every_container_and_defaulted_requests() {
        let limited = json!({"limits": {"cpu": "1", "memory": "1Gi"}});
        assert_eq!(qos_class([&limited]), "Guaranteed");
        assert_eq!(qos_class([&limited, &Value::Null]), "Burstable");
        assert_eq!(qos_class([&json!({"limits": {"memory": "1Gi"}})]), "Burstable");
        assert_eq!(qos_class([&json!({})]), "BestEffort");
    }
}
