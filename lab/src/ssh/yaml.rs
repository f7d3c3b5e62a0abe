//! Block YAML in kubeadm's layout.

use serde_json::Value;

pub fn document(value: &Value) -> String {
    lines(value).join("\n") + "\n"
}

fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) if !fields.is_empty() => fields.iter().flat_map(|(key, it)| field(key, it)).collect(),
        Value::Array(items) if !items.is_empty() => items.iter().flat_map(|item| indented("- ", item)).collect(),
        Value::String(text) if is_plain(text) => vec![text.clone()],
        // JSON is YAML too.
        _ => vec![value.to_string()],
    }
}

fn field(key: &str, value: &Value) -> Vec<String> {
    let below = match value {
        Value::Object(fields) if !fields.is_empty() => indented("  ", value),
        Value::Array(items) if !items.is_empty() => lines(value),
        _ => return indented(&format!("{key}: "), value),
    };
    [vec![format!("{key}:")], below].concat()
}

fn indented(first: &str, value: &Value) -> Vec<String> {
    let indent = |(index, line)| format!("{}{line}", if index == 0 { first } else { "  " });
    lines(value).into_iter().enumerate().map(indent).collect()
}

/// Whether it still reads as this string without quotes.
fn is_plain(text: &str) -> bool {
    let special = ["", "-", "true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    text.chars().all(|it| it.is_alphanumeric() || "-_./:=,".contains(it))
        && !text.starts_with(',')
        && !text.ends_with(':')
        && !special.contains(&text.to_lowercase().as_str())
        && text.parse::<f64>().is_err()
}
