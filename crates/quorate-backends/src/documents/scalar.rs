//! What a scalar means to kubectl and calicoctl, which read YAML 1.1 with go-yaml v2.

use base64::Engine;
use serde_json::{Number, Value};

#[derive(Clone)]
pub enum Scalar {
    Null,
    Bool(bool),
    Integer(Number),
    Float(f64),
    Text(String),
}

impl Scalar {
    pub fn unquoted(text: String) -> Self {
        match &*text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            _ => number(&text).unwrap_or(Self::Text(text)),
        }
    }

    /// `None` if the text does not fit the standard tag, such as `int` for `!!int`.
    pub fn tagged(tag: &str, text: String) -> Option<Self> {
        match (tag, Self::unquoted(text.clone())) {
            ("binary", _) => {
                let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\n', ' '], "")).ok()?;
                Some(Self::Text(String::from_utf8_lossy(&bytes).into_owned()))
            }
            ("float", Self::Integer(number)) => number.as_f64().map(Self::Float),
            ("null", fitting @ Self::Null)
            | ("bool", fitting @ Self::Bool(_))
            | ("int", fitting @ Self::Integer(_))
            | ("float", fitting @ Self::Float(_)) => Some(fitting),
            ("null" | "bool" | "int" | "float", _) => None,
            _ => Some(Self::Text(text)),
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Integer(number) => number.clone().into(),
            // Go writes 3.0 as 3, so integer fields accept it.
            Self::Float(float) if float.fract() == 0.0 && float.abs() < 1e15 => (*float as i64).into(),
            Self::Float(float) => (*float).into(),
            Self::Text(text) => text.as_str().into(),
        }
    }

    /// The scalar where only a string is allowed: in a key, a label or an annotation.
    pub fn into_text(self) -> String {
        match self {
            Self::Null => "".into(),
            Self::Bool(truth) => truth.to_string(),
            Self::Integer(number) => number.to_string(),
            Self::Float(float) => float_as_go_writes_it(float as f32),
            Self::Text(text) => text,
        }
    }
}

fn number(text: &str) -> Option<Scalar> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float);
    integer(&text).map(Scalar::Integer).or_else(float)
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}

/// Go's `strconv.FormatFloat(float, 'g', -1, 32)`.
fn float_as_go_writes_it(float: f32) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => float.to_string(),
    }
}
