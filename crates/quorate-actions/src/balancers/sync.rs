//! Does the controller's work on one target group while the controller cannot.

use std::collections::BTreeSet;

use quorate_core::analysis::balancers::{Comparison, LbState, groups_of};
use quorate_core::model::text::{count, names};
use quorate_core::model::{
    Failure, Guard, Job, MAX_TARGETS, Op, Problem, Recipe, RunRecord, Step, Target, Undo, invalid,
};

use super::{Evidence, targets_guard};
use crate::Env;
use crate::run::{Halt, Run};
use crate::work::{Assessment, Work};

fn step(targets: BTreeSet<Target>, adds: bool) -> Option<Step> {
    let title = format!("{} {}", if adds { "Add" } else { "Remove" }, count(targets.len(), "target"));
    (!targets.is_empty()).then(|| Step::new(title, Op::Targets { targets, adds }))
}

fn changes(recipe: &Recipe) -> impl Iterator<Item = (usize, &BTreeSet<Target>, bool)> {
    recipe.steps.iter().enumerate().filter_map(|(i, step)| match &step.op {
        Op::Targets { targets, adds } => Some((i, targets, *adds)),
        _ => None,
    })
}

fn choose(all: Vec<Comparison>, wanted: Option<&str>) -> Result<Comparison, Failure> {
    let known = names(all.iter().map(|it| &it.group.name), 8);
    let mut fitting =
        all.into_iter().filter(|it| wanted.is_none_or(|name| name == it.group.name || name == it.group.id));
    match (fitting.next(), fitting.next()) {
        (Some(only), None) => Ok(only),
        _ if known.is_empty() => Err(invalid(
            "the folder has no target group of this cluster",
            "Check --yandex-folder and --yandex-cluster.",
        )),
        _ => Err(invalid("that is not exactly one target group of this cluster", format!("Name one of: {known}."))),
    }
}

pub async fn recipe(env: &Env, wanted: Option<&str>, only_adds: bool) -> Result<Recipe, Failure> {
    let evidence = Evidence::read(env).await?;
    let (cloud, lb) = (evidence.cloud.as_ref().map_err(Failure::clone)?, evidence.state());
    let it = choose(groups_of(&lb), wanted)?;
    if !it.is_compared {
        let unknown = || Failure::new(Problem::NoData, "the group's network is not known", "Pass --yandex-cluster.");
        return Err(cloud.unread.first().map_or_else(unknown, |(_, why)| why.clone()));
    }
    let (name, surplus) = (&it.group.name, if only_adds { BTreeSet::new() } else { &it.stale | &it.foreign });
    let line = |sign: &str, target: &Target, why: &str| format!("{sign} {}{why}", lb.fleet.describe(target));
    let why = |target: &Target| match lb.fleet.behind(target) {
        (Some(_), Some(_)) => ", which should be out",
        (Some(_), None) => ", which is not a node of this cluster",
        (None, _) => ", which no VM of the folder has",
    };
    let added = it.missing.iter().map(|target| line("+", target, ""));
    let diff = added.chain(surplus.iter().map(|target| line("-", target, why(target)))).collect();
    let mut blast_radius: Vec<_> = it.services.iter().map(|key| format!("{key} shares the group.")).collect();
    let others = cloud.balancers.iter().filter(|other| {
        other.attached.iter().any(|own| own.group == it.group.id)
            && lb.balancers().all(|(_, bound)| bound.id != other.id)
    });
    blast_radius.extend(others.map(|other| format!("The balancer {}, of no Service, shares the group.", other.name)));
    for (target, other) in &it.claimed {
        blast_radius.push(format!("{} stays out, since {other} holds it.", lb.fleet.describe(target)));
    }
    let mut steps: Vec<_> = [step(it.missing.clone(), true), step(surplus, false)].into_iter().flatten().collect();
    if it.group.targets.len() + it.missing.len() > MAX_TARGETS {
        steps.reverse();
    }
    Ok(Recipe {
        title: format!("Bring the target group {name} in line"),
        target: format!("TargetGroup/{name}"),
        losses: Vec::new(),
        confirm: name.clone(),
        cluster: env.world().cluster_id(),
        job: Job::Targets { group: it.group.id.clone() },
        steps,
        diff,
        blast_radius,
        undo: Undo::by("`undo` removes what was added, and adds what was removed."),
        undoes: None,
    })
}

pub fn reversal(run: &RunRecord) -> Recipe {
    let made: Vec<_> = changes(&run.recipe).filter(|(i, ..)| run.attempted.contains(i)).collect();
    let lines = made.iter().flat_map(|(_, targets, adds)| {
        targets.iter().map(move |it| format!("{} {}", if *adds { "-" } else { "+" }, it.address))
    });
    Recipe {
        diff: lines.collect(),
        steps: made.iter().rev().filter_map(|(_, targets, adds)| step((*targets).clone(), !adds)).collect(),
        ..run.recipe.clone()
    }
}

fn controller(lb: &LbState) -> Guard {
    match (lb.controller_fault(), &lb.exposure.controller) {
        _ if lb.is_managed() => {
            Guard::fail("controller", "Managed Kubernetes owns this group, and warns against edits by hand.")
        }
        (Some(fault), _) => Guard::pass("controller", format!("{fault}.")),
        (None, Some(_)) => {
            Guard::fail("controller", "The controller runs. Restart it instead: it then makes the same changes.")
        }
        (None, None) => Guard::unknown("controller", "No controller was found, so none is known to be down."),
    }
}

pub async fn assess(work: &Work<'_>, group: &str, finished: &[bool], whole: bool) -> Result<Assessment, Failure> {
    let evidence = Evidence::read(work.env).await?;
    let (cloud, lb) = (evidence.cloud.as_ref().map_err(Failure::clone)?, evidence.state());
    let gone = || invalid(format!("the folder {} has no target group {group}", cloud.folder), "Check --yandex-folder.");
    let mut held = cloud.group(group).ok_or_else(gone)?.targets.clone();
    let compared = groups_of(&lb).into_iter().find(|it| it.group.id == group).unwrap_or_default();
    let (mut in_effect, mut leaving, mut most, mut is_still_due) = (finished.to_vec(), BTreeSet::new(), 0, true);
    for (i, targets, adds) in
        changes(work.recipe).filter(|(i, ..)| !finished[*i]).take(if whole { usize::MAX } else { 1 })
    {
        let due: Vec<_> = targets.iter().filter(|target| held.contains(target) != adds).collect();
        in_effect[i] = due.is_empty();
        let wanted = if adds { compared.missing.clone() } else { &compared.stale | &compared.foreign };
        is_still_due &= due.iter().all(|target| wanted.contains(target));
        held = if adds { &held | targets } else { &held - targets };
        leaving.extend(targets.iter().filter(|_| !adds));
        most = most.max(held.len());
    }
    let unchanged = match is_still_due || work.recipe.undoes.is_some() {
        true => Guard::pass("unchanged", "Each target is still to be added or removed."),
        false => Guard::fail("unchanged", "The nodes or VMs have changed since, or cannot be read. Plan again."),
    };
    let mut targets = targets_guard(&lb, Some(group), leaving);
    if most > MAX_TARGETS {
        let detail = format!("That makes {most} targets, and a group holds {MAX_TARGETS}. Exclude some nodes.");
        targets = Guard::fail("targets", detail);
    } else if !targets.passes() && changes(work.recipe).any(|(i, _, adds)| adds && !finished[i]) {
        targets.detail += " Run it with --add-only first, and wait for the new ones to be healthy.";
    }
    Ok(Assessment { in_effect, guards: vec![unchanged.absolute(), controller(&lb), targets], ..Assessment::default() })
}

pub async fn perform(work: &Work<'_>, group: &str, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let (client, Op::Targets { targets, adds }) = (work.env.cloud.clone()?, op) else {
        return Err(Halt::failed("This step changes no target."));
    };
    let due = async || {
        client.target_group(group).await.map(|it| if *adds { targets - &it.targets } else { targets & &it.targets })
    };
    let wanted = due().await?;
    if wanted.is_empty() {
        return Ok("no change was needed".into());
    }
    let addresses = names(wanted.iter().map(|target| &target.address), 8);
    let permit =
        run.permit(format!("{} {addresses} in the target group {group}", if *adds { "add" } else { "remove" }))?;
    let written = match adds {
        true => client.add_targets(&permit, group, &wanted, run.step_timeout).await,
        false => client.remove_targets(&permit, group, &wanted, run.step_timeout).await,
    };
    // A change whose answer was lost may still have been made.
    match (due().await, written) {
        (Ok(left), _) if left.is_empty() => {
            Ok(format!("{} {}, and read back", count(wanted.len(), "target"), if *adds { "added" } else { "removed" }))
        }
        (_, Err(failure)) | (Err(failure), _) => Err(failure.into()),
        (Ok(_), Ok(())) => Err(Halt::failed("The operation succeeded, but the group does not show the change.")),
    }
}

pub async fn verify(work: &Work<'_>, group: &str) -> Result<String, Halt> {
    let now = work.env.cloud.clone()?.target_group(group).await?;
    if changes(work.recipe).any(|(_, targets, adds)| targets.iter().any(|it| now.targets.contains(it) != adds)) {
        return Err(Halt::failed(format!("{} has been changed again since.", now.name)));
    }
    Ok(format!("{} reads back as planned, with {}.", now.name, count(now.targets.len(), "target")))
}
