//! Finding a run in the journal, and the recipe that reverses it.

use super::{Site, balancers, edit, etcd, mistake, traffic};
use crate::model::{Failure, Job, Op, Recipe, RunRecord, Step, Undo};

fn find(site: &Site, id: Option<&str>, verb: &str, allows: fn(&RunRecord) -> bool) -> Result<RunRecord, Failure> {
    let (runs, world) = (site.gate.journal.read(usize::MAX), site.world());
    let none = || mistake(format!("this cluster has no run to {verb}"), "`quorate journal` lists the runs.");
    let run = match id {
        Some(id) => runs.find(id)?,
        None => runs.all.iter().rev().find(|run| world.owns(run) && allows(run)).ok_or_else(none)?,
    };
    match &run.settled {
        _ if run.live => Err(mistake(format!("{} is still running", run.id), "Wait for it, or stop it where it runs.")),
        Some(settled) if run.undone => Err(mistake(format!("{} was {settled}", run.id), "Nothing is left to do.")),
        _ => match runs.all.iter().find(|other| is_rolling_back(other, run)) {
            Some(rollback) => {
                let next_step = format!("Finish that: `quorate resume {}`.", rollback.id);
                Err(mistake(format!("{} is being rolled back", run.id), next_step))
            }
            None => Ok(run.clone()),
        },
    }
}

/// Going both ways at once could start some members on the old data and some on the new.
fn is_rolling_back(other: &RunRecord, run: &RunRecord) -> bool {
    matches!(run.recipe.job, Job::Rebuild(_))
        && other.recipe.undoes.as_ref() == Some(&run.id)
        && (other.live || other.is_unfinished())
}

pub fn to_resume(site: &Site, id: Option<&str>) -> Result<RunRecord, Failure> {
    let run = find(site, id, "resume", RunRecord::is_unfinished)?;
    if run.is_done() {
        return Err(mistake(format!("{} has finished", run.id), "There is nothing to resume."));
    }
    Ok(run)
}

/// Unnamed, it is the latest run that wrote and is not itself an undo, so that undoing twice goes two runs back.
pub fn to_undo(site: &Site, id: Option<&str>) -> Result<RunRecord, Failure> {
    let run = find(site, id, "undo", RunRecord::is_next_to_undo)?;
    if !run.recipe.undo.possible || run.is_past_return() {
        return Err(mistake(format!("{} ({}) cannot be undone", run.id, run.recipe.title), &run.recipe.undo.how));
    }
    Ok(run)
}

pub async fn recipe(site: &Site, run: &RunRecord) -> Result<Recipe, Failure> {
    let original = &run.recipe;
    if !site.world().owns(run) {
        let detail = format!("{} was run on {}, which is another cluster", run.id, original.cluster.name());
        return Err(mistake(detail, "Pass that cluster's --context, or the same --ssh."));
    }
    let reversal = match &original.job {
        Job::Objects { .. } => {
            // A step that never wrote may since have been made by someone else, and is theirs.
            let edits = run.attempted.iter().rev().filter_map(|step| original.steps.get(*step)?.op.edit());
            let edits: Vec<_> = edits.map(edit::inverse).collect();
            Recipe {
                diff: edits.iter().flat_map(edit::diff).collect(),
                steps: edits
                    .into_iter()
                    .map(|edit| Step::new(format!("Put {} back", edit.object), Op::Edit(edit)))
                    .collect(),
                blast_radius: vec![format!("It takes back what {} did in run {}.", run.who, run.id)],
                undo: Undo::by("Undoing this run makes the change again."),
                ..original.clone()
            }
        }
        Job::Rebuild(rebuild) => etcd::rebuild::recipe::rollback(run, rebuild),
        Job::StaticPods { cluster_id, machines, .. } => etcd::static_pods::reversal(run, cluster_id, machines),
        Job::Targets { .. } => balancers::sync::reversal(run),
        Job::Traffic(job) => traffic::reversal(site, run, job).await?,
        _ => etcd::reversal(site, original).await?,
    };
    let title = format!("{}: {}", if run.is_done() { "Undo" } else { "Roll back" }, original.title);
    Ok(Recipe { title, undoes: Some(run.id.clone()), cluster: original.cluster.clone(), ..reversal })
}

/// A host that was lost during a run is fenced when the run is resumed or rolled back.
pub fn with_fenced(site: &Site, mut recipe: Recipe, fenced: &[String]) -> Result<Recipe, Failure> {
    match &mut recipe.job {
        Job::Rebuild(rebuild) => {
            etcd::rebuild::survey::check_fenced(site, fenced, &rebuild.absent, &rebuild.machines)?;
            rebuild.fenced.extend(fenced.iter().cloned());
        }
        _ if fenced.is_empty() => {}
        _ => return Err(mistake("only a restore or a recovery has hosts to fence", "Leave out --fenced.")),
    }
    Ok(recipe)
}
