//! Checks every context of the kubeconfig, side by side and within one time limit.
//!
//! If all began in the same moment, they could starve each other of CPU or bandwidth, and healthy API servers would
//! look dead. So each waits for a turn, but a check that hangs gives its turn up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::stream::{FuturesUnordered, Stream};
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Proposal, invalid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout_at};

use super::wait::no_answer;
use super::{CheckReport, Checked, Criteria, Sources, WaitEvent, on_its_own_worker};

const TURNS: usize = 8;
const TURN_WHILE_SILENT: Duration = Duration::from_secs(1);
const MAX_TURN: Duration = Duration::from_secs(5);
/// For a check to sum up what it has read, once its time is over.
const GRACE: Duration = Duration::from_secs(2);
const OPEN_FILES_PER_CONTEXT: u64 = 128;

struct Fleet {
    proposal: Option<Proposal>,
    criteria: Criteria,
    began: Instant,
    limit: Duration,
    turns: Semaphore,
}

impl Sources {
    /// Yields each context's name and report as it arrives. The checks start when it is polled, and end if it is dropped.
    ///
    /// Only the context of `self` gets the flags, variables and top-level settings that lead to a cluster.
    pub fn check_all_contexts(
        &self,
        proposal: Option<&Proposal>,
        criteria: &Criteria,
    ) -> Result<impl Stream<Item = (String, CheckReport)> + Send + Unpin + use<>, Failure> {
        let contexts = self.kubeconfig.clone()?.listed();
        if contexts.is_empty() {
            let next_step = "Pass --kubeconfig FILE or set KUBECONFIG.";
            return Err(invalid("no kubeconfig with a context was found", next_step));
        }
        let count = contexts.len();
        allow_open_files(OPEN_FILES_PER_CONTEXT * count as u64);
        let (proposal, criteria, turns) = (proposal.cloned(), criteria.clone(), Semaphore::new(TURNS));
        let fleet = Arc::new(Fleet { proposal, criteria, began: Instant::now(), limit: self.time_limit(), turns });
        let report = |(i, [name, ..]): (usize, [String; 3])| {
            let (sources, fleet) = (self.unattended(Some(&name)), fleet.clone());
            // With or without a turn, even the last one gets half of the time.
            let start_by = fleet.began + fleet.limit.mul_f64(0.5 * i as f64 / count as f64);
            async move {
                let outcome = async { fleet.in_turn(sources?, start_by).await }.await;
                let report = outcome.unwrap_or_else(|why| CheckReport::failed(Some(clean(&name)), None, &why));
                (name, report)
            }
        };
        Ok(contexts.into_iter().enumerate().map(report).collect::<FuturesUnordered<_>>())
    }
}

impl Fleet {
    async fn in_turn(&self, sources: Sources, start_by: Instant) -> Result<CheckReport, Failure> {
        let turn = timeout_at(start_by, self.turns.acquire()).await.ok().and_then(Result::ok);
        let (deadline, has_answered) = (self.began + self.limit, Arc::new(AtomicBool::new(false)));
        let sources = Sources { deadline: Some(deadline), ..sources };
        let (proposal, criteria, flag) = (self.proposal.clone(), self.criteria.clone(), has_answered.clone());
        let checking = on_its_own_worker(move || Box::pin(check(sources, proposal, criteria, flag)));
        tokio::select! {
            outcome = timeout_at(deadline + GRACE, checking) => outcome.map_err(|_| no_answer(self.limit))??,
            never = give_up_in_time(turn, &has_answered) => never,
        }
    }
}

async fn give_up_in_time<T>(turn: Option<SemaphorePermit<'_>>, has_answered: &AtomicBool) -> T {
    let began = Instant::now();
    while began.elapsed() < MAX_TURN {
        let before = cpu_time();
        sleep(TURN_WHILE_SILENT).await;
        // While we are busy, the silence may be our own.
        if !has_answered.load(Ordering::Relaxed) && cpu_time().saturating_sub(before) < TURN_WHILE_SILENT / 5 {
            break;
        }
    }
    drop(turn);
    std::future::pending().await
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

async fn check(
    sources: Sources,
    proposal: Option<Proposal>,
    criteria: Criteria,
    has_answered: Arc<AtomicBool>,
) -> Result<CheckReport, Failure> {
    let note = |event| _ = has_answered.fetch_or(matches!(event, WaitEvent::Answered), Ordering::Relaxed);
    let (_engine, view) = sources.settle(sources.for_check(proposal).await?, note).await?;
    Ok(match Checked::requiring(&view, &criteria.required) {
        Ok(checked) => CheckReport::of(&view, &checked, criteria.fail_on),
        Err(why) => CheckReport::failed(view.world.context.clone(), view.world.server.clone(), &why),
    })
}

/// The usual soft limit of 1,024 is too low for a large fleet. If it cannot be raised, the checks say what failed.
fn allow_open_files(wanted: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted.min(maximum.unwrap_or(wanted))), maximum });
    }
}
