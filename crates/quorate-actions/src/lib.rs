//! Actions. A request becomes a recipe, fresh evidence makes that a plan, and the runner takes it through the gate.

mod admission;
mod balancers;
mod dispatch;
mod edit;
mod etcd;
mod finding_fix;
mod fixes;
mod hosts;
mod lease_runs;
mod lock;
mod marks;
mod owners;
pub mod request;
mod run;
mod runner;
pub mod traffic;
mod undo;
mod work;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;

pub use etcd::rebuild::rehearsal::{Rehearsal, kept as last_rehearsal};
use finding_fix::Chosen;
pub use request::Request;
use request::{ApiServiceAction, CertsAction, CsrAction, EtcdAction, LbAction, WithOptions};
pub use run::Controls;
pub use runner::start;
use work::Work;

use crate::traffic::Routes;
use quorate_backends::etcd::Credentials;
use quorate_backends::gate::Gate;
use quorate_backends::host::Host;
use quorate_backends::kubernetes::Api;
use quorate_backends::traffic::Edges;
use quorate_backends::yandex;
use quorate_core::analysis::network::Network;
use quorate_core::analysis::selector::Selector;
use quorate_core::model::text::names;
use quorate_core::model::{
    Failure, Finding, Freshness, Job, Locking, Plan, Recipe, RunRecord, Syntax, Term, Time, World, invalid,
};

/// Requests that one action has in flight.
const MAX_CONCURRENT: usize = 8;

/// Everything that an action may use.
#[derive(Clone)]
pub struct Env {
    pub api: Result<Api, Failure>,
    /// For the control plane's etcd.
    pub etcd: Result<Credentials, Failure>,
    pub hosts: Vec<Host>,
    pub cloud: Result<yandex::Client, Failure>,
    pub routes: Arc<Routes>,
    pub gate: Gate,
    /// What the watches show at this moment.
    pub watched: Arc<dyn Fn() -> (World, Arc<Network>) + Send + Sync>,
    pub findings: Arc<dyn Fn() -> Vec<Finding> + Send + Sync>,
}

impl Env {
    fn api(&self) -> Result<&Api, Failure> {
        let api = self.api.as_ref().map_err(Failure::clone)?;
        // A server that has never answered is not waited for a second time.
        match self.world().api.freshness(Time::now()) {
            Freshness::Failed(failure) => Err(failure),
            _ => Ok(api),
        }
    }

    fn edges(&self) -> Edges {
        Edges { api: self.api.clone(), cloud: self.cloud.clone(), writable: self.gate.read_only.is_none() }
    }

    fn world(&self) -> World {
        (self.watched)().0
    }

    fn api_answers(&self) -> bool {
        self.api.is_ok() && self.world().api.freshness(Time::now()).is_current()
    }

    /// How long a question that passes admission may take. A dead webhook would hold it for up to 30 s.
    fn patience(&self) -> Duration {
        Duration::from_secs(3) + 2 * self.world().api.probe.value.unwrap_or_default()
    }
}

fn no_such(kind: &str, name: &str, known: &[&String]) -> Failure {
    let next_step =
        if known.is_empty() { "This cluster has none." } else { &format!("This cluster has {}.", names(known, 12)) };
    invalid(format!("there is no {kind} {name}"), next_step)
}

/// Whether a `LabelSelector` matches a map of labels.
pub fn selects(selector: &Value, labels: &Value) -> bool {
    let term = Term { pointer: String::new(), syntax: Syntax::LabelSelector, raw: selector.clone() };
    Selector::of_terms(&[term]).is_ok_and(|selector| selector.matches(|key| labels[key].as_str()))
}

/// A plan with no steps means that the cluster is already as asked.
pub fn plan<'a>(env: &'a Env, request: &'a Request) -> BoxFuture<'a, Result<Plan, Failure>> {
    // Without the box, every crate that awaits it would compile all the actions again.
    let may_bypass = request.how().bypass_dead_webhooks || matches!(request, Request::Fix(_));
    Box::pin(make_plan(env, request, may_bypass))
}

/// As with `--bypass-dead-webhooks`.
pub fn plan_around_webhooks<'a>(env: &'a Env, request: &'a Request) -> BoxFuture<'a, Result<Plan, Failure>> {
    Box::pin(make_plan(env, request, true))
}

/// It fails only if it cannot begin. The scratch etcd and its folder are gone however it ends.
pub fn rehearse<'a>(
    env: &'a Env,
    file: &'a Path,
    tools: Option<&'a Path>,
) -> BoxFuture<'a, Result<Rehearsal, Failure>> {
    Box::pin(etcd::rebuild::rehearsal::run(env, file, tools))
}

async fn recipe(env: &Env, request: &Request) -> Result<Recipe, Failure> {
    Ok(match request {
        Request::Etcd(with) => etcd::recipe(env, &with.action).await?,
        Request::Restart(asked) => hosts::restart(env, &asked.program, &asked.host).await?,
        Request::Certs(WithOptions { action: CertsAction::Renew { hosts }, .. }) => hosts::renewal(env, hosts).await?,
        Request::Node(with) => fixes::nodes::recipe(env, &with.action).await?,
        Request::Bgp(with) => fixes::peers::recipe(env, &with.action).await?,
        Request::Webhook(with) => fixes::webhooks::recipe(env, &with.action).await?,
        Request::Autoscaler(with) => fixes::autoscaler::recipe(env, &with.action).await?,
        Request::Rollback(asked) => fixes::rollback::recipe(env, asked).await?,
        Request::Undelete(asked) => fixes::undelete::recipe(env, asked).await?,
        Request::Throttle(asked) => fixes::throttle::recipe(env, &asked.user).await?,
        Request::Unthrottle(asked) => fixes::throttle::removal(env, &asked.user).await?,
        Request::Policy(with) => fixes::policies::recipe(env, &with.action).await?,
        Request::Apiservice(WithOptions { action: ApiServiceAction::Remove { name }, .. }) => {
            fixes::api_services::recipe(env, name).await?
        }
        Request::Csr(WithOptions { action: CsrAction::Approve { names }, .. }) => {
            fixes::certificates::recipe(env, names).await?
        }
        Request::Lb(with) => match &with.action {
            LbAction::Exclude(nodes) => fixes::exclusion::recipe(env, nodes, true).await?,
            LbAction::Include(nodes) => fixes::exclusion::recipe(env, nodes, false).await?,
            LbAction::Sync { group, add_only } => balancers::sync::recipe(env, group.as_deref(), *add_only).await?,
        },
        Request::Traffic(with) => traffic::recipe(env, &with.action).await?,
        Request::Fix(_) | Request::Undo(_) | Request::Resume(_) => {
            return Err(invalid("this action cannot be part of another", "Run it by itself."));
        }
    })
}

async fn make_plan(env: &Env, request: &Request, may_bypass: bool) -> Result<Plan, Failure> {
    let recipe = match request {
        Request::Fix(asked) => match finding_fix::choose(env, asked, request.how())? {
            Chosen::One(request) => return plan_around_webhooks(env, &request).await,
            Chosen::Several { title, parts } => finding_fix::joined(env, title, &parts).await?,
        },
        Request::Undo(of) => {
            let mut found = undo::to_undo(env, of.run.as_deref()).await?;
            let plan = judge(env, undo::recipe(env, &mut found.run, &of.fenced.fenced).await?, None, may_bypass).await;
            return Ok(found.add_to(plan));
        }
        Request::Resume(of) => {
            let mut found = undo::to_resume(env, of.run.as_deref()).await?;
            let recipe = undo::with_fenced(env, found.run.recipe.clone(), &of.fenced.fenced)?;
            let plan = judge(env, recipe, Some(&found.run), false).await;
            if found.run.ended.is_none() {
                // A restore counts the steps of a fenced host as in effect, though nobody took them.
                let effects_count = !matches!(plan.recipe.job, Job::Rebuild(_));
                let is_taken = |i: &usize| plan.finished[*i] || (effects_count && plan.in_effect[*i]);
                found.run.attempted.extend((0..plan.finished.len()).filter(is_taken));
            }
            return Ok(found.add_to(plan));
        }
        _ => recipe(env, request).await?,
    };
    let mut plan = judge(env, recipe, None, may_bypass).await;
    plan.warnings.extend(finding_fix::precaution(env, request));
    // The recipe holds only the edits that came of these flags, so an offer made from it would lose them.
    if let Request::Etcd(WithOptions { action: EtcdAction::Restore(asked), .. }) = request
        && let Some(offer) =
            plan.first.as_mut().filter(|it| it.arguments.starts_with(&["etcd".into(), "restore".into()]))
    {
        offer.arguments.extend(asked.bypass.iter().map(|webhook| format!("--bypass={webhook}")));
        offer.arguments.extend(asked.no_bypass.then(|| "--no-bypass".into()));
    }
    Ok(plan)
}

async fn judge(env: &Env, mut recipe: Recipe, resumed: Option<&RunRecord>, may_bypass: bool) -> Plan {
    let mut finished: Vec<_> =
        (0..recipe.steps.len()).map(|i| resumed.is_some_and(|run| run.finished.contains(&i))).collect();
    let resumes = resumed.map(|run| run.id.clone());
    let mut work = Work::new(env, &recipe);
    if resumed.is_some() {
        finished = work.confirm_finished(&finished).await;
    }
    let (mut found, (lock, lock_guard)) = match recipe.steps.is_empty() {
        true => (Default::default(), (Locking::Local("there is nothing to do".into()), None)),
        false => tokio::join!(work.assess(&finished, true), lock::preview(env, &recipe, resumes.as_deref())),
    };
    if let Some(bypass) = found.first.as_ref().filter(|_| may_bypass)
        && let Some(whole) = fixes::temporary_bypass::around(env, &recipe, bypass).await
    {
        (finished, recipe) = (vec![false; whole.steps.len()], whole);
        found = Work::new(env, &recipe).assess(&finished, true).await;
    }
    if !recipe.steps.is_empty() {
        let is_held_on_a_host = found.guards.iter().any(|guard| guard.name == "lock");
        found.guards.extend(lock_guard.filter(|_| !is_held_on_a_host));
        for guard in env.gate.guards() {
            match guard.name == "journal" && !guard.passes() && recipe.job.is_retreat() {
                true => found.warnings.push(guard.detail),
                false => found.guards.push(guard),
            }
        }
    }
    let world = env.world();
    let is_other = |run: &&RunRecord| Some(&run.id) != resumes.as_ref() && Some(&run.id) != recipe.undoes.as_ref();
    let left_open =
        world.runs().filter(|run| run.is_unfinished() && lock::conflict(&run.recipe.job, &recipe.job)).filter(is_other);
    for RunRecord { id, recipe: Recipe { title, .. }, .. } in left_open {
        let warning = format!("The run {id} did not finish: {title}. `resume` continues it, and `undo` rolls it back.");
        found.warnings.push(warning);
    }
    if let Some(run) = &resumes
        && found.guards.iter().any(|guard| guard.name == "unchanged" && !guard.passes())
    {
        found.warnings.push(format!("If someone has resolved it, `quorate journal {run} --dismiss` closes it."));
    }
    found.in_effect.resize(recipe.steps.len(), false);
    let work::Assessment { guards, warnings, first, in_effect, .. } = found;
    Plan { recipe, guards, warnings, first, lock, resumes, adopted: None, finished, in_effect }
}
