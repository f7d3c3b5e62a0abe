//! Finding a run, in the journal or where a colleague left it, and the recipe that reverses it.

use quorate_core::model::text::date_time;
use quorate_core::model::{Failure, Guard, Job, Plan, Recipe, RunRecord, SharedRun, Undo, invalid};

use super::etcd::rebuild::{progress, record};
use super::work::Work;
use super::{Env, balancers, etcd, fixes, hosts, lease_runs, traffic};

pub struct FoundRun {
    pub run: RunRecord,
    /// It is not in our journal.
    is_adopted: bool,
}

impl FoundRun {
    pub fn add_to(self, mut plan: Plan) -> Plan {
        let Self { run, is_adopted: true } = self else { return plan };
        let (id, who, at) = (&run.id, &run.who, date_time(run.began));
        // Only their journal knows whether it was submitted, and a second restore would wipe the volumes again.
        if plan.resumes.is_some() && matches!(run.recipe.job, Job::Request { .. }) && !plan.in_effect.contains(&true) {
            let detail = "Its request was not found, and may have run already. Plan the action again.";
            plan.guards.retain(|guard| guard.name != "queue");
            plan.guards.push(Guard::fail("queue", detail).absolute());
        }
        plan.warnings.insert(0, format!("{who} began the run {id} at {at}. It is not in your journal."));
        Plan { adopted: Some(run), ..plan }
    }
}

async fn find(env: &Env, id: Option<&str>, verb: &str, allows: fn(&RunRecord) -> bool) -> Result<FoundRun, Failure> {
    let (mut runs, mut adopted) = (env.gate.journal.read(usize::MAX), Vec::new());
    // Taking traffic back must not wait for hosts or an API server that hang, and neither holds such a run.
    let (on_hosts, in_leases) = match id.and_then(|id| runs.find(id).ok()?.recipe.job.traffic()) {
        Some(_) => (Vec::new(), Ok(Vec::new())),
        None => tokio::join!(record::find(env), lease_runs::find(env)),
    };
    let mut next_step = "`quorate journal` lists your runs. A colleague's run on the nodes needs --ssh.".to_owned();
    if let Err(why) = &in_leases {
        next_step += &format!(" A colleague's run may be in a Lease, but {}.", why.detail);
    }
    let world = env.world();
    for theirs in on_hosts.into_iter().chain(in_leases.into_iter().flatten().map(SharedRun::into_record)) {
        match runs.all.iter_mut().find(|own| own.id == theirs.id) {
            Some(own) if own.recipe.job.machines().is_empty() => {}
            // Its note on a host is a write, whatever the journal says.
            Some(own) => {
                record::rename_hosts(env, &mut own.recipe);
                own.writes.extend(own.writes.is_empty().then_some(theirs.writes).into_iter().flatten());
            }
            None => {
                adopted.push(theirs.id.clone());
                runs.all.push(theirs);
            }
        }
    }
    // If the user gives no run ID, a colleague's finished run is the last choice.
    runs.all.sort_by_key(|run| (!(run.is_done() && adopted.contains(&run.id)), run.began));
    let none = || invalid(format!("no run to {verb} was found for this cluster"), &next_step);
    let run = match id {
        Some(id) => runs.find(id).map_err(|why| invalid(why.detail, &next_step))?,
        None => runs.all.iter().rev().find(|run| world.owns(run) && allows(run)).ok_or_else(none)?,
    };
    if run.live {
        return Err(invalid(format!("{} is still running", run.id), "Wait for it, or stop it where it runs."));
    } else if let Some(settled) = run.settled.as_ref().filter(|_| run.undone) {
        return Err(invalid(format!("{} was {settled}", run.id), "Nothing is left to do."));
    } else if let Some(rollback) = runs.all.iter().find(|other| is_rolling_back(other, run)) {
        let next_step = format!("Finish that: `quorate resume {}`.", rollback.id);
        return Err(invalid(format!("{} is being rolled back", run.id), next_step));
    }
    Ok(FoundRun { run: run.clone(), is_adopted: adopted.contains(&run.id) })
}

/// Going both ways at once could start some members on the old data and some on the new.
fn is_rolling_back(other: &RunRecord, run: &RunRecord) -> bool {
    matches!(run.recipe.job, Job::Rebuild(_))
        && other.recipe.undoes.as_ref() == Some(&run.id)
        && (other.live || other.is_unfinished())
}

pub async fn to_resume(env: &Env, id: Option<&str>) -> Result<FoundRun, Failure> {
    let found = find(env, id, "resume", RunRecord::is_unfinished).await?;
    if found.run.is_done() {
        return Err(invalid(format!("{} has finished", found.run.id), "There is nothing to resume."));
    }
    Ok(found)
}

fn irreversible(run: &RunRecord) -> Failure {
    invalid(format!("{} ({}) cannot be undone", run.id, run.recipe.title), &run.recipe.undo.how)
}

/// Unnamed, it is the latest run that wrote and is not itself an undo, so that undoing twice goes two runs back.
pub async fn to_undo(env: &Env, id: Option<&str>) -> Result<FoundRun, Failure> {
    let found = find(env, id, "undo", RunRecord::is_next_to_undo).await?;
    if !found.run.recipe.undo.possible || found.run.is_past_return() {
        return Err(irreversible(&found.run));
    }
    Ok(found)
}

/// It adds the steps that it finds in effect to the run's `attempted`.
pub async fn recipe(env: &Env, run: &mut RunRecord, fenced: &[String]) -> Result<Recipe, Failure> {
    let original = &with_fenced(env, run.recipe.clone(), fenced)?;
    if !env.world().owns(run) {
        let detail = format!("{} was run on {}, which is another cluster", run.id, original.cluster.name());
        return Err(invalid(detail, "Pass that cluster's --context, or the same --ssh."));
    }
    // Only a run that ended in order has a full record of what it wrote.
    if run.ended.is_none() && run.attempted.len() < original.steps.len() {
        let effects = Work::new(env, original).effects().await?.unwrap_or_default();
        run.attempted.extend(effects.iter().enumerate().filter(|(_, shows)| **shows).map(|(step, _)| step));
    }
    let run = &*run;
    let reversal = match &original.job {
        Job::Objects { .. } => {
            // A step that never wrote may since have been made by someone else, and is theirs.
            let taken = run.attempted.iter().rev().filter_map(|step| original.steps.get(*step));
            let (steps, diffs): (Vec<_>, Vec<_>) = taken.filter_map(|step| fixes::steps::reversal(&step.op)).unzip();
            Recipe {
                diff: diffs.concat(),
                steps,
                blast_radius: vec![format!("It undoes what {} did in run {}.", run.who, run.id)],
                undo: Undo::by("Undoing this run makes the change again."),
                ..original.clone()
            }
        }
        Job::Rebuild(rebuild) => progress::rollback(env, original, rebuild).await.ok_or_else(|| irreversible(run))?,
        Job::StaticPods { cluster_id, machines, .. } => etcd::static_pods::reversal(run, cluster_id, machines),
        Job::Hosts { token, .. } => hosts::reversal(env, run, token).await?,
        Job::Targets { .. } => balancers::sync::reversal(run),
        Job::Traffic(job) => traffic::reversal(env, run, job).await?,
        _ => etcd::reversal(env, original).await?,
    };
    let title = format!("{}: {}", if run.is_done() { "Undo" } else { "Roll back" }, original.title);
    Ok(Recipe {
        title,
        losses: Vec::new(),
        undoes: Some(run.id.clone()),
        cluster: original.cluster.clone(),
        ..reversal
    })
}

/// A host that was lost during a run is fenced when the run is resumed or rolled back.
pub fn with_fenced(env: &Env, mut recipe: Recipe, fenced: &[String]) -> Result<Recipe, Failure> {
    match &mut recipe.job {
        Job::Rebuild(rebuild) => {
            etcd::rebuild::survey::check_fenced(env, fenced, &rebuild.absent, &rebuild.machines)?;
            rebuild.fenced.extend(fenced.iter().cloned());
        }
        _ if fenced.is_empty() => {}
        _ => return Err(invalid("only a restore or a recovery has hosts to fence", "Leave out --fenced.")),
    }
    Ok(recipe)
}
