//! MoveLeader, Defragment and Compact, which touch no pod.

use anyhow::{Context, Result};
use serde_json::Value;

use super::task::Task;
use crate::api::text;

pub async fn move_leader(task: &Task<'_>) -> Result<()> {
    let database = task.database;
    let leader = task.step("GetLeader", None, async || database.leader().await).await?;
    let successor = match text(task.spec, "/moveLeader/newLeader") {
        "" => database.successor(&leader)?,
        name => {
            let named = database.cluster.members().iter().find(|member| member.name == name);
            named.with_context(|| format!("{name} is not a member of {}", database.cluster.name))?.clone()
        }
    };
    task.step("VerifyLeader", None, async || database.make_leader(&successor).await).await?;
    task.reached("EtcdLeaderMoved", &format!("Successfully moved the leadership to {}", successor.name)).await
}

pub async fn defragment(task: &Task<'_>) -> Result<()> {
    let database = task.database;
    let leader = task.retry("a leader", async || database.leader().await).await?;
    let mut members = database.cluster.members().to_vec();
    members.sort_by_key(|member| member.name == leader.name);
    for member in &members {
        task.step("EtcdDefragmented", Some(member), async || database.etcdctl(member, &["defrag"]).await).await?;
        task.step("EtcdClusterHealthy", Some(member), async || database.check_health(member).await).await?;
        task.fail_if_requested()?;
    }
    task.reached("EtcdDefragmented", "Successfully defragmented every member").await?;
    task.retry("the alarms", async || database.etcdctl(&leader, &["alarm", "disarm"]).await).await?;
    task.reached("EtcdAlarmCleared", "Successfully disarmed the active alarms").await
}

pub async fn compact(task: &Task<'_>) -> Result<()> {
    let database = task.database;
    let leader = task.retry("a leader", async || database.leader().await).await?;
    let status = database.etcdctl(&leader, &["endpoint", "status", "--write-out=json"]).await?;
    let current = serde_json::from_str::<Value>(&status)?[0]["Status"]["header"]["revision"].as_u64();
    let asked = task.spec["compact"]["revision"].as_u64().filter(|&revision| revision > 0);
    let revision = asked.or(current).context("etcd reported no revision")?.to_string();
    match database.etcdctl(&leader, &["compact", &revision, "--physical"]).await {
        // Nothing has been written since the last compaction.
        Err(error) if asked.is_none() && error.to_string().contains("has been compacted") => {}
        outcome => drop(outcome?),
    }
    task.reached("EtcdCompacted", &format!("Successfully compacted to revision {revision}")).await
}
