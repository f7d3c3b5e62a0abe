//! How the API server keeps an object in etcd: its key and its bytes.

mod authority;
pub mod keys;
mod protobuf;
pub mod schema;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use authority::{AUTHORITIES, KUBE_SYSTEM, authority};

/// How much of a folder to fetch.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Keys,
    Values,
}

/// One stored object. Its key is relative to the cluster's prefix.
pub struct Entry {
    pub key: String,
    pub revision: i64,
    /// Empty where only keys were asked for.
    pub value: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sealed {
    Encrypted,
    Undecodable,
}

pub fn is_encrypted(stored: &[u8]) -> bool {
    stored.starts_with(b"k8s:enc:")
}

/// The name of the key in `k8s:enc:PROVIDER:VERSION:NAME:`.
pub fn encryption_key(stored: &[u8]) -> Option<&str> {
    let name = stored.strip_prefix(b"k8s:enc:")?.splitn(4, |byte| *byte == b':').nth(2)?;
    str::from_utf8(name).ok().filter(|name| name.len() <= 253)
}

pub fn decode(stored: &[u8]) -> Result<Value, Sealed> {
    let json = match stored.strip_prefix(b"k8s\0") {
        Some(wrapped) => protobuf::decode(wrapped).map(|(object, _)| object),
        None if is_encrypted(stored) => return Err(Sealed::Encrypted),
        None => serde_json::from_slice(stored).ok(),
    };
    json.filter(|json| json["metadata"].is_object()).ok_or(Sealed::Undecodable)
}

impl Entry {
    /// Whether `object` leaves out something that is newer than our schema.
    pub fn has_unknown_fields(&self) -> bool {
        self.value.strip_prefix(b"k8s\0").and_then(protobuf::decode).is_some_and(|(_, has_skipped)| has_skipped)
    }

    pub fn object(&self) -> Result<Value, Sealed> {
        let mut json = decode(&self.value)?;
        // The API server does not store it, but takes it from etcd's revision.
        json["metadata"]["resourceVersion"] = self.revision.to_string().into();
        Ok(json)
    }
}
