//! Runs the sources that are polled or read on suspicion, each when its question changes or its pause is over.

use std::sync::Arc;
use std::time::Duration;

use quorate_backends::Sink;
use quorate_backends::polls::*;
use quorate_core::analysis::Facts;
use quorate_core::model::{Event, Failure, Freshness, Problem, Update};
use quorate_core::sources::kept::Kept;
use quorate_core::sources::{API_LOAD, CHANGES, api_load};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::world_store::WorldStore;

/// Between two readings, however often the question changes.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const RETRY_FORBIDDEN_AFTER: Duration = Duration::from_secs(120);
const SLOWER_WHEN_OVERLOADED: u32 = 4;
/// For a command that asks once: how many questions a source may ask, and how long it may stay undecided.
const MAX_QUESTIONS: u32 = 4;
const MAX_UNDECIDED: Duration = Duration::from_secs(15);

pub struct Polls {
    all: Vec<Box<dyn Scheduled>>,
    shared: Shared,
}

struct Shared {
    access: Arc<Access>,
    sink: Sink,
    once: bool,
}

trait Scheduled: Send {
    fn name(&self) -> &'static str;
    fn reap(&mut self);
    /// Returns whether an answer is still to come.
    fn reconcile(&mut self, shared: &Shared, facts: &Facts, is_overloaded: bool, is_at_rest: bool) -> bool;
}

struct Schedule<P: Poll> {
    /// `None` while the task has it.
    poll: Option<P>,
    task: JoinSet<(P, Option<Problem>)>,
    /// The last question, and since when it is the same.
    asked: Option<(Option<P::Question>, Instant)>,
    began: Instant,
    finished: Instant,
    problem: Option<Problem>,
    /// An API server that is starting forbids everything for a moment.
    has_failed_alike: bool,
    questions: u32,
}

fn schedule<P: Poll>() -> Box<dyn Scheduled> {
    let (now, poll) = (Instant::now(), Some(P::default()));
    Box::new(Schedule {
        poll,
        task: JoinSet::new(),
        asked: None,
        began: now,
        finished: now,
        problem: None,
        has_failed_alike: false,
        questions: 0,
    })
}

impl Polls {
    pub fn start(access: Access, sink: Sink, once: bool, world: &mut WorldStore) -> Self {
        let all = vec![
            schedule::<HostChecks>(),
            schedule::<ApiServers>(),
            schedule::<LeaderLeases>(),
            schedule::<NodeLeases>(),
            schedule::<ApiLoad>(),
            schedule::<ApiServerMetrics>(),
            schedule::<HotObjects>(),
            schedule::<WatchCache>(),
            schedule::<Kubelets>(),
            schedule::<Conversions>(),
            schedule::<ServiceRanges>(),
            schedule::<SuspectPods>(),
            schedule::<LastLogs>(),
            schedule::<StuckObjects>(),
            schedule::<Preemptions>(),
            schedule::<TaintChanges>(),
            schedule::<SuspectChanges>(),
            schedule::<EtcdMetrics>(),
            schedule::<EtcdContents>(),
        ];
        all.iter().for_each(|poll| world.note(Event::KindWanted(poll.name().into())));
        Self { all, shared: Shared { access: Arc::new(access), sink, once } }
    }

    /// It takes over a hundred requests, so it starts only once someone needs it.
    pub fn read_changes(&mut self, world: &mut WorldStore) {
        if !self.shared.once && !world.kinds.contains_key(CHANGES.name) {
            world.note(Event::KindWanted(CHANGES.name.into()));
            self.all.push(schedule::<Changes>());
        }
    }

    pub fn reap(&mut self) {
        self.all.iter_mut().for_each(|poll| poll.reap());
    }

    /// Returns whether a command that asks once should wait. At rest, each question is taken to be the same.
    pub fn reconcile(&mut self, facts: &Facts, is_at_rest: bool) -> bool {
        let is_overloaded = api_load::is_overloaded(facts.world, facts.now);
        let busy = self
            .all
            .iter_mut()
            .map(|poll| poll.reconcile(&self.shared, facts, is_overloaded, is_at_rest))
            .filter(|is_busy| *is_busy);
        busy.count() > 0 && self.shared.once
    }
}

impl<P: Poll> Schedule<P> {
    fn run(
        &mut self,
        shared: &Shared,
        facts: &Facts,
        mut poll: P,
        question: Result<Option<P::Question>, Failure>,
    ) -> bool {
        let (access, sink, world, name) =
            (shared.access.clone(), shared.sink.clone(), facts.world.clone(), self.name());
        self.began = Instant::now();
        self.task.spawn(async move {
            let outcome = match question {
                Ok(Some(question)) => poll.read(&access, &world, &question).await,
                Ok(None) => Ok(Vec::new()),
                Err(why) => Err(why),
            };
            let problem = outcome.as_ref().err().map(|why| why.problem);
            // The request was retried already, so nothing more is on its way.
            let given_up = |why: Failure| Failure {
                problem: if why.problem == Problem::Throttled { Problem::TimedOut } else { why.problem },
                ..why
            };
            sink.send(Event::Kind(
                name.into(),
                outcome.map_or_else(|why| Update::Failed(given_up(why)), Update::answer),
            ))
            .await;
            (poll, problem)
        });
        true
    }

    /// `Some` while it must not ask, with the reason unless that is about to be known.
    fn obstacle(facts: &Facts) -> Option<Option<Failure>> {
        let is_load_unknown = facts.world.kinds.get(API_LOAD.name).is_some_and(|it| it.is_loading());
        match facts.world.api.freshness(facts.now) {
            _ if P::LOAD == Load::None => None,
            Freshness::Loading => Some(None),
            Freshness::Failed(why) | Freshness::Stale { why, .. } => {
                Some(Some(why).filter(|_| facts.world.api.probe.failure.is_some()))
            }
            _ if P::LOAD == Load::Light => None,
            _ if is_load_unknown => Some(None),
            _ => api_load::is_crowded(facts.world).then(|| {
                Some(Failure::new(
                    Problem::TimedOut,
                    "it was not read, because the API server is overloaded",
                    "Run this again when it is better.",
                ))
            }),
        }
    }
}

impl<P: Poll> Scheduled for Schedule<P> {
    fn name(&self) -> &'static str {
        P::Answer::SOURCE.name
    }

    fn reap(&mut self) {
        if let Some(Ok((poll, problem))) = self.task.try_join_next() {
            self.has_failed_alike = self.problem == problem;
            (self.poll, self.problem, self.finished) = (Some(poll), problem, Instant::now());
        }
    }

    fn reconcile(&mut self, shared: &Shared, facts: &Facts, is_overloaded: bool, is_at_rest: bool) -> bool {
        let Some(mut poll) = self.poll.take() else { return true };
        if let Some(obstacle) = Self::obstacle(facts) {
            // An earlier answer stays, and ages with the API server's.
            if let Some(why) = obstacle.filter(|_| facts.world.kinds.get(self.name()).is_some_and(|it| it.is_loading()))
            {
                return self.run(shared, facts, poll, Err(why));
            }
            self.poll = Some(poll);
            return false;
        }
        let same = self.asked.as_ref().filter(|_| is_at_rest).map(|(question, _)| question.clone());
        let (question, rested) = (same.unwrap_or_else(|| poll.question(facts)), self.finished.elapsed());
        let slower = if is_overloaded && P::LOAD != Load::None { SLOWER_WHEN_OVERLOADED } else { 1 };
        // A source that has used up its questions may still finish what it has begun.
        let is_new = self.asked.as_ref().is_none_or(|(asked, _)| *asked != question)
            && !(shared.once && self.questions >= MAX_QUESTIONS);
        let (is_due, is_awaited) = match &self.asked {
            Some((_, since)) if !is_new => {
                let pause = match self.problem {
                    Some(Problem::Forbidden | Problem::NotInstalled | Problem::NotConfigured)
                        if self.has_failed_alike =>
                    {
                        RETRY_FORBIDDEN_AFTER
                    }
                    Some(_) => RETRY_AFTER,
                    None => poll.pause(facts, since.elapsed()),
                };
                let is_undecided =
                    self.problem.is_none() && poll.is_undecided(facts) && since.elapsed() < MAX_UNDECIDED;
                (question.is_some() && rested > pause * slower && (!shared.once || is_undecided), is_undecided)
            }
            // A reading that was slow is not repeated at once.
            Some((Some(_), _)) if question.is_some() && !shared.once => {
                (rested > MIN_PAUSE.max(self.finished - self.began) * slower, false)
            }
            _ => (true, false),
        };
        if !is_due {
            self.poll = Some(poll);
            return is_awaited;
        }
        if is_new {
            (self.asked, self.questions) = (Some((question.clone(), Instant::now())), self.questions.saturating_add(1));
        }
        self.run(shared, facts, poll, Ok(question))
    }
}
