//! Actions that only write Kubernetes objects, one in each step.

pub mod api_services;
pub mod autoscaler;
pub mod certificates;
pub mod exclusion;
pub mod nodes;
pub mod peers;
pub mod policies;
pub mod rollback;
mod routes;
pub mod saved;
pub mod steps;
pub mod temporary_bypass;
pub mod throttle;
pub mod undelete;
mod webhook_probe;
pub mod webhooks;

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use quorate_core::model::text::count;
use quorate_core::model::{Failure, Guard, Job, ObjectEdit, ObjectRef, Op, Recipe, Step, Time, Undo, Verdict};

use super::edit::{self, Draft};
use super::run::{Halt, Run};
use super::work::{Assessment, Work};
use super::{Env, MAX_CONCURRENT, admission, balancers, owners};
use steps::Due;

/// The objects that a preview tries. Each of the rest is tried before its own step.
const PREVIEWED: usize = 24;
const MAX_OWNER_WARNINGS: usize = 3;
const UNDO_EDITS: &str = "`undo` puts each field back exactly, unless it has changed since.";

pub struct Fix {
    pub title: String,
    /// Runs of one scope exclude each other.
    pub scope: &'static str,
    /// Goes before each object's name, as a step's title.
    pub verb: &'static str,
    pub drafts: Vec<Draft>,
    pub blast_radius: Vec<String>,
}

impl Fix {
    pub fn recipe(mut self, env: &Env) -> Recipe {
        let objects: Vec<_> = self.drafts.iter().map(|draft| &draft.edit.object).collect();
        let mut names: Vec<_> = objects.iter().map(|object| object.name.as_str()).collect();
        names.dedup();
        let confirm = match objects.first() {
            Some(first) if names.len() > 3 => format!("{}-{}", names.len(), first.plural),
            _ => names.join(","),
        };
        let target = objects.first().map(ToString::to_string).unwrap_or_default();
        self.drafts.retain(Draft::changes_anything);
        let step =
            |draft: &Draft| Step::new(format!("{} {}", self.verb, draft.edit.object), Op::Edit(draft.edit.clone()));
        Recipe {
            target,
            confirm,
            steps: self.drafts.iter().map(step).collect(),
            diff: self.drafts.iter().flat_map(|draft| edit::diff(&draft.edit)).collect(),
            blast_radius: self.blast_radius,
            ..empty_recipe(env, self.scope, self.title, &ObjectRef::default())
        }
    }
}

/// It has no steps yet. Runs of one scope exclude each other.
fn empty_recipe(env: &Env, scope: &str, title: String, target: &ObjectRef) -> Recipe {
    Recipe {
        title,
        target: target.to_string(),
        confirm: target.name.clone(),
        cluster: env.world().cluster_id(),
        job: Job::Objects { scope: scope.into() },
        steps: Vec::new(),
        diff: Vec::new(),
        blast_radius: Vec::new(),
        losses: Vec::new(),
        undo: Undo::by(UNDO_EDITS),
        undoes: None,
    }
}

fn edits(recipe: &Recipe) -> Vec<&ObjectEdit> {
    recipe.steps.iter().filter_map(|step| step.op.edit()).collect()
}

async fn all_due(work: &Work<'_>, steps: &[usize]) -> Result<Vec<Due>, Failure> {
    let reads: Vec<_> = steps.iter().map(|i| steps::due(work, &work.recipe.steps[*i].op)).collect();
    futures::stream::iter(reads).buffered(MAX_CONCURRENT).try_collect().await
}

pub async fn assess(work: &Work<'_>, finished: &[bool], whole: bool) -> Result<Assessment, Failure> {
    let (env, api) = (work.env, work.env.api()?);
    let left: Vec<_> = (0..finished.len()).filter(|i| !finished[*i]).take(if whole { usize::MAX } else { 1 }).collect();
    let (mut in_effect, mut guards, mut writes, mut warnings) =
        (finished.to_vec(), vec![edit::unchanged([])], Vec::new(), Vec::new());
    // What goes into a Namespace or a CRD can be neither judged nor tried before that is there.
    let mut lacks_holder = false;
    // Nor can a write be tried while the webhook that holds it up is not yet bypassed.
    let (bypasses, mut awaits_bypass, mut untried) = (temporary_bypass::pairs(work.recipe), false, Vec::new());
    for (i, due) in left.iter().zip(all_due(work, &left).await?) {
        let op = &work.recipe.steps[*i].op;
        let object = steps::object_of(op)?;
        let is_holder =
            matches!(op, Op::Create { .. }) && undelete::holds_others(object) && !matches!(due, Due::Nothing);
        match due {
            _ if lacks_holder => {}
            // Its object may be one that an earlier step has yet to create.
            Due::Nothing => in_effect[*i] = !matches!(op, Op::SetOwners { .. }) || writes.len() + untried.len() == 0,
            Due::Wait(what) => warnings.push(format!("It first waits for {what}.")),
            Due::Blocked(guard) => guards = vec![guard],
            Due::Write(write, present) => {
                let is_managed = object.kind != "Pod" && warnings.len() < MAX_OWNER_WARNINGS;
                warnings.extend(owners::warning(object, &present).filter(|_| is_managed));
                let is_bypass = bypasses.iter().any(|(bypass, _)| bypass == i);
                let list = if awaits_bypass && !is_bypass { &mut untried } else { &mut writes };
                list.extend((list.len() < PREVIEWED).then(|| (*write, present["metadata"]["labels"].clone())));
                awaits_bypass |= is_bypass;
            }
        }
        lacks_holder |= is_holder;
    }
    if whole {
        temporary_bypass::correct(work.recipe, &mut in_effect);
    }
    let all = edits(work.recipe);
    let (mut admission, denied, targets) = tokio::join!(
        admission::judge(env, api, writes),
        admission::review(env, api, &untried),
        balancers::exclusion::assess(env, &all, &mut warnings)
    );
    if !untried.is_empty() && admission.dry_run.passes() {
        admission.dry_run =
            Guard::pass("dry-run", "The bypass would be accepted. Each later write is tried before its step.");
        admission.rbac = denied.filter(|guard| guard.verdict == Verdict::Fail).unwrap_or(admission.rbac);
    }
    let (world, network) = (env.watched)();
    guards.extend(routes::guard(&world, &network, &all, Time::now()).into_iter().chain(targets));
    if whole {
        guards.extend(webhooks::guard(env, work.recipe).await?);
    }
    guards.extend([admission.dry_run, admission.rbac]);
    Ok(Assessment { in_effect, guards, warnings, first: admission.first, ..Assessment::default() })
}

pub async fn perform(work: &Work<'_>, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let (api, object) = (work.env.api()?, steps::object_of(op)?);
    let wrote = match op {
        Op::AwaitWebhooks { webhooks, .. } => return temporary_bypass::wait(work, object, webhooks, run).await,
        Op::Edit(edit) => {
            let wrote = edit::apply(api, edit, run).await?;
            autoscaler::await_stop(api, edit, run).await.map(|()| wrote)?
        }
        _ => steps::take(work, op, run).await?,
    };
    let result = match op {
        Op::Delete { .. } if wrote => "is deleted",
        _ if wrote => "reads back as planned",
        Op::Create { .. } => "exists, and was left as it is",
        _ => "needed no change",
    };
    Ok(format!("{object} {result}"))
}

pub async fn verify(work: &Work<'_>, run: &mut Run) -> Result<String, Halt> {
    let bypasses = temporary_bypass::pairs(work.recipe);
    let lasting: Vec<_> = (0..work.recipe.steps.len()).filter(|i| bypasses.iter().all(|it| it.0 != *i)).collect();
    let mut objects = BTreeSet::new();
    for (i, due) in lasting.iter().zip(all_due(work, &lasting).await?) {
        let object = steps::object_of(&work.recipe.steps[*i].op)?;
        if !matches!(due, Due::Nothing) {
            return Err(Halt::failed(format!("{object} has been changed again since its step.")));
        }
        objects.insert(object.to_string());
    }
    let targets = balancers::exclusion::await_controller(work.env, &edits(work.recipe), run).await;
    let rest = temporary_bypass::outcome(work).await + &undelete::what_is_left(work.recipe);
    Ok(format!("Read back as planned: {}.{targets}{rest}", count(objects.len(), "object")))
}
