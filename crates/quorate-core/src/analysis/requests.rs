//! How each EtcdOpsRequest stands: what its operator says, and what etcd was seen to do meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::text::{age, clock, names};
use crate::model::{Lapse, Lapsed, OpsCondition, OpsRequest, Time, World, seconds_between};

/// An operator that is there takes a request up within seconds.
const PICK_UP_SECONDS: f64 = 60.0;
/// KubeDB's own limit for one step, unless the request sets another.
const STEP_SECONDS: f64 = 600.0;
/// The steps that hold once every member has had its turn.
const ENDS_A_ROLL: [&str; 2] = ["RestartEtcdPods", "VerticalScale"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Running,
    Queued,
    /// It waits for a person, or for its database.
    Waiting,
    Stuck,
    Over,
}

#[derive(Clone, Debug)]
pub struct RequestReport {
    pub request: Arc<OpsRequest>,
    pub standing: Standing,
    /// The step in flight, what it waits for, or why it failed.
    pub detail: String,
    /// From when to when.
    pub span: Option<(Time, Time)>,
    /// The per-member steps, in the order in which they first appear.
    pub steps: Vec<String>,
    /// For each pod, whether each step is done, in flight or absent.
    pub grid: BTreeMap<String, Vec<Option<bool>>>,
    pub members_done: usize,
    pub lapses: Vec<String>,
}

impl Standing {
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Queued => "queued",
            Self::Waiting => "waiting",
            Self::Stuck => "stuck",
            Self::Over => "over",
        }
    }
}

/// Those that are not over come first, and then the newest.
pub fn all(world: &World, now: Time) -> Vec<RequestReport> {
    let mut reports: Vec<_> = world.kubedb.requests.iter().map(|request| report(world, request, now)).collect();
    reports.sort_by_key(|it| (it.request.is_over(), !it.request.is_running(), std::cmp::Reverse(it.request.created)));
    reports
}

fn step_name(condition: &OpsCondition) -> String {
    format!("{}{}", condition.step, condition.about.as_ref().map(|pod| format!(" {pod}")).unwrap_or_default())
}

pub fn report(world: &World, request: &OpsRequest, now: Time) -> RequestReport {
    let last = request.conditions.iter().filter_map(|condition| condition.at).max().or(request.created);
    let (standing, detail) = standing(world, request, last, now);
    let name = request.database.split_once('/').map_or("", |(_, name)| name);
    let of_pods =
        || request.conditions.iter().filter_map(|it| Some((it, it.about.as_ref().filter(|about| *about != name)?)));
    let mut steps: Vec<String> = Vec::new();
    for (condition, _) in of_pods() {
        if !steps.contains(&condition.step) {
            steps.push(condition.step.clone());
        }
    }
    // Only the leader has these, and it comes last, but they are the first of its steps.
    steps.sort_by_key(|step| !step.ends_with("Leader"));
    let seen = world.kubedb.clusters.get(&request.database).and_then(|etcd| etcd.reading.value.as_ref());
    let seen = seen.filter(|_| !request.is_over() && !steps.is_empty());
    let pods = seen.iter().flat_map(|seen| &seen.pods).map(|pod| &pod.name);
    let mut grid: BTreeMap<_, _> =
        pods.chain(of_pods().map(|(_, pod)| pod)).map(|pod| (pod.clone(), vec![None; steps.len()])).collect();
    for (condition, pod) in of_pods() {
        if let Some((row, column)) = grid.get_mut(pod).zip(steps.iter().position(|step| *step == condition.step)) {
            // A finished request may keep stale False entries.
            row[column] = Some(condition.holds || request.has_succeeded());
        }
    }
    // A step that succeeds at once may leave no condition, so a turn is also over once the operator has moved on.
    let is_done = |(pod, row): &(&String, &Vec<Option<bool>>)| {
        let is_own = |condition: &OpsCondition| condition.about.as_ref() == Some(pod);
        let ends_a_turn = |it: &OpsCondition| ["EtcdClusterHealthy", "CheckInPlaceResizeSettled"].contains(&&*it.step);
        let own_last = request.conditions.iter().rposition(is_own);
        let moved_on = own_last.is_some_and(|last| request.conditions[last + 1..].iter().any(|it| it.about.is_some()));
        let ended = moved_on || request.conditions.iter().any(|it| is_own(it) && ends_a_turn(it));
        let all_ended = request.conditions.iter().any(|it| it.holds && ENDS_A_ROLL.contains(&&*it.step));
        request.has_succeeded() || all_ended || (ended && !row.contains(&Some(false)))
    };
    RequestReport {
        members_done: grid.iter().filter(is_done).count(),
        request: Arc::new(request.clone()),
        standing,
        detail,
        span: request.created.map(|created| (created, last.filter(|_| request.is_over()).unwrap_or(now))),
        steps,
        grid,
        lapses: lapses(world, request, now),
    }
}

fn standing(world: &World, request: &OpsRequest, last: Option<Time>, now: Time) -> (Standing, String) {
    let idle = |limit: f64| last.filter(|at| seconds_between(*at, now) > limit).map(|at| age(at, now));
    let in_flight = request.conditions.iter().rev().find(|condition| !condition.holds);
    let of_database = || world.kubedb.requests.iter().filter(|it| it.database == request.database);
    let rivals = || of_database().filter(|it| it.key != request.key && !it.is_over());
    let ahead = rivals().find(|it| it.is_running()).or_else(|| rivals().find(|it| it.created < request.created));
    let database_phase = world.kubedb.databases.get(&request.database).map(|database| &database.phase);
    let has_only_just_come_up = || {
        let mut times = of_database().flat_map(|it| &it.conditions).filter_map(|condition| condition.at);
        times.any(|at| seconds_between(at, now) < PICK_UP_SECONDS)
    };
    match request.phase.as_str() {
        "Successful" => (Standing::Over, String::new()),
        "Skipped" => (Standing::Over, "a newer request of its type took its place".into()),
        _ if request.is_over() => {
            let said =
                request.conditions.iter().rev().find(|it| it.step == request.phase).or(request.conditions.last());
            let reason = said.map(|it| it.message.as_str()).filter(|text| !text.is_empty());
            (Standing::Over, reason.unwrap_or("no reason is given").into())
        }
        "WaitingForApproval" => (Standing::Waiting, "it waits for approval".into()),
        "Progressing" if in_flight.is_some_and(|it| it.step.ends_with("AwaitingConfirmation")) => {
            (Standing::Waiting, "it waits for someone to confirm the surviving member".into())
        }
        "Progressing" => {
            let step = in_flight.or(request.conditions.last()).map(step_name).unwrap_or_default();
            match idle(request.step_seconds.unwrap_or(STEP_SECONDS)) {
                Some(age) => (Standing::Stuck, format!("no progress for {age}, at {step}")),
                None => (Standing::Running, step),
            }
        }
        _ => match (ahead, database_phase) {
            (Some(ahead), _) => (Standing::Queued, format!("behind {}", ahead.key)),
            (_, Some(phase)) if request.only_if_ready && phase != "Ready" => (
                Standing::Waiting,
                format!("it waits for the database to be Ready, and that is {phase}; a repair needs apply: Always"),
            ),
            _ => match idle(PICK_UP_SECONDS).filter(|_| !has_only_just_come_up()) {
                Some(age) => (Standing::Stuck, format!("no operator has taken it up in {age}")),
                None => (Standing::Running, "just submitted".into()),
            },
        },
    }
}

fn lapses(world: &World, request: &OpsRequest, now: Time) -> Vec<String> {
    let all = world.kubedb.clusters.get(&request.database).into_iter().flat_map(|etcd| &etcd.lapses);
    let has = |step: &str, pod: &String| {
        request.conditions.iter().any(|it| it.step == step && it.about.as_ref() == Some(pod))
    };
    // A missing step proves something only where the operator has listed the quick steps on either side of it.
    let skipped_handover = |pod: &String| has("GetLeader", pod) && has("EvictPod", pod) && !has("MoveLeader", pod);
    let mut own: Vec<_> = all.filter(|lapse| lapse.request == request.uid).collect();
    // One eviction may have been seen both ways.
    own.dedup_by(|a, b| matches!((&a.what, &b.what), (Lapsed::LeaderDeleted { pod, .. }, Lapsed::LeaderDeleted { pod: other, .. }) if pod == other && skipped_handover(pod)));
    let describe = |lapse: &Lapse| match &lapse.what {
        Lapsed::MembersDown(pods) => Some(format!("{} were down together at {}", names(pods, 5), clock(lapse.at, now))),
        Lapsed::LeaderDeleted { pod, still_led } if *still_led || skipped_handover(pod) => {
            Some(format!("the leader {pod} was evicted without a handover at {}", clock(lapse.at, now)))
        }
        Lapsed::LeaderDeleted { .. } => None,
    };
    own.into_iter().filter_map(describe).collect()
}
