//! A run's note on its hosts: its plan, who began it, and which process is at work on it. With that, a colleague can
//! resume the run or roll it back.

use futures::future::join_all;
use quorate_backends::host::{Facts, Host};
use quorate_core::model::{Guard, Job, Machine, Op, Outcome, Recipe, RunRecord, SharedRun, is_run_id};

use super::States;
use super::commands::{Commands, DONE};
use super::on_host::OnHost;
use super::survey::host;
use crate::Env;
use crate::run::{Halt, Run};
use crate::work::Work;

const RUN: &str = "run.json";
pub const ROLLBACK: &str = "rollback.json";
/// On etcd's manifest. It makes the kubelet replace the pod, and shows which run has written the manifest.
pub const ANNOTATION: &str = "quorate/restarted";

fn token_of(job: &Job) -> Option<&str> {
    match job {
        Job::Rebuild(rebuild) => Some(&rebuild.token),
        Job::StaticPods { token, .. } => Some(token),
        _ => None,
    }
}

/// Once for each process and host. It takes the run over from whoever had it.
pub async fn note(work: &mut Work<'_>, machine: &Machine, run: &mut Run) -> Result<(), Halt> {
    let (env, recipe) = (work.env, work.recipe);
    let Some(token) = token_of(&recipe.job).filter(|_| !work.held.contains_key(&machine.host)) else { return Ok(()) };
    let (on, shared) = (OnHost::new(env, token, machine)?, env.gate.shared(run.id(), recipe));
    let (text, mut commands) = (serde_json::json!(shared).to_string(), vec![on.commands.claim()]);
    let is_rollback = matches!(&recipe.job, Job::Rebuild(rebuild) if rebuild.is_rollback);
    // Marked as done at once, since a scaling that stops half way keeps nobody from restoring.
    commands.extend(matches!(recipe.job, Job::StaticPods { .. }).then(|| on.commands.touch(DONE)));
    commands.extend(on.commands.store(if is_rollback { ROLLBACK } else { RUN }, &text));
    commands.extend((!is_rollback).then(|| on.commands.note("who", &shared.who)));
    commands.push(on.commands.note("holder", &work.holder));
    on.run("note the run", &commands, &text, run).await?;
    work.held.insert(machine.host.clone(), on.host.hold(&on.commands.parked("")).await?);
    Ok(())
}

/// Fails if another process is at work on this run.
pub async fn rival(work: &Work<'_>, states: &States<'_>) -> Option<Guard> {
    let token = token_of(&work.recipe.job)?;
    let holders = states.iter().filter_map(|(machine, state)| Some((*machine, state.holder.as_ref()?)));
    let others: Vec<_> = holders.filter(|(_, holder)| **holder != work.holder).collect();
    let who = |holder: &str| holder.split_once(' ').map_or(holder, |(_, who)| who).to_owned();
    if let Some((_, holder)) = others.iter().find(|(machine, _)| work.held.contains_key(&machine.host)) {
        return Some(Guard::fail("unchanged", format!("{} has taken this run over.", who(holder))).absolute());
    }
    for (machine, holder) in others {
        let (who, folder) = (who(holder), Commands { token, machine }.parked(""));
        match host(work.env, &machine.host).ok()?.is_held(&folder).await {
            Ok(Some(false)) => {}
            Ok(Some(true)) => {
                let detail = format!("{who} is still running it. Taking it over stops them before their next step.");
                return Some(Guard::fail("lock", detail));
            }
            _ => {
                let detail = format!("{} cannot tell whether {who} still runs it.", machine.host);
                return Some(Guard::unknown("lock", detail));
            }
        }
    }
    None
}

/// A colleague may log in by other names. Only for a run whose note is on these very hosts.
pub fn rename_hosts(env: &Env, recipe: &mut Recipe) {
    let new_name = |machine: &Machine| {
        let is_it = |host: &&Host| host.facts().is_some_and(|it| it.summary.hostname == machine.hostname);
        let same: Vec<_> = env.hosts.iter().filter(is_it).collect();
        let [only] = same[..] else { return None };
        host(env, &machine.host).is_err().then(|| (machine.host.clone(), only.name().to_owned()))
    };
    let renamed: Vec<_> = recipe.job.machines().iter().filter_map(new_name).collect();
    let mut names: Vec<&mut String> = match &mut recipe.job {
        Job::Rebuild(rebuild) => {
            let hosts = rebuild.machines.iter_mut().map(|machine| &mut machine.host);
            hosts.chain(&mut rebuild.founders).chain(&mut rebuild.fenced).collect()
        }
        Job::StaticPods { machines, .. } => machines.iter_mut().map(|machine| &mut machine.host).collect(),
        _ => Vec::new(),
    };
    names.extend(recipe.steps.iter_mut().filter_map(|step| match &mut step.op {
        Op::OnHost { host, .. } | Op::Rewrite { host, .. } => Some(host),
        _ => None,
    }));
    for name in names {
        renamed.iter().find(|(old, _)| old == name).into_iter().for_each(|(_, new)| name.clone_from(new));
    }
}

fn open_restore(facts: &Facts) -> Option<String> {
    Some(facts.summary.open_restore.as_ref()?.rsplit('/').next()?.into())
}

fn last_scaling(facts: &Facts) -> Option<String> {
    facts.manifest("etcd")?.1.annotation(ANNOTATION).map(Into::into)
}

/// The restores that have not ended, their rollbacks, and the latest scaling or restart.
pub async fn find(env: &Env) -> Vec<RunRecord> {
    let read = join_all(env.hosts.iter().map(async |host| Some((host, host.fresh_facts().await.ok()?)))).await;
    let hosts: Vec<_> = read.into_iter().flatten().collect();
    let mut tokens: Vec<_> = hosts.iter().filter_map(|(_, facts)| open_restore(facts)).collect();
    tokens.extend(hosts.iter().filter_map(|(_, facts)| last_scaling(facts)).max());
    tokens.retain(|token| is_run_id(token));
    if tokens.is_empty() {
        return Vec::new();
    }
    let notes = join_all(hosts.iter().map(async |(host, _)| {
        let paths = |token| [RUN, ROLLBACK].map(|file| format!("{}/{token}/{file}", host.kubeadm_folder()));
        let paths: Vec<_> = tokens.iter().flat_map(paths).collect();
        host.files(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await.unwrap_or_default().into_values()
    }));
    let mut notes: Vec<_> =
        notes.await.into_iter().flatten().filter_map(|it| SharedRun::parse(it.as_bytes())).collect();
    // A host that was fenced later has an older note.
    let fenced = |run: &SharedRun| if let Job::Rebuild(it) = &run.plan.job { it.fenced.len() } else { 0 };
    notes.sort_by_key(|run| (run.id.clone(), std::cmp::Reverse(fenced(run))));
    notes.dedup_by(|later, first| later.id == first.id);

    let shows = |machine: &Machine, token: &String, of: fn(&Facts) -> Option<String>| {
        hosts.iter().any(|(_, facts)| facts.summary.hostname == machine.hostname && of(facts).as_ref() == Some(token))
    };
    let record = |note: SharedRun| {
        let mut run = note.into_record();
        match &run.recipe.job {
            Job::Rebuild(it) if it.present().any(|machine| shows(machine, &it.token, open_restore)) => {}
            Job::StaticPods { token, machines, .. } => {
                let is_written = |op: &Op| {
                    let is_on = |it: &&Machine| matches!(op, Op::Rewrite { host, .. } if *host == it.host);
                    machines.iter().find(is_on).is_some_and(|machine| shows(machine, token, last_scaling))
                };
                let steps = run.recipe.steps.iter().enumerate();
                run.attempted = steps.filter(|(_, step)| is_written(&step.op)).map(|(i, _)| i).collect();
                let is_done = run.attempted.len() == run.recipe.steps.len();
                run.ended = is_done.then(|| (run.began, Outcome::Done, "Every manifest is written.".into()));
            }
            _ => return None,
        }
        rename_hosts(env, &mut run.recipe);
        Some(run)
    };
    notes.into_iter().filter_map(record).collect()
}
