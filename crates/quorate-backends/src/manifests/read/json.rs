//! JSON values, one or many, as trees.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::error::{CORRECT_IT, ReadError, SMART_QUOTES};
use super::limits::{self, Budget, MAX_DEPTH};
use super::scalar::Scalar;
use super::tree::{self, Content, Entry, Node};

const BLANKS: [char; 3] = [' ', '\t', '\n'];

/// Broken JSON is not retried as YAML, which would take a `//` comment for part of the next key.
pub fn looks_like_json(text: &str) -> bool {
    let is_yaml_only = |line: &str| line.starts_with("---") || line.trim_start().starts_with('#');
    text.trim_start_matches(BLANKS).starts_with(['{', '[', '/'])
        && text.trim_start_matches(['{', '[', ' ', '\t', '\n']).starts_with(['"', '/', '}', ']', '“'])
        && !text.trim_start().starts_with("{{")
        && !text.lines().any(is_yaml_only)
}

pub fn parse<'t>(text: &'t str, budget: &mut Budget) -> Result<Vec<Node<'t>>, ReadError> {
    let mut reader = Reader { text, budget, offset: 0, line: 1, depth: 0, refusal: None };
    let mut roots = Vec::new();
    // A stream cannot carry our reader, so it only finds where each value lies.
    for raw in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let raw = raw.map_err(|error| explain(text, &error, 1))?.get();
        reader.move_to(raw);
        let first_line = reader.line;
        let root = (&mut reader).deserialize(&mut serde_json::Deserializer::from_str(raw));
        roots.push(root.map_err(|error| reader.refusal.take().unwrap_or_else(|| explain(raw, &error, first_line)))?);
    }
    Ok(roots)
}

fn explain(text: &str, error: &serde_json::Error, first_line: usize) -> ReadError {
    let number = first_line + error.line().saturating_sub(1);
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let (before, from_error) = line.split_at(line.floor_char_boundary(error.column().saturating_sub(1)));
    if from_error.starts_with("{{") || (before.ends_with('{') && from_error.starts_with('{')) {
        return ReadError::template(number);
    }
    if from_error.starts_with(SMART_QUOTES) {
        return ReadError::smart_quotes(number);
    }
    let message = error.to_string();
    let lines_before = text.lines().take(error.line().saturating_sub(1));
    let last_written = lines_before.chain([before]).map(str::trim_end).filter(|line| !line.is_empty()).last();
    let cause = if from_error.starts_with(['/', '#']) {
        "comments are not allowed"
    } else if from_error.starts_with(['}', ']']) && last_written.is_some_and(|line| line.ends_with(',')) {
        "a comma follows the last entry"
    } else {
        message.split(" at line ").next().unwrap_or_default()
    };
    ReadError::at(number, format!("invalid JSON: {cause}"), CORRECT_IT)
}

struct Reader<'t, 'b> {
    text: &'t str,
    budget: &'b mut Budget,
    /// Where the last string was, and on which line.
    offset: usize,
    line: usize,
    depth: usize,
    /// Our own reason to stop, which serde's error type cannot carry.
    refusal: Option<ReadError>,
}

impl<'t> Reader<'t, '_> {
    /// serde_json gives no positions, but a string that it lends out shows where it is in the text.
    fn move_to(&mut self, lent: &str) {
        let offset = lent.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if let Some(passed) = self.text.get(self.offset..offset) {
            self.line += line_feeds(passed);
            self.offset = offset;
        }
    }

    /// The line of the `{` before the string just read, if that was an object's first key.
    fn line_of_brace(&self) -> usize {
        let before = self.text.get(..self.offset.saturating_sub(1)).unwrap_or_default();
        self.line.saturating_sub(line_feeds(&before[before.trim_end_matches(BLANKS).len()..]))
    }

    fn or_refuse<T, E: de::Error>(&mut self, outcome: Result<T, ReadError>) -> Result<T, E> {
        outcome.map_err(|error| {
            self.refusal = Some(error);
            E::custom("refused")
        })
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        self.or_refuse(if self.depth > MAX_DEPTH { Err(limits::too_deep(self.line)) } else { Ok(()) })
    }

    fn scalar<E>(&self, scalar: Scalar<'t>) -> Result<Node<'t>, E> {
        Ok(Node { line: self.line, content: Content::Scalar(scalar) })
    }
}

fn line_feeds(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

impl<'t> DeserializeSeed<'t> for &mut Reader<'t, '_> {
    type Value = Node<'t>;

    fn deserialize<D: de::Deserializer<'t>>(self, deserializer: D) -> Result<Node<'t>, D::Error> {
        let spent = self.budget.spend_value(self.line);
        self.or_refuse::<_, D::Error>(spent)?;
        deserializer.deserialize_any(self)
    }
}

impl<'t> Visitor<'t> for &mut Reader<'t, '_> {
    type Value = Node<'t>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node<'t>, E> {
        self.scalar(Scalar::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Node<'t>, E> {
        self.scalar(Scalar::Bool(truth))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node<'t>, E> {
        self.scalar(Scalar::Integer(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node<'t>, E> {
        self.scalar(Scalar::Integer(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Node<'t>, E> {
        self.scalar(Scalar::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node<'t>, E> {
        self.scalar(Scalar::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_borrowed_str<E>(self, text: &'t str) -> Result<Node<'t>, E> {
        self.move_to(text);
        self.scalar(Scalar::Text(Cow::Borrowed(text)))
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut sequence: A) -> Result<Node<'t>, A::Error> {
        self.descend::<A::Error>()?;
        let (line, mut items) = (self.line, Vec::new());
        while let Some(item) = sequence.next_element_seed(&mut *self)? {
            items.push(item);
        }
        self.depth -= 1;
        Ok(Node { line, content: Content::Sequence(items.into()) })
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<Node<'t>, A::Error> {
        self.descend::<A::Error>()?;
        let (mut line, mut entries) = (self.line, Vec::new());
        while let Some(Node { line: key_line, content: Content::Scalar(key) }) = map.next_key_seed(&mut *self)? {
            if entries.is_empty() && matches!(key, Scalar::Text(Cow::Borrowed(_))) {
                line = self.line_of_brace();
            }
            entries.push(Entry { key: key.into_text(), line: key_line, value: map.next_value_seed(&mut *self)? });
        }
        self.depth -= 1;
        self.or_refuse::<_, A::Error>(tree::check_entries(&entries, self.depth == 0))?;
        Ok(Node::mapping(line, entries))
    }
}
