//! Restart and VerticalScaling, which go through the pods.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::task::Task;
use crate::api::{condition, is_terminating, uid_of};
use crate::cli::Mode;
use crate::data::CORE;
use crate::data::member::Member;

const TWO_DOWN_FOR: Duration = Duration::from_secs(3);

/// A member, and the UID of the pod that has to go.
type OldPod = (Rc<Member>, String);

pub async fn restart(task: &Task<'_>) -> Result<()> {
    roll(task, task.database.cluster.members()).await?;
    task.reached("RestartEtcdPods", "Successfully restarted the etcd pods").await
}

pub async fn scale_vertically(task: &Task<'_>) -> Result<()> {
    let (database, scaling) = (task.database, &task.spec["verticalScaling"]);
    let (api, resources) = (&database.data.api, &scaling["etcd"]["resources"]);
    ensure!(resources.is_object(), "spec.verticalScaling.etcd.resources is missing");
    let replace = |template: &str| {
        let path = format!("/spec/{template}/spec/containers/0/resources");
        json!([{"op": "add", "path": path, "value": resources}])
    };

    api.edit(&database.stateful_set_path(), &replace("template")).await?;
    // Until the controller has seen the change, it would recreate a pod from the old template.
    task.retry("the StatefulSet", async || {
        let set = api.get(&database.stateful_set_path()).await?;
        ensure!(set["status"]["observedGeneration"] == set["metadata"]["generation"], "it is behind");
        Ok(())
    })
    .await?;
    task.reached("UpdateEtcdPetSet", "Successfully updated the PetSet's resources").await?;
    api.edit(&database.path(), &replace("podTemplate")).await?;
    task.reached("UpdateDatabase", "Successfully updated the Etcd's resources").await?;

    let mut to_restart = Vec::new();
    for member in database.cluster.members() {
        if scaling["mode"] == "InPlace" && resize(task, member, resources).await? {
            task.fail_if_requested()?;
        } else {
            to_restart.push(member.clone());
        }
    }
    roll(task, &to_restart).await?;
    task.reached("VerticalScale", "Successfully scaled the etcd pods").await
}

/// False if the kubelet calls it infeasible.
async fn resize(task: &Task<'_>, member: &Member, resources: &Value) -> Result<bool> {
    let data = &task.database.data;
    ensure!(data.resizes_in_place(), "this API server has no pods/resize");
    let path = format!("{CORE}/pods/{}", member.name);
    let patch = json!({"spec": {"containers": [{"name": "etcd", "resources": resources}]}});
    // A refusal, such as of another QoS class, is final.
    let request = async || Ok(data.api.merge_strategically(&format!("{path}/resize"), &patch).await);
    task.retry("the resize", request).await??;
    task.step("RequestInPlaceResize", Some(member), async || Ok(())).await?;
    task.step("CheckInPlaceResizeSettled", Some(member), async || {
        let pod = data.api.get(&path).await?;
        ensure!(pod["status"]["observedGeneration"] == pod["metadata"]["generation"], "the kubelet has not seen it");
        if let Some(pending) = condition(&pod, "PodResizePending") {
            ensure!(pending["reason"] == "Infeasible", "the resize is deferred");
            return Ok(false);
        }
        // The resize policy may have restarted it.
        ensure!(pod["status"]["containerStatuses"][0]["ready"] == true, "the pod is not Ready");
        Ok(true)
    })
    .await
}

async fn roll(task: &Task<'_>, members: &[Rc<Member>]) -> Result<()> {
    let (database, data) = (task.database, &task.database.data);
    let uid = |member: &Member| data.pods.get(&member.name).map(|pod| uid_of(&pod).to_owned()).unwrap_or_default();
    let mut remaining: Vec<OldPod> = members.iter().map(|member| (member.clone(), uid(member))).collect();
    let mut lied = false;
    while !remaining.is_empty() {
        // Members that are down cost nothing and go first. The leader goes last.
        let leader = database.leader().await.ok().map(|leader| leader.name.clone());
        remaining.sort_by_key(|old_pod| {
            let name = &old_pod.0.name;
            (is_still_there(task, old_pod) && data.pod_is_ready(name), leader.as_ref() == Some(name))
        });
        let old_pod = remaining.remove(0);
        let companion = remaining.first().filter(|_| task.mode() == Mode::TwoDown && !lied);
        lied |= companion.is_some();
        replace(task, &old_pod, companion).await?;
        task.fail_if_requested()?;
    }
    Ok(())
}

async fn replace(task: &Task<'_>, old_pod: &OldPod, companion: Option<&OldPod>) -> Result<()> {
    let (database, data) = (task.database, &task.database.data);
    let (member, old_uid) = old_pod;
    let pod = Some(&**member);
    let leader = task.step("GetLeader", pod, async || database.leader().await).await?;
    let hands_over = database.cluster.size.get() > 1 && task.mode() != Mode::NoHandover;
    if leader.name == member.name && hands_over {
        task.step("MoveLeader", pod, async || database.take_leadership_from(member).await).await?;
    }
    task.step("EvictPod", pod, async || match companion {
        Some(companion) => try_join_all([old_pod, companion].map(|it| delete_and_hold(task, it))).await.map(drop),
        None => evict(task, old_pod).await,
    })
    .await?;
    task.step("CheckPodReady", pod, async || {
        let current = data.pods.get(&member.name).context("the pod is missing")?;
        ensure!(uid_of(&current) != old_uid && data.pod_is_ready(&member.name), "the new pod is not Ready");
        Ok(())
    })
    .await?;
    task.step("EtcdClusterHealthy", pod, async || database.check_health(member).await).await
}

fn is_still_there(task: &Task<'_>, (member, uid): &OldPod) -> bool {
    task.database.data.pods.get(&member.name).is_some_and(|pod| uid_of(&pod) == uid && !is_terminating(&pod))
}

async fn evict(task: &Task<'_>, old_pod: &OldPod) -> Result<()> {
    if !is_still_there(task, old_pod) {
        return Ok(());
    }
    let (member, uid) = old_pod;
    let eviction = json!({
        "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": member.name},
        "deleteOptions": {"preconditions": {"uid": uid}},
    });
    task.database.data.api.post(&format!("{CORE}/pods/{}/eviction", member.name), &eviction).await
}

/// Bypasses the disruption budget, which would refuse the second of two.
async fn delete_and_hold(task: &Task<'_>, old_pod: &OldPod) -> Result<()> {
    if !is_still_there(task, old_pod) {
        return Ok(());
    }
    let (member, uid) = old_pod;
    member.held_until.set(Instant::now() + TWO_DOWN_FOR);
    let options = json!({"preconditions": {"uid": uid}});
    task.database.data.api.delete(&format!("{CORE}/pods/{}", member.name), &options).await
}
