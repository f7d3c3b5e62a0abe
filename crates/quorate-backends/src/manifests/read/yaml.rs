//! YAML events as trees, with aliases and merge keys resolved. Nothing here recurses.

use std::borrow::Cow;
use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, Tag};

use super::error::{self, CORRECT_IT, NO_BREAK_SPACE, ReadError};
use super::limits::{self, Budget, MAX_DEPTH, Weight};
use super::scalar::Scalar;
use super::tree::{self, Content, Entry, Node};

const STANDARD_TAGS: [&str; 13] =
    ["str", "int", "float", "bool", "null", "binary", "timestamp", "merge", "map", "seq", "set", "omap", "pairs"];

/// One tree for each document.
pub fn parse<'t>(text: &'t str, budget: &mut Budget) -> Result<Vec<Node<'t>>, ReadError> {
    let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let mut builder = Builder { text, budget, open: Vec::new(), anchors: HashMap::new(), roots: Vec::new() };
    let mut last_line = 1;
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| explain(text, &error, last_line))?;
        last_line = span.end.line();
        builder.take(event, span)?;
    }
    Ok(builder.roots)
}

fn explain(text: &str, error: &ScanError, last_good_line: usize) -> ReadError {
    let line = error.marker().line();
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return limits::too_deep(line),
        // The parser's own words would quote the character.
        ErrorKind::UnexpectedCharacter { .. } => "unexpected character".to_owned(),
        _ => error.info(),
    };
    error::likely_cause(text, line, line)
        .or_else(|| error::likely_cause(text, last_good_line.min(line), last_good_line.max(line)))
        .unwrap_or_else(|| ReadError::at(line, format!("invalid YAML: {cause}"), CORRECT_IT))
}

/// A finished value, with what an alias to it would cost.
#[derive(Clone)]
struct Measured<'t> {
    node: Node<'t>,
    weight: Weight,
    depth: usize,
    is_merge_key: bool,
}

/// A collection whose end has not come yet. In a mapping, keys and values alternate.
struct Open<'t> {
    line: usize,
    anchor: usize,
    children: Vec<Measured<'t>>,
}

struct Builder<'t, 'b> {
    text: &'t str,
    budget: &'b mut Budget,
    open: Vec<Open<'t>>,
    anchors: HashMap<usize, Measured<'t>>,
    roots: Vec<Node<'t>>,
}

impl<'t> Builder<'t, '_> {
    fn take(&mut self, event: Event<'t>, span: Span) -> Result<(), ReadError> {
        let line = span.start.line();
        let tag = event.tag().map(|tag| self.standard_tag(tag, span)).transpose()?;
        if event.is_node() {
            self.budget.spend_value(line)?;
        }
        match event {
            Event::Scalar(value, style, anchor_id, _) => self.add(scalar(value, style, tag, line)?, anchor_id),
            Event::SequenceStart(_, anchor_id, _) | Event::MappingStart(_, anchor_id, _) => {
                if self.open.len() == MAX_DEPTH {
                    return Err(limits::too_deep(line));
                }
                self.open.push(Open { line, anchor: anchor_id, children: Vec::new() });
            }
            Event::SequenceEnd => self.close(false)?,
            Event::MappingEnd => self.close(true)?,
            Event::Alias(anchor_id) => self.repeat(anchor_id, line)?,
            _ => {}
        }
        Ok(())
    }

    fn standard_tag(&self, tag: &Tag, span: Span) -> Result<&'static str, ReadError> {
        let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
        STANDARD_TAGS.into_iter().find(|known| name.as_deref() == Some(known)).ok_or_else(|| {
            let start = span.tag_start().unwrap_or(span.start);
            let line = self.text.lines().nth(start.line().saturating_sub(1)).unwrap_or_default();
            let (before, from_tag) = line.split_at(line.char_indices().nth(start.col()).map_or(0, |(at, _)| at));
            ReadError::tag(start.line(), before, from_tag)
        })
    }

    fn add(&mut self, value: Measured<'t>, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(value),
            None => {
                self.anchors = HashMap::new();
                self.roots.push(value.node);
            }
        }
    }

    fn repeat(&mut self, anchor: usize, line: usize) -> Result<(), ReadError> {
        let Some(anchored) = self.anchors.get(&anchor) else {
            return Err(ReadError::at(line, "an alias refers to a value that contains it", CORRECT_IT));
        };
        self.budget.spend_alias(anchored.weight, line)?;
        if self.open.len() + anchored.depth > MAX_DEPTH {
            return Err(limits::too_deep(line));
        }
        self.add(anchored.clone(), 0);
        Ok(())
    }

    fn close(&mut self, is_mapping: bool) -> Result<(), ReadError> {
        let Some(Open { line, anchor, children }) = self.open.pop() else { return Ok(()) };
        let values = 1 + children.iter().map(|child| child.weight.values).sum::<usize>();
        let weight = Weight { values, bytes: children.iter().map(|child| child.weight.bytes).sum() };
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let node = if is_mapping {
            Node::mapping(line, self.entries(children)?)
        } else {
            Node { line, content: Content::Sequence(children.into_iter().map(|child| child.node).collect()) }
        };
        self.add(Measured { node, weight, depth, is_merge_key: false }, anchor);
        Ok(())
    }

    fn entries(&self, children: Vec<Measured<'t>>) -> Result<Vec<Entry<'t>>, ReadError> {
        let (mut merged, mut own) = (Vec::new(), Vec::with_capacity(children.len() / 2));
        let mut children = children.into_iter();
        while let (Some(key), Some(Measured { node: value, .. })) = (children.next(), children.next()) {
            let line = key.node.line;
            match key.node.content {
                _ if key.is_merge_key => {
                    // The first of several merged mappings wins, so it goes last.
                    for source in value.items().unwrap_or(std::slice::from_ref(&value)).iter().rev() {
                        let not_mapping = || ReadError::at(line, "<< can only merge mappings", CORRECT_IT);
                        merged.extend_from_slice(source.entries().ok_or_else(not_mapping)?);
                    }
                }
                Content::Scalar(Scalar::Null) => own.push(Entry { key: "null".into(), line, value }),
                Content::Scalar(key) => own.push(Entry { key: key.into_text(), line, value }),
                // `{{ .Values.x }}` is valid YAML: a mapping whose key is a mapping.
                _ => {
                    return Err(error::likely_cause(self.text, line, line)
                        .unwrap_or_else(|| ReadError::at(line, "a key is a list or a mapping", CORRECT_IT)));
                }
            }
        }
        tree::check_entries(&own, self.open.is_empty())?;
        own.splice(..0, merged);
        Ok(own)
    }
}

fn scalar<'t>(
    text: Cow<'t, str>,
    style: ScalarStyle,
    tag: Option<&str>,
    line: usize,
) -> Result<Measured<'t>, ReadError> {
    let is_plain = matches!(style, ScalarStyle::Plain);
    if is_plain && has_misplaced_no_break_space(&text) {
        return Err(ReadError::no_break_space(line));
    }
    let weight = Weight { values: 1, bytes: text.len() };
    let is_merge_key = text == "<<" && tag.map_or(is_plain, |tag| tag == "merge");
    let scalar = match tag {
        Some(tag) => Scalar::tagged(tag, text)
            .ok_or_else(|| ReadError::at(line, format!("the value does not fit its tag !!{tag}"), CORRECT_IT))?,
        None if is_plain => Scalar::unquoted(text),
        None => Scalar::Text(text),
    };
    Ok(Measured { node: Node { line, content: Content::Scalar(scalar) }, weight, depth: 0, is_merge_key })
}

/// Meant as indentation or as the space after `key:` or `-`, it is valid YAML that means something else.
fn has_misplaced_no_break_space(text: &str) -> bool {
    text.split_once(NO_BREAK_SPACE).is_some_and(|(before, after)| {
        before.is_empty() || after.is_empty() || before == "-" || (before.ends_with(':') && !before.contains(' '))
    })
}
