//! Parsed values that remember their lines. YAML and JSON both become these.

use std::rc::Rc;

use serde_json::Value;

use super::error::{ReadError, SMART_QUOTES, names_selector};
use super::outline::line_with;
use super::scalar::Scalar;

/// Collections are shared, so an alias costs nothing until its size has been checked.
#[derive(Clone)]
pub enum Content {
    Scalar(Scalar),
    Sequence(Rc<[Node]>),
    /// Of entries with the same key, the last counts.
    Mapping(Rc<[Entry]>),
}

#[derive(Clone)]
pub struct Node {
    pub line: usize,
    pub content: Content,
    /// It is a `|` block, whose lines are those of the file.
    pub is_literal: bool,
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn new(line: usize, content: Content) -> Self {
        Self { line, content, is_literal: false }
    }

    /// A mapping of entries that have passed [`check_entries`].
    pub fn mapping(line: usize, mut entries: Vec<Entry>) -> Self {
        // Most of a Node's bytes, and of no use to any check.
        for (bulk, sibling) in [("fieldsV1", "fieldsType"), ("images", "nodeInfo")] {
            if entries.iter().any(|entry| entry.key == sibling) {
                entries.retain(|entry| entry.key != bulk);
            }
        }
        Self::new(line, Content::Mapping(entries.into()))
    }

    pub fn entries(&self) -> Option<&[Entry]> {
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

    /// The line of the field at a JSON pointer, or of as much of the pointer as exists.
    pub fn line_of(&self, pointer: &str) -> usize {
        let (mut node, mut line) = (self, self.line);
        for part in pointer.split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~")) {
            let entry = node.entries().and_then(|all| all.iter().rfind(|entry| entry.key == part));
            let item = || node.items()?.get(part.parse::<usize>().ok()?);
            match entry.map(|entry| (&entry.value, entry.line)).or_else(|| item().map(|item| (item, item.line))) {
                Some(child) => (node, line) = child,
                None => {
                    let in_text = node.text().filter(|_| node.is_literal).and_then(|text| line_with(text, pointer));
                    return in_text.map_or(line, |before| node.line + 1 + before);
                }
            }
        }
        line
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
            Content::Scalar(scalar) => scalar.clone().into_text(),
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
    entries.iter().map(|entry| (entry.key.as_str(), value(entry))).collect()
}

/// Refuses what is valid but would silently change a selector or lose an object.
pub fn check_entries(entries: &[Entry], is_root: bool) -> Result<(), ReadError> {
    let has_smart_quotes = |it: &&Entry| it.value.text().is_some_and(|text| text.starts_with(SMART_QUOTES));
    if let Some(entry) = entries.iter().filter(has_smart_quotes).find(|entry| names_selector(&entry.key)) {
        return Err(ReadError::smart_quotes(entry.value.line));
    }
    let twice = |key: &str| {
        let mut same = entries.iter().filter(|entry| is_root && entry.key == key);
        same.next().zip(same.next_back())
    };
    let differs = |(first, last): (&Entry, &Entry)| first.value.to_json() != last.value.to_json();
    match twice("kind") {
        Some((first, last)) if ["kind", "metadata", "items"].into_iter().filter_map(twice).any(differs) => {
            let cause = format!("kind is given twice, on lines {} and {}", first.line, last.line);
            Err(ReadError::at(last.line, cause, "If these are two objects, a line with --- is missing between them."))
        }
        _ => Ok(()),
    }
}
