//! What `kill` and `revive` mean for a pod, beyond the signal.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::Data;
use super::member::Instance;
use crate::api::{text, uid_of};
use crate::daemon::State;
use crate::wait;

pub const PREFIX: &str = "pod/";

pub fn all(data: &Data) -> Vec<Rc<Instance>> {
    data.clusters().iter().flat_map(|cluster| &cluster.slots).filter_map(|member| member.instance()).collect()
}

pub fn find(data: &Data, target: &str) -> Result<Rc<Instance>> {
    let all = all(data);
    all.iter().find(|instance| instance.daemon.name == target).cloned().with_context(|| {
        let known: Vec<_> = all.iter().map(|instance| instance.daemon.name.as_str()).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        format!("there is no target {target}; this lab's etcd pods are {known}")
    })
}

/// Waits until the pod's container is `waiting` or `running`, or the pod is gone.
pub async fn wait_until_reported(data: &Data, instance: &Instance, state: &str) -> Result<()> {
    wait::until(&instance.daemon.name, async || {
        let pod = data.pods.get(instance.daemon.name.trim_start_matches(PREFIX));
        let Some(pod) = pod.filter(|pod| uid_of(pod) == instance.uid) else { return Ok(()) };
        let status = &pod["status"]["containerStatuses"][0];
        ensure!(status["state"][state].is_object(), "its status is not {state}");
        let cause = text(status, "/lastState/terminated/reason");
        ensure!(state != "waiting" || cause == "OOMKilled", "its status does not show the kill");
        Ok(())
    })
    .await
}

/// Thaws it, or lets the kubelet restart it.
pub fn release(instance: &Instance) -> Result<()> {
    instance.killed.set(false);
    if instance.daemon.state() == State::Frozen { instance.daemon.ensure_running() } else { Ok(()) }
}

/// Waits until the running members of these pods' clusters are Ready, where they can be.
pub async fn wait_until_recovered(data: &Data, revived: &[Rc<Instance>]) -> Result<()> {
    for instance in revived {
        wait_until_reported(data, instance, "running").await?;
    }
    for cluster in data.clusters() {
        let mut instances = cluster.members().iter().filter_map(|member| member.instance());
        if !instances.any(|own| revived.iter().any(|instance| instance.uid == own.uid)) {
            continue;
        }
        for member in cluster.members() {
            wait::until(&member.name, async || {
                let ready = data.pod_is_ready(&member.name) && member.instance().is_some_and(|it| it.is_healthy());
                let hopeless = !member.runs() || !cluster.majority_runs();
                ensure!(ready || hopeless || member.is_alarmed().await, "it is not Ready");
                Ok(())
            })
            .await?;
        }
    }
    Ok(())
}
