//! Kubernetes objects as etcd stores them, whether in a running member or in a snapshot. No Secret is ever read.

#[cfg(test)]
mod against_the_api;
mod feed;
mod identity;
pub mod keys;
mod protobuf;
pub mod schema;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

pub use feed::Feed;
pub use identity::{AUTHORITIES, KUBE_SYSTEM, authority, tag_version};

use super::etcd::objects::Reader;
use super::snapshot::Index;
use crate::model::text::{clean, count};
use crate::model::{Failure, ObjectRef, Problem};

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
        Some(wrapped) => protobuf::object(wrapped),
        None if is_encrypted(stored) => return Err(Sealed::Encrypted),
        None => serde_json::from_slice(stored).ok(),
    };
    json.filter(|json| json["metadata"].is_object()).ok_or(Sealed::Undecodable)
}

impl Entry {
    pub fn object(&self) -> Result<Value, Sealed> {
        let mut json = decode(&self.value)?;
        // The API server does not store it, but takes it from etcd's revision.
        json["metadata"]["resourceVersion"] = self.revision.to_string().into();
        Ok(json)
    }
}

/// Counts the values that had to be skipped.
#[derive(Default)]
pub struct Skipped {
    encrypted: usize,
    undecodable: usize,
}

impl Skipped {
    pub fn note(&mut self, sealed: Sealed) {
        *if sealed == Sealed::Encrypted { &mut self.encrypted } else { &mut self.undecodable } += 1;
    }

    pub fn outcome(&self, folder: &str) -> Result<(), Failure> {
        let (n, how) = match (self.encrypted, self.undecodable) {
            (0, 0) => return Ok(()),
            (n, 0) => (n, "encrypted"),
            (encrypted, n) => (encrypted + n, "unreadable"),
        };
        let detail = format!("skipped {} in etcd's {}", count(n, &format!("{how} value")), clean(folder));
        Err(Failure::new(Problem::Unreadable, detail, "Only the API server can read these."))
    }
}

#[derive(Clone)]
pub enum Store {
    Etcd(Box<Reader>),
    Snapshot(Arc<Index>),
}

/// How much of a folder to fetch.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Keys,
    Values,
}

impl Store {
    /// In the order of their keys, until `each` says to stop.
    pub async fn scan(&self, start: &str, depth: Depth, each: impl FnMut(Entry) -> bool) -> Result<(), Failure> {
        let depth =
            if keys::SECRETS.starts_with(start) || start.starts_with(keys::SECRETS) { Depth::Keys } else { depth };
        match self {
            Self::Etcd(reader) => reader.scan(start, depth, each).await,
            Self::Snapshot(index) => index.scan(start, depth, each),
        }
    }

    pub async fn entry(&self, key: &str) -> Result<Option<Entry>, Failure> {
        match self {
            _ if key.starts_with(keys::SECRETS) => Ok(None),
            Self::Etcd(reader) => reader.entry(key).await,
            Self::Snapshot(index) => index.get(key, Depth::Values),
        }
    }

    pub async fn get(&self, key: &str) -> Result<Option<Value>, Failure> {
        Ok(self.entry(key).await?.and_then(|entry| entry.object().ok()))
    }

    /// A value that had to be skipped makes it a failure, after all the others were visited.
    pub async fn objects(&self, folder: &str, mut each: impl FnMut(Value) -> bool) -> Result<(), Failure> {
        let mut skipped = Skipped::default();
        let visit = |entry: Entry| entry.object().map_err(|sealed| skipped.note(sealed)).map_or(true, &mut each);
        self.scan(folder, Depth::Values, visit).await?;
        skipped.outcome(folder)
    }

    pub async fn object(&self, object: &ObjectRef) -> Result<Value, Failure> {
        let namespace = object.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let key = format!("{}{namespace}{}", keys::folder(object.group(), &object.plural), object.name);
        let missing = format!("{object} is not stored there, or is encrypted");
        self.get(&key).await?.ok_or_else(|| Failure::new(Problem::NotInstalled, missing, "Go back."))
    }

    /// Every folder that holds something.
    pub async fn folders(&self) -> Result<Vec<String>, Failure> {
        let (mut folders, mut from) = (Vec::new(), String::new());
        loop {
            let next = match self {
                Self::Etcd(reader) => reader.key_from(&from).await?,
                Self::Snapshot(index) => index.key_from(&from),
            };
            let Some(key) = next.filter(|key| *key >= from && folders.len() < MOST_FOLDERS) else { return Ok(folders) };
            from = match keys::folder_of(&key) {
                Some(folder) => {
                    folders.push(folder.to_owned());
                    // `0` is the character after `/`.
                    format!("{}0", &folder[..folder.len() - 1])
                }
                None => format!("{key}\0"),
            };
        }
    }
}

/// Several times the number of CRDs at which an API server gives up.
const MOST_FOLDERS: usize = 20_000;
