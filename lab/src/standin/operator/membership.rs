//! HorizontalScaling, one member at a time.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::task::Task;
use crate::data::cluster::MAX_MEMBERS;
use crate::data::member::Member;

pub async fn scale(task: &Task<'_>) -> Result<()> {
    let (database, cluster) = (task.database, &task.database.cluster);
    let wanted = task.spec["horizontalScaling"]["replicas"].as_u64().and_then(|count| usize::try_from(count).ok());
    let wanted = wanted.filter(|count| (1..=MAX_MEMBERS).contains(count));
    let wanted = wanted.with_context(|| format!("spec.horizontalScaling.replicas must be from 1 to {MAX_MEMBERS}"))?;
    while cluster.size.get() < wanted {
        add(task, &cluster.slots[cluster.size.get()]).await?;
    }
    while cluster.size.get() > wanted {
        remove(task, &cluster.slots[cluster.size.get() - 1]).await?;
    }
    task.step("EtcdClusterHealthy", None, async || database.check_health(&*database.leader().await?).await).await
}

async fn add(task: &Task<'_>, member: &Member) -> Result<()> {
    let database = task.database;
    task.reached("EtcdMemberAdded", &format!("Adding {} as a learner", member.name)).await?;
    let id = task.step("EtcdMemberListReady", None, async || database.add_learner(member).await).await?;
    member.joins.set(true);
    set_size(task, database.cluster.size.get() + 1).await?;
    task.step("EtcdLearnerPromoted", None, async || {
        ensure!(database.data.pod_is_ready(&member.name), "{} is not Ready", member.name);
        database.etcdctl(&*database.leader().await?, &["member", "promote", &id]).await
    })
    .await
    .map(drop)
}

async fn remove(task: &Task<'_>, member: &Member) -> Result<()> {
    let (database, data) = (task.database, &task.database.data);
    task.reached("EtcdMemberRemoved", &format!("Removing {}", member.name)).await?;
    task.step("EtcdMemberListReady", None, async || {
        database.take_leadership_from(member).await?;
        if let Some(id) = database.id_of(member).await? {
            database.etcdctl(&*database.leader().await?, &["member", "remove", &id]).await?;
        }
        Ok(())
    })
    .await?;
    set_size(task, database.cluster.size.get() - 1).await?;
    task.retry("its pod to be deleted", async || {
        data.pods.get(&member.name).is_none().then_some(()).context("it is still there")
    })
    .await?;
    super::rebuild::discard(task, member).await
}

async fn set_size(task: &Task<'_>, size: usize) -> Result<()> {
    let database = task.database;
    database.cluster.size.set(size);
    for path in [database.stateful_set_path(), database.path()] {
        let patch = json!({"spec": {"replicas": size}});
        task.retry("the replicas", async || database.data.api.merge(&path, &patch).await).await?;
    }
    Ok(())
}
