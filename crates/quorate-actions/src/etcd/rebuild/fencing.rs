//! The guards that keep two clusters from ever running. None can be overridden: a host is fenced by name instead.

use futures::future::join_all;
use quorate_backends::host::State;
use quorate_core::model::text::names;
use quorate_core::model::{Guard, Machine, Rebuild, Task};

use super::States;
use super::commands::{DONE, SET_ASIDE};
use super::survey::host;
use crate::Env;
use crate::etcd::guards::fail_on;

fn how_to_fence(missing: &[&String]) -> String {
    let all: Vec<_> = missing.iter().map(|name| name.as_str()).collect();
    format!("If you have made sure that it stays off, pass --fenced {}.", all.join(","))
}

/// Reads every one of `machines`, and says whether that and the fenced ones account for the control plane.
pub async fn hosts<'a>(
    env: &Env,
    rebuild: &Rebuild,
    machines: Vec<&'a Machine>,
    moves_data: bool,
) -> (States<'a>, Guard) {
    let read = join_all(machines.iter().map(async |it| host(env, &it.host)?.state(it, &rebuild.token).await)).await;
    let (mut states, mut guard) = (Vec::new(), None);
    for (machine, state) in machines.into_iter().zip(read) {
        match state {
            Ok(state) if state.hostname == machine.hostname => states.push((machine, state)),
            Ok(state) => {
                let detail = format!("{} is now {}, not {}.", machine.host, state.hostname, machine.hostname);
                guard = Some(Guard::fail("hosts", detail));
            }
            Err(why) => {
                let fence = if why.problem.is_absence() { String::new() } else { how_to_fence(&[&machine.host]) };
                guard = Some(Guard::unknown("hosts", format!("{why} {fence}").trim_end()));
            }
        }
    }
    let missing: Vec<_> =
        rebuild.absent.iter().map(|it| &it.name).filter(|name| !rebuild.fenced.contains(name)).collect();
    let unaccounted = (!missing.is_empty()).then(|| {
        let detail =
            format!("{} may run etcd or an API server, and no host of --ssh answers for it.", names(&missing, 6));
        Guard::unknown("hosts", format!("{detail} {}", how_to_fence(&missing)))
    });
    let fine = || Guard::pass("hosts", "Every member and API server is on a host that answers, or is fenced.");
    let alive = moves_data.then(|| alive_though_fenced(env, rebuild).or_else(|| stray(rebuild, &states))).flatten();
    (states, alive.or(guard).or(unaccounted).unwrap_or_else(fine).absolute())
}

fn stray(rebuild: &Rebuild, states: &States) -> Option<Guard> {
    let members: Vec<_> = rebuild.machines.iter().filter_map(|it| Some(&it.etcd.as_ref()?.client_url)).collect();
    let known: Vec<_> = rebuild.present().filter_map(|it| Some(&it.api_server.as_ref()?.pod)).collect();
    let (host, pid) =
        states.iter().find_map(|(it, state)| Some((&it.host, state.stray_api_server(&members, &known)?)))?;
    Some(Guard::fail(
        "hosts",
        format!("On {host}, process {pid} is an API server with no manifest that we know. Stop it by hand first."),
    ))
}

/// A run that has ended on a host, or that a later restore has overtaken, must not touch what runs there now.
pub fn current(rebuild: &Rebuild, states: &States, task: Option<Task>) -> Option<Guard> {
    let why = |(machine, state): &(&Machine, State)| {
        let later = state.restores.keys().find(|token| **token > rebuild.token && !state.open_runs.contains(*token));
        let ended = (state.marks.contains(DONE) && task != Some(Task::Finish)).then(|| "this run has ended".into());
        let why: String = ended
            .or(later.filter(|_| !state.marks.is_empty()).map(|token| format!("the later run {token} has ended")))?;
        Some(format!("On {}, {why}. `quorate journal RUN --dismiss` closes this one.", machine.host))
    };
    states.iter().find_map(why).map(|detail| Guard::fail("unchanged", detail).absolute())
}

fn alive_though_fenced(env: &Env, rebuild: &Rebuild) -> Option<Guard> {
    let fenced = rebuild.machines.iter().filter(|it| rebuild.is_fenced(it));
    let fenced = fenced.filter_map(|it| Some((&it.host, &it.etcd.as_ref()?.client_url)));
    let absent = rebuild.absent.iter().flat_map(|it| it.client_urls.iter().map(|url| (&it.name, url)));
    let round = env.world().etcd.value?;
    let answers = |url: &String| round.endpoints.iter().any(|report| report.url == *url && report.status.is_ok());
    let (name, url) =
        fenced.chain(absent.filter(|(name, _)| rebuild.fenced.contains(name))).find(|(_, url)| answers(url))?;
    Some(Guard::fail("hosts", format!("{name} is declared fenced, but its etcd answers at {url}.")))
}

/// Another run's folder on a host is the one lock that works with the API server down.
pub fn alone(rebuild: &Rebuild, states: &States) -> Guard {
    // A host that was fenced never heard of its run's end.
    let has_ended =
        |token: &String| states.iter().any(|(_, it)| it.restores.contains_key(token) && !it.open_runs.contains(token));
    let is_other = |token: &&String| **token != rebuild.token && !has_ended(token);
    let other = states.iter().find_map(|(machine, state)| Some((machine, state.open_runs.iter().find(is_other)?)));
    let fault = other.map(|(Machine { host, folder, .. }, token)| {
        format!("Another run began on {host} and has not ended. Anyone can `resume` or `undo` it. If it is resolved: touch {folder}/{token}/done")
    });
    fail_on("alone", fault, "No other run has begun on these hosts.")
}

/// Before data is moved, nothing may run on it. Before a member starts, nothing of the other cluster may run.
pub fn stopped(rebuild: &Rebuild, states: &States, task: Task, own: &Machine) -> Guard {
    let mut signs = Vec::new();
    for (machine, state) in states {
        let is_ours = state.marks.contains(SET_ASIDE) != rebuild.is_rollback;
        let starts = matches!(task, Task::StartEtcd | Task::Join);
        let etcd = machine.etcd.as_ref().filter(|_| !(starts && is_ours)).and_then(|etcd| state.sign_of_etcd(etcd));
        let wrong_data = (starts && !is_ours && *machine == own).then(|| "its data is not the right one".into());
        // Once the old data is back, an API server that was never stopped belongs with it.
        let api = state.sign_of_api_server(machine).filter(|_| !(rebuild.is_rollback && starts));
        let etcd = etcd.filter(|_| task != Task::StopEtcd);
        signs.extend(etcd.or(wrong_data).or(api).map(|sign| format!("On {}, {sign}.", machine.host)));
    }
    fail_on("stopped", signs, "Nothing of the other cluster has a process, a port or a manifest.").absolute()
}

/// Founders that were fenced after the data was made still count as members.
pub fn enough(rebuild: &Rebuild) -> Option<Guard> {
    let left = rebuild.founding_members().count();
    let detail = "Too few of the new members are left for a quorum. Roll back, and plan again with --fenced.";
    (!rebuild.is_rollback && left * 2 <= rebuild.founders.len()).then(|| Guard::fail("members", detail).absolute())
}
