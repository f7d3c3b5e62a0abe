//! Kubernetes objects as etcd stores them, whether in a running member or in a snapshot. No Secret is ever read.

#[cfg(test)]
mod against_the_api;
mod feed;
mod identity;

use std::sync::Arc;

use serde_json::Value;

pub use feed::Feed;

use super::etcd::objects::Reader;
use super::snapshot::{Index, Opened};
use super::stored::{Depth, Entry, Sealed, keys};
use quorate_core::model::text::{clean, count};
use quorate_core::model::{Failure, ObjectRef, Problem, invalid};

/// Counts the values that had to be skipped.
#[derive(Default)]
struct Skipped {
    encrypted: usize,
    undecodable: usize,
}

impl Skipped {
    fn note(&mut self, sealed: Sealed) {
        *if sealed == Sealed::Encrypted { &mut self.encrypted } else { &mut self.undecodable } += 1;
    }

    fn outcome(&self, folder: &str) -> Result<(), Failure> {
        let (n, how) = match (self.encrypted, self.undecodable) {
            (0, 0) => return Ok(()),
            (n, 0) => (n, "encrypted"),
            (encrypted, n) => (encrypted + n, "unreadable"),
        };
        let detail = format!("skipped {} in etcd's {}", count(n, &format!("{how} value")), clean(folder));
        Err(invalid(detail, "Only the API server can read these."))
    }
}

#[derive(Clone)]
pub enum Store {
    Etcd(Box<Reader>),
    Snapshot(Arc<Index>),
}

impl Opened {
    pub fn store(&self) -> Store {
        Store::Snapshot(self.index.clone())
    }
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
    pub async fn objects(&self, folder: &str, each: impl FnMut(Value) -> bool) -> Result<(), Failure> {
        self.decodable(folder, each).await?.outcome(folder)
    }

    /// Visits the objects that can be decoded, and counts the others.
    async fn decodable(&self, start: &str, mut each: impl FnMut(Value) -> bool) -> Result<Skipped, Failure> {
        let mut skipped = Skipped::default();
        let visit = |entry: Entry| entry.object().map_err(|sealed| skipped.note(sealed)).map_or(true, &mut each);
        self.scan(start, Depth::Values, visit).await?;
        Ok(skipped)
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
            let Some(key) = next.filter(|key| *key >= from && folders.len() < MAX_FOLDERS) else { return Ok(folders) };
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
const MAX_FOLDERS: usize = 20_000;
