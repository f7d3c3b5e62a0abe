//! RecoverFromQuorumLoss, which makes a new cluster of one survivor's data.

use std::cmp::Reverse;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::time::sleep;

use super::task::Task;
use super::{database::TICK, rebuild};
use crate::api::text;
use crate::data::member::Member;
use crate::dir;

pub async fn run(task: &Task<'_>) -> Result<()> {
    let (database, cluster) = (task.database, &task.database.cluster);
    let reached = async |step: &str, message: &str| task.reached(&format!("EtcdQuorumLoss{step}"), message).await;
    task.require_timeout()?;
    ensure!(database.has_lost_quorum(), "{} does not have the condition QuorumLost=True", cluster.name);
    reached("Admitted", "The database has lost its quorum").await?;
    let survivor = choose_survivor(task).await?;
    task.step("EtcdQuorumLossSurvivorResolved", Some(&survivor), async || Ok(())).await?;
    await_confirmation(task, &survivor.name).await?;

    // The wait has no limit, so the others may be back.
    ensure!(database.has_lost_quorum(), "{} has regained its quorum", cluster.name);
    ensure!(survivor.runs(), "{} is no longer running", survivor.name);
    let file = database.data.dir.volume(&format!("{}.survivor", cluster.name));
    database.etcdctl(&survivor, &["snapshot", "save", &file]).await?;
    reached("Preflight", &format!("{} answers", survivor.name)).await?;

    rebuild::stop_members(task).await?;
    let folder = rebuild::wipe_seed(task).await?;
    rebuild::apply_snapshot(task, &file, &folder).await?;
    reached("PVCRelocated", &format!("Moved the data of {} to the first member", survivor.name)).await?;
    for member in &cluster.members()[1..] {
        rebuild::discard(task, member).await?;
    }
    reached("StaleMembersRemoved", "Removed the other members").await?;
    reached("ClusterStateSeeded", "Seeded a cluster of one member").await?;
    rebuild::start_seed(task).await?;
    reached("ForceNewClusterBoot", "Started the first member as a new cluster").await?;
    rebuild::wait_for_seed(task).await?;
    reached("SingleMemberHealthy", "The first member is healthy").await?;
    reached("FlagRemoved", "The next start is an ordinary one").await?;
    dir::remove(&file)?;
    reached("VolumesReclaimed", "Reclaimed the old volumes").await?;
    reached("PetSetRestored", "Restored the PetSet with one replica").await?;
    task.reached("RecoverEtcdFromQuorumLoss", "Successfully recovered from the loss of quorum").await
}

/// The one named, or else the running member that has applied the most.
async fn choose_survivor(task: &Task<'_>) -> Result<Rc<Member>> {
    let (database, members) = (task.database, task.database.cluster.members());
    let name = text(task.spec, "/recoverFromQuorumLoss/member");
    if !name.is_empty() {
        let named = members.iter().find(|member| member.name == name);
        let named = named.with_context(|| format!("{name} is not a member of {}", database.cluster.name))?;
        ensure!(named.runs(), "{name} is not running");
        return Ok(named.clone());
    }
    let mut running = Vec::new();
    for member in members.iter().filter(|member| member.runs()) {
        let status = database.etcdctl(member, &["endpoint", "status", "--write-out=json"]).await?;
        running.push((serde_json::from_str::<Value>(&status)?[0]["Status"]["raftAppliedIndex"].as_u64(), member));
    }
    Ok(running.into_iter().min_by_key(|(applied, _)| Reverse(*applied)).context("no member is running")?.1.clone())
}

async fn await_confirmation(task: &Task<'_>, survivor: &str) -> Result<()> {
    const KIND: &str = "EtcdQuorumLossAwaitingConfirmation";
    task.mark_waiting(KIND, &format!("Set spec.recoverFromQuorumLoss.confirmMember to {survivor} to go on")).await?;
    while task.current().is_none_or(|it| text(&it, "/spec/recoverFromQuorumLoss/confirmMember") != survivor) {
        sleep(TICK).await;
    }
    task.reached(KIND, &format!("{survivor} is confirmed as the survivor")).await
}
