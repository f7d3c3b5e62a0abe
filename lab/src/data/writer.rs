//! Steady writes to a cluster of pods, and the count of those that it acknowledged and then lost.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{MissedTickBehavior, interval};

use super::cluster::EtcdCluster;
use super::member::ANSWER_TIMEOUT;
use crate::api::text;
use crate::wait;

const PACE: Duration = Duration::from_millis(20);
const WRITE_TIMEOUT: Duration = Duration::from_millis(500);

struct Writer {
    /// Unique, so that the keys of an earlier writer cannot make up for lost ones.
    prefix: String,
    stop: Rc<Cell<bool>>,
    /// Returns the acknowledged keys, in base64.
    task: JoinHandle<Vec<String>>,
}

/// At most one for each cluster, by the cluster's name.
#[derive(Default)]
pub struct Writers(RefCell<HashMap<String, Writer>>);

impl Writers {
    fn has_writer(&self, cluster: &EtcdCluster) -> bool {
        self.0.borrow().contains_key(&cluster.name)
    }

    pub fn start(&self, cluster: &Rc<EtcdCluster>) -> Result<()> {
        ensure!(!cluster.shape.tls, "the writer supports only plain HTTP, and {} has TLS", cluster.name);
        ensure!(!self.has_writer(cluster), "{} already has a writer", cluster.name);
        let (prefix, stop) = (format!("writer/{:08x}", fastrand::u32(..)), Rc::new(Cell::new(false)));
        let task = spawn_local(write(cluster.clone(), prefix.clone(), stop.clone()));
        self.0.borrow_mut().insert(cluster.name.clone(), Writer { prefix, stop, task });
        Ok(())
    }

    pub async fn stop(&self, cluster: &EtcdCluster) -> Result<Value> {
        ensure!(!self.has_writer(cluster) || cluster.majority_runs(), "{} has no quorum to read from", cluster.name);
        let writer = self.0.borrow_mut().remove(&cluster.name);
        let writer = writer.with_context(|| format!("{} has no writer", cluster.name))?;
        writer.stop.set(true);
        let acknowledged = writer.task.await?;
        // `0` follows `/`.
        let [first, end] = ['/', '0'].map(|last| BASE64_STANDARD.encode(format!("{}{last}", writer.prefix)));
        let range = json!({"key": first, "range_end": end, "keys_only": true});
        let mut attempts = 0;
        let stored = wait::until("the keys", async || {
            attempts += 1;
            cluster.members()[attempts % cluster.size.get()].client.post("/v3/kv/range", &range, ANSWER_TIMEOUT).await
        })
        .await?;
        let stored: HashSet<_> =
            stored["kvs"].as_array().into_iter().flatten().map(|pair| text(pair, "/key")).collect();
        let lost = acknowledged.iter().filter(|key| !stored.contains(key.as_str())).count();
        Ok(json!({"acknowledged": acknowledged.len(), "lost": lost}))
    }
}

async fn write(cluster: Rc<EtcdCluster>, prefix: String, stop: Rc<Cell<bool>>) -> Vec<String> {
    let mut pace = interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut acknowledged, mut failures) = (Vec::new(), 0);
    while !stop.get() {
        pace.tick().await;
        let key = BASE64_STANDARD.encode(format!("{prefix}/{:08}", acknowledged.len() + failures));
        let member = &cluster.members()[failures % cluster.size.get()];
        match member.client.post("/v3/kv/put", &json!({"key": key, "value": key}), WRITE_TIMEOUT).await {
            Ok(_) => acknowledged.push(key),
            Err(_) => failures += 1,
        }
    }
    acknowledged
}
