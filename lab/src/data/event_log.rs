//! `pods.log`: the state of a cluster at each start, stop and resize, as its members report it.

use std::io::Write;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::cluster::EtcdCluster;
use super::member::{ANSWER_TIMEOUT, Member};
use crate::dir::{self, LabDir};
use crate::journal::note;

/// A starting etcd holds requests until it serves, so a long wait would count it as up before it was.
const STARTING_MEMBER_TIMEOUT: Duration = Duration::from_millis(250);

pub async fn record(dir: &LabDir, cluster: &EtcdCluster, member: &Member, uid: &str, event: &str) {
    let others: Vec<_> = cluster.members().iter().filter(|other| other.name != member.name).collect();
    let leads = async { event != "started" && member.is_leader().await };
    let (leader, up) = tokio::join!(leads, join_all(others.iter().map(|other| is_up(other))));
    let down: Vec<_> = others.iter().zip(up).filter(|(_, up)| !up).map(|(other, _)| &other.name).collect();
    let line = json!({"event": event, "pod": member.name, "uid": uid, "leader": leader, "down": down}).to_string();
    let written =
        dir::append_to(&dir.path(dir::PODS_LOG)).and_then(|mut log| Ok(log.write_all((line + "\n").as_bytes())?));
    written.unwrap_or_else(|error| note(format!("{error:#}")));
}

async fn is_up(member: &Member) -> bool {
    let settled = member.instance().is_some_and(|instance| instance.is_healthy());
    member.runs() && member.health(if settled { ANSWER_TIMEOUT } else { STARTING_MEMBER_TIMEOUT }).await.is_ok()
}
