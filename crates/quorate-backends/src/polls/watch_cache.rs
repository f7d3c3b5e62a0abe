//! Compares the API server's cache with etcd. A list at version 0 comes from the one, and a GET from the other.

use std::time::Duration;

use quorate_core::analysis::Facts;
use quorate_core::model::{Time, World, json};
use quorate_core::sources::leader_leases::Lease;
use quorate_core::sources::watch_cache::StaleObject;
use serde_json::Value;

use super::leases::SYSTEM_LEASES;
use super::{Access, Answers, Poll, seconds, slowing};
use crate::kubernetes::encode;

/// A cache that is well catches up within so many looks, a second apart.
const LOOKS: usize = 4;

#[derive(Default)]
pub struct WatchCache {
    is_stale: bool,
}

fn version(object: &Value) -> Option<u64> {
    object["metadata"]["resourceVersion"].as_str()?.parse().ok()
}

impl Poll for WatchCache {
    type Answer = StaleObject;
    /// What a restore brings with it: late Leases, a gap in the API's answers, and a lower revision.
    type Question = (bool, Option<Time>, bool);

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        let is_late = facts.world.all::<Lease>().any(|lease| lease.late_since.is_some());
        Some((is_late, facts.world.api.troubled_at, facts.etcd.iter().any(|cluster| cluster.rewind.is_some())))
    }

    fn pause(&self, _: &Facts, age: Duration) -> Duration {
        if self.is_stale { slowing(age, seconds(30)) } else { seconds(300) }
    }

    async fn read(&mut self, access: &Access, _: &World, _: &Self::Question) -> Answers<Self> {
        let (api, mut suspect) = (access.api()?, None::<(String, Option<u64>)>);
        self.is_stale = false;
        for look in 1.. {
            let list = api.json(&format!("{SYSTEM_LEASES}?resourceVersion=0")).await?.unwrap_or_default();
            let cached = json::items(&list["items"])
                .iter()
                .filter_map(|it| Some((version(it)?, json::text(&it["metadata"]["name"])?)));
            let Some((cached_version, name)) =
                cached.filter(|(_, name)| suspect.as_ref().is_none_or(|(own, _)| own == name)).max()
            else {
                break;
            };
            let stored_version =
                api.json(&format!("{SYSTEM_LEASES}/{}", encode(&name))).await?.as_ref().and_then(version);
            let first_stored = suspect.get_or_insert((name.clone(), stored_version)).1;
            let is_ahead = stored_version.is_none_or(|stored| stored < cached_version);
            if !is_ahead && first_stored.is_none_or(|stored| stored <= cached_version) {
                break;
            } else if look == if is_ahead { 2 } else { LOOKS } {
                self.is_stale = true;
                return Ok(vec![StaleObject {
                    subject: format!("Lease/kube-system/{name}"),
                    cached_version,
                    stored_version,
                }]);
            }
            tokio::time::sleep(if look == 1 { seconds(1) / 5 } else { seconds(2) }).await;
        }
        Ok(Vec::new())
    }
}
