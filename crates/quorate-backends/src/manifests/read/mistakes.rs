//! Objects that parse, but cannot be judged.

use crate::documents::{CORRECT_IT, Content, Node, ReadError, names_selector};

pub fn check_labels(object: &Node) -> Result<(), ReadError> {
    let labels = object.get("metadata").and_then(|metadata| metadata.get("labels"));
    let Some(labels) = labels.filter(|labels| !labels.is_null()) else { return Ok(()) };
    let wrong = match labels.entries() {
        Some(entries) => entries.iter().find(|e| !matches!(e.value.content, Content::Scalar(_))).map(|e| e.line),
        None => Some(labels.line),
    };
    wrong.map_or(Ok(()), |line| Err(ReadError::at(line, "labels must be pairs of a name and one value", CORRECT_IT)))
}

/// A quoted `"{{ … }}"` is valid YAML, and alert rules and policies use it, so only the likely places are searched.
pub fn check_rendered(object: &Node) -> Result<(), ReadError> {
    let entries_of = |key| object.get(key).and_then(Node::entries).unwrap_or_default();
    let names =
        entries_of("metadata").iter().filter(|entry| ["name", "namespace", "labels"].contains(&entry.key.as_str()));
    let selectors = entries_of("spec").iter().filter(|entry| names_selector(&entry.key));
    let types = ["apiVersion", "kind"].into_iter().filter_map(|key| object.get(key));
    let line = types.chain(names.chain(selectors).map(|entry| &entry.value)).find_map(template_line);
    line.map_or(Ok(()), |line| Err(ReadError::template(line)))
}

fn template_line(node: &Node) -> Option<usize> {
    match node.entries() {
        Some(entries) => entries.iter().find_map(|entry| template_line(&entry.value)),
        None => node.text()?.contains("{{").then_some(node.line),
    }
}
