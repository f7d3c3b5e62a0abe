//! JSON values, one or many.

use std::fmt;
use std::io::{BufReader, Read};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::builder::Builder;
use super::error::ReadError;
use super::limits;
use super::scalar::Scalar;
use super::tree::{Content, Node};

/// Broken JSON is not retried as YAML, which would take a `//` comment for part of the next key.
pub fn looks_like_json(text: &str) -> bool {
    let is_yaml_only = |line: &str| line.starts_with("---") || line.trim_start().starts_with('#');
    text.trim_start_matches([' ', '\t', '\n']).starts_with(['{', '[', '/'])
        && text.trim_start_matches(['{', '[', ' ', '\t', '\n']).starts_with(['"', '/', '}', ']', '“'])
        && !text.trim_start().starts_with("{{")
        && !text.lines().any(is_yaml_only)
}

pub fn parse(text: impl Read, builder: &mut Builder) -> Result<(), ReadError> {
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    let mut reader = Reader { builder, refusal: None };
    // Where another value follows, `end` fails without taking any of it.
    while let Err(error) = parser.end() {
        let outcome = if error.is_io() { Err(error) } else { (&mut reader).deserialize(&mut parser) };
        outcome.map_err(|error| reader.refusal.take().unwrap_or_else(|| explain(error, reader.builder.line())))?;
    }
    Ok(())
}

fn explain(error: serde_json::Error, line: usize) -> ReadError {
    if error.is_io() {
        return limits::unread(error.into(), line);
    }
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let cause = if cause == "trailing comma" { "a comma follows the last entry" } else { cause };
    ReadError::syntax(line..=line, format!("invalid JSON: {cause}"))
}

struct Reader<'a, 'b> {
    builder: &'a mut Builder<'b>,
    /// Our own reason to stop, which serde's error type cannot carry.
    refusal: Option<ReadError>,
}

impl Reader<'_, '_> {
    fn build<E: de::Error>(
        &mut self,
        step: impl FnOnce(&mut Builder, usize) -> Result<(), ReadError>,
    ) -> Result<(), E> {
        let line = self.builder.line();
        step(self.builder, line).map_err(|error| {
            self.refusal = Some(error);
            E::custom("refused")
        })
    }

    fn scalar<E: de::Error>(&mut self, scalar: Scalar) -> Result<(), E> {
        self.build(|builder, line| builder.scalar(Node::new(line, Content::Scalar(scalar)), None, false))
    }
}

impl<'t> DeserializeSeed<'t> for &mut Reader<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'t>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'t> Visitor<'t> for &mut Reader<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(Scalar::Null)
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<(), E> {
        self.scalar(Scalar::Bool(truth))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.scalar(Scalar::Integer(number.into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.scalar(Scalar::Integer(number.into()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        self.scalar(Scalar::Float(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(Scalar::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut sequence: A) -> Result<(), A::Error> {
        self.build::<A::Error>(|builder, line| builder.begin(line, false, None))?;
        while sequence.next_element_seed(&mut *self)?.is_some() {}
        self.build(|builder, _| builder.end())
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<(), A::Error> {
        self.build::<A::Error>(|builder, line| builder.begin(line, true, None))?;
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
        }
        self.build(|builder, _| builder.end())
    }
}
