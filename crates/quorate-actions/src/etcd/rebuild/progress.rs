//! How far a restore has come, as its hosts show it. A journal may be cut short, or be on someone else's machine.

use quorate_backends::host::State;
use quorate_core::model::{Guard, Job, Machine, Op, Rebuild, Recipe, Runner, StaticPod, Step, Task, Undo};

use super::commands::{ABANDONED, DONE, OLD_MEMBER, SERVING, SET_ASIDE};
use super::recipe::{await_stop, steps_of};
use super::record::ROLLBACK;
use super::survey::etcd_pod;
use super::{States, fencing};
use crate::Env;

fn is_swapped(state: &State) -> bool {
    state.marks.contains(SET_ASIDE)
}

/// The old data is not in its place. A swap that was cut off counts too.
fn is_moved(state: &State) -> bool {
    is_swapped(state) || state.marks.contains(OLD_MEMBER)
}

fn are_back<'a>(pods: impl IntoIterator<Item = &'a StaticPod>, state: &State) -> bool {
    pods.into_iter().all(|pod| state.manifests.contains(&pod.file))
}

fn members<'a>(states: &'a States) -> impl Iterator<Item = &'a State> {
    states.iter().filter(|(machine, _)| machine.etcd.is_some()).map(|(_, state)| state)
}

/// An API server may have served the new data, even one that was started by hand, or cleaning up has begun.
fn is_past_return(states: &States) -> bool {
    let all_swapped = members(states).next().is_some() && members(states).all(is_swapped);
    states.iter().any(|(machine, state)| {
        let api_is_back = machine.api_server.as_ref().is_some_and(|api| are_back([&api.pod], state));
        state.marks.contains(SERVING)
            || (all_swapped && api_is_back)
            || (is_swapped(state) && state.marks.contains(DONE))
    })
}

/// An API server that was started by hand before etcd has to be stopped again.
fn awaits_etcd(states: &States) -> bool {
    states.iter().all(|(_, state)| !state.marks.contains(SERVING) && !state.marks.contains(DONE))
        && states.iter().any(|(machine, state)| machine.etcd.as_ref().is_some_and(|etcd| state.etcd_is_disabled(etcd)))
}

/// Going both ways could start some members on the old data and some on the new.
pub fn direction(rebuild: &Rebuild, states: &States) -> Option<Guard> {
    let detail = if rebuild.is_rollback {
        is_past_return(states).then_some("An API server may have served the new data, so there is no way back.")
    } else {
        let is_marked = |state: &State| state.marks.contains(ROLLBACK) || state.marks.contains(ABANDONED);
        let has_begun = states.iter().any(|(_, state)| is_marked(state));
        has_begun.then_some("A rollback of this run has begun. If it has not ended, finish it with `quorate resume`.")
    };
    Some(Guard::fail("unchanged", detail?).absolute())
}

/// Why a host is not as the whole run should leave it.
pub fn fault(rebuild: &Rebuild, machine: &Machine, state: &State) -> Option<String> {
    let (host, etcd) = (&machine.host, machine.etcd.as_ref());
    if rebuild.is_rollback && is_moved(state) {
        Some(format!("On {host}, the old data is not back in its place."))
    } else if !rebuild.is_rollback && etcd.is_some() && !is_swapped(state) {
        Some(format!("{host} still has the old data. If it was left out, keep it off and pass --fenced {host}."))
    } else {
        let away = machine.pods().chain(etcd_pod(machine)).find(|pod| !state.manifests.contains(&pod.file))?;
        let copy = format!("{}/{}", machine.folder, rebuild.token);
        Some(format!("On {host}, {} is not in the manifests folder. A copy is in {copy}.", away.file))
    }
}

/// What holds for the run as a whole.
struct Phase {
    is_past_return: bool,
    any_moved: bool,
    /// Every API server was seen ready, since a later step has left its trace.
    is_ending: bool,
}

impl Phase {
    /// A step that may be unfinished is taken again, which every step allows. `recorded` speaks only for its wait.
    fn shows(&self, rebuild: &Rebuild, task: Task, machine: &Machine, state: &State, recorded: bool) -> bool {
        let (back, waited) = (rebuild.is_rollback, recorded || self.is_ending);
        let is_disabled = machine.etcd.as_ref().is_none_or(|etcd| state.etcd_is_disabled(etcd));
        // A unit that keeps crashing has no process between two starts.
        let is_unit = machine.etcd.as_ref().is_some_and(|etcd| matches!(etcd.runner, Runner::Service { .. }));
        let is_stopped = is_disabled && (recorded || !is_unit);
        let may_start = if back { !self.any_moved } else { self.is_past_return };
        match task {
            Task::StopEtcd if back => !self.any_moved || is_stopped,
            Task::Swap if back => !is_moved(state),
            Task::StartEtcd if back => may_start && waited && !is_disabled,
            Task::StartApiServer => may_start && waited && are_back(machine.api_server.iter().map(|it| &it.pod), state),
            Task::StartControllers => {
                may_start && (recorded || state.marks.contains(DONE)) && are_back(&machine.controllers, state)
            }
            Task::RestartKubelet => recorded || state.marks.contains(DONE),
            Task::Finish => state.marks.contains(DONE),
            _ if self.is_past_return => true,
            Task::Stage => is_swapped(state) || ["restored", "revision"].iter().all(|mark| state.marks.contains(*mark)),
            Task::StopApiServer => machine.pods().all(|pod| !state.manifests.contains(&pod.file)),
            Task::StopEtcd => is_swapped(state) || is_stopped,
            Task::Swap => {
                is_swapped(state) && (state.database_bytes.is_some() || !rebuild.founders.contains(&machine.host))
            }
            Task::StartEtcd | Task::Join => recorded && is_swapped(state) && !is_disabled,
        }
    }
}

/// For a host that does not answer, the journal is trusted, and the guard `hosts` decides whether that is enough.
pub async fn finished(env: &Env, rebuild: &Rebuild, steps: &[Step], recorded: &[bool]) -> Vec<bool> {
    let (states, _) = fencing::hosts(env, rebuild, rebuild.present().collect(), false).await;
    let is_past_return = !rebuild.is_rollback && is_past_return(&states) && !awaits_etcd(&states);
    let any_done = states.iter().any(|(_, state)| state.marks.contains(DONE));
    let controllers_run =
        states.iter().any(|(it, state)| !it.controllers.is_empty() && are_back(&it.controllers, state));
    let phase = Phase {
        is_past_return,
        any_moved: members(&states).any(is_moved),
        is_ending: any_done || (is_past_return && controllers_run),
    };
    let has_started = |machine: &Machine, state: &State| {
        is_swapped(state) && machine.etcd.as_ref().is_some_and(|etcd| !state.etcd_is_disabled(etcd))
    };
    let any_started = states.iter().any(|(it, state)| has_started(it, state));
    let any_joined = states.iter().any(|(it, state)| !rebuild.founders.contains(&it.host) && has_started(it, state));
    let shows = |(step, recorded): (&Step, &bool)| match &step.op {
        Op::OnHost { host, task } => match states.iter().find(|(machine, _)| machine.host == *host) {
            Some((machine, state)) => phase.shows(rebuild, *task, machine, state, *recorded),
            None => *recorded || (is_past_return && *task < Task::StartApiServer),
        },
        Op::AwaitStop if rebuild.is_rollback => !phase.any_moved,
        Op::AwaitStop => is_past_return || any_started,
        Op::CheckEtcd => is_past_return || any_joined,
        Op::Edit(_) => is_past_return && (*recorded || phase.is_ending),
        _ => is_past_return,
    };
    steps.iter().zip(recorded).map(shows).collect()
}

/// If no data was moved, members that still run are left alone. `None` past the point of no return.
pub async fn rollback(env: &Env, recipe: &Recipe, original: &Rebuild) -> Option<Recipe> {
    let rebuild =
        Rebuild { is_rollback: true, uses_saved_manifests: false, afterwards: Vec::new(), ..original.clone() };
    let (states, _) = fencing::hosts(env, &rebuild, rebuild.present().collect(), false).await;
    if is_past_return(&states) {
        return None;
    }
    let mut steps = Vec::new();
    if states.len() < rebuild.present().count() || members(&states).any(is_moved) {
        steps.extend(steps_of(&rebuild, Task::StopEtcd).chain([await_stop()]).chain(steps_of(&rebuild, Task::Swap)));
    }
    for task in [Task::StartEtcd, Task::StartApiServer, Task::StartControllers, Task::Finish] {
        steps.extend(steps_of(&rebuild, task));
    }
    Some(Recipe {
        confirm: "rollback".into(),
        steps,
        diff: vec!["etcd: the old cluster, with the data that it had".into()],
        blast_radius: vec!["The control plane is put back as it was, with whatever was wrong with it.".into()],
        job: Job::Rebuild(rebuild.into()),
        undo: Undo::none("Plan it again instead."),
        ..recipe.clone()
    })
}
