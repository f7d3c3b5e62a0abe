//! The two requests that replace a database's data: `Restore` and `RecoverFromQuorumLoss`.

use std::time::Duration;

use quorate_backends::json::items;
use quorate_backends::kubernetes::Api;
use quorate_core::analysis::quorum::Quorum;
use quorate_core::model::text::{age, count, number};
use quorate_core::model::{Failure, Guard, Host, Time, invalid};
use serde_json::{Value, json};

use super::backup::{repository, restorable};
use super::spec::{OpsSpec, replicas};
use crate::Env;
use crate::etcd::link::{EtcdView, Link, applied_index, pod_of};
use crate::etcd::{guards, handover, no_data};
use crate::request::FromBackup;
use crate::run::{Halt, Run};

pub const RESTORE: &str = "Restore";
const RECOVER: &str = "RecoverFromQuorumLoss";
const DESTROYS: &str =
    "The operator deletes the members' old volumes. It serves nothing meanwhile, and then grows from one member.";

/// KubeDB's default for one step.
pub const BASE_TIMEOUT: Duration = Duration::from_secs(600);
/// About 2 MiB a second: a slow bucket, and a slow volume behind it.
const MINUTES_PER_GIB: u64 = 10;
/// The most that etcd advises.
const ASSUMED_SIZE: u64 = 8 << 30;

/// The operator fails a step that outlasts it, with the old data already gone. `sizes` are of the data, in bytes.
pub fn timeout(sizes: impl IntoIterator<Item = u64>) -> String {
    let size = sizes.into_iter().max().unwrap_or(ASSUMED_SIZE);
    format!("{}m", BASE_TIMEOUT.as_secs() / 60 + (size.saturating_mul(MINUTES_PER_GIB) >> 30))
}

pub fn is_rebuild(kind: &Value) -> bool {
    *kind == RESTORE || *kind == RECOVER
}

pub async fn restore(api: &Api, host: &Host, wanted: &FromBackup) -> Result<OpsSpec, Failure> {
    let place = repository(host, wanted.repository.as_deref());
    let found =
        api.object(&place).await?.ok_or_else(|| invalid(format!("there is no {place}"), "Name it in --repository."))?;
    let backup = restorable(api, &place).await?.into_iter().rfind(|backup| wanted.at.is_none_or(|at| backup.at <= at));
    let none = || no_data(format!("{place} has no full backup that succeeded by then"), "Give a later --at.");
    let backup = backup.ok_or_else(none)?;
    // Its own time, so that a backup that is made before the operator looks cannot take its place.
    let mut block = json!({ "fullDBRepository": { "name": place.name, "namespace": place.namespace }, "recoveryTimestamp": backup.at });
    if let Some(secret) = found["spec"].get("encryptionSecret") {
        block["encryptionSecret"] = secret.clone();
    }
    let lost = format!(
        "Every write of the last {} is lost. The revision goes back, so restart its watchers.",
        age(backup.at, Time::now())
    );
    let diff = vec![format!("data: that of the Snapshot {} ({})", backup.name, backup.at)];
    Ok(OpsSpec {
        diff,
        losses: vec![lost.clone()],
        ..OpsSpec::new("Restore", RESTORE, block, format!("{lost} {DESTROYS}"))
    })
}

fn survivor(view: &EtcdView) -> Option<&str> {
    let answering = view.voters().filter_map(|member| Some((applied_index(member)?, pod_of(member)?)));
    answering.max().map(|(_, pod)| pod)
}

pub fn recover(view: &EtcdView) -> Result<OpsSpec, Failure> {
    let none = || no_data("no member answers, so none is known to have usable data", "Use `etcd restore --kubedb`.");
    let pod = survivor(view).ok_or_else(none)?;
    // What is typed to run the plan is the confirmation that the operator asks for.
    let block = json!({ "member": pod, "confirmMember": pod });
    let diff = vec![format!("data: that of {pod}, the furthest along of those that answer")];
    let lost = format!("Writes that {pod} had not applied are lost. First try to bring the other pods back.");
    Ok(OpsSpec {
        diff,
        losses: vec![lost.clone()],
        ..OpsSpec::new("Recover", RECOVER, block, format!("{lost} {DESTROYS}"))
    })
}

pub fn guards(request: &Value, database: &Value, view: &EtcdView) -> Vec<Guard> {
    let storage = match database["spec"]["storageType"] == "Ephemeral" {
        true => Guard::fail("storage", "Its storage is Ephemeral, and the operator needs a volume to put the data on."),
        false => Guard::pass("storage", "Its storage is Durable."),
    };
    if request["spec"]["type"] == RESTORE {
        return vec![storage.absolute()];
    }
    let chosen = request["spec"]["recoverFromQuorumLoss"]["member"].as_str();
    let is_told =
        items(&database["status"]["conditions"]).iter().any(|it| it["type"] == "QuorumLost" && it["status"] == "True");
    let quorum = match view.cluster.quorum {
        Quorum::Held => Guard::fail("quorum", "It has quorum, so nothing needs rebuilding.").absolute(),
        Quorum::Unknown => Guard::unknown("quorum", "Quorum is not known to be lost."),
        Quorum::Lost if !is_told => Guard::fail(
            "quorum",
            "Quorum is lost, but the operator has not set QuorumLost, and refuses the request until it has.",
        ),
        Quorum::Lost => Guard::pass("quorum", "Quorum is lost, and the operator agrees."),
    };
    let progress = |pod: Option<&str>| applied_index(view.member(pod?)?);
    let unchanged = match progress(chosen) >= progress(survivor(view)) || view.cluster.quorum == Quorum::Held {
        true => Guard::pass("unchanged", "The survivor is still the furthest along."),
        false => Guard::fail("unchanged", "Another member is the furthest along now."),
    };
    vec![storage.absolute(), quorum, unchanged.absolute(), guards::corrupt(&view.cluster)]
}

/// The operator reports success with one member, and has been known to do so for an empty database.
pub async fn verify(env: &Env, host: &Host, run: &mut Run) -> Result<String, Halt> {
    // It is another cluster now, so what was remembered of the old one must not count.
    let (wanted, mut link) = (replicas(&crate::etcd::read(env, host).await?), Link::open(env, Some(host)).await?);
    let mut back = 0;
    loop {
        let view = handover::await_quorum(&mut link, run).await?;
        let leader = view.leader()?;
        let counted = async { link.admin(leader).await?.count_keys().await }.await;
        let Some(keys) = run.tolerate(counted).await? else { continue };
        if keys == 0 {
            return Err(Halt::failed("The operator reports success, but the database holds no key."));
        }
        let is_ready = |pod: Option<&str>| pod.and_then(|pod| view.pod(pod)).is_some_and(|(pod, _)| pod.ready);
        let serving = view.voters().filter(|member| member.is_well() && is_ready(pod_of(member))).count();
        if wanted == serving && serving == view.cluster.voters {
            return Ok(format!("{} It holds {}.", handover::read_back(&view), count(keys, "key")));
        } else if std::mem::replace(&mut back, serving) < serving {
            run.progressed();
        }
        run.wait(&format!("the members to join again: {} of {wanted} vote", number(serving))).await?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_database_gets_more_time_and_one_of_unknown_size_the_most() {
        let sizes: [&[u64]; 4] = [&[20_000], &[20_000, 3 << 29], &[6 << 30], &[]];
        assert_eq!(sizes.map(|sizes| timeout(sizes.iter().copied())), ["10m", "25m", "70m", "90m"]);
    }
}
