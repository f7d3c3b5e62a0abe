//! Runs one request from `Running` to `Successful` or `Failed`, with the handler for its type.

use anyhow::{Result, bail};

use super::task::Task;
use super::{maintenance, membership, recover, restore, roll};
use crate::api::text;
use crate::cli::Mode;

pub async fn run(task: &Task<'_>) -> Result<()> {
    let kind = text(task.spec, "/type");
    let pauses = matches!(kind, "VerticalScaling" | "Restart" | "Restore" | "RecoverFromQuorumLoss")
        || matches!(task.mode(), Mode::Stall | Mode::LeakPause);
    task.enter("Progressing", "Running", &format!("Etcd ops-request has started {kind}")).await?;
    if pauses {
        task.database.set_paused(Some(task.name)).await?;
    }
    task.hold_while_stalled().await;
    let outcome = run_handler(task, kind).await;
    // Before the final phase, so that a client that sees the request end also sees the database resumed.
    if pauses && task.mode() != Mode::LeakPause {
        task.database.set_paused(None).await?;
    }
    match outcome {
        Ok(()) => task.enter("Successful", "Successful", &format!("Successfully completed {kind}")).await,
        Err(error) => task.enter("Failed", "Failed", &format!("{error:#}")).await,
    }
}

async fn run_handler(task: &Task<'_>, kind: &str) -> Result<()> {
    // These have no first member to fail after.
    if matches!(kind, "MoveLeader" | "Compact" | "HorizontalScaling" | "Restore" | "RecoverFromQuorumLoss") {
        task.fail_if_requested()?;
    }
    match kind {
        "VerticalScaling" => roll::scale_vertically(task).await,
        "Restart" => roll::restart(task).await,
        "MoveLeader" => maintenance::move_leader(task).await,
        "Defragment" => maintenance::defragment(task).await,
        "Compact" => maintenance::compact(task).await,
        "HorizontalScaling" => membership::scale(task).await,
        "Restore" => restore::run(task).await,
        "RecoverFromQuorumLoss" => recover::run(task).await,
        _ => bail!("the lab's operator does not support {kind}"),
    }
}
