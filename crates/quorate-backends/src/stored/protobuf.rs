//! Kubernetes' protobuf as the JSON that the API server would give. `None` means that the bytes are malformed.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::{WireType, decode_key, decode_varint};
use quorate_core::model::Time;
use serde_json::{Map, Value, json};

use super::schema::{self, Field, METADATA, Shape};

const MAX_DEPTH: usize = 32;
/// Two bytes on the wire can become a whole map, so their number is bounded as well as the input.
const MAX_VALUES: usize = 200_000;
/// Every kind begins so, which is all that we know of one that is newer than the schema.
const ONLY_METADATA: [Field; 1] = [Field { number: 1, name: "metadata", shape: Shape::Plain, kind: METADATA }];

#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, Wire<'a>)> {
    let (number, wire_type) = decode_key(rest).ok()?;
    let length = match wire_type {
        WireType::Varint => return Some((number, Wire::Number(decode_varint(rest).ok()? as i64))),
        WireType::LengthDelimited => decode_varint(rest).ok()?.try_into().ok()?,
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some((number, Wire::Bytes(rest.split_off(..length)?)))
}

/// Fields 1 to `N` of a message whose layout is fixed.
fn parts<const N: usize>(mut rest: &[u8]) -> Option<[Wire<'_>; N]> {
    let mut parts = [Wire::Bytes(&[]); N];
    while !rest.is_empty() {
        let (number, wire) = next_field(&mut rest)?;
        parts.get_mut(number as usize - 1).into_iter().for_each(|part| *part = wire);
    }
    Some(parts)
}

impl<'a> Wire<'a> {
    fn number(self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Bytes(bytes) => bytes.is_empty().then_some(0),
        }
    }

    fn bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            Self::Number(_) => None,
        }
    }

    fn text(self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }
}

/// `wrapped` is what follows the magic `k8s\0`. Also returns whether a field that the schema lacks had a value.
pub fn decode(wrapped: &[u8]) -> Option<(Value, bool)> {
    let [type_meta, raw] = parts(wrapped)?;
    let [api_version, kind] = parts(type_meta.bytes()?)?.map(Wire::text);
    let (api_version, kind) = (api_version?, kind?);
    let fields = schema::fields_of_kind(&api_version, &kind).unwrap_or(&ONLY_METADATA);
    let mut decoder = Decoder { values_left: MAX_VALUES, has_skipped: false };
    let mut map = decoder.message(raw.bytes()?, fields, 0)?;
    map.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
    let mut object = Value::Object(map);
    schema::trim(&mut object, fields);
    Some((object, decoder.has_skipped))
}

struct Decoder {
    values_left: usize,
    /// A field that the schema lacks had a value.
    has_skipped: bool,
}

impl Decoder {
    fn message(&mut self, mut rest: &[u8], fields: &[Field], depth: usize) -> Option<Map<String, Value>> {
        (depth < MAX_DEPTH).then_some(())?;
        let mut map = Map::new();
        while !rest.is_empty() {
            let (number, wire) = next_field(&mut rest)?;
            let Some(field) = fields.iter().find(|field| field.number == number) else {
                self.has_skipped |= wire.number() != Some(0);
                continue;
            };
            match field.shape {
                _ if field.name.is_empty() => {
                    map.extend(self.message(wire.bytes()?, schema::fields(field.kind)?, depth + 1)?)
                }
                Shape::Plain | Shape::Optional => {
                    map.insert(field.name.into(), self.value(wire, field.kind, depth)?);
                }
                Shape::List => {
                    let item = self.value(wire, field.kind, depth)?;
                    map.entry(field.name).or_insert_with(|| json!([])).as_array_mut()?.push(item);
                }
                Shape::Map => {
                    let [key, value] = parts(wire.bytes()?)?;
                    let value = self.value(value, field.kind, depth)?;
                    map.entry(field.name).or_insert_with(|| json!({})).as_object_mut()?.insert(key.text()?, value);
                }
            }
        }
        Some(map)
    }

    fn value(&mut self, wire: Wire, kind: &str, depth: usize) -> Option<Value> {
        self.values_left = self.values_left.checked_sub(1)?;
        Some(match kind {
            "int" => wire.number()?.into(),
            "bool" => (wire.number()? != 0).into(),
            "string" => wire.text()?.into(),
            "bytes" => BASE64_STANDARD.encode(wire.bytes()?).into(),
            "meta.v1.Time" | "meta.v1.MicroTime" | "meta.v1.FieldsV1" | "runtime.RawExtension"
                if wire.bytes()?.is_empty() =>
            {
                Value::Null
            }
            "meta.v1.Time" => format!("{:.0}", time(wire)?).into(),
            "meta.v1.MicroTime" => format!("{:.6}", time(wire)?).into(),
            "meta.v1.FieldsV1" | "runtime.RawExtension" => {
                let [raw] = parts(wire.bytes()?)?;
                serde_json::from_slice(raw.bytes()?).unwrap_or_default()
            }
            "resource.Quantity" => parts::<1>(wire.bytes()?)?[0].text()?.into(),
            "intstr.IntOrString" => match parts(wire.bytes()?)? {
                [is_text, number, _] if is_text.number()? == 0 => number.number()?.into(),
                [.., text] => text.text()?.into(),
            },
            _ => {
                let mut map = self.message(wire.bytes()?, schema::fields(kind)?, depth + 1)?;
                // The API server adds these to a StatefulSet's claim templates.
                if kind == "core.v1.PersistentVolumeClaim" {
                    map.extend([("apiVersion".into(), "v1".into()), ("kind".into(), "PersistentVolumeClaim".into())]);
                }
                // Protobuf has no map of lists, so the list is wrapped.
                if kind.ends_with(".ExtraValue") { map.remove("items").unwrap_or_default() } else { map.into() }
            }
        })
    }
}

fn time(wire: Wire) -> Option<Time> {
    let [seconds, nanos] = parts(wire.bytes()?)?;
    let nanos = nanos.number()?.try_into().ok().filter(|nanos| (0..1_000_000_000).contains(nanos))?;
    Time::new(seconds.number()?, nanos).ok()
}
