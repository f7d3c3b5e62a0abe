//! A parser's events as trees, with aliases and merge keys resolved. Nothing here recurses.

use std::collections::HashMap;
use std::rc::Rc;

use super::error::{CORRECT_IT, ReadError, names_selector};
use super::limits::{self, MAX_DEPTH, MAX_OBJECT, Weight};
use super::scalar::Scalar;
use super::text::Progress;
use super::tree::{self, Content, Entry, Node};

pub enum Part<'a> {
    /// An item with metadata, in a list at the top. The type is the list's, as far as it is written before its items.
    Item { item: Node, api_version: Option<&'a str>, kind: Option<&'a str> },
    /// Without those items.
    Document(Node),
}

/// A finished value, with what an alias to it would cost.
#[derive(Clone)]
struct Measured {
    node: Node,
    weight: Weight,
    depth: usize,
    is_merge_key: bool,
}

/// A collection whose end has not come yet. In a mapping, keys and values alternate.
struct Open {
    line: usize,
    is_mapping: bool,
    anchor: Option<String>,
    children: Vec<Measured>,
}

impl Open {
    /// The key whose value is being read.
    fn key(&self) -> Option<&str> {
        self.children.last().filter(|_| self.is_mapping && self.children.len() % 2 == 1)?.node.text()
    }

    fn text_of(&self, key: &str) -> Option<&str> {
        self.children.chunks_exact(2).rfind(|pair| self.is_mapping && pair[0].node.text() == Some(key))?[1].node.text()
    }
}

pub struct Builder<'a> {
    progress: Rc<Progress>,
    aliased: &'a mut Weight,
    splits_lists: bool,
    each: &'a mut dyn FnMut(Part) -> Result<(), ReadError>,
    open: Vec<Open>,
    anchors: HashMap<String, Measured>,
    /// The values that are in memory.
    held: usize,
}

impl<'a> Builder<'a> {
    pub fn new(
        progress: Rc<Progress>,
        aliased: &'a mut Weight,
        splits_lists: bool,
        each: &'a mut dyn FnMut(Part) -> Result<(), ReadError>,
    ) -> Self {
        Self { progress, aliased, splits_lists, each, open: Vec::new(), anchors: HashMap::new(), held: 0 }
    }

    /// The one that the parser has read up to.
    pub fn line(&self) -> usize {
        self.progress.line.get()
    }

    pub fn is_at_selector(&self) -> bool {
        self.open.last().and_then(Open::key).is_some_and(names_selector)
    }

    pub fn scalar(&mut self, node: Node, anchor: Option<String>, is_merge_key: bool) -> Result<(), ReadError> {
        self.hold(1, node.line)?;
        let weight = Weight { values: 1, bytes: node.text().map_or(0, str::len) };
        self.add(Measured { node, weight, depth: 0, is_merge_key }, anchor)
    }

    pub fn begin(&mut self, line: usize, is_mapping: bool, anchor: Option<String>) -> Result<(), ReadError> {
        if self.open.len() == MAX_DEPTH {
            return Err(limits::too_deep(line));
        }
        self.open.push(Open { line, is_mapping, anchor, children: Vec::new() });
        self.hold(1, line)
    }

    pub fn end(&mut self) -> Result<(), ReadError> {
        let Some(Open { line, is_mapping, anchor, children }) = self.open.pop() else { return Ok(()) };
        let values = 1 + children.iter().map(|child| child.weight.values).sum::<usize>();
        let weight = Weight { values, bytes: children.iter().map(|child| child.weight.bytes).sum() };
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let node = match is_mapping {
            true => Node::mapping(line, entries(children, self.open.is_empty())?),
            false => Node::new(line, Content::Sequence(children.into_iter().map(|child| child.node).collect())),
        };
        self.add(Measured { node, weight, depth, is_merge_key: false }, anchor)
    }

    pub fn alias(&mut self, anchor: &str, line: usize) -> Result<(), ReadError> {
        let Some(anchored) = self.anchors.get(anchor).cloned() else {
            return Err(ReadError::at(line, "an alias refers to no value, or to one that contains it", CORRECT_IT));
        };
        self.aliased.spend_on_alias(anchored.weight, line)?;
        self.hold(anchored.weight.values, line)?;
        if self.open.len() + anchored.depth > MAX_DEPTH {
            return Err(limits::too_deep(line));
        }
        self.add(anchored, None)
    }

    fn hold(&mut self, values: usize, line: usize) -> Result<(), ReadError> {
        self.held += values;
        if self.held > MAX_OBJECT.values { Err(limits::too_large(line)) } else { Ok(()) }
    }

    fn add(&mut self, value: Measured, anchor: Option<String>) -> Result<(), ReadError> {
        if let Some(anchor) = anchor {
            // It outlives the item that it is in.
            self.hold(value.weight.values, value.node.line)?;
            self.anchors.insert(anchor, value.clone());
        }
        let is_item = self.splits_lists && self.is_in_list() && value.node.get("metadata").is_some();
        match self.open.as_mut_slice() {
            [] => {
                (self.anchors, self.held) = (HashMap::new(), 0);
                (self.each)(Part::Document(value.node))?;
            }
            [root, ..] if is_item => {
                self.held -= value.weight.values;
                let [api_version, kind] = ["apiVersion", "kind"].map(|key| root.text_of(key));
                (self.each)(Part::Item { item: value.node, api_version, kind })?;
            }
            [.., parent] => {
                parent.children.push(value);
                return Ok(());
            }
        }
        self.progress.bytes.set(0);
        Ok(())
    }

    fn is_in_list(&self) -> bool {
        match self.open.as_slice() {
            [.., list] if list.is_mapping || list.anchor.is_some() => false,
            [_] => true,
            [root, _] => root.key() == Some("items") && root.text_of("kind").is_none_or(|kind| kind.ends_with("List")),
            _ => false,
        }
    }
}

/// In the order in which they are applied. As in kubectl, a `<<` replaces the keys before it.
fn entries(children: Vec<Measured>, is_root: bool) -> Result<Vec<Entry>, ReadError> {
    let (mut entries, mut has_merged) = (Vec::with_capacity(children.len() / 2), false);
    let mut children = children.into_iter();
    while let (Some(key), Some(Measured { node: value, .. })) = (children.next(), children.next()) {
        let line = key.node.line;
        match key.node.content {
            _ if key.is_merge_key => {
                has_merged = true;
                // The first of several merged mappings wins, so it goes last.
                for source in value.items().unwrap_or(std::slice::from_ref(&value)).iter().rev() {
                    let not_mapping = || ReadError::at(line, "<< can only merge mappings", CORRECT_IT);
                    entries.extend_from_slice(source.entries().ok_or_else(not_mapping)?);
                }
            }
            Content::Scalar(Scalar::Null) => entries.push(Entry { key: "null".into(), line, value }),
            Content::Scalar(key) => entries.push(Entry { key: key.into_text(), line, value }),
            // `{{ .Values.x }}` is valid YAML: a mapping whose key is a mapping.
            _ => return Err(ReadError::syntax(line..=line, "a key is a list or a mapping")),
        }
    }
    tree::check_entries(&entries, is_root && !has_merged)?;
    Ok(entries)
}
