//! Actions through KubeDB's operator. It cannot be stopped once asked, so everything is weighed before submitting.

mod recipe;

use std::collections::BTreeSet;

use serde_json::Value;

use recipe::{CONTAINER, replicas, size};
pub use recipe::{recipe, reversal};

use super::link::{Sight, pod_of};
use super::{capacity, guards, handover, upkeep};
use crate::analysis::requests::{self, Standing};
use crate::backend::json::items;
use crate::backend::kubedb::{decode, definition_ref, request_ref};
use crate::backend::kubernetes::{Api, WRITE_WITHIN, Write};
use crate::model::text::names;
use crate::model::{Failure, Guard, Host, Job, ObjectRef, Op, Outcome, Recipe, Shift, Time, resources};
use crate::ops::runner::{Halt, Run};
use crate::ops::work::{Assessment, Work};
use crate::ops::{admission, mistake};

fn request_in(recipe: &Recipe) -> &Value {
    let found =
        recipe.steps.iter().find_map(|step| if let Op::Submit { request } = &step.op { Some(request) } else { None });
    found.unwrap_or(&Value::Null)
}

fn is_in_place(request: &Value) -> bool {
    request["spec"]["verticalScaling"]["mode"] == "InPlace"
}

/// The database, the change to it, and where the request goes.
fn parts(recipe: &Recipe) -> Result<(&Host, Option<&Shift>, ObjectRef), Failure> {
    let Job::Request { host, change } = &recipe.job else {
        return Err(mistake("this run is not KubeDB's", "Report this as a bug."));
    };
    Ok((
        host,
        change.as_ref(),
        request_ref(host.namespace(), request_in(recipe)["metadata"]["name"].as_str().unwrap_or_default()),
    ))
}

pub async fn assess(work: &mut Work<'_>, finished: &[bool]) -> Result<Assessment, Failure> {
    let (site, api, request) = (work.site, work.site.api()?, request_in(work.recipe));
    let (host, change, place) = parts(work.recipe)?;
    // Following writes nothing, and must not be held up by the very disruption that the request causes.
    if finished.first() == Some(&true) || api.object(&place).await?.is_some() {
        return Ok(Assessment {
            in_effect: vec![true, false],
            guards: vec![Guard::pass("queue", "It is already submitted.")],
            ..Assessment::default()
        });
    }
    let (database, sight) = (super::read(site, host).await?, work.link().await?.look().await?);
    let mut found = Assessment { guards: vec![guards::identity(&sight, None)], ..Assessment::default() };
    found.guards.extend(change.map(|change| unchanged(&database, change)));
    found.guards.extend([supported(api, request).await, queue(api, host, &database).await]);
    of_members(api, &mut found, request, change, &database, &sight).await;
    let admission = admission::judge(site, api, vec![(Write::create(&place, request.clone()), Value::Null)]).await;
    found.guards.extend([admission.dry_run, admission.rbac]);
    Ok(Assessment { first: admission.first, ..found })
}

async fn of_members(
    api: &Api,
    found: &mut Assessment,
    request: &Value,
    change: Option<&Shift>,
    database: &Value,
    sight: &Sight,
) {
    let kind = request["spec"]["type"].as_str().unwrap_or_default();
    if kind == "MoveLeader" {
        let to = request["spec"]["moveLeader"]["newLeader"].as_str().and_then(|pod| sight.member(pod));
        return found.guards.extend([guards::held(sight), upkeep::successor(to)]);
    }
    found.guards.push(guards::corrupt(&sight.cluster));
    let vertical = change.filter(|_| kind == "VerticalScaling");
    let pods: Vec<_> = sight.pods.iter().map(|(_, object)| object).collect();
    let evicts = kind == "Restart" || (vertical.is_some() && !is_in_place(request));
    let restarts =
        evicts || vertical.is_some_and(|shift| pods.iter().any(|pod| capacity::resize_restarts(pod, CONTAINER, shift)));
    // The operator keeps its own order, so any healthy member may be the first.
    found.guards.push(match change.and_then(|change| change.after.as_u64()) {
        Some(stay) if (stay as usize) < sight.pods.len() => {
            let leaving: Vec<_> =
                sight.pods[stay as usize..].iter().rev().filter_map(|(pod, _)| sight.member(&pod.name)).collect();
            guards::after_removal(sight, &leaving)
        }
        _ if restarts || kind == "Defragment" => guards::without(sight, None),
        _ => guards::held(sight),
    });
    found.guards.extend((kind != "Compact").then(|| guards::members(sight, None)));
    found.warnings.extend(guards::defragment_warning(&sight.cluster).filter(|_| kind == "Defragment"));
    if let Some(Shift { before, after }) = change.filter(|change| change.after.as_u64().is_some_and(|n| n < 3)) {
        let detail = format!("With {after} members instead of {before}, the loss of one is an outage.");
        found.guards.extend((before.as_u64() >= Some(3)).then(|| Guard::fail("redundancy", detail)));
    }
    if evicts || vertical.is_some() {
        found.guards.push(match database["spec"]["storageType"] == "Ephemeral" {
            true => Guard::fail("storage", "Its storage is Ephemeral. A member that is restarted comes back empty."),
            false => Guard::pass("storage", "Its storage is Durable."),
        });
    }
    if let Some(shift) = vertical {
        let (qos, warnings) =
            capacity::qos(pods.first().map_or(&Value::Null, |pod| &pod["spec"]), CONTAINER, &shift.after, !evicts);
        found.guards.extend([capacity::fit(api, &pods, CONTAINER, &shift.after).await, qos]);
        found.warnings.extend(warnings);
        if !evicts {
            found.guards.push(capacity::resize_support(api).await);
            let exposed = !guards::without(sight, None).passes();
            found.warnings.extend(exposed.then(|| {
                "If a resize is Infeasible the operator restarts that pod, which now would be an outage.".into()
            }));
        }
    }
    if let Some(pod) = sight.pods.iter().find(|(pod, _)| pod.ready).filter(|_| evicts) {
        found.guards.push(capacity::budget(api, pod).await);
    }
}

fn unchanged(database: &Value, change: &Shift) -> Guard {
    let same = if change.before.is_u64() {
        replicas(database) == change.before
    } else {
        resources::same(size(database), &change.before)
    };
    match same {
        true => Guard::pass("unchanged", "Its size is still what the diff starts from."),
        false => Guard::fail("unchanged", "Its size has been changed since the plan was made."),
    }
    .absolute()
}

async fn supported(api: &Api, request: &Value) -> Guard {
    let definition = match api.object(&definition_ref()).await {
        Ok(Some(definition)) => definition,
        Ok(None) => return Guard::fail("supported", "KubeDB's EtcdOpsRequest kind is not installed."),
        Err(failure) => return Guard::unread("supported", &failure),
    };
    let kind = request["spec"]["type"].as_str().unwrap_or_default();
    let modes = &decode::spec_schema(&definition)["verticalScaling"]["properties"]["mode"];
    match decode::request_types(&definition) {
        Some(types) if !types.iter().any(|known| known == kind) => {
            let direct = if matches!(kind, "MoveLeader" | "Defragment" | "Compact") {
                " --direct does it without the operator."
            } else {
                ""
            };
            Guard::fail("supported", format!("The installed CRD has no {kind}, only {}.{direct}", names(&types, 14)))
        }
        // An unknown field is dropped without a word, and the members would be restarted after all.
        _ if is_in_place(request) && !items(&modes["enum"]).iter().any(|mode| mode == "InPlace") => {
            Guard::fail("supported", "The installed CRD has no InPlace mode. Use --mode restart.")
        }
        Some(_) => Guard::pass("supported", format!("The installed CRD lists {kind}.")),
        None => Guard::unknown("supported", "The installed CRD does not list its types."),
    }
}

async fn queue(api: &Api, host: &Host, database: &Value) -> Guard {
    let all = match api.list(&request_ref(host.namespace(), ""), None).await {
        Ok(all) => all,
        Err(failure) => return Guard::unread("queue", &failure),
    };
    match all.iter().map(decode::request).find(|other| other.database == host.key() && !other.is_over()) {
        Some(other) => Guard::fail(
            "queue",
            format!("{} ({}) is not over. Ours would wait, and then run unguarded.", other.key, other.kind),
        ),
        None if decode::database(database).paused_since.is_some() => {
            Guard::fail("queue", "The database was left Paused, so its operator does not look after it.")
        }
        None => Guard::pass("queue", "No other request is waiting or running."),
    }
}

pub async fn perform(work: &mut Work<'_>, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let (api, (_, _, place)) = (work.site.api()?, parts(work.recipe)?);
    let Op::Submit { request } = op else {
        return follow(work, api, &place, run).await.map_err(|Halt(outcome, why)| match outcome {
            Outcome::Aborted => Halt(outcome, format!("Only the watching has stopped: {place} goes on.")),
            _ => Halt(outcome, why),
        });
    };
    if api.object(&place).await?.is_none() {
        let written = api
            .write(&run.permit(format!("create {place}"))?, &Write::create(&place, request.clone()), WRITE_WITHIN)
            .await;
        // A write that failed late may still have landed.
        if let (Err(rejection), None) = (written, api.object(&place).await?) {
            return Err(rejection.failure().into());
        }
    }
    Ok(format!("{place} exists"))
}

async fn follow(work: &Work<'_>, api: &Api, place: &ObjectRef, run: &mut Run) -> Result<String, Halt> {
    let mut told = BTreeSet::new();
    loop {
        let Some(object) = run.ride_out(api.object(place).await).await? else { continue };
        let request = decode::request(&object.ok_or_else(|| Halt::failed(format!("{place} was deleted.")))?);
        let report = requests::report(&work.site.world(), &request, Time::now());
        let done = request.conditions.iter().filter(|condition| condition.holds);
        let says = done.map(|it| format!("The operator says: {} {}", it.step, it.about.as_deref().unwrap_or_default()));
        for line in says.chain(report.lapses.iter().map(|text| format!("Warning: {text}"))) {
            if told.insert(line.clone()) {
                run.say(line.trim_end());
                run.progressed();
            }
        }
        match report.standing {
            Standing::Over if request.phase == "Successful" => return Ok("the operator reports success".into()),
            Standing::Over => {
                return Err(Halt::failed(format!("The request ended as {}: {}", request.phase, report.detail)));
            }
            Standing::Running => run.wait_quietly("the operator").await?,
            _ => run.wait(&format!("the operator ({})", report.standing.word())).await?,
        }
    }
}

/// Success is only the operator's word until etcd and the pods agree.
pub async fn verify(work: &mut Work<'_>, run: &mut Run) -> Result<String, Halt> {
    let (site, request, (_, change, place)) = (work.site, request_in(work.recipe), parts(work.recipe)?);
    let (link, submitted) = (work.link().await?, site.api()?.object(&place).await?.unwrap_or_default());
    loop {
        let sight = handover::await_quorum(link, run).await?;
        let pods = || sight.pods.iter();
        let is_older = |pod: &Value| {
            pod["metadata"]["creationTimestamp"].as_str() < submitted["metadata"]["creationTimestamp"].as_str()
        };
        let lacks =
            |pod: &Value, size| !resources::covers(capacity::resources_of(&pod["spec"]["containers"], CONTAINER), size);
        let amiss = match (request["spec"]["type"].as_str(), change) {
            (Some("Restart"), _) => {
                pods().find(|(_, pod)| is_older(pod)).map(|(pod, _)| format!("{} was not restarted", pod.name))
            }
            (Some("MoveLeader"), _) => {
                let wanted = request["spec"]["moveLeader"]["newLeader"].as_str();
                wanted
                    .filter(|_| sight.cluster.leader().and_then(pod_of) != wanted)
                    .map(|pod| format!("{pod} does not lead"))
            }
            (_, Some(Shift { after, .. })) if after.is_u64() => (*after != sight.cluster.confirmed
                || *after != sight.cluster.voters)
                .then(|| format!("etcd shows {}", sight.cluster.standing())),
            (_, Some(Shift { after, .. })) => {
                pods().find(|(_, pod)| lacks(pod, after)).map(|(pod, _)| format!("{} has another size", pod.name))
            }
            _ => None,
        };
        match amiss {
            None => {
                let lapses = requests::report(&site.world(), &decode::request(&submitted), Time::now()).lapses;
                let warnings: String = lapses.iter().map(|text| format!(" But {text}.")).collect();
                return Ok(handover::read_back(&sight) + &warnings);
            }
            Some(what) if run.waited() > crate::ops::runner::SETTLE_WITHIN => {
                return Err(Halt::failed(format!("The operator reports success, but {what}.")));
            }
            Some(_) => run.wait("etcd to show what the operator reports").await?,
        }
    }
}
