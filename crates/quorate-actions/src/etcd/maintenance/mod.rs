//! Calls to etcd itself: moving the leader, defragmenting, compacting, reclaiming space and removing a member.
//! On the control plane's etcd they need nothing from the API server.

mod recipes;

pub use recipes::{recipe, reversal};

use quorate_core::analysis::quorum::{EtcdMember, MemberState};
use quorate_core::model::text::bytes;
use quorate_core::model::{Failure, Guard, Job, NOSPACE, Op};

use super::link::EtcdView;
use super::{guards, handover, kubedb};
use crate::run::{Halt, Run, SETTLE_TIMEOUT};
use crate::work::{Assessment, Work};

fn is_in_effect(view: &EtcdView, op: &Op) -> bool {
    match op {
        Op::MoveLeader { to, .. } => view.member(to).is_some_and(|member| member.leads),
        Op::RemoveMember { member } => view.cluster.leader().is_some() && view.member(member).is_none(),
        _ => false,
    }
}

pub async fn assess(work: &mut Work<'_>, finished: &[bool]) -> Result<Assessment, Failure> {
    let (recipe, view) = (work.recipe, work.link().await?.with_quotas().look().await?);
    let due: Vec<_> = recipe.steps.iter().map(|step| &step.op).enumerate().filter(|(i, _)| !finished[*i]).collect();
    // Leadership may have moved since the plan, so the order among the members is decided now.
    let to_defragment =
        due.iter().filter_map(|(i, op)| if let Op::Defragment { member } = op { Some((*i, member)) } else { None });
    let to_defragment = to_defragment.min_by_key(|(_, member)| view.turn(member));
    let planned = if let Job::Upkeep { cluster_id, .. } = &recipe.job { Some(cluster_id.as_str()) } else { None };
    let mut found = Assessment {
        in_effect: recipe.steps.iter().map(|step| is_in_effect(&view, &step.op)).collect(),
        guards: vec![guards::identity(&view, planned)],
        ..Assessment::default()
    };
    match due.first().map(|(_, op)| *op) {
        Some(op) if is_in_effect(&view, op) => found.guards.push(guards::held(&view)),
        Some(Op::MoveLeader { to, .. }) => {
            found.guards.extend([guards::held(&view), guards::successor(view.member(to))])
        }
        Some(Op::RemoveMember { member }) => {
            let member = view.member(member);
            found.guards.extend([guards::after_removal(&view, member.as_slice()), dead(member)]);
        }
        next => {
            found.guards.push(guards::corrupt(&view.cluster));
            match to_defragment {
                Some((i, member)) => {
                    found.guards.extend([guards::without(&view, Some(member)), guards::members(&view, Some(member))]);
                    found.warnings.extend(guards::defragment_warning(&work.env.world(), &view.cluster));
                    found.next = matches!(next, Some(Op::Defragment { .. })).then_some(i);
                }
                None => found.guards.push(guards::held(&view)),
            }
            if due.iter().any(|(_, op)| **op == Op::Disarm) {
                found.guards.push(match to_defragment {
                    Some(_) => Guard::pass("space", "It is checked after defragmenting, before the alarm is disarmed."),
                    None => guards::room_to_disarm(&view.cluster, |status| status.size),
                });
                let stuck = to_defragment.is_some() && !guards::members(&view, None).passes();
                found.warnings.extend(stuck.then(|| "If the members already have room, --skip-defrag disarms without taking one down. One that is permanently gone can be removed.".into()));
            }
        }
    }
    if let Some(host) = recipe.job.host().filter(|host| host.is_kubedb()) {
        found.guards.push(kubedb::checks::operator_is_idle(work.env.api()?, host).await);
    }
    Ok(found)
}

fn dead(member: Option<&EtcdMember>) -> Guard {
    match member {
        Some(member) if member.state == MemberState::Down => {
            Guard::pass("dead", format!("{} refuses connections.", member.name))
        }
        Some(member) if member.status.is_some() => Guard::fail(
            "dead",
            format!("{} is alive ({}). A removed member shuts down permanently.", member.name, member.state_word()),
        ),
        _ => Guard::unknown("dead", "It does not answer us, but may only be out of our reach. Check on its node."),
    }
}

fn named<'a>(view: &'a EtcdView, key: &str) -> Result<&'a EtcdMember, Halt> {
    view.member(key).ok_or_else(|| Halt::failed(format!("{key} is no longer a member.")))
}

pub async fn perform(work: &mut Work<'_>, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let link = work.link().await?;
    if let Op::Defragment { member } = op {
        let view = handover::hand_over(link, member, run).await?;
        let target = named(&view, member)?;
        let mut admin = link.admin(target).await?;
        admin.defragment(&run.permit(format!("defragment {}", target.name))?, run.step_timeout).await?;
        loop {
            let after = handover::look(link, run).await?;
            if after.is_well(member) {
                let size = |member: &EtcdMember| member.status.as_ref().map_or("?".into(), |status| bytes(status.size));
                return Ok(format!("{} went from {} to {}", target.name, size(target), size(named(&after, member)?)));
            }
            run.wait(&format!("{} to serve again", target.name)).await?;
        }
    }
    let view = handover::await_quorum(link, run).await?;
    let leader = view.leader()?;
    match op {
        Op::MoveLeader { to, .. } => {
            let to = named(&view, to)?;
            if !to.leads {
                handover::transfer(link, leader, to, run).await?;
            }
            Ok(format!("{} leads", to.name))
        }
        Op::Compact { revision } => {
            let mut admin = link.admin(leader).await?;
            admin.compact(&run.permit(format!("compact to revision {revision}"))?, *revision, run.step_timeout).await?;
            match admin.is_compacted_to(*revision).await? {
                true => Ok(format!("the history before revision {revision} is gone")),
                false => Err(Halt::failed("etcd accepted the compaction, but older revisions can still be read.")),
            }
        }
        Op::Disarm => {
            link.admin(leader).await?.disarm_nospace(&run.permit("disarm NOSPACE")?).await?;
            while handover::look(link, run).await?.cluster.alarms().contains(NOSPACE) {
                if run.waited() > SETTLE_TIMEOUT {
                    return Err(Halt::failed("NOSPACE was raised again. Delete keys or raise the quota."));
                }
                run.wait("the alarm to clear").await?;
            }
            Ok("NOSPACE is not raised".into())
        }
        Op::TestWrite => {
            link.admin(leader).await?.test_write(&run.permit("put and delete a test key")?).await?;
            Ok("a write reads back".into())
        }
        Op::RemoveMember { member } => loop {
            let view = handover::await_quorum(link, run).await?;
            let Some((target, leader)) = view.member(member).zip(view.cluster.leader()) else {
                return Ok("it is no longer a member".into());
            };
            run.confirm(&[guards::after_removal(&view, &[target]), dead(Some(target))])?;
            let mut admin = link.admin(leader).await?;
            let permit = run.permit(format!("remove the member {}", target.name))?;
            match admin.remove_member(&permit, target.id.unwrap_or_default()).await {
                // etcd wants the others to have been connected for 5 s.
                Err(why) if why.detail.contains("unhealthy cluster") && run.waited() < SETTLE_TIMEOUT => {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                    run.wait("etcd to count the other members as healthy").await?;
                }
                Err(why) if !why.detail.contains("member not found") => return Err(why.into()),
                _ => run.wait("the member list to change").await?,
            }
        },
        _ => Err(Halt::failed("This step is not one of etcd's.")),
    }
}

pub async fn verify(work: &mut Work<'_>, run: &mut Run) -> Result<String, Halt> {
    Ok(handover::read_back(&handover::await_quorum(work.link().await?, run).await?))
}
