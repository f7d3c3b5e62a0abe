//! Stands in for KubeStash: answers a database's BackupSessions with real snapshots.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::database::{Database, TICK};
use super::status;
use crate::api::{Mirror, creation_order, name_of, path_of, text, uid_of};
use crate::cli::Mode;
use crate::data::Data;
use crate::journal::note;
use crate::objects::kubestash::{self, CONFIGURATIONS, FULL_BACKUP, REPOSITORIES, SESSIONS, SNAPSHOTS};
use crate::objects::seconds;
use crate::wait;

/// Enough for an election.
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn start(database: &Rc<Database>) -> Result<()> {
    let (api, cluster) = (&database.data.api, &database.cluster);
    try_join_all(kubestash::definitions().iter().map(|definition| api.apply(definition))).await?;
    for path in [CONFIGURATIONS, SESSIONS, REPOSITORIES, SNAPSHOTS] {
        wait::until("KubeStash's CRDs", async || api.get(path).await).await?;
    }
    for object in [kubestash::repository(cluster), kubestash::configuration(cluster)] {
        api.apply(&object).await?;
        api.replace_status(&path_of(&object), &json!({"phase": "Ready"})).await?;
    }
    let sessions = Rc::new(Mirror::default());
    spawn_local(sessions.clone().follow(api.clone(), SESSIONS.into(), Rc::default()));
    spawn_local(serve(database.clone(), sessions));
    Ok(())
}

/// Where the content of a Snapshot is kept.
pub fn file_of(data: &Data, snapshot: &str) -> String {
    data.dir.volume(&format!("{snapshot}.db"))
}

async fn serve(database: Rc<Database>, sessions: Rc<Mirror>) {
    let invoker = kubestash::configuration_name(&database.cluster);
    // The mirror may still show a finished session without a phase.
    let mut taken = HashSet::new();
    loop {
        sleep(TICK).await;
        let waiting = sessions.matching(|session| {
            session["status"]["phase"].is_null()
                && text(session, "/spec/invoker/name") == invoker
                && !taken.contains(uid_of(session))
        });
        let Some(session) = waiting.into_iter().min_by_key(|session| creation_order(session)) else { continue };
        taken.insert(uid_of(&session).to_owned());
        answer(&database, &session).await.unwrap_or_else(|error| note(format!("archiver: {error:#}")));
    }
}

async fn answer(database: &Database, session: &Value) -> Result<()> {
    let (api, path) = (&database.data.api, path_of(session));
    api.replace_status(&path, &json!({"phase": "Running"})).await?;
    let verdict = match back_up(database, session).await {
        Ok(name) => {
            let repository = kubestash::repository_name(&database.cluster);
            json!({"phase": "Succeeded", "snapshots": [{"name": name, "phase": "Succeeded", "repository": repository}]})
        }
        Err(error) => {
            let mut verdict = json!({"phase": "Failed"});
            status::set(&mut verdict, "Failed", true, Some("Failed"), &format!("{error:#}"));
            verdict
        }
    };
    api.replace_status(&path, &verdict).await
}

/// Returns the Snapshot's name.
async fn back_up(database: &Database, session: &Value) -> Result<String> {
    let (data, cluster) = (&database.data, &database.cluster);
    ensure!(text(session, "/spec/session") == FULL_BACKUP, "spec.session must be {FULL_BACKUP}");
    ensure!(database.mode.get() != Mode::Fail, "the lab's operator was told to fail");
    let leader = wait::within(LEADER_TIMEOUT, "a leader", async || database.leader().await).await?;
    let time = Timestamp::now();
    // The milliseconds order the snapshots of one second.
    let name = format!("{}-{}", kubestash::repository_name(cluster), time.as_millisecond());
    database.etcdctl(&leader, &["snapshot", "save", &file_of(data, &name)]).await?;
    let snapshot = kubestash::snapshot(cluster, &name, name_of(session));
    data.api.apply(&snapshot).await?;
    data.api.replace_status(&path_of(&snapshot), &json!({"phase": "Succeeded", "snapshotTime": seconds(time)})).await?;
    Ok(name)
}
