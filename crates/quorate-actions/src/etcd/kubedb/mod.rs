//! Actions through KubeDB's operator. It cannot be stopped once asked, so everything is weighed before submitting.

pub mod backup;
pub mod checks;
mod recipe;
mod restore;
mod spec;

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use recipe::is_applied;
pub use recipe::{recipe, reversal};

use super::link::pod_of;
use super::{guards, handover};
use crate::admission;
use crate::run::{Halt, Run};
use crate::work::{Assessment, Work};
use quorate_backends::kubedb::{decode, request_ref};
use quorate_backends::kubernetes::{Api, WRITE_TIMEOUT, Write};
use quorate_core::analysis::requests::{self, Standing};
use quorate_core::model::{Failure, Guard, Host, Job, ObjectRef, Op, Outcome, Recipe, Shift, Time, invalid};

fn request_in(recipe: &Recipe) -> &Value {
    let found =
        recipe.steps.iter().find_map(|step| if let Op::Submit { request } = &step.op { Some(request) } else { None });
    found.unwrap_or(&Value::Null)
}

fn request_name(recipe: &Recipe) -> &str {
    request_in(recipe)["metadata"]["name"].as_str().unwrap_or_default()
}

fn is_in_place(request: &Value) -> bool {
    request["spec"]["verticalScaling"]["mode"] == "InPlace"
}

/// The database, the change to it, and where the request goes.
fn parts(recipe: &Recipe) -> Result<(&Host, Option<&Shift>, ObjectRef), Failure> {
    let Job::Request { host, change } = &recipe.job else {
        return Err(invalid("this run is not KubeDB's", "Report this as a bug."));
    };
    Ok((host, change.as_ref(), request_ref(host.namespace(), request_name(recipe))))
}

pub async fn assess(work: &mut Work<'_>, finished: &[bool], whole: bool) -> Result<Assessment, Failure> {
    let (env, api, request) = (work.env, work.env.api()?, request_in(work.recipe));
    let (host, change, place) = parts(work.recipe)?;
    // Following writes nothing, and must not be held up by the very disruption that the request causes.
    let submitted = api.object(&place).await?.map(|object| decode::request(&object));
    if finished.first() == Some(&true) || submitted.is_some() {
        let guard = match submitted.filter(|request| whole && request.is_over() && !request.has_succeeded()) {
            Some(request) => Guard::fail(
                "queue",
                format!("{} has ended as {}. Repeat the action to submit another.", request.key, request.phase),
            )
            .absolute(),
            None => Guard::pass("queue", "It is already submitted."),
        };
        return Ok(Assessment { in_effect: vec![true, false], guards: vec![guard], ..Assessment::default() });
    }
    let (database, link) = (super::read(env, host).await?, work.link().await?);
    let view = if request["spec"]["type"] == "Defragment" { link.with_quotas() } else { link }.look().await?;
    let mut found = Assessment { guards: vec![guards::identity(&view, None)], ..Assessment::default() };
    found.guards.extend(change.map(|change| checks::unchanged(&database, change)));
    found.guards.extend([checks::supported(api, request).await, checks::queue(api, host, &database).await]);
    match restore::is_rebuild(&request["spec"]["type"]) {
        true => found.guards.extend(restore::guards(request, &database, &view)),
        false => checks::of_members(api, &mut found, request, change, &database, &view).await,
    }
    if request["spec"]["type"] == "Defragment" {
        found.warnings.extend(guards::defragment_warning(&env.world(), &view.cluster));
    }
    let admission = admission::judge(env, api, vec![(Write::create(&place, request.clone()), Value::Null)]).await;
    found.guards.extend([admission.dry_run, admission.rbac]);
    Ok(Assessment { first: admission.first, ..found })
}

pub async fn perform(work: &mut Work<'_>, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let (api, (_, _, place)) = (work.env.api()?, parts(work.recipe)?);
    let Op::Submit { request } = op else {
        // To stop watching before the operator's own limit would report a failure that has not happened.
        let limit = decode::request(request_in(work.recipe)).step_seconds.map(Duration::from_secs_f64);
        run.step_timeout =
            run.step_timeout.max(limit.filter(|limit| *limit > restore::BASE_TIMEOUT).unwrap_or_default());
        return follow(work, api, &place, run).await.map_err(|Halt(outcome, why)| match outcome {
            Outcome::Failed if run.waited() <= run.step_timeout => {
                Halt(outcome, format!("{why} Repeat the action to submit another."))
            }
            _ => Halt(outcome, format!("{why} quorate only stopped watching: {place} continues.")),
        });
    };
    submit(api, &place, request, run).await
}

async fn submit(api: &Api, place: &ObjectRef, request: &Value, run: &mut Run) -> Result<String, Halt> {
    if api.object(place).await?.is_none() {
        let permit = run.permit(format!("create {place}"))?;
        let written = api.write(&permit, &Write::create(place, request.clone()), WRITE_TIMEOUT).await;
        // A write that failed late may still have landed.
        if let (Err(rejection), None) = (written, api.object(place).await?) {
            return Err(rejection.failure().into());
        }
    }
    Ok(format!("{place} exists"))
}

async fn follow(work: &Work<'_>, api: &Api, place: &ObjectRef, run: &mut Run) -> Result<String, Halt> {
    let mut told = BTreeSet::new();
    loop {
        let Some(object) = run.tolerate(api.object(place).await).await? else { continue };
        let request = decode::request(&object.ok_or_else(|| Halt::failed(format!("{place} was deleted.")))?);
        let report = requests::report(&work.env.world(), &request, Time::now());
        let done = request.conditions.iter().filter(|condition| condition.holds);
        let says = done.map(|it| format!("The operator says: {} {}", it.step, it.about.as_deref().unwrap_or_default()));
        for line in says.chain(report.lapses.iter().map(|text| format!("Warning: {text}"))) {
            if told.insert(line.clone()) {
                run.say(line.trim_end());
                run.progressed();
            }
        }
        match report.standing {
            Standing::Over if request.has_succeeded() => return Ok("the operator reports success".into()),
            Standing::Over => {
                let why = report.detail.trim_end_matches('.');
                return Err(Halt::failed(format!("The request ended as {}: {why}.", request.phase)));
            }
            Standing::Running => run.wait_quietly("the operator").await?,
            _ => run.wait(&format!("the operator ({})", report.standing.word())).await?,
        }
    }
}

/// Success is only the operator's word until etcd and the pods agree.
pub async fn verify(work: &mut Work<'_>, run: &mut Run) -> Result<String, Halt> {
    let (env, request, (host, change, place)) = (work.env, request_in(work.recipe), parts(work.recipe)?);
    if restore::is_rebuild(&request["spec"]["type"]) {
        return restore::verify(env, host, run).await;
    }
    let (link, submitted) = (work.link().await?, env.api()?.object(&place).await?.unwrap_or_default());
    loop {
        let view = handover::await_quorum(link, run).await?;
        let pods = || view.pods.iter();
        let is_older = |pod: &Value| {
            pod["metadata"]["creationTimestamp"].as_str() < submitted["metadata"]["creationTimestamp"].as_str()
        };
        let amiss = match (request["spec"]["type"].as_str(), change) {
            (Some("Restart"), _) => {
                pods().find(|(_, pod)| is_older(pod)).map(|(pod, _)| format!("{} was not restarted", pod.name))
            }
            (Some("MoveLeader"), _) => {
                let wanted = request["spec"]["moveLeader"]["newLeader"].as_str();
                let leader = view.cluster.leader().and_then(pod_of);
                wanted.filter(|_| leader != wanted).map(|pod| format!("{pod} does not lead"))
            }
            (_, Some(change)) if !is_applied(&view, &change.after) => {
                Some("the members do not all have the new size".into())
            }
            _ => None,
        };
        let touched_members = !["MoveLeader", "Compact"].iter().any(|kind| request["spec"]["type"] == *kind);
        let unwell = view.voters().find(|member| touched_members && !member.is_well() && !run.overrides("members"));
        let amiss = amiss.or(unwell.map(|member| format!("{} is {}", member.name, member.state_word())));
        match amiss {
            None => {
                let lapses = requests::report(&env.world(), &decode::request(&submitted), Time::now()).lapses;
                let warnings: String = lapses.iter().map(|text| format!(" But {text}.")).collect();
                return Ok(handover::read_back(&view) + &warnings);
            }
            Some(what) if run.waited() > crate::run::SETTLE_TIMEOUT => {
                return Err(Halt::failed(format!("The operator reports success, but {what}.")));
            }
            Some(_) => run.wait("etcd to show what the operator reports").await?,
        }
    }
}
