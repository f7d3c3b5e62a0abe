//! `etcd restore` and `etcd recover`: a new etcd cluster on the old one's machines, made over ssh.

mod bindings;
pub mod commands;
mod fencing;
mod grow;
pub mod on_host;
mod perform;
mod preflight;
pub mod progress;
pub mod recipe;
pub mod record;
pub mod rehearsal;
pub mod runbook;
mod saved_manifests;
pub mod survey;

use std::time::Duration;

use quorate_backends::host::State;
use quorate_backends::snapshot::{self, Opened};
use quorate_core::model::{Failure, Guard, Machine, ObjectEdit, Op, Problem, Rebuild, Source, Task};

use super::handover::{await_quorum, look, read_back};
use super::link::{Link, client_addresses};
use super::{foreign_step, guards, no_data};
use crate::run::{Halt, Run};
use crate::work::{Assessment, Work};
use crate::{Env, edit};
use on_host::OnHost;

pub type States<'a> = Vec<(&'a Machine, State)>;

/// Longer than a kubelet takes to start a pod, and an election after that.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(45);

/// A file that cannot be used ends the action as a guard would.
async fn open(file: &str) -> Result<Opened, Failure> {
    snapshot::open_in_background(file.into()).await.map_err(|failure| Failure { problem: Problem::NoData, ..failure })
}

/// The snapshot that was planned with, opened once for the whole run.
async fn planned_snapshot(work: &mut Work<'_>, rebuild: &Rebuild) -> Result<Option<Opened>, Failure> {
    let Source::Snapshot { file, sha256, bytes } = &rebuild.source else { return Ok(None) };
    let opened = match work.snapshot.take() {
        Some(opened) => opened,
        None => open(file).await?,
    };
    if (&opened.sha256, opened.bytes, opened.facts.revision) != (sha256, *bytes, rebuild.expected.revision) {
        let detail = format!("{file} is no longer the snapshot that was planned with");
        return Err(no_data(detail, "Put it back, or roll back."));
    }
    Ok(Some(work.snapshot.insert(opened).clone()))
}

fn no_api_server(rebuild: &Rebuild) -> Option<String> {
    let text = "No host that is left has a manifest for an API server, so none is started.";
    rebuild.present().all(|machine| machine.api_server.is_none()).then(|| text.into())
}

pub async fn assess(
    work: &mut Work<'_>,
    rebuild: &Rebuild,
    finished: &[bool],
    whole: bool,
) -> Result<Assessment, Failure> {
    let (env, steps) = (work.env, &work.recipe.steps);
    let machine_of = |op: &Op| if let Op::OnHost { host, .. } = op { rebuild.machine(host) } else { None };
    let in_effect: Vec<_> =
        steps.iter().map(|step| machine_of(&step.op).is_some_and(|it| rebuild.is_fenced(it))).collect();
    let Some(next) = (0..steps.len()).find(|i| !finished[*i] && !in_effect[*i]) else {
        return Ok(Assessment { in_effect, ..Assessment::default() });
    };
    let (op, done) =
        (&steps[next].op, || steps.iter().zip(finished).filter(|(_, done)| **done).map(|(step, _)| &step.op));
    let is_late = steps[..next].iter().any(|step| step.op.task() >= Some(Task::StartApiServer));
    // Once an API server runs, one silent host must not keep the others' from starting.
    let needed = if is_late { machine_of(op).into_iter().collect() } else { rebuild.present().collect() };
    let is_past_etcd = is_late || op.task() >= Some(Task::StartApiServer);
    let moves_data = !is_past_etcd && steps.iter().any(|step| step.op.task() == Some(Task::Swap));
    let (states, hosts) = fencing::hosts(env, rebuild, needed, moves_data || (!is_late && !rebuild.is_rollback)).await;
    let (is_reached, mut found) = (hosts.passes(), Assessment::default());
    let nothing_stopped = !rebuild.is_rollback && done().all(|op| op.task() == Some(Task::Stage));
    let is_open = states.iter().all(|(_, state)| !state.marks.contains(commands::DONE));
    if nothing_stopped && is_open && (whole || done().next().is_none()) && states.len() == rebuild.present().count() {
        let opened = planned_snapshot(work, rebuild).await?;
        found = preflight::check(env, rebuild, &states, opened.as_ref()).await?;
    }
    found.guards.extend([hosts, fencing::alone(rebuild, &states)]);
    found.warnings.extend(no_api_server(rebuild));
    found.guards.extend(fencing::enough(rebuild).filter(|_| !is_past_etcd));
    let overtaken = progress::direction(rebuild, &states).or_else(|| fencing::current(rebuild, &states, op.task()));
    if let Some(guard) = overtaken {
        return Ok(Assessment { in_effect, guards: vec![guard], ..Assessment::default() });
    }
    found.guards.extend(record::rival(work, &states).await);
    match (op.task(), machine_of(op)) {
        (Some(Task::Stage), _) if nothing_stopped => {}
        (Some(task @ (Task::Stage | Task::Swap | Task::StartEtcd | Task::Join)), Some(own)) if is_reached => {
            found.guards.push(fencing::stopped(rebuild, &states, task, own));
        }
        (Some(Task::StopEtcd), Some(own)) if is_reached && rebuild.is_rollback => {
            found.guards.push(fencing::stopped(rebuild, &states, Task::StopEtcd, own));
        }
        (Some(Task::StartApiServer), Some(own)) if !rebuild.is_rollback => {
            let view = grow::link(env, rebuild)?.look().await?;
            let is_new =
                states.iter().all(|(it, state)| it.etcd.is_none() || state.marks.contains(commands::SET_ASIDE));
            found.guards.extend([guards::held(&view), guards::identity(&view, None)]);
            if !is_new {
                let detail =
                    format!("A host still has the old data, so {} cannot continue. Fence that host.", own.host);
                found.guards.push(Guard::fail("stopped", detail).absolute());
            }
        }
        // It ends the run on the host, after which nothing can be put right.
        (Some(Task::Finish), _) => {
            let fault = states.iter().find_map(|(machine, state)| progress::fault(rebuild, machine, state));
            found.guards.extend(fault.map(|why| Guard::fail("hosts", why).absolute()));
        }
        _ => {}
    }
    Ok(Assessment { in_effect, ..found })
}

/// A restored API server has no controller manager yet, so only the write itself is waited for.
async fn calm(env: &Env, change: &ObjectEdit, run: &mut Run) -> Result<String, Halt> {
    let attempt = async {
        let api = env.api.as_ref().map_err(Failure::clone)?;
        while run.tolerate(edit::look(api, change).await).await?.is_none() {}
        edit::apply(api, change, run).await
    };
    match attempt.await {
        Ok(_) => Ok(format!("{} reads back as planned", change.object)),
        Err(Halt(_, why)) if run.overrides("calm") => Ok(format!("{} was left as it is: {why}", change.object)),
        Err(Halt(outcome, why)) => Err(Halt(
            outcome,
            format!(
                "{why} The controllers are still stopped. If a webhook is in the way, bypass it and resume; `--override calm` continues without this step."
            ),
        )),
    }
}

async fn create_key(env: &Env, rebuild: &Rebuild, key: &str, value: &str, run: &mut Run) -> Result<String, Halt> {
    let mut link = grow::link(env, rebuild)?;
    let view = await_quorum(&mut link, run).await?;
    match link.admin(view.leader()?).await?.create(&run.permit(format!("create {key}"))?, key, value).await? {
        true => Ok(format!("{key} reads back")),
        false => Err(Halt::failed(format!("{key} does not read back."))),
    }
}

/// Leaves on the hosts all that someone else would need to continue, before `own` is changed.
async fn prepare_hosts(
    work: &mut Work<'_>,
    rebuild: &Rebuild,
    own: &Machine,
    task: Task,
    run: &mut Run,
) -> Result<(), Halt> {
    // Once an API server runs, one silent host must not hold up the others.
    let steps = work.recipe.steps.iter().filter_map(|step| match &step.op {
        Op::OnHost { host, task: Task::StartApiServer } => rebuild.machine(host).filter(|it| !rebuild.is_fenced(it)),
        _ => None,
    });
    let is_no_return = task == Task::StartApiServer && steps.take(1).any(|first| first == own);
    let is_for_all = task < Task::StartApiServer || is_no_return;
    for machine in rebuild.present().filter(|machine| is_for_all || *machine == own) {
        let (on, is_new) = (OnHost::new(work.env, &rebuild.token, machine)?, !work.held.contains_key(&machine.host));
        record::note(work, machine, run).await?;
        if is_new && rebuild.uses_saved_manifests {
            let marks = on.state().await?.marks;
            let due: Vec<_> = machine.pods().filter(|pod| !marks.contains(&commands::saved_copy(pod))).collect();
            if !due.is_empty()
                && let Some(opened) = planned_snapshot(work, rebuild).await?
            {
                saved_manifests::upload(&on, &due, &opened, run).await?;
            }
        }
        // On every host, since a rollback may have to do without this one.
        if is_no_return && !rebuild.is_rollback && machine != own {
            on.run("mark the point of no return", &[on.commands.touch(commands::SERVING)], "", run).await?;
        }
    }
    Ok(())
}

pub async fn perform(work: &mut Work<'_>, rebuild: &Rebuild, op: &Op, run: &mut Run) -> Result<String, Halt> {
    let env = work.env;
    let (machine, task) = match op {
        Op::AwaitStop => {
            for machine in rebuild.present() {
                OnHost::new(env, &rebuild.token, machine)?.await_stop(run).await?;
            }
            return Ok("no process or port of the old cluster is left".into());
        }
        Op::CheckEtcd => return grow::check(env, rebuild, run).await,
        Op::CreateKey { key, value } => return create_key(env, rebuild, key, value, run).await,
        Op::Edit(change) => return calm(env, change, run).await,
        Op::OnHost { host, task } => (rebuild.machine(host).ok_or_else(foreign_step)?, *task),
        _ => return Err(foreign_step()),
    };
    if rebuild.is_fenced(machine) {
        return Ok(format!("{} is fenced, so it is skipped", machine.host));
    }
    prepare_hosts(work, rebuild, machine, task, run).await?;
    let opened = if task == Task::Stage { planned_snapshot(work, rebuild).await? } else { None };
    OnHost::new(env, &rebuild.token, machine)?.perform(task, rebuild, opened.as_ref(), run).await
}

/// The last look, at quorum if that comes in time.
async fn settled(
    link: &mut Link,
    expects_quorum: bool,
    started: &[Machine],
    run: &mut Run,
) -> Result<(bool, String), Halt> {
    loop {
        let view = look(link, run).await?;
        let is_held = view.has_quorum_and_leader();
        let are_back = started.iter().filter_map(|it| it.etcd.as_ref()).all(|etcd| view.is_well(&etcd.name));
        if (is_held && are_back) || !expects_quorum || run.waited() > QUORUM_TIMEOUT.min(run.step_timeout / 2) {
            return Ok((is_held, read_back(&view)));
        }
        run.wait("quorum").await?;
    }
}

pub async fn verify(env: &Env, rebuild: &Rebuild, run: &mut Run) -> Result<String, Halt> {
    for machine in rebuild.present() {
        let state = OnHost::new(env, &rebuild.token, machine)?.state().await?;
        progress::fault(rebuild, machine, &state).map_or(Ok(()), |why| Err(Halt::failed(why)))?;
    }
    let (is_held, state) =
        settled(&mut grow::link(env, rebuild)?, !rebuild.is_rollback || rebuild.had_quorum, &[], run).await?;
    let fenced_late = rebuild.machines.iter().filter(|it| rebuild.is_fenced(it)).map(|it| {
        format!("Keep {} off until it is wiped: it may hold either data. `etcd remove-member` takes its member out, by ID if it never started.", it.host)
    });
    let left = no_api_server(rebuild).into_iter().chain(fenced_late).chain(rebuild.afterwards.iter().cloned());
    let left: String = left.enumerate().map(|(i, it)| format!(" ({}) {it}", i + 1)).collect();
    match (is_held, rebuild.is_rollback) {
        (false, false) => Err(Halt::failed(state)),
        (false, true) if rebuild.had_quorum => {
            Err(Halt::failed(format!("The old data is in place, but quorum has not returned. {state}{left}")))
        }
        (_, true) => Ok(format!("The old data is in place. {state}{left}")),
        (true, false) => Ok(format!("{state} Left to do:{left}")),
    }
}

pub fn open_run(machine: &Machine, state: &State) -> Option<String> {
    state.open_runs.first().map(|token| format!("The run {token} began on {} and has not ended.", machine.host))
}

pub async fn assess_revival(env: &Env, machines: &[Machine]) -> Result<Assessment, Failure> {
    let mut fault = None;
    for machine in machines {
        let state = survey::host(env, &machine.host)?.state(machine, "none").await?;
        // A member that a restore has stopped must stay so.
        fault = fault.or(open_run(machine, &state));
    }
    Ok(Assessment { guards: Vec::from_iter(fault.map(|why| Guard::fail("alone", why))), ..Assessment::default() })
}

pub async fn revive(env: &Env, machines: &[Machine], op: &Op, run: &mut Run) -> Result<String, Halt> {
    for machine in machines.iter().filter(|machine| *op == Op::Revive { host: machine.host.clone() }) {
        let on = OnHost::new(env, "", machine)?;
        on.run("start etcd", &Vec::from_iter(machine.etcd.iter().map(|etcd| on.commands.revive(etcd))), "", run)
            .await?;
    }
    Ok("it was told to start".into())
}

pub async fn verify_revival(env: &Env, machines: &[Machine], run: &mut Run) -> Result<String, Halt> {
    match settled(&mut Link::at(env, client_addresses(machines))?, true, machines, run).await? {
        (true, state) => Ok(state),
        (false, state) => Err(Halt::failed(format!(
            "Quorum has not returned: {state} The Logs pane may say why. `etcd recover --rebuild` makes a new cluster from a survivor."
        ))),
    }
}
