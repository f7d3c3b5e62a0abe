//! How values are spelled in a frame: JSON, without what is blank.
//!
//! It is not serde's derive, because the model's `Serialize` is the command line's JSON, because nothing may be recorded
//! that `fields` does not name, and because every text that is read has to be cleaned.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Write;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flate2::write::DeflateEncoder;
use quorate_backends::secrets::{HIDDEN, hide_secrets};
use quorate_core::model::text::{clean, clean_json};
use quorate_core::model::{Labels, Time};
use serde_json::Value;

const PIECE: usize = 32 << 10;

#[derive(Default)]
pub struct Out {
    pub text: String,
    /// If set, it takes the text piece by piece, since a checkpoint can be tens of megabytes.
    pub deflater: Option<DeflateEncoder<Vec<u8>>>,
    /// Free text is being written, which may quote a secret.
    pub hides: bool,
    /// The last word was an option that takes a command, whose arguments may hold anything.
    is_before_command: bool,
}

pub trait Wire: Sized {
    /// Of an enum, as they are recorded.
    #[cfg(test)]
    const VARIANTS: &[&str] = &[];

    fn write(&self, out: &mut Out);

    /// Null stands for a blank value, so a field that an older release lacked is read as blank.
    fn read(value: &Value) -> Option<Self>;

    fn is_blank(&self) -> bool {
        false
    }
}

/// Without what a recording would leave out or hide.
pub fn as_recorded<T: Wire>(value: T) -> T {
    let mut out = Out::default();
    value.write(&mut out);
    serde_json::from_str(&out.text).ok().and_then(|json| T::read(&json)).unwrap_or(value)
}

impl Out {
    pub fn comma(&mut self) {
        if !self.text.ends_with(['{', '[']) {
            if let Some(deflater) = self.deflater.as_mut().filter(|_| self.text.len() > PIECE) {
                // Writing to memory cannot fail.
                let _ = std::io::Write::write_all(deflater, self.text.as_bytes());
                self.text.clear();
            }
            self.text.push(',');
        }
    }

    pub fn field(&mut self, name: &str, value: &impl Wire, hides: bool) {
        if !value.is_blank() {
            self.comma();
            self.text.extend(["\"", name, "\":"]);
            let outer = self.hides;
            self.hides |= hides;
            value.write(self);
            self.hides = outer;
        }
    }

    pub fn item(&mut self, value: &impl Wire) {
        self.comma();
        value.write(self);
    }

    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, write: impl Fn(T, &mut Self)) {
        self.text.push('[');
        for item in items {
            self.comma();
            write(item, self);
        }
        self.text.push(']');
    }

    fn string(&mut self, text: &str) {
        let end_of_option = |option: &&str| Some(text.find(option)? + option.len());
        let option = ["--set-command", "--get-command"].iter().filter(|_| self.hides).filter_map(end_of_option).min();
        let is_command = std::mem::replace(&mut self.is_before_command, option == Some(text.len()));
        let text = match option.filter(|end| *end < text.len()) {
            // Any address may have a login or a query.
            _ if !self.hides && !text.contains("://") => text.into(),
            _ if is_command && self.hides => HIDDEN.into(),
            Some(end) => format!("{} {HIDDEN}", hide_secrets(&text[..end])).into(),
            None => hide_secrets(text),
        };
        match text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
            true => self.text.extend(["\"", &text, "\""]),
            false => self.text += &serde_json::to_string(&text).unwrap_or_default(),
        }
    }
}

macro_rules! recorded_name {
    ($name:ident) => {
        stringify!($name)
    };
    ($name:ident $recorded:literal) => {
        $recorded
    };
}

/// Names every field of a struct: those to keep, those to keep with secrets hidden, and those to leave out.
/// With `unless`, a value that equals that function's is not written at all.
macro_rules! record {
    ($($kind:ident $(<$generic:ident>)? { $($kept:ident $(= $name:literal)?)* } $(hiding { $($free:ident)* })? $(without { $($left:ident)* })? $(unless $blank:path)?,)*) => {
        $(impl$(<$generic: Wire>)? Wire for $kind$(<$generic>)? {
            fn write(&self, out: &mut Out) {
                let Self { $($kept,)* $($($free,)*)? $($($left: _,)*)? } = self;
                out.text.push('{');
                $(out.field($crate::recording::wire::recorded_name!($kept $($name)?), $kept, false);)*
                $($(out.field(stringify!($free), $free, true);)*)?
                out.text.push('}');
            }

            fn read(value: &Value) -> Option<Self> {
                Some(Self {
                    $($kept: Wire::read(&value[$crate::recording::wire::recorded_name!($kept $($name)?)])?,)*
                    $($($free: Wire::read(&value[stringify!($free)])?,)*)?
                    $($($left: Default::default(),)*)?
                })
            }

            $(fn is_blank(&self) -> bool {
                *self == $blank()
            })?
        })*
    };
}

/// Names every variant of an enum. Each is a list of its name and its parts.
macro_rules! choice {
    ($($kind:ident $(<$($generic:ident)*>)? { $($variant:ident $(= $name:literal)? $(($($part:ident)*))? $({$($field:ident)*})?)* },)*) => {
        $(impl$(<$($generic: Wire),*>)? Wire for $kind$(<$($generic),*>)? {
            #[cfg(test)]
            const VARIANTS: &[&str] = &[$($crate::recording::wire::recorded_name!($variant $($name)?)),*];

            fn write(&self, out: &mut Out) {
                match self {
                    $(Self::$variant $(($($part),*))? $({$($field),*})? => {
                        out.text += concat!("[\"", $crate::recording::wire::recorded_name!($variant $($name)?), "\"");
                        $($(out.item($part);)*)?
                        $($(out.item($field);)*)?
                    })*
                }
                out.text.push(']');
            }

            fn read(value: &Value) -> Option<Self> {
                let mut parts = value.as_array()?.iter().chain(std::iter::repeat(&Value::Null));
                match parts.next()?.as_str()? {
                    $($crate::recording::wire::recorded_name!($variant $($name)?) => {
                        $($(let $part = Wire::read(parts.next()?)?;)*)?
                        $($(let $field = Wire::read(parts.next()?)?;)*)?
                        Some(Self::$variant $(($($part),*))? $({$($field),*})?)
                    })*
                    _ => None,
                }
            }
        })*
    };
}

pub(super) use {choice, record, recorded_name};

choice! {
    Result<T E> { Ok(value) Err(why) },
}

macro_rules! as_json {
    ($($kind:ty)*) => {
        $(impl Wire for $kind {
            fn write(&self, out: &mut Out) {
                let _ = write!(out.text, "{}", Value::from(*self));
            }

            fn read(value: &Value) -> Option<Self> {
                if value.is_null() { Some(Self::default()) } else { serde::Deserialize::deserialize(value).ok() }
            }

            fn is_blank(&self) -> bool {
                *self == Self::default()
            }
        })*
    };
}

as_json!(bool u16 u32 u64 usize i64 f64);

macro_rules! as_text {
    ($($kind:ty)*) => {
        $(impl Wire for $kind {
            fn write(&self, out: &mut Out) {
                let _ = write!(out.text, "\"{self}\"");
            }

            fn read(value: &Value) -> Option<Self> {
                value.as_str()?.parse().ok()
            }
        })*
    };
}

as_text!(Time IpAddr);

macro_rules! as_list {
    ($($kind:ident $(where $bound:ident)?,)*) => {
        $(impl<T: Wire $(+ $bound)?> Wire for $kind<T> {
            fn write(&self, out: &mut Out) {
                out.list(self, T::write);
            }

            fn read(value: &Value) -> Option<Self> {
                if value.is_null() { Some(Self::new()) } else { value.as_array()?.iter().map(T::read).collect() }
            }

            fn is_blank(&self) -> bool {
                self.is_empty()
            }
        })*
    };
}

as_list!(Vec, VecDeque, BTreeSet where Ord,);

fn write_pair(first: &impl Wire, second: &impl Wire, out: &mut Out) {
    out.text.push('[');
    out.item(first);
    out.item(second);
    out.text.push(']');
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn write(&self, out: &mut Out) {
        write_pair(&self.0, &self.1, out);
    }

    fn read(value: &Value) -> Option<Self> {
        A::read(&value[0]).zip(B::read(&value[1]))
    }
}

impl<A: Wire, B: Wire, C: Wire> Wire for (A, B, C) {
    fn write(&self, out: &mut Out) {
        out.text.push('[');
        out.item(&self.0);
        out.item(&self.1);
        out.item(&self.2);
        out.text.push(']');
    }

    fn read(value: &Value) -> Option<Self> {
        Some((A::read(&value[0])?, B::read(&value[1])?, C::read(&value[2])?))
    }
}

/// As pairs, since not every key is a text.
impl<K: Wire + Ord, V: Wire> Wire for BTreeMap<K, V> {
    fn write(&self, out: &mut Out) {
        out.list(self, |(key, value), out| write_pair(key, value, out));
    }

    fn read(value: &Value) -> Option<Self> {
        Vec::read(value).map(Self::from_iter)
    }

    fn is_blank(&self) -> bool {
        self.is_empty()
    }
}

impl Wire for Labels {
    fn write(&self, out: &mut Out) {
        out.list(self.iter(), |(key, value), out| out.list([key, value], |text, out| out.string(text)));
    }

    fn read(value: &Value) -> Option<Self> {
        Vec::<(String, String)>::read(value).map(Self::from_iter)
    }

    fn is_blank(&self) -> bool {
        self.is_empty()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn write(&self, out: &mut Out) {
        match self {
            Some(value) => value.write(out),
            None => out.text += "null",
        }
    }

    fn read(value: &Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::read(value).map(Some) }
    }

    fn is_blank(&self) -> bool {
        self.is_none()
    }
}

impl<T: Wire> Wire for Arc<T> {
    fn write(&self, out: &mut Out) {
        T::write(self, out);
    }

    fn read(value: &Value) -> Option<Self> {
        T::read(value).map(Self::new)
    }

    fn is_blank(&self) -> bool {
        T::is_blank(self)
    }
}

impl<T: Wire> Wire for Box<T> {
    fn write(&self, out: &mut Out) {
        T::write(self, out);
    }

    fn read(value: &Value) -> Option<Self> {
        T::read(value).map(Self::new)
    }
}

impl Wire for Duration {
    fn write(&self, out: &mut Out) {
        (self.as_nanos() as u64).write(out);
    }

    fn read(value: &Value) -> Option<Self> {
        u64::read(value).map(Self::from_nanos)
    }
}

impl Wire for String {
    fn write(&self, out: &mut Out) {
        out.string(self);
    }

    fn read(value: &Value) -> Option<Self> {
        if value.is_null() { Some(Self::new()) } else { value.as_str().map(clean) }
    }

    fn is_blank(&self) -> bool {
        self.is_empty()
    }
}

/// One of our own few words, such as a finding's code. Each is kept for good, so their number is limited.
impl Wire for &'static str {
    fn write(&self, out: &mut Out) {
        out.string(self);
    }

    fn read(value: &Value) -> Option<Self> {
        static WORDS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let (word, mut known) = (String::read(value)?, WORDS.lock().ok()?);
        if !known.contains(word.as_str()) && known.len() < 1_000 && word.len() < 100 {
            known.insert(word.clone().leak());
        }
        known.get(word.as_str()).copied()
    }
}

impl Wire for Value {
    fn write(&self, out: &mut Out) {
        match self {
            Self::String(text) => out.string(text),
            Self::Array(items) => items.write(out),
            Self::Object(fields) => {
                out.text.push('{');
                for (key, value) in fields {
                    out.item(key);
                    out.text.push(':');
                    value.write(out);
                }
                out.text.push('}');
            }
            other => drop(write!(out.text, "{other}")),
        }
    }

    fn read(value: &Value) -> Option<Self> {
        Some(clean_json(value))
    }
}
