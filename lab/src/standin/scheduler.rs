//! Stands in for the scheduler: binds each etcd pod to a worker that is large enough.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::quantity::shortage;
use crate::api::{condition, is_terminating, name_of, uid_of};
use crate::data::{CORE, Data};
use crate::objects::now;

const RETRY: Duration = Duration::from_millis(500);

pub async fn run(data: Rc<Data>, changed: Rc<Notify>) {
    loop {
        let _ = tokio::time::timeout(RETRY, changed.notified()).await;
        for (index, cluster) in data.clusters().iter().enumerate() {
            for (ordinal, member) in cluster.slots.iter().enumerate() {
                let waiting = |pod: &Rc<Value>| pod["spec"]["nodeName"].is_null() && !is_terminating(pod);
                if let Some(pod) = data.pods.get(&member.name).filter(waiting).filter(|_| data.nodes.is_watching()) {
                    // A pod that stays unbound is retried.
                    let _ = place(&data, &pod, index + ordinal).await;
                }
            }
        }
    }
}

/// Tries the workers from `preferred` on, which spreads a cluster and brings a pod back to where it was.
async fn place(data: &Data, pod: &Value, preferred: usize) -> Result<()> {
    let (name, count) = (name_of(pod), data.workers.len());
    let mut workers = data.workers.iter().cycle().skip(preferred).take(count);
    if let Some(node) = workers.find(|node| shortage(pod, &data.allocatable(&node.name)).is_none()) {
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding", "metadata": {"name": name, "uid": uid_of(pod)},
            "target": {"apiVersion": "v1", "kind": "Node", "name": node.name},
        });
        return data.api.post(&format!("{CORE}/pods/{name}/binding"), &binding).await;
    }
    if condition(pod, "PodScheduled").is_some() {
        return Ok(());
    }
    let lacking = shortage(pod, &data.allocatable(&data.workers[0].name)).unwrap_or_default();
    let patch = json!({
        "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {"conditions": [{
            "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": now(),
            "message": format!("0/{count} nodes are available: {count} Insufficient {lacking}."),
        }]},
    });
    data.api.merge(&format!("{CORE}/pods/{name}/status"), &patch).await
}
