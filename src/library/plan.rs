//! A guarded action.

use std::time::Duration;

use quorate_actions::Request;
use quorate_backends::gate::Consent;
use quorate_core::model::text::clean;
use quorate_core::model::{self, Failure, Job, Outcome, Overrides, blocking, invalid};
use quorate_engine::{Engine, EngineCommand};

use super::Error;
use crate::setup::{Sources, Worker, engine_stopped};

/// What an action would do, and what its guards say. It stays bound to the cluster on which it was made.
///
/// Its fields are a description: changing them changes nothing that [`Plan::run`] does.
#[non_exhaustive]
pub struct Plan {
    /// What it does, in a line.
    pub title: String,
    /// The context and the server.
    pub cluster: String,
    /// The titles of its steps. There are none if it is already so.
    pub steps: Vec<String>,
    /// What a person would be told before confirming.
    pub warnings: Vec<String>,
    /// Every guard that was asked.
    pub guards: Vec<Guard>,
    /// What a person would type to confirm it.
    pub confirmation: String,
    prepared: Prepared,
}

struct Prepared {
    plan: model::Plan,
    overrides: Overrides,
    step_timeout: Duration,
    engine: Engine,
    /// It owns the ssh connections.
    _sources: Sources,
    worker: Worker,
}

/// A condition for running.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Guard {
    /// As `--override` takes it.
    pub name: String,
    /// It failed or could not be judged, and is not overridden.
    pub blocks: bool,
    /// What it saw.
    pub detail: String,
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ending {
    /// Anything but `Done` needs attention.
    pub outcome: Outcome,
    /// In a sentence.
    pub detail: String,
    /// Its ID in the journal, for `["resume", ID]` and `["undo", ID]`. There is none if nothing had to be done.
    pub run: Option<String>,
}

impl Plan {
    pub(super) fn make(sources: Sources, words: &[String]) -> Result<Self, Failure> {
        let wrong = |why| invalid(why, "Fix the arguments.");
        let request = Request::parse(words).map_err(wrong)?;
        let (how, worker) = (request.how(), Worker::new()?);
        if how.dry_run || how.confirm.is_some() {
            return Err(wrong("a plan takes neither --dry-run nor --confirm".into()));
        }
        let overrides = how.overrides().map_err(|why| wrong(why.into()))?;
        let (engine, plan) = worker.wait(async || {
            let (engine, _) = sources.settle(sources.for_request(&request).await?, drop).await?;
            let plan = engine.remote.plan(&request).await?;
            Ok::<_, Failure>((engine, plan))
        })??;
        let in_the_way = blocking(&plan.guards, &overrides);
        let guards = plan.guards.iter().map(|guard| Guard {
            name: guard.name.into(),
            blocks: in_the_way.contains(&guard),
            detail: clean(&guard.detail),
        });
        let step_timeout = Duration::from_secs(how.step_timeout);
        Ok(Self {
            title: clean(&plan.recipe.title),
            cluster: clean(&plan.recipe.cluster.name()),
            steps: plan.recipe.steps.iter().map(|step| clean(&step.title)).collect(),
            warnings: plan.warnings.iter().map(|warning| clean(warning)).collect(),
            guards: guards.collect(),
            confirmation: plan.recipe.confirm.clone(),
            prepared: Prepared { plan, overrides, step_timeout, engine, _sources: sources, worker },
        })
    }

    /// Runs it to its end, asking the guards again before each step.
    ///
    /// It is refused, with nothing changed, if `confirmation` is not the plan's, a guard blocks, the cluster is
    /// read-only or a step would wait for a person. Pass the name that the caller expects, not the plan's own field,
    /// and a plan for something else cannot run.
    pub fn run(self, confirmation: &str) -> Result<Ending, Error> {
        let Prepared { plan, overrides, step_timeout, engine, _sources, worker } = self.prepared;
        if plan.recipe.steps.is_empty() {
            return Ok(Ending { outcome: Outcome::Done, detail: "no change is needed".into(), run: None });
        } else if plan.recipe.job.traffic().is_some_and(|traffic| traffic.needs_a_person()) {
            return Err(Error::of(invalid("a person has to answer each step", "Run it on the command line.")));
        }
        let running = async || {
            if matches!(plan.recipe.job, Job::Request { .. }) {
                engine.remote.send_command(EngineCommand::KubeDb).await;
            }
            let consent = Consent { typed: confirmation.into(), overrides };
            let mut controls = engine.remote.start(plan, &consent, step_timeout)?;
            let ended = controls.progress.wait_for(|now| now.ending.is_some()).await.map(|now| now.clone()).ok();
            let (run, ending) = ended.and_then(|now| Some((now.run, now.ending?))).ok_or_else(engine_stopped)?;
            Ok(Ending { outcome: ending.outcome, detail: ending.detail, run: Some(run) })
        };
        worker.wait(running).flatten().map_err(Error::of)
    }
}
