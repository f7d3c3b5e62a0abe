//! Plans and runs actions for the console and the command line, and reports them to the World.

use std::path::Path;
use std::time::Duration;

use quorate_actions::{Controls, Request};
use quorate_backends::Sink;
use quorate_backends::gate::{Consent, Journal, Runs};
use quorate_core::model::{Event, Failure, Plan, Progress};

use super::EngineHandle;

const RUNS_KEPT: usize = 200;
const POLL_JOURNAL_EVERY: Duration = Duration::from_secs(1);

impl EngineHandle {
    pub async fn plan(&self, request: &Request) -> Result<Plan, Failure> {
        quorate_actions::plan(&self.env, request).await
    }

    /// Lets observers see a plan that the responder is looking at.
    pub fn show(&self, words: &[String], plan: &std::sync::Arc<Plan>) {
        self.recorders.note_plan(words, plan);
    }

    /// For the console, where a dead webhook is stepped around within the plan.
    pub async fn plan_around_webhooks(&self, request: &Request) -> Result<Plan, Failure> {
        quorate_actions::plan_around_webhooks(&self.env, request).await
    }

    pub async fn rehearse(&self, file: &Path, tools: Option<&Path>) -> Result<quorate_actions::Rehearsal, Failure> {
        quorate_actions::rehearse(&self.env, file, tools).await
    }

    /// Nothing has been written if this fails.
    pub fn start(&self, plan: Plan, consent: &Consent, step_timeout: Duration) -> Result<Controls, Failure> {
        let (controls, run) = quorate_actions::start(self.env.clone(), plan, consent, step_timeout)?;
        tokio::spawn(run);
        tokio::spawn(report(controls.clone(), self.env.gate.journal.clone(), self.sink.clone()));
        Ok(controls)
    }
}

async fn report(Controls { mut progress, pace, .. }: Controls, journal: Journal, sink: Sink) {
    let mut asked = pace.subscribe();
    loop {
        let now = Progress { pace: *asked.borrow_and_update(), ..progress.borrow_and_update().clone() };
        if now.ending.is_some() {
            for event in read_journal(&journal) {
                sink.send(event).await;
            }
            return sink.send(Event::Run(now)).await;
        }
        sink.send(Event::Run(now)).await;
        tokio::select! {
            changed = progress.changed() => if changed.is_err() { return },
            _ = asked.changed() => {}
        }
    }
}

pub fn read_journal(journal: &Journal) -> [Event; 2] {
    news(journal.read(RUNS_KEPT))
}

fn news(Runs { all, mut unread }: Runs) -> [Event; 2] {
    [Event::Journal(all), Event::JournalUnread(unread.pop())]
}

/// Other processes write to it too. One that dies leaves no line, so a live run is looked at again regardless.
pub async fn follow_journal(journal: Journal, sink: Sink) {
    let mut seen = None;
    loop {
        tokio::time::sleep(POLL_JOURNAL_EVERY).await;
        let extent = Some(journal.extent(RUNS_KEPT));
        if extent != seen {
            let runs = journal.read(RUNS_KEPT);
            seen = extent.filter(|_| runs.all.iter().all(|run| !run.live));
            for event in news(runs) {
                sink.send(event).await;
            }
        }
    }
}
