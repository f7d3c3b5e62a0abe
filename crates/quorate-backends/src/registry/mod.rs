//! Kubernetes objects as etcd stores them, whether in a running member or in a snapshot. Only `whole_object` reads a Secret.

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

    /// The objects of `kind`'s kind and namespace, or only the one that it names.
    pub async fn names(&self, kind: &ObjectRef) -> Result<Vec<ObjectRef>, Failure> {
        let (folder, mut found) = (keys::folder(kind.group(), &kind.plural), Vec::new());
        let note = |entry: Entry| {
            let key = entry.key.strip_prefix(&folder).unwrap_or_default();
            let (namespace, name) = key.split_once('/').map_or((None, key), |(space, name)| (Some(clean(space)), name));
            let is_wanted = kind.name.is_empty() || kind.name == name;
            found.extend(is_wanted.then(|| ObjectRef { namespace, name: clean(name), ..kind.clone() }));
            true
        };
        self.scan(&keys::of(kind), Depth::Keys, note).await.map(|()| found)
    }

    /// For writing it back, so it fails rather than leave a field out.
    pub async fn whole_object(&self, object: &ObjectRef) -> Result<Option<Value>, Failure> {
        let entry = match self {
            Self::Etcd(reader) => reader.entry(&keys::of(object)).await?,
            Self::Snapshot(index) => index.get_even_a_secret(&keys::of(object), Depth::Values)?,
        };
        let Some(entry) = entry else { return Ok(None) };
        let why = match entry.object() {
            Ok(_) if entry.has_unknown_fields() => "has fields that are newer than this quorate",
            Ok(value) => return Ok(Some(value)),
            Err(Sealed::Encrypted) => "is encrypted at rest",
            Err(Sealed::Undecodable) => "cannot be decoded",
        };
        Err(invalid(format!("{object} {why}"), "Only an API server can read it. Create it again from its source."))
    }

    pub async fn object(&self, object: &ObjectRef) -> Result<Value, Failure> {
        let key = keys::of(object);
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
