//! Whose data this is, and from when, by a few Kubernetes objects.

use std::collections::BTreeMap;

use quorate_core::model::text::clean;
use quorate_core::model::{Authority, StoredCluster, Time};
use serde_json::Value;

use crate::json::text;
use crate::stored;
use crate::stored::{AUTHORITIES, KUBE_SYSTEM, authority};

const CONFIG_MAPS: &str = "/configmaps/kube-system/";
const MAX_CLUSTERS: usize = 256;
const MAX_OBJECT: usize = 128 << 10;
const MAX_KEY: usize = 1_024;

fn of_kind(stored: &[u8], kind: &str) -> Option<Value> {
    stored::decode(stored).ok().filter(|json| json["kind"] == kind)
}

#[derive(Default)]
struct Found {
    has_kube_system: bool,
    uid: Option<String>,
    authorities: [Option<Authority>; AUTHORITIES.len()],
}

#[derive(Default)]
pub struct Identity {
    by_prefix: BTreeMap<String, Found>,
    /// Leases are most of the history, so only the last is decoded.
    last_lease: Vec<u8>,
}

impl Identity {
    /// Takes each write in the order of revisions. A deletion has no value.
    pub fn take(&mut self, key: &[u8], value: Option<&[u8]>) {
        let key = str::from_utf8(key).ok().filter(|key| key.len() <= MAX_KEY && !key.contains("/secrets/"));
        let (Some(key), value) = (key, value.filter(|value| value.len() <= MAX_OBJECT)) else { return };
        if let Some(prefix) = key.strip_suffix(KUBE_SYSTEM).and_then(|prefix| prefix.strip_suffix('/')) {
            let uid = value.and_then(|stored| text(&of_kind(stored, "Namespace")?["metadata"]["uid"]));
            let has_kube_system = uid.is_some() || value.is_some_and(stored::is_encrypted);
            if let Some(found) = self.under(prefix) {
                (found.has_kube_system, found.uid) = (has_kube_system, uid);
            }
        } else if let Some((prefix, name)) = key.split_once(CONFIG_MAPS) {
            if let Some(i) = AUTHORITIES.iter().position(|(known, _)| *known == name)
                && let Some(found) = self.under(prefix)
            {
                found.authorities[i] = value.and_then(|it| authority(&of_kind(it, "ConfigMap")?, AUTHORITIES[i]));
            }
        } else if let Some(stored) = value.filter(|_| key.contains("/leases/kube-")) {
            stored.clone_into(&mut self.last_lease);
        }
    }

    fn under(&mut self, prefix: &str) -> Option<&mut Found> {
        let has_room = self.by_prefix.len() < MAX_CLUSTERS || self.by_prefix.contains_key(prefix);
        has_room.then(|| self.by_prefix.entry(prefix.into()).or_default())
    }

    pub fn last_heartbeat(&self) -> Option<Time> {
        let renewed: Time = of_kind(&self.last_lease, "Lease")?["spec"]["renewTime"].as_str()?.parse().ok()?;
        Time::from_second(renewed.as_second()).ok()
    }

    pub fn clusters(self) -> Vec<StoredCluster> {
        let cluster = |(prefix, found): (String, Found)| StoredCluster {
            prefix: clean(&prefix),
            kube_system_uid: found.uid,
            ca: found.authorities.into_iter().flatten().next(),
        };
        self.by_prefix.into_iter().filter(|(_, found)| found.has_kube_system).map(cluster).collect()
    }
}
