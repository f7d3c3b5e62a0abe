//! etcd's buckets: the history of its keys, replayed, and what it notes about itself.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use prost::Message;
use quorate_core::model::text::clean;
use quorate_core::model::{CORRUPT, Contents, NOSPACE, SavedMember};

use super::Fault;
use super::bolt::Database;
use super::identity::Identity;
use super::index::{KeyValue, Place, Places};
use crate::json::{items, text};
use crate::stored::{encryption_key, is_encrypted};

/// Counting these takes about 100 MiB.
const MAX_KEYS: usize = 3_000_000;
const MAX_MEMBERS: usize = 64;
const MAX_NOTE: usize = 64 << 10;

#[derive(Message)]
struct Alarm {
    #[prost(int32, tag = "2")]
    kind: i32,
}

#[derive(Default)]
struct Replay<'a> {
    places: Option<&'a mut Places>,
    contents: Contents,
    identity: Identity,
    /// Whether each live key is encrypted, by the key's hash. `None` once there are too many.
    live: Option<HashMap<u64, bool>>,
    hasher: RandomState,
    entry: KeyValue,
}

pub fn read(database: Database, bytes: u64, places: Option<&mut Places>) -> Result<Contents, Fault> {
    // Opening has no use for the count, and needs the memory.
    let mut replay = Replay { live: places.is_none().then(HashMap::new), places, ..Replay::default() };
    // A store that nothing was written to is at revision 1.
    replay.contents.revision = 1;
    let buckets = database.walk(&mut |bucket, key, value, at| replay.take(bucket, key, value, at))?;
    if let Some(name) = ["key", "meta"].iter().find(|name| !buckets.iter().any(|found| found == name.as_bytes())) {
        return Err(Fault::structure(format!(
            "it lacks etcd's bucket `{name}`, and may be another program's database"
        )));
    }
    let Replay { mut contents, identity, live, .. } = replay;
    contents.members.sort();
    Ok(Contents {
        bytes,
        keys: live.as_ref().map(HashMap::len),
        encrypted: live.map(|live| live.values().filter(|is_encrypted| **is_encrypted).count()),
        last_heartbeat: identity.last_heartbeat(),
        clusters: identity.clusters(),
        ..contents
    })
}

/// The main part of a revision, and whether it is a deletion.
fn revision(bytes: &[u8]) -> Option<(i64, bool)> {
    match bytes.split_first_chunk()? {
        (main, [b'_', _, _, _, _, _, _, _, _, mark @ ..]) if matches!(mark, [] | [b't']) => {
            Some((i64::from_be_bytes(*main), !mark.is_empty()))
        }
        _ => None,
    }
}

impl Replay<'_> {
    fn take(&mut self, bucket: &[u8], key: &[u8], value: &[u8], at: u64) -> Result<(), &'static str> {
        let contents = &mut self.contents;
        match (bucket, key) {
            (b"key", _) => return self.replay(key, value, at),
            _ if value.len() > MAX_NOTE => {}
            // Compaction may have dropped the last entry, if that was a deletion.
            (b"meta", b"finishedCompactRev" | b"scheduledCompactRev") => {
                let (compacted, _) = revision(value).ok_or("has a compaction that names no revision")?;
                contents.revision = contents.revision.max(compacted);
            }
            (b"cluster", b"clusterVersion") => {
                let version = String::from_utf8_lossy(value);
                contents.etcd_version = Some(clean(version.strip_suffix(".0").unwrap_or(&version)));
            }
            (b"members", _) if contents.roster.len() < MAX_MEMBERS => {
                let member: serde_json::Value =
                    serde_json::from_slice(value).map_err(|_| "has an unreadable member")?;
                // A member that was added while running may be stored before it has reported its name.
                contents.members.extend(text(&member["name"]).or_else(|| text(&member["peerURLs"][0])));
                let urls = |field: &str| items(&member[field]).iter().filter_map(text).collect();
                contents.roster.push(SavedMember {
                    name: text(&member["name"]).unwrap_or_default(),
                    id: clean(&String::from_utf8_lossy(key)),
                    learner: member["isLearner"] == true,
                    peer_urls: urls("peerURLs"),
                    client_urls: urls("clientURLs"),
                    certificate: None,
                });
            }
            (b"alarm", _) => {
                let name = match Alarm::decode(key).map_err(|_| "has an unreadable alarm")?.kind {
                    1 => NOSPACE,
                    2 => CORRUPT,
                    _ => return Ok(()),
                };
                if !contents.alarms.contains(&name) {
                    contents.alarms.push(name);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn replay(&mut self, key: &[u8], stored: &[u8], at: u64) -> Result<(), &'static str> {
        let (main, is_deletion) = revision(key).ok_or("has a key that is not a revision")?;
        self.contents.revision = self.contents.revision.max(main);
        // A restore that bumps the revision leaves such an entry.
        if stored.is_empty() {
            return Ok(());
        }
        let entry = &mut self.entry;
        entry.clear();
        if entry.merge(stored).is_err() || entry.key.is_empty() || (!is_deletion && entry.mod_revision != main) {
            return Err("has an entry that cannot be decoded");
        }
        self.identity.take(&entry.key, (!is_deletion).then_some(&entry.value));
        if let Some(places) = &mut self.places {
            let encrypted_by = encryption_key(&entry.value).and_then(|name| places.number_of(name));
            places.take(&entry.key, (!is_deletion).then_some(Place { at, length: stored.len() as u32, encrypted_by }));
        }
        self.live.take_if(|live| live.len() > MAX_KEYS);
        if let Some(live) = &mut self.live {
            let key = self.hasher.hash_one(&entry.key);
            if is_deletion {
                live.remove(&key)
            } else {
                live.insert(key, is_encrypted(&entry.value))
            };
        }
        Ok(())
    }
}
