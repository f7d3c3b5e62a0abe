//! The steps of each kind of upkeep.

use quorate_backends::etcd::TEST_KEY;
use quorate_core::analysis::quorum::EtcdMember;
use quorate_core::model::{Failure, Host, Job, NOSPACE, Op, Recipe, Step, Undo, invalid};

use crate::Env;
use crate::etcd::link::{EtcdView, Link, id_of};
use crate::etcd::{empty_recipe, guards, no_data};
use crate::request::EtcdAction;

/// A recipe without steps, and the look that it is based on.
async fn blank(env: &Env, host: Option<Host>) -> Result<(Recipe, EtcdView), Failure> {
    let view = Link::open(env, host.as_ref()).await?.look().await?;
    view.silence().map_or(Ok(()), Err)?;
    let undo = Undo::none("No key or value changes, so there is nothing to undo.");
    Ok((Recipe { undo, ..empty_recipe(env, Job::Upkeep { host, cluster_id: view.id() }) }, view))
}

pub async fn recipe(env: &Env, host: Option<Host>, action: &EtcdAction) -> Result<Recipe, Failure> {
    let (mut recipe, view) = blank(env, host).await?;
    let verb = match action {
        EtcdAction::MoveLeader { to, .. } => {
            let lone = || invalid("etcd has no other voter", "There is nobody to hand over to.");
            let to = match to {
                Some(name) => view.find(name)?,
                None => view.successor().or_else(|| view.voters().find(|member| !member.leads)).ok_or_else(lone)?,
            };
            move_leader(&mut recipe, &view, to);
            "Move the leader of".to_owned()
        }
        EtcdAction::Compact { revision, .. } => {
            compact(&mut recipe, &view, *revision)?;
            "Compact".into()
        }
        EtcdAction::RemoveMember { member, .. } => {
            let member = view.find(member)?;
            remove(&mut recipe, member);
            format!("Remove {} from", member.name)
        }
        EtcdAction::Reclaim { skip_defrag, .. } => {
            compact(&mut recipe, &view, None)?;
            if !skip_defrag {
                defragment(&mut recipe, &view);
            }
            recipe.steps.push(Step::new("Disarm NOSPACE, and no other alarm", Op::Disarm));
            recipe.steps.push(Step::new(format!("Write, read and delete the key {TEST_KEY}"), Op::TestWrite));
            recipe.diff.extend(view.cluster.alarms().contains(NOSPACE).then(|| "alarm: NOSPACE → none".into()));
            "Reclaim space in".into()
        }
        _ => {
            defragment(&mut recipe, &view);
            "Defragment".into()
        }
    };
    Ok(Recipe { title: format!("{verb} {}", recipe.title), ..recipe })
}

pub async fn reversal(env: &Env, original: &Recipe) -> Result<Recipe, Failure> {
    let Some(Op::MoveLeader { from, to }) = original.steps.first().map(|step| &step.op) else {
        return Err(invalid("that run cannot be undone", &original.undo.how));
    };
    let (mut recipe, view) = blank(env, original.job.host().cloned()).await?;
    if let Some(leader) = view.cluster.leader().filter(|leader| ![from, to].contains(&&id_of(leader))) {
        let detail = format!("leadership has moved on since that run, to {}", leader.name);
        return Err(no_data(detail, "Use `etcd move-leader --to NAME`."));
    }
    move_leader(&mut recipe, &view, view.find(from)?);
    Ok(Recipe { job: original.job.clone(), ..recipe })
}

fn move_leader(recipe: &mut Recipe, view: &EtcdView, to: &EtcdMember) {
    let leader = view.cluster.leader();
    if !to.leads {
        let op = Op::MoveLeader { from: leader.map(id_of).unwrap_or_default(), to: id_of(to) };
        recipe.steps.push(Step::new(format!("Hand leadership to {}", to.name), op));
    }
    recipe.diff.push(format!("leader: {} → {}", leader.map_or("none", |leader| &leader.name), to.name));
    recipe.blast_radius.push("Writes stall for the transfer, usually well under a second.".into());
    recipe.undo = Undo::by("`undo` moves it back, unless it has moved on.");
}

fn compact(recipe: &mut Recipe, view: &EtcdView, wanted: Option<i64>) -> Result<(), Failure> {
    // Without quorum there is no current revision, and the quorum guard always blocks.
    let current = view.cluster.revision;
    if let Some((wanted, current)) = wanted.zip(current).filter(|(wanted, current)| wanted > current) {
        return Err(invalid(format!("revision {wanted} is in the future"), format!("The current one is {current}.")));
    }
    let revision = wanted.or(current).unwrap_or_default();
    recipe.steps.push(Step::new(format!("Compact to revision {revision}"), Op::Compact { revision }));
    recipe.diff.push(format!("history before revision {revision}: dropped"));
    recipe.blast_radius.push("Current values stay. Watchers that are behind that revision must list again.".into());
    recipe.losses.push("etcd's history is lost, and with it `undelete` and `rollback` of earlier edits.".into());
    recipe.undo = Undo::none("Dropped history cannot be brought back.");
    Ok(())
}

fn defragment(recipe: &mut Recipe, view: &EtcdView) {
    for (member, change) in view.defragment_effect() {
        let role = if member.leads && view.cluster.voters > 1 { ", the leader, after a handover" } else { "" };
        let op = Op::Defragment { member: id_of(member) };
        recipe.steps.push(Step::new(format!("Defragment {}{role}", member.name), op));
        recipe.diff.push(change);
    }
    recipe.blast_radius.push(
        "Each member serves nothing during its turn, so it counts as down. It needs free disk of about its size in use.".into(),
    );
    let left_out = || view.cluster.members.iter().filter(|m| m.id.is_some() && (m.learner || m.status.is_none()));
    recipe.blast_radius.extend(left_out().next().map(|_| format!("Left out: {}.", guards::states(left_out()))));
}

fn remove(recipe: &mut Recipe, member: &EtcdMember) {
    let id = id_of(member);
    recipe.confirm.clone_from(&member.name);
    recipe.diff.push(format!("member {} ({id}): removed", member.name));
    recipe.steps.push(Step::new(format!("Remove the member {}", member.name), Op::RemoveMember { member: id }));
    recipe.blast_radius.push("Its data can never rejoin. If it is started again, the cluster refuses it.".into());
    recipe.losses.push(format!("etcd loses 1 member, {}, for good.", member.name));
    recipe.undo = Undo::none("It can only be added again as a new member, with an empty data folder.");
}
