//! Restore, from a Snapshot of the archiver.

use std::fs;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::task::Task;
use super::{archiver, rebuild};
use crate::api::{name_of, text};
use crate::cli::Mode;
use crate::data::cluster::NAMESPACE;
use crate::objects::kubestash::{REPOSITORY_LABEL, SNAPSHOTS};

pub async fn run(task: &Task<'_>) -> Result<()> {
    task.require_timeout()?;
    let snapshot = choose_snapshot(task).await?;
    let file = archiver::file_of(&task.database.data, &snapshot);
    ensure!(fs::exists(&file)?, "Snapshot {snapshot} was not taken by the lab, so it has no content");
    let reached = async |step: &str, message: &str| task.reached(&format!("EtcdRestore{step}"), message).await;

    rebuild::stop_members(task).await?;
    reached("PetSetDeleted", "Stopped every member").await?;
    for member in &task.database.cluster.members()[1..] {
        task.step("EtcdRestoreMembersDiscarded", Some(member), async || rebuild::discard(task, member).await).await?;
    }
    reached("MembersDiscarded", "Discarded the other members").await?;
    let folder = rebuild::wipe_seed(task).await?;
    reached("SeedPVCWiped", "Wiped the first member's volume").await?;
    reached("SessionCreated", &format!("Restoring Snapshot {snapshot}")).await?;
    if task.mode() != Mode::EmptyRestore {
        rebuild::apply_snapshot(task, &file, &folder).await?;
    }
    reached("SnapshotApplied", &format!("Applied Snapshot {snapshot}")).await?;
    reached("ClusterStateSeeded", "Seeded a cluster of one member").await?;
    rebuild::start_seed(task).await?;
    reached("PetSetRestored", "Restored the PetSet with one replica").await?;
    rebuild::wait_for_seed(task).await?;
    reached("SingleMemberHealthy", "The first member is healthy").await?;
    reached("VolumesReclaimed", "Reclaimed the old volumes").await?;
    task.reached("RestoreEtcdSnapshot", "Successfully restored the snapshot").await
}

/// The name of the newest one at or before the timestamp.
async fn choose_snapshot(task: &Task<'_>) -> Result<String> {
    let repository = text(task.spec, "/restore/fullDBRepository/name");
    ensure!(!repository.is_empty(), "spec.restore.fullDBRepository.name is missing");
    let namespace = text(task.spec, "/restore/fullDBRepository/namespace");
    ensure!(["", NAMESPACE].contains(&namespace), "there is no Repository {repository} in {namespace}");
    let limit = match text(task.spec, "/restore/recoveryTimestamp") {
        "" => Timestamp::now(),
        given => given.parse().context("spec.restore.recoveryTimestamp is not an RFC 3339 time")?,
    };
    let list = task.database.data.api.get(SNAPSHOTS).await.context("cannot list the Snapshots")?;
    let usable = list["items"].as_array().into_iter().flatten().filter(|it| {
        it["metadata"]["labels"][REPOSITORY_LABEL] == repository
            && it["spec"]["type"] == "FullBackup"
            && it["status"]["phase"] == "Succeeded"
    });
    let dated =
        usable.filter_map(|it| Some((text(it, "/status/snapshotTime").parse::<Timestamp>().ok()?, name_of(it))));
    let newest = dated.filter(|(time, _)| *time <= limit).max();
    Ok(newest.with_context(|| format!("Repository {repository} has no Snapshot at or before {limit}"))?.1.to_owned())
}
