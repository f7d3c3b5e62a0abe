//! The steps that Restore and RecoverFromQuorumLoss share: from any state to one member with given data.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::database::RejoinProgress;
use super::task::Task;
use crate::api::uid_of;
use crate::data::CORE;
use crate::data::member::Member;
use crate::{dir, subprocess, tools};

fn claim_of(member: &Member) -> String {
    format!("{CORE}/persistentvolumeclaims/data-{}", member.name)
}

/// Scales to zero, since no garbage collector would remove the pods of a deleted StatefulSet.
pub async fn stop_members(task: &Task<'_>) -> Result<()> {
    let (database, data) = (task.database, &task.database.data);
    // An unfinished rejoin must not continue on the wiped cluster.
    database.cluster.size.set(database.rejoin_progress.take().map_or(database.cluster.size.get(), |it| it.wanted));
    task.retry("the replicas", async || database.set_pods(0).await).await?;
    // Their data will be deleted, and a graceful stop would wait for handovers that cannot succeed.
    for instance in database.cluster.slots.iter().filter_map(|member| member.instance()) {
        instance.signalled.set(true);
        instance.daemon.kill().await?;
    }
    task.retry("the pods to be deleted", async || {
        for member in &database.cluster.slots {
            ensure!(data.pods.get(&member.name).is_none() && member.instance().is_none(), "{} is there", member.name);
        }
        Ok(())
    })
    .await
}

/// Deletes the member's claim and data, with which it could never join again.
pub async fn discard(task: &Task<'_>, member: &Member) -> Result<()> {
    let (data, path) = (&task.database.data, claim_of(member));
    task.retry("the claim to be deleted", async || {
        let claim = match data.api.get(&path).await {
            Err(error) if format!("{error:#}").contains("404 Not Found") => return Ok(()),
            claim => claim?,
        };
        dir::remove(&data.dir.volume(uid_of(&claim)))?;
        data.api.delete(&path, &json!({})).await?;
        bail!("it is still there")
    })
    .await
}

/// Empties the first member's volume, and returns the path of its data folder.
pub async fn wipe_seed(task: &Task<'_>) -> Result<String> {
    let (data, seed) = (&task.database.data, &task.database.cluster.slots[0]);
    let claim = task.retry("the first claim", async || data.api.get(&claim_of(seed)).await).await?;
    let folder = format!("{}/data", data.dir.volume(uid_of(&claim)));
    dir::remove(&folder)?;
    Ok(folder)
}

pub async fn apply_snapshot(task: &Task<'_>, file: &str, folder: &str) -> Result<()> {
    let cluster = &task.database.cluster;
    let (name, url) = (&cluster.slots[0].name, cluster.slots[0].peer_url());
    let mut arguments = ["snapshot", "restore", file].map(String::from).to_vec();
    arguments.extend([
        format!("--name={name}"),
        format!("--data-dir={folder}"),
        format!("--initial-advertise-peer-urls={url}"),
        format!("--initial-cluster={name}={url}"),
        format!("--initial-cluster-token={}", cluster.name),
    ]);
    subprocess::run(&tools::find("etcdutl")?, &arguments).await.map(drop)
}

/// Starts the first member alone. The others follow once the request is over.
pub async fn start_seed(task: &Task<'_>) -> Result<()> {
    let database = task.database;
    task.retry("the replicas", async || database.set_pods(1).await).await?;
    database.rejoin_progress.set(Some(RejoinProgress { voters: 1, wanted: database.cluster.size.replace(1) }));
    Ok(())
}

pub async fn wait_for_seed(task: &Task<'_>) -> Result<()> {
    let (database, seed) = (task.database, &task.database.cluster.slots[0]);
    task.retry("the first member", async || {
        ensure!(database.data.pod_is_ready(&seed.name), "{} is not Ready", seed.name);
        ensure!(!database.has_lost_quorum(), "the database is still marked QuorumLost");
        database.check_health(seed).await
    })
    .await
}
