//! The EtcdOpsRequest for each action.

use quorate_backends::kubedb::{REQUESTS, decode};
use quorate_core::analysis::quorum::EtcdMember;
use quorate_core::model::text::count;
use quorate_core::model::{Failure, Host, Job, Op, Recipe, Shift, Step, Undo, resources};
use serde_json::{Value, json};

use super::checks::open_request;
use super::restore;
use super::spec::{CONTAINER, OpsSpec, replicas, size};
use crate::Env;
use crate::edit::Draft;
use crate::etcd::link::{EtcdView, Link, pod_of};
use crate::etcd::{capacity, changed_since, empty_recipe, is_reversible_in_place, resized, shift_back};
use crate::request::{EtcdAction, Mode};

/// Whether the members have this size, or are this many.
pub fn is_applied(view: &EtcdView, wanted: &Value) -> bool {
    let has_it = |pod: &Value| {
        resources::covers(capacity::granted(pod, CONTAINER), wanted) && capacity::is_resized(pod, CONTAINER)
    };
    if wanted.is_u64() { *wanted == view.cluster.voters } else { view.pods.iter().all(|(_, pod)| has_it(pod)) }
}

fn order(view: &EtcdView) -> String {
    let leader = view.cluster.leader().filter(|_| view.cluster.voters > 1).map(|leader| &leader.name);
    let followers: Vec<_> =
        view.pods.iter().map(|(pod, _)| &pod.name).filter(|name| Some(*name) != leader).cloned().collect();
    let last = leader.map(|name| format!(", then the leader {name} after a handover")).unwrap_or_default();
    followers.join(", ") + &last
}

fn restart_effect(view: &EtcdView) -> String {
    format!("The operator restarts one member at a time: {}.", order(view))
}

fn vertical(view: &EtcdView, change: Shift, in_place: bool) -> OpsSpec {
    let mode = if in_place { "InPlace" } else { "Restart" };
    let block = json!({ "mode": mode, CONTAINER: { "resources": change.after } });
    let effect = match in_place {
        true => {
            format!("Members keep running. The operator restarts those whose resize is Infeasible: {}.", order(view))
        }
        false => restart_effect(view),
    };
    let diff = resources::differences(&change.before, &change.after);
    OpsSpec { diff, change: Some(change), ..OpsSpec::new("Scale", "VerticalScaling", block, effect) }
}

fn horizontal(change: Shift) -> OpsSpec {
    let [before, after] = [&change.before, &change.after].map(|n| n.as_u64().unwrap_or(0) as usize);
    let how = match after < before {
        true => "The members with the highest ordinals are removed, and their volumes may be deleted.",
        false => "New members join as learners, and vote once they have caught up.",
    };
    let even = if after % 2 == 0 { " An even number tolerates no more than the odd one below it." } else { "" };
    let effect = format!("{how} With {} it can lose {}.{even}", count(after, "voter"), after.saturating_sub(1) / 2);
    OpsSpec {
        diff: Vec::from_iter((before != after).then(|| format!("replicas: {before} → {after}"))),
        change: Some(change),
        ..OpsSpec::new("Scale", "HorizontalScaling", json!({ "replicas": after }), effect)
    }
}

pub async fn recipe(env: &Env, host: Host, database: &Value, action: &EtcdAction) -> Result<Recipe, Failure> {
    let link = &mut Link::open(env, Some(&host)).await?;
    let view = if matches!(action, EtcdAction::Restore(_)) { link.with_quotas() } else { link }.look().await?;
    let ask = match action {
        EtcdAction::Scale { size: wanted, .. } => match wanted.replicas {
            Some(after) => horizontal(Shift { before: replicas(database), after: after.into() }),
            None => {
                let change = Shift { before: size(database).clone(), after: resized(size(database), wanted)? };
                vertical(&view, change, wanted.mode == Mode::InPlace)
            }
        },
        EtcdAction::MoveLeader { to, .. } => {
            let to = to.as_deref().map(|name| view.find(name)).transpose()?.or(view.successor());
            let block = to.and_then(pod_of).map_or(json!({}), |pod| json!({ "newLeader": pod }));
            let from = view.cluster.leader().map_or("none", |leader| &leader.name);
            let diff = vec![format!("leader: {from} → {}", to.map_or("the operator's choice", |to| &to.name))];
            let effect = "Writes stall for the transfer, usually well under a second.";
            OpsSpec { diff, ..OpsSpec::new("Move the leader of", "MoveLeader", block, effect) }
        }
        EtcdAction::Restore(asked) => restore::restore(env.api()?, &host, &asked.from_backup).await?,
        EtcdAction::Recover { .. } => restore::recover(&view)?,
        EtcdAction::Defrag { .. } => {
            let effect = "Each member serves nothing during its turn, so it counts as down. At the end the operator disarms every alarm.";
            let diff = view.defragment_effect().into_iter().map(|(_, change)| change).collect();
            OpsSpec { diff, ..OpsSpec::new("Defragment", "Defragment", json!({}), effect) }
        }
        EtcdAction::Compact { revision, .. } => {
            let block = revision.map_or(json!({}), |revision| json!({ "revision": revision }));
            OpsSpec::new("Compact", "Compact", block, "History is dropped. Watchers that are behind must list again.")
        }
        _ => OpsSpec::new("Restart", "Restart", json!({}), restart_effect(&view)),
    };
    ask.recipe(env, host, database, &view).await
}

pub async fn reversal(
    env: &Env,
    host: &Host,
    database: &Value,
    original: &Recipe,
    shift: &Shift,
) -> Result<Recipe, Failure> {
    let view = Link::open(env, Some(host)).await?.look().await?;
    let ask = if shift.after.is_u64() {
        let present = replicas(database);
        if ![&shift.before, &shift.after].contains(&&present) {
            return Err(changed_since(host, &format!("it has {present} replicas")));
        }
        horizontal(Shift { before: present, after: shift.before.clone() })
    } else {
        let in_place = super::is_in_place(super::request_in(original)) && is_reversible_in_place(env, shift);
        vertical(&view, shift_back(host, shift, size(database))?, in_place)
    };
    ask.recipe(env, host.clone(), database, &view).await
}

impl OpsSpec {
    async fn recipe(self, env: &Env, host: Host, database: &Value, view: &EtcdView) -> Result<Recipe, Failure> {
        // The name is fixed now, so that a resumed run finds its request instead of making a second.
        let name = format!("{}-{}-{:04x}", host.object.name, self.kind.to_lowercase(), fastrand::u16(..));
        // By default a request waits for a Ready database, and so could never fix a broken one.
        let apply = if decode::database(database).phase == "Ready" { "IfReady" } else { "Always" };
        // Each type has its block, as `MoveLeader` has `moveLeader`.
        let block_name = self.kind[..1].to_lowercase() + &self.kind[1..];
        let mut request = json!({
            "apiVersion": REQUESTS, "kind": "EtcdOpsRequest",
            "metadata": { "name": name, "namespace": host.namespace(), "annotations": { "quorate/who": env.gate.who } },
            "spec": { "type": self.kind, "databaseRef": { "name": host.object.name }, "apply": apply, block_name: self.block },
        });
        if restore::is_rebuild(&request["spec"]["type"]) {
            let is_restore = self.kind == restore::RESTORE;
            // A backup may be far larger than what the members hold now, but not larger than their quota.
            let size =
                |it: &EtcdMember| it.status.as_ref().map(|status| status.size).max(it.quota.filter(|_| is_restore));
            let timeout = restore::timeout(view.cluster.members.iter().filter_map(size));
            (request["spec"]["apply"], request["spec"]["timeout"]) = ("Always".into(), timeout.into());
        }
        let mut steps = vec![
            Step::new(format!("Submit the EtcdOpsRequest {name} ({})", self.kind), Op::Submit { request }),
            Step::new("Follow it, and check the result against etcd itself", Op::Follow),
        ];
        let mut diff: Vec<_> = self.diff.iter().map(|line| format!("{} {line}", host.object)).collect();
        if let Some(change) = &self.change {
            // The operator writes the spec first, so that alone does not show that a request has come about.
            if diff.is_empty() && is_applied(view, &change.after) && open_request(env.api()?, &host).await?.is_none() {
                steps.clear();
            }
            diff.extend(capacity::lagging(&view.pods, CONTAINER, change));
        }
        let mut blast_radius = vec![
            "Once submitted it cannot be aborted or paused. Stopping here only stops watching.".into(),
            self.effect,
        ];
        let owned = Draft::new(&host.object.api_version, &host.object.kind, database.clone());
        blast_radius.extend(owned.owner_warning().filter(|_| self.change.is_some()));
        Ok(Recipe {
            title: format!("{} etcd {} through KubeDB", self.verb, host.key()),
            steps,
            diff,
            blast_radius,
            losses: self.losses,
            undo: match self.change {
                Some(_) if self.diff.is_empty() => {
                    Undo::none("Its spec has this size already. Undo the run that set it, or scale again.")
                }
                Some(_) => Undo::by("`undo` submits another request, for the size that it has now."),
                None => Undo::none("No request can undo this one."),
            },
            ..empty_recipe(env, Job::Request { host, change: self.change })
        })
    }
}
