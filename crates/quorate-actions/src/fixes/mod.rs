//! Actions that are only edits of Kubernetes objects: the fixes that a lost label and its aftermath need.

pub mod autoscaler;
pub mod exclusion;
pub mod nodes;
pub mod peers;
mod routes;
pub mod webhooks;

use futures::{StreamExt, TryStreamExt};
use quorate_backends::kubernetes::Api;
use quorate_core::model::text::count;
use quorate_core::model::{Failure, Job, ObjectEdit, Op, Recipe, Step, Time, Undo};

use super::edit::{self, Draft, State};
use super::run::{Halt, Run};
use super::work::{Assessment, Work};
use super::{Env, MAX_CONCURRENT, admission, balancers};

/// The objects that a preview tries. Each of the rest is tried before its own step.
const PREVIEWED: usize = 24;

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
        self.blast_radius.extend(self.drafts.iter().filter_map(Draft::owner_warning).take(3));
        let step =
            |draft: &Draft| Step::new(format!("{} {}", self.verb, draft.edit.object), Op::Edit(draft.edit.clone()));
        Recipe {
            title: self.title,
            target,
            confirm,
            cluster: env.world().cluster_id(),
            job: Job::Objects { scope: self.scope.into() },
            steps: self.drafts.iter().map(step).collect(),
            diff: self.drafts.iter().flat_map(|draft| edit::diff(&draft.edit)).collect(),
            blast_radius: self.blast_radius,
            undo: Undo::by("`undo` puts each field back exactly, unless it has changed since."),
            undoes: None,
        }
    }
}

fn edits(recipe: &Recipe) -> impl Iterator<Item = (usize, &ObjectEdit)> {
    recipe.steps.iter().enumerate().filter_map(|(i, step)| Some((i, step.op.edit()?)))
}

async fn states(api: &Api, edits: &[&ObjectEdit]) -> Result<Vec<State>, Failure> {
    let reads: Vec<_> = edits.iter().map(|edit| edit::look(api, edit)).collect();
    futures::stream::iter(reads).buffered(MAX_CONCURRENT).try_collect().await
}

pub async fn assess(work: &Work<'_>, finished: &[bool], whole: bool) -> Result<Assessment, Failure> {
    let (env, api) = (work.env, work.env.api()?);
    let (steps, due): (Vec<_>, Vec<_>) =
        edits(work.recipe).filter(|(i, _)| !finished[*i]).take(if whole { usize::MAX } else { 1 }).unzip();
    let states = states(api, &due).await?;
    let mut in_effect = finished.to_vec();
    let mut writes = Vec::new();
    for ((i, edit), state) in steps.into_iter().zip(due).zip(&states) {
        match state {
            State::InEffect => in_effect[i] = true,
            State::Pending(present) if writes.len() < PREVIEWED => {
                writes.push((edit::write(edit, present), present["metadata"]["labels"].clone()));
            }
            _ => {}
        }
    }
    let (all, mut warnings) = (edits(work.recipe).map(|(_, edit)| edit).collect::<Vec<_>>(), Vec::new());
    let (admission, targets) =
        tokio::join!(admission::judge(env, api, writes), balancers::exclusion::assess(env, &all, &mut warnings));
    let (world, network) = (env.watched)();
    let routes = routes::guard(&world, &network, &all, Time::now()).into_iter().chain(targets);
    let guards =
        [edit::unchanged(&states)].into_iter().chain(routes).chain([admission.dry_run, admission.rbac]).collect();
    Ok(Assessment { in_effect, guards, warnings, first: admission.first, ..Assessment::default() })
}

pub async fn perform(work: &Work<'_>, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let (api, Op::Edit(edit)) = (work.env.api()?, op) else { return Err(Halt::failed("This step is not an edit.")) };
    let wrote = edit::apply(api, edit, run).await?;
    autoscaler::await_stop(api, edit, run).await?;
    Ok(format!("{} {}", edit.object, if wrote { "reads back as planned" } else { "needed no change" }))
}

pub async fn verify(work: &Work<'_>, run: &mut Run) -> Result<String, Halt> {
    let all: Vec<_> = edits(work.recipe).map(|(_, edit)| edit).collect();
    let states = states(work.env.api()?, &all).await?;
    if let Some((edit, _)) = all.iter().zip(&states).find(|(_, state)| !matches!(state, State::InEffect)) {
        return Err(Halt::failed(format!("{} has been changed again since its step.", edit.object)));
    }
    let targets = balancers::exclusion::await_controller(work.env, &all, run).await;
    Ok(format!("Read back as planned: {}.{targets}", count(all.len(), "object")))
}
