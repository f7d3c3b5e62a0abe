//! Grows a rebuilt database back to its size, one learner at a time and outside any request.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::database::{Database, RejoinProgress};
use crate::wait;

/// Lets a client see the single member that a successful request leaves.
const ALONE_FOR: Duration = Duration::from_secs(1);

/// Resumes where an earlier call failed.
pub async fn run(database: &Database) -> Result<()> {
    let Some(RejoinProgress { voters, wanted }) = database.rejoin_progress.get() else { return Ok(()) };
    sleep(ALONE_FOR).await;
    for (member, size) in database.cluster.slots[voters..wanted].iter().zip(voters + 1..) {
        let id = wait::until("a learner", async || database.add_learner(member).await).await?;
        member.joins.set(true);
        database.cluster.size.set(size);
        wait::until("the replicas", async || database.set_pods(size).await).await?;
        wait::until("a promotion", async || {
            ensure!(database.data.pod_is_ready(&member.name), "{} is not Ready", member.name);
            database.etcdctl(&*database.leader().await?, &["member", "promote", &id]).await
        })
        .await?;
        database.rejoin_progress.set(Some(RejoinProgress { voters: size, wanted }));
    }
    database.rejoin_progress.set(None);
    Ok(())
}
