//! A run as its steps see it: permits, waits, progress and the orders that it is given.

use std::time::Duration;

use quorate_backends::gate::{AdmittedRun, Journal, Permit};
use quorate_core::model::text::clean;
use quorate_core::model::{
    Ending, Failure, Guard, Nudge, Outcome, Pace, Plan, Progress, RampProgress, StepState, Time, blocking,
};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// After a step, these may lag behind the cluster for a moment.
const LAGGING_GUARDS: [&str; 5] = ["quorum", "members", "budget", "space", "evidence"];
pub(super) const SETTLE_TIMEOUT: Duration = Duration::from_secs(15);

/// A run's two ends: what it reports, and what it is told.
#[derive(Clone)]
pub struct Controls {
    pub progress: watch::Receiver<Progress>,
    pub pace: watch::Sender<Pace>,
    /// With the step that it is meant for, so that a late word cannot pass the next.
    nudges: watch::Sender<Option<(usize, Nudge)>>,
}

impl Controls {
    /// Returns whether a step of a ramp was there to take it.
    pub fn nudge(&self, step: Option<usize>, nudge: Nudge) -> bool {
        let progress = self.progress.borrow();
        let running = progress.running_step().filter(|own| progress.ramp.is_some() && step.is_none_or(|it| it == *own));
        let Some(step) = running else { return false };
        self.nudges.send_replace(Some((step, nudge)));
        self.pace.send_if_modified(|pace| *pace == Pace::Pause && std::mem::replace(pace, Pace::Go) == Pace::Pause);
        true
    }
}

/// Why a run stopped early.
pub struct Halt(pub Outcome, pub String);

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self(if failure.problem.is_transient() { Outcome::Interrupted } else { Outcome::Failed }, failure.to_string())
    }
}

impl From<Guard> for Halt {
    fn from(guard: Guard) -> Self {
        Self::blocked(&[&guard])
    }
}

impl Halt {
    pub fn failed(why: impl Into<String>) -> Self {
        Self(Outcome::Failed, why.into())
    }

    pub fn blocked(guards: &[&Guard]) -> Self {
        let each: Vec<_> = guards.iter().map(|guard| format!("{}: {}", guard.name, guard.detail)).collect();
        Self(Outcome::Blocked, each.join(" "))
    }
}

pub struct Run {
    pub(super) clearance: AdmittedRun,
    progress: watch::Sender<Progress>,
    pub(super) pace: watch::Receiver<Pace>,
    nudges: watch::Receiver<Option<(usize, Nudge)>>,
    pub(super) step: usize,
    pub step_timeout: Duration,
    pub last_result: String,
    /// When the present wait began.
    since: Instant,
}

impl Run {
    pub(super) fn new(clearance: AdmittedRun, plan: &Plan, step_timeout: Duration) -> (Self, Controls) {
        let state = |finished: &bool| if *finished { StepState::Done } else { StepState::Waiting };
        let titles = plan.recipe.steps.iter().map(|step| clean(&step.title));
        let (progress, reports) = watch::channel(Progress {
            run: clearance.run.clone(),
            title: clean(&plan.recipe.title),
            began: Time::now(),
            steps: titles.zip(plan.finished.iter().map(state)).collect(),
            log: Vec::new(),
            meter: None,
            ramp: None,
            pace: Pace::Go,
            paused: false,
            ending: None,
        });
        let ((orders, pace), (nudging, nudges)) = (watch::channel(Pace::Go), watch::channel(None));
        let run = Self {
            clearance,
            progress,
            pace,
            nudges,
            step: 0,
            step_timeout,
            last_result: String::new(),
            since: Instant::now(),
        };
        (run, Controls { progress: reports, pace: orders, nudges: nudging })
    }

    pub(super) async fn between_steps(&mut self) -> Result<(), Halt> {
        loop {
            let pace = *self.pace.borrow_and_update();
            let paused = pace == Pace::Pause;
            let is_new = self.progress.send_if_modified(|it| std::mem::replace(&mut it.paused, paused) != paused);
            if paused && is_new {
                self.say("Paused between steps");
            }
            match pace {
                Pace::Go => return Ok(()),
                Pace::Pause if self.pace.changed().await.is_ok() => self.progressed(),
                _ => return Err(Halt(Outcome::Aborted, "It was stopped between two steps.".into())),
            }
        }
    }

    /// Waits a little if only guards that may yet settle block. Returns whether to look again.
    pub async fn let_settle(&mut self, guards: &[Guard]) -> Result<bool, Halt> {
        let in_the_way = blocking(guards, self.clearance.overrides());
        let may_settle = in_the_way.iter().all(|guard| LAGGING_GUARDS.contains(&guard.name));
        let has_time = self.waited() < SETTLE_TIMEOUT.min(self.step_timeout / 2);
        let Some(guard) = in_the_way.first().filter(|_| may_settle && has_time) else { return Ok(false) };
        self.wait(&format!("the guard {} to pass", guard.name)).await?;
        Ok(true)
    }

    /// The last check before a write that takes a member away.
    pub fn confirm(&mut self, guards: &[Guard]) -> Result<(), Halt> {
        if *self.pace.borrow() == Pace::Abort {
            return Err(Halt(Outcome::Aborted, "It was stopped before its next write.".into()));
        }
        let open = self.clearance.confirm(guards)?;
        self.continue_if(open, guards)
    }

    pub(super) fn continue_if(&self, open: bool, guards: &[Guard]) -> Result<(), Halt> {
        open.then_some(()).ok_or_else(|| Halt::blocked(&blocking(guards, self.clearance.overrides())))
    }

    pub fn permit(&mut self, write: impl AsRef<str>) -> Result<Permit, Halt> {
        let permit = self.clearance.permit(write.as_ref())?;
        self.say(format!("Writing: {}", write.as_ref()));
        Ok(permit)
    }

    pub fn id(&self) -> &str {
        &self.clearance.run
    }

    pub fn overrides(&self, guard: &str) -> bool {
        self.clearance.overrides().contains_key(guard)
    }

    /// Adds a line to the run's log, unless it is among the last few.
    pub fn say(&self, text: impl AsRef<str>) {
        let text = clean(text.as_ref());
        self.progress.send_if_modified(|progress| {
            let is_new = progress.log.iter().rev().take(2).all(|(_, last)| *last != text);
            progress.log.extend(is_new.then(|| (Time::now(), text)));
            is_new
        });
    }

    /// Reports how far a copy has come. An abort need not see it out.
    pub fn measure(&self, done: u64, total: u64) -> Result<(), Halt> {
        let step = |(done, total): (u64, u64)| (done >> 20, done == total);
        self.progress.send_if_modified(|it| it.meter.replace((done, total)).map(step) != Some(step((done, total))));
        match *self.pace.borrow() {
            Pace::Abort => Err(Halt(Outcome::Aborted, "It was stopped, and nothing was kept.".into())),
            _ => Ok(()),
        }
    }

    pub fn show_ramp(&self, change: impl FnOnce(&mut RampProgress)) {
        self.progress.send_modify(|progress| change(progress.ramp.get_or_insert_default()));
    }

    pub fn is_held(&self) -> bool {
        *self.pace.borrow() == Pace::Pause
    }

    /// Each is given once.
    pub fn nudge(&mut self) -> Option<Nudge> {
        let latest = self.nudges.borrow_and_update();
        let is_for_this_step = |(step, nudge): &(usize, Nudge)| *step == self.step || *nudge == Nudge::Back;
        latest.filter(|it| latest.has_changed() && is_for_this_step(it)).map(|(_, nudge)| nudge)
    }

    /// Sleeps, but wakes for a nudge. Returns false on an abort.
    pub async fn rest(&mut self, wait: Duration) -> bool {
        let mut nudges = self.nudges.clone();
        tokio::select! {
            _ = self.pace.wait_for(|pace| *pace == Pace::Abort) => false,
            _ = timeout(wait, nudges.changed()) => true,
        }
    }

    /// Starts the step's time limit again.
    pub fn progressed(&mut self) {
        self.since = Instant::now();
    }

    pub fn waited(&self) -> Duration {
        self.since.elapsed()
    }

    /// One turn of a wait. No write is in flight during it, so an abort need not see it out.
    pub async fn wait(&mut self, what: &str) -> Result<(), Halt> {
        self.say(format!("Waiting for {what}"));
        self.wait_quietly(what).await
    }

    pub async fn wait_quietly(&mut self, what: &str) -> Result<(), Halt> {
        if self.waited() > self.step_timeout {
            let limit = self.step_timeout.as_secs();
            return Err(Halt::failed(format!("After {limit} s it was still waiting for {what}.")));
        }
        let turn = (self.waited() / 10).clamp(Duration::from_millis(150), Duration::from_secs(2));
        match timeout(turn, self.pace.wait_for(|pace| *pace == Pace::Abort)).await {
            Ok(_) => Err(Halt(Outcome::Aborted, format!("It was stopped while waiting for {what}."))),
            Err(_) => Ok(()),
        }
    }

    /// Tolerates a read failure that may be temporary. `None` means: read again.
    pub async fn tolerate<T>(&mut self, read: Result<T, Failure>) -> Result<Option<T>, Halt> {
        match read {
            Err(failure) if failure.problem.is_transient() && self.waited() <= self.step_timeout => {
                match self.wait(&format!("an answer: {}", failure.detail)).await {
                    Err(Halt(Outcome::Failed, _)) => Err(failure.into()),
                    outcome => outcome.map(|()| None),
                }
            }
            read => Ok(Some(read?)),
        }
    }

    pub(super) fn mark(&self, state: StepState) {
        self.progress.send_modify(|progress| progress.steps[self.step].1 = state);
    }

    pub(super) fn end(self, journal: &Journal, result: Result<String, Halt>) {
        let Halt(outcome, detail) = result.map_or_else(|halt| halt, |read_back| Halt(Outcome::Done, read_back));
        let (id, mut detail) = (self.id().to_owned(), clean(&detail));
        if let Err(failure) = self.clearance.end(outcome, &detail) {
            detail = format!("{detail} But {failure}");
        }
        let next = journal.read_one(&id).map(|run| run.offers()).unwrap_or_default();
        self.progress.send_modify(|progress| {
            let running = progress.steps.iter_mut().filter(|(_, state)| *state == StepState::Running);
            running.for_each(|(_, state)| *state = StepState::Stopped);
            progress.paused = false;
            progress.ending = Some(Ending { at: Time::now(), outcome, detail, next });
        });
    }
}
