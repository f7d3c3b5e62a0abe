//! `quorate timeline`: the console's timeline, printed once.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use quorate_core::analysis::episodes;
use quorate_core::analysis::timeline::{self, timeline_since};
use quorate_core::model::text::{clock, span};
use quorate_core::model::{
    ChangeReport, Event, Failure, Moment, Problem, Severity, Time, Unchecked, Update, parse_duration,
};
use quorate_core::sources::CHANGES;
use quorate_engine::{ChangesQuestion, View};
use serde_json::json;

use super::output::{self, Answer};
use super::wait::{gather, settle};
use super::{Exit, Stop, changes, refuse};
use crate::setup::{Sources, require_a_source};

pub const DEFAULT_PERIOD: Duration = Duration::from_secs(3_600);
const ONLY_WHILE_WATCHING: &str =
    "BGP sessions and etcd elections show only in a console or a recording: `quorate timeline --recording FILE`.";

#[derive(Args)]
#[command(after_help = "Exit codes: 0 listed; 2 bad input; 3 not everything could be read.")]
pub struct Arguments {
    /// How far to look back, such as 15m, 6h or 2d [default: 1h, or all of a recording]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub since: Option<Duration>,
}

pub async fn answer(sources: &Sources, arguments: Arguments) -> Result<Answer, Stop> {
    let (view, period) = if sources.global.recording.is_some() {
        (gather(sources, sources.cluster().await?).await?, arguments.since)
    } else if sources.reads_files() {
        return refuse("manifests and snapshots have no timeline", "Leave out -f and --snapshot.");
    } else {
        let period = arguments.since.unwrap_or(DEFAULT_PERIOD);
        (with_the_past(sources, Time::now() - period).await?, Some(period))
    };
    let (world, now) = (&view.world, view.now());
    let since = period.map(|period| now - period);
    let mut moments = timeline_since(world, &view.analysis, since.unwrap_or_else(|| timeline::since(world)));
    moments.retain(|moment| since.is_none_or(|since| moment.at >= since));
    moments.reverse();
    // Their time is that of this command, and must not pass for their start.
    let is_first_seen_now = |it: &&mut Moment| it.severity < Severity::Info && world.api.first_asked <= Some(it.at);
    for moment in moments.iter_mut().filter(is_first_seen_now).filter(|_| !world.is_recorded) {
        moment.text += " (seen now; it may have begun earlier)";
    }
    let unchecked = gaps(&view);
    let exit = changes::exit(&unchecked);

    let row = |it: &Moment| [clock(it.at, now), it.topic.into(), it.text.clone()];
    let place = period.map_or("the recording".into(), |period| format!("the last {}", span(period.as_secs())));
    let mut blocks = vec![match (moments.is_empty(), exit) {
        (true, Exit::Fine) => format!("No event in {place} was found."),
        (true, _) => format!("No event in {place} was found in what could be read."),
        (false, _) => output::table(["TIME", "ABOUT", "WHAT"], moments.iter().map(row)),
    }];
    blocks.extend((!world.is_recorded).then(|| ONLY_WHILE_WATCHING.into()));
    blocks.extend(output::unchecked_lines(&unchecked));
    let entry = |it: &Moment| json!({ "at": it.at, "about": it.topic, "severity": it.severity, "text": it.text });
    let json = json!({
        "context": world.context, "server": world.server, "time": now, "since": since,
        "timeline": moments.iter().map(entry).collect::<Vec<_>>(), "unchecked": unchecked,
    });
    Ok(Answer { json, text: blocks.join("\n\n"), exit })
}

/// The cluster now, with what it and this machine remember.
async fn with_the_past(sources: &Sources, since: Time) -> Result<Arc<View>, Stop> {
    let mut options = sources.everything(true).await?;
    require_a_source(&options)?;
    let (notes, recordings) = (options.notes_file().since(since), changes::recordings(&options));
    options.record.earlier.clone_from(&recordings);
    let (engine, view) = settle(sources, options, drop).await?;
    let question = ChangesQuestion { since, all_namespaces: false, audit_logs: Vec::new(), recordings };
    // A server that has not answered is not waited for a second time.
    let report = match view.world.api.freshness(view.now()).failure() {
        Some(why) => Err(why),
        None => sources.in_time(engine.remote.changes(&question)).await.flatten(),
    };
    let mut view = Arc::unwrap_or_clone(view);
    let update = report.map_or_else(Update::Failed, |report| Update::answer(vec![report]));
    for event in [Event::KindWanted(CHANGES.name.into()), Event::Kind(CHANGES.name.into(), update), Event::Notes(notes)]
    {
        view.world.apply(event, Time::now());
    }
    // The engine would add the findings of its last turn only to its next view.
    let findings = episodes::changes(&view.world, &view.analysis, view.at, true);
    view.world.apply(Event::Episodes(findings), view.at);
    Ok(Arc::new(view))
}

fn gaps(View { world, analysis, playhead, .. }: &View) -> Vec<Unchecked> {
    let mut gaps: Vec<_> = analysis.unchecked.iter().filter(|gap| !gap.problem.is_absence()).cloned().collect();
    let failure = world.kinds.get(CHANGES.name).and_then(|reading| reading.failure.as_ref());
    gaps.extend(failure.map(|why| Unchecked::new("Changes", why)));
    gaps.extend(world.all::<ChangeReport>().flat_map(|report| changes::gaps(&report.unread)));
    let flaw = playhead.as_ref().and_then(|playhead| playhead.flaw.as_deref());
    let damaged = |flaw: &str| Failure::new(Problem::Unreadable, flaw.trim_end_matches('.'), "Events may be missing.");
    gaps.extend(flaw.map(|flaw| Unchecked::new("The recording", &damaged(flaw))));
    gaps
}
