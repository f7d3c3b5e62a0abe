//! What changed before the trouble began: the subjects of findings, and then the whole cluster.

use std::time::Duration;

use futures::future::join_all;
use quorate_core::analysis::Facts;
use quorate_core::analysis::changes::add_earlier;
use quorate_core::model::{ChangeReport, ObjectRef, PastChange, Severity, Time, World};
use quorate_core::sources::suspect_changes;
use tokio::time::{Instant, timeout};

use super::{Access, Answers, Load, Poll, seconds};
use crate::history::{changes, edits};

/// The finding stands without its change, so a command does not wait long for one.
const SUSPECT_TIMEOUT: Duration = seconds(3);
const LOOK_BACK: Duration = seconds(3_600);
const MIN_PAUSE: Duration = seconds(60);
const MAX_KEPT: usize = 200;

#[derive(Default)]
pub struct SuspectChanges;

impl Poll for SuspectChanges {
    type Answer = PastChange;
    type Question = Vec<ObjectRef>;
    const LOAD: Load = Load::Heavy;

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        Some(suspect_changes::suspects(facts)).filter(|all| !all.is_empty())
    }

    fn pause(&self, _: &Facts, age: Duration) -> Duration {
        (age / 4).clamp(seconds(15), seconds(300))
    }

    async fn read(&mut self, access: &Access, _: &World, suspects: &Self::Question) -> Answers<Self> {
        let api = access.api()?;
        let reads: Vec<_> = suspects
            .iter()
            .map(|it| timeout(SUSPECT_TIMEOUT, edits::changes_of(api, it, Time::now() - LOOK_BACK)))
            .collect();
        Ok(join_all(reads).await.into_iter().filter_map(|outcome| outcome.ok()?.ok()).flatten().collect())
    }
}

#[derive(Default)]
pub struct Changes {
    /// The critical causes, and when they were taken.
    asked: Option<(Vec<String>, Instant)>,
}

impl Poll for Changes {
    type Answer = ChangeReport;
    type Question = Vec<String>;
    const LOAD: Load = Load::Heavy;

    fn question(&mut self, facts: &Facts) -> Option<Self::Question> {
        let causes = facts.findings.iter().filter(|it| it.severity == Severity::Critical && it.caused_by.is_none());
        let causes: Vec<_> = causes.map(|it| it.id.clone()).collect();
        self.asked.take_if(|(known, at)| *known != causes && at.elapsed() > MIN_PAUSE);
        Some(self.asked.get_or_insert((causes, Instant::now())).0.clone())
    }

    fn pause(&self, _: &Facts, _: Duration) -> Duration {
        seconds(300)
    }

    async fn read(&mut self, access: &Access, world: &World, _: &Self::Question) -> Answers<Self> {
        let since = world.api.first_asked.unwrap_or_else(Time::now) - LOOK_BACK;
        let mut report = changes::read(access.api()?, &changes::Question { since, ..Default::default() }).await?;
        // What was read before a compaction says more.
        add_earlier(&mut report.changes, world.all::<ChangeReport>().flat_map(|it| it.changes.clone()));
        report.changes.truncate(MAX_KEPT);
        Ok(vec![report])
    }
}
