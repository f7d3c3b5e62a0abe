//! After `fix`: checks the cluster until the outage is over, and says what is left.

use std::time::Duration;

use quorate_core::analysis::report::{self, recovery::OutageTracker};
use quorate_core::model::Severity;
use quorate_engine::View;
use tokio::time::{Instant, sleep};

use crate::cli::output;
use crate::cli::wait::gather;
use crate::setup::Sources;

const WAIT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(2);

/// Whether an outage has ended, and the cluster's state in words.
pub async fn wait(sources: &Sources, before: &View) -> (bool, String) {
    let (mut tracker, deadline) = (OutageTracker::default(), Instant::now() + WAIT);
    tracker.observe(&before.analysis, before.at);
    let was_down = before.analysis.has_critical();
    output::note("Checking the cluster again");
    loop {
        let looked = async { gather(sources, sources.everything(true).await.ok()?).await.ok() };
        let Some(view) = looked.await else { return (false, "The cluster could not be checked again.".into()) };
        tracker.observe(&view.analysis, view.at);
        let recovery = tracker.recovery(&view.analysis, view.at);
        let is_same_outage =
            || view.analysis.findings.first().map(|it| &it.id) == before.analysis.findings.first().map(|it| &it.id);
        let may_yet_end = was_down && (tracker.is_recovering(&view.analysis) || is_same_outage());
        if recovery.is_some() || !may_yet_end || Instant::now() > deadline {
            let first = recovery.clone().or(was_down.then(|| "It has NOT recovered yet.".into()));
            return (recovery.is_some(), first.into_iter().chain(what_is_left(&view)).collect::<Vec<_>>().join("\n"));
        }
        sleep(PAUSE).await;
    }
}

fn what_is_left(view: &View) -> Option<String> {
    let Some(worst) = view.analysis.findings.first().filter(|it| it.severity < Severity::Info) else {
        let is_whole = view.analysis.unchecked.iter().all(|gap| gap.problem.is_absence());
        return report::all_clear(&view.analysis)
            .filter(|_| is_whole)
            .or(Some("`quorate check` lists what was not checked.".into()));
    };
    Some(format!("{}\n  Next: {}", output::finding_line(worst), worst.next_step()))
}
