//! Kubernetes' quantities, exact enough to tell what fits on a node.

use serde_json::Value;

const PREFIXES: [&str; 6] = ["k", "M", "G", "T", "P", "E"];

/// The first resource of which a pod requests more than `allocatable`.
pub fn shortage(pod: &Value, allocatable: &Value) -> Option<&'static str> {
    ["cpu", "memory"].into_iter().find(|&resource| {
        let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
        let requested: f64 = containers.map(|container| amount(&container["resources"]["requests"][resource])).sum();
        requested > amount(&allocatable[resource])
    })
}

/// The API server has checked the syntax, so only a missing quantity comes out as zero.
pub fn amount(quantity: &Value) -> f64 {
    let text = quantity.as_str().unwrap_or_default();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (value, suffix) = (number.parse().unwrap_or(0.0), &text[number.len()..]);
    let (base, prefix) = suffix.strip_suffix('i').map_or((1000.0_f64, suffix), |prefix| (1024.0, prefix));
    match (1..).zip(PREFIXES).find(|(_, known)| known.eq_ignore_ascii_case(prefix)) {
        _ if prefix == "m" => value / 1000.0,
        Some((power, _)) => value * base.powi(power),
        None => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_scale() {
        let amounts = ["4", "4000m", "2Ki", "3M", "1Gi", "1e3"].map(|text| amount(&text.into()));
        assert_eq!(amounts, [4.0, 4.0, 2048.0, 3e6, 1_073_741_824.0, 1000.0]);
    }
}
