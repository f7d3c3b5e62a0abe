//! The steps of each kind of upkeep.

use crate::analysis::quorum::EtcdMember;
use crate::backend::etcd::TEST_KEY;
use crate::model::text::{bytes, names};
use crate::model::{Failure, Host, Job, Op, Problem, Recipe, Step, Undo};
use crate::ops::etcd::link::{Link, Sight, id_of};
use crate::ops::request::EtcdAction;
use crate::ops::{Site, mistake};

/// A recipe without steps, and the look that it is based on.
async fn blank(site: &Site, host: Option<Host>) -> Result<(Recipe, Sight), Failure> {
    let sight = Link::open(site, host.as_ref()).await?.look().await?;
    sight.silence().map_or(Ok(()), Err)?;
    let recipe = Recipe {
        title: host.as_ref().map_or("the control plane's etcd".into(), |host| format!("etcd {}", host.key())),
        target: host.as_ref().map_or("Etcd/etcd".into(), |host| host.object.to_string()),
        confirm: host.as_ref().map_or("etcd".into(), |host| host.object.name.clone()),
        cluster: site.world().cluster_id(),
        job: Job::Upkeep { host, cluster_id: format!("{:x}", sight.cluster.id.unwrap_or_default()) },
        steps: Vec::new(),
        diff: Vec::new(),
        blast_radius: Vec::new(),
        undo: Undo::none("No key or value changes, so there is nothing to undo."),
        undoes: None,
    };
    Ok((recipe, sight))
}

pub fn find<'a>(sight: &'a Sight, key: &str) -> Result<&'a EtcdMember, Failure> {
    sight.member(key).filter(|member| member.id.is_some()).ok_or_else(|| {
        let known: Vec<_> =
            sight.cluster.members.iter().filter(|member| member.id.is_some()).map(|member| &member.name).collect();
        mistake(format!("etcd has no member {key}"), format!("Its members are {}.", names(&known, 9)))
    })
}

pub async fn recipe(site: &Site, host: Option<Host>, action: &EtcdAction) -> Result<Recipe, Failure> {
    let (mut recipe, sight) = blank(site, host).await?;
    let verb = match action {
        EtcdAction::MoveLeader { to, .. } => {
            let lone = || mistake("etcd has no other voter", "There is nobody to hand over to.");
            let to = match to {
                Some(name) => find(&sight, name)?,
                None => sight.successor().or_else(|| sight.voters().find(|member| !member.leads)).ok_or_else(lone)?,
            };
            move_leader(&mut recipe, &sight, to);
            "Move the leader of".to_owned()
        }
        EtcdAction::Compact { revision, .. } => {
            compact(&mut recipe, &sight, *revision)?;
            "Compact".into()
        }
        EtcdAction::RemoveMember { member, .. } => {
            let member = find(&sight, member)?;
            remove(&mut recipe, member);
            format!("Remove {} from", member.name)
        }
        EtcdAction::Reclaim { skip_defrag, .. } => {
            compact(&mut recipe, &sight, None)?;
            if !skip_defrag {
                defragment(&mut recipe, &sight);
            }
            recipe.steps.push(Step::new("Disarm NOSPACE, and no other alarm", Op::Disarm));
            recipe.steps.push(Step::new(format!("Write, read and delete the key {TEST_KEY}"), Op::TestWrite));
            recipe.diff.extend(sight.cluster.alarms().contains("NOSPACE").then(|| "alarm: NOSPACE → none".into()));
            "Reclaim space in".into()
        }
        _ => {
            defragment(&mut recipe, &sight);
            "Defragment".into()
        }
    };
    Ok(Recipe { title: format!("{verb} {}", recipe.title), ..recipe })
}

pub async fn reversal(site: &Site, original: &Recipe) -> Result<Recipe, Failure> {
    let Some(Op::MoveLeader { from, to }) = original.steps.first().map(|step| &step.op) else {
        return Err(mistake("that run cannot be undone", &original.undo.how));
    };
    let (mut recipe, sight) = blank(site, original.job.host().cloned()).await?;
    if let Some(leader) = sight.cluster.leader().filter(|leader| ![from, to].contains(&&id_of(leader))) {
        let detail = format!("leadership has moved on since that run, to {}", leader.name);
        return Err(Failure::new(Problem::NoData, detail, "Use `etcd move-leader --to NAME`."));
    }
    move_leader(&mut recipe, &sight, find(&sight, from)?);
    Ok(Recipe { job: original.job.clone(), ..recipe })
}

fn move_leader(recipe: &mut Recipe, sight: &Sight, to: &EtcdMember) {
    let leader = sight.cluster.leader();
    if !to.leads {
        let op = Op::MoveLeader { from: leader.map(id_of).unwrap_or_default(), to: id_of(to) };
        recipe.steps.push(Step::new(format!("Hand leadership to {}", to.name), op));
    }
    recipe.diff.push(format!("leader: {} → {}", leader.map_or("none", |leader| &leader.name), to.name));
    recipe.blast_radius.push("Writes stall for the transfer, usually well under a second.".into());
    recipe.undo = Undo::by("`undo` moves it back, unless it has moved on.");
}

fn compact(recipe: &mut Recipe, sight: &Sight, wanted: Option<i64>) -> Result<(), Failure> {
    // Without quorum there is no current revision, and the quorum guard blocks for good.
    let current = sight.cluster.revision;
    if let Some((wanted, current)) = wanted.zip(current).filter(|(wanted, current)| wanted > current) {
        return Err(mistake(format!("revision {wanted} lies in the future"), format!("The current one is {current}.")));
    }
    let revision = wanted.or(current).unwrap_or_default();
    recipe.steps.push(Step::new(format!("Compact to revision {revision}"), Op::Compact { revision }));
    recipe.diff.push(format!("history before revision {revision}: dropped"));
    recipe.blast_radius.push("Current values stay. Watchers that are behind that revision must list again.".into());
    recipe.undo = Undo::none("Dropped history cannot be brought back.");
    Ok(())
}

/// What defragmenting would do to each member that answers, in the order of their turns.
pub fn defragment_effect(sight: &Sight) -> Vec<(&EtcdMember, String)> {
    let effect = |member: &EtcdMember| {
        let status = member.status.as_ref()?;
        Some(format!("{} size: {} → about {}", member.name, bytes(status.size), bytes(status.size_in_use)))
    };
    let mut members: Vec<_> = sight.voters().filter_map(|member| Some((member, effect(member)?))).collect();
    members.sort_by_key(|(member, _)| sight.turn(&id_of(member)));
    members
}

fn defragment(recipe: &mut Recipe, sight: &Sight) {
    for (member, change) in defragment_effect(sight) {
        let role = if member.leads && sight.cluster.voters > 1 { ", the leader, after a handover" } else { "" };
        recipe
            .steps
            .push(Step::new(format!("Defragment {}{role}", member.name), Op::Defragment { member: id_of(member) }));
        recipe.diff.push(change);
    }
    recipe.blast_radius.push(
        "Each member serves nothing during its turn, so it counts as down. It needs free disk of about its size in use.".into(),
    );
    let left_out: Vec<_> =
        sight.cluster.members.iter().filter(|m| m.id.is_some() && (m.learner || m.status.is_none())).collect();
    let left_out: Vec<_> = left_out.iter().map(|member| format!("{} ({})", member.name, member.state_word())).collect();
    recipe.blast_radius.extend((!left_out.is_empty()).then(|| format!("Left out: {}.", names(&left_out, 5))));
}

fn remove(recipe: &mut Recipe, member: &EtcdMember) {
    let id = id_of(member);
    recipe.confirm.clone_from(&member.name);
    recipe.diff.push(format!("member {} ({id}): removed", member.name));
    recipe.steps.push(Step::new(format!("Remove the member {}", member.name), Op::RemoveMember { member: id }));
    recipe.blast_radius.push("Its data can never rejoin. Whatever starts it will find it refused.".into());
    recipe.undo = Undo::none("It can only be added again as a new member, with an empty data folder.");
}
