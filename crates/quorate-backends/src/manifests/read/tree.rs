//! Parsed values that remember their lines. YAML and JSON both become these.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::error::{ReadError, SMART_QUOTES, names_selector};
use super::scalar::Scalar;

/// Collections are shared, so an alias costs nothing until its size has been checked.
#[derive(Clone)]
pub enum Content<'t> {
    Scalar(Scalar<'t>),
    Sequence(Rc<[Node<'t>]>),
    /// Of entries with the same key, the last counts.
    Mapping(Rc<[Entry<'t>]>),
}

#[derive(Clone)]
pub struct Node<'t> {
    pub line: usize,
    pub content: Content<'t>,
}

#[derive(Clone)]
pub struct Entry<'t> {
    pub key: Cow<'t, str>,
    pub line: usize,
    pub value: Node<'t>,
}

/// With two of one of these in a document, letting the last win would lose a whole object.
const ONE_PER_DOCUMENT: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "items"];

impl<'t> Node<'t> {
    /// A mapping of entries that have passed [`check_entries`].
    pub fn mapping(line: usize, mut entries: Vec<Entry<'t>>) -> Self {
        // Most of a Node's bytes, and of no use to any check.
        for (bulk, sibling) in [("fieldsV1", "fieldsType"), ("images", "nodeInfo")] {
            if entries.iter().any(|entry| entry.key == sibling) {
                entries.retain(|entry| entry.key != bulk);
            }
        }
        Self { line, content: Content::Mapping(entries.into()) }
    }

    pub fn entries(&self) -> Option<&[Entry<'t>]> {
        if let Content::Mapping(entries) = &self.content { Some(entries) } else { None }
    }

    pub fn items(&self) -> Option<&[Self]> {
        if let Content::Sequence(items) = &self.content { Some(items) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar(Scalar::Text(text)) = &self.content { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Scalar::Null))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries()?.iter().rfind(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn to_json(&self) -> Value {
        self.to_json_under("")
    }

    fn to_json_under(&self, parent: &str) -> Value {
        match &self.content {
            Content::Scalar(scalar) => scalar.to_json(),
            Content::Sequence(items) => items.iter().map(Self::to_json).collect(),
            Content::Mapping(entries) => object(entries, |Entry { key, value, .. }| match value.entries() {
                Some(labels) if parent == "metadata" && (key == "labels" || key == "annotations") => {
                    object(labels, |label| label.value.to_label().into())
                }
                _ => value.to_json_under(key),
            }),
        }
    }

    fn to_label(&self) -> String {
        match &self.content {
            Content::Scalar(scalar) => scalar.clone().into_text().into_owned(),
            _ => self.to_plain_json().to_string(),
        }
    }

    /// With no label turned into text, because text within text doubles its escapes at every level.
    fn to_plain_json(&self) -> Value {
        match &self.content {
            Content::Scalar(scalar) => scalar.to_json(),
            Content::Sequence(items) => items.iter().map(Self::to_plain_json).collect(),
            Content::Mapping(entries) => object(entries, |entry| entry.value.to_plain_json()),
        }
    }
}

fn object(entries: &[Entry], value: impl Fn(&Entry) -> Value) -> Value {
    entries.iter().map(|entry| (entry.key.as_ref(), value(entry))).collect()
}

/// Refuses what is valid but would silently change a selector or lose an object.
pub fn check_entries(entries: &[Entry], is_root: bool) -> Result<(), ReadError> {
    let mut seen = HashMap::new();
    for entry in entries {
        let is_selector = names_selector(&entry.key);
        if is_selector && entry.value.text().is_some_and(|text| text.starts_with(SMART_QUOTES)) {
            return Err(ReadError::smart_quotes(entry.value.line));
        }
        if (is_selector || (is_root && ONE_PER_DOCUMENT.contains(&&*entry.key)))
            && let Some(earlier) = seen.insert(&entry.key, entry)
            && earlier.value.to_json() != entry.value.to_json()
        {
            let (what, next_step) = if is_selector {
                ("the selector", "Keep one of the two; only the last would count.")
            } else {
                (&*entry.key, "If these are two objects, a line with --- is missing between them.")
            };
            let cause = format!("{what} is given twice, on lines {} and {}", earlier.line, entry.line);
            return Err(ReadError::at(entry.line, cause, next_step));
        }
    }
    Ok(())
}
