//! `quorate record` and `quorate note`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use quorate_backends::gate::Gate;
use quorate_core::analysis::Analysis;
use quorate_core::model::Severity;
use quorate_core::model::text::clock;
use quorate_core::sources;
use quorate_engine::recording::RecorderState;
use quorate_engine::{Engine, Options};
use serde_json::json;

use super::wait::{engine_stopped, log_in_where_asked};
use super::{Exit, Stop, output, recorders, refuse, signals};
use crate::setup::{Sources, require_a_source};

#[derive(Args)]
pub struct Arguments {
    /// A new file, or - for stdout [default: one in $XDG_STATE_HOME/quorate/recordings]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: recorders::RecordFlags,
}

#[derive(Args)]
pub struct Note {
    #[arg(required = true)]
    text: Vec<String>,
}

pub async fn run(sources: &Sources, Arguments { file, flags }: Arguments) -> Result<Exit, Stop> {
    let is_piped = file.as_deref() == Some(Path::new("-"));
    if sources.reads_files() {
        return refuse("only a live cluster is recorded", "Leave out -f, --snapshot and --recording.");
    } else if is_piped && std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        return refuse("a recording cannot be written to a terminal", "Pipe it, or name a file.");
    }
    let options = sources.everything(false).await?;
    require_a_source(&options)?;
    let record = flags.open(sources, &options, file.as_deref(), true)?;
    if record.recorders.is_empty() {
        return refuse("there is no home folder to record in", "Name a file.");
    }
    let logs = record.logs.then(|| sources.followed_logs()).transpose()?;
    log_in_where_asked(&options.hosts).await;
    let mut stop = std::pin::pin!(signals::any()?);
    let mut engine = Engine::start(Options { record, logs, ..options }).await;
    let (mut states, mut told) = (Vec::<RecorderState>::new(), None);
    loop {
        tokio::select! {
            () = &mut stop => return outcome(&states),
            Some(_) = engine.lines.recv() => continue,
            changed = engine.views.changed() => changed.map_err(|_| engine_stopped())?,
        }
        let view = engine.views.borrow_and_update().clone();
        let is_news = |state: &&RecorderState| !(states.contains(*state) || (is_piped && state.trouble.is_some()));
        for state in view.recorders.iter().filter(is_news) {
            output::notify(state.describe());
        }
        states.clone_from(&view.recorders);
        match states.first().filter(|_| is_piped) {
            Some(RecorderState { is_unheard: true, .. }) => return Ok(Exit::Fine),
            Some(RecorderState { trouble: Some(why), .. }) => return Err(output::unwritable(why)),
            _ => {}
        }
        let now = told.as_ref().unwrap_or(&Reported::default()).next(&view.analysis);
        if is_piped || told.as_ref().map_or(!view.is_settled(), |before| *before == now) {
            continue;
        }
        if told.is_none() {
            output::notify("the first read is complete; findings follow as they come and go");
        }
        let (analysis, before) = (&view.analysis, told.replace(now).unwrap_or_default());
        if sources.wants_json() {
            output::print(json!({ "at": view.at, "findings": analysis.findings, "unchecked": analysis.unchecked }))?;
        } else {
            for line in before.news(analysis) {
                output::print(format!("{} {line}", clock(view.at, view.at)))?;
            }
        }
    }
}

/// A script must not take a recording that was not written for one that was.
fn outcome(recorders: &[RecorderState]) -> Result<Exit, Stop> {
    let failing =
        recorders.iter().find_map(|it| Some(format!("{} was not written: {}", it.place, it.trouble.as_ref()?)));
    failing.map_or(Ok(Exit::Fine), |detail| refuse(detail, "Fix that, and record again."))
}

/// The warnings and critical findings by their IDs, and the sources that fail.
#[derive(Default, PartialEq)]
struct Reported {
    alarms: BTreeMap<String, Severity>,
    /// Each with the name of its source.
    gaps: BTreeMap<String, &'static str>,
}

impl Reported {
    fn next(&self, analysis: &Analysis) -> Self {
        let alarms = analysis.findings.iter().filter(|it| it.severity < Severity::Info);
        let gaps = analysis.unchecked.iter().filter(|gap| !gap.problem.is_absence());
        // A gap that the API server's own now stands for has not ended.
        let is_hidden = |name: &str| {
            let source = sources::ALL.iter().find(|source| source.name == name);
            source.and_then(|it| analysis.sources.get(it)).is_some_and(|it| it.why_incomplete.is_some())
                && analysis.gap(&sources::API_SERVER).is_some()
        };
        let hidden = self.gaps.clone().into_iter().filter(|(_, name)| is_hidden(name));
        Self {
            alarms: alarms.map(|it| (it.id.clone(), it.severity)).collect(),
            gaps: gaps.map(|gap| (gap.source.clone(), gap.source_name)).chain(hidden).collect(),
        }
    }

    fn news(&self, analysis: &Analysis) -> Vec<String> {
        let now = self.next(analysis);
        let is_new_gap = |source| now.gaps.contains_key(source) && !self.gaps.contains_key(source);
        let lost = analysis.unchecked.iter().filter(|it| is_new_gap(&it.source));
        let back = self.gaps.keys().filter(|source| !now.gaps.contains_key(*source));
        let alarms = analysis.findings.iter().filter(|it| it.severity < Severity::Info);
        let came = alarms.filter(|it| self.alarms.get(&it.id) != Some(&it.severity));
        // A finding also goes when its source does.
        let verb = |id| match analysis.silence_of(id) {
            Some(_) => "silenced",
            None if now.gaps.is_empty() => "cleared",
            None => "no longer seen",
        };
        lost.map(|gap| format!("not checked: {}: {}", gap.source, gap.reason))
            .chain(back.map(|source| format!("no longer failing: {source}")))
            .chain(came.map(|it| format!("{}: {}", it.severity.word(), it.summary)))
            .chain(
                self.alarms.keys().filter(|id| !now.alarms.contains_key(*id)).map(|id| format!("{}: {id}", verb(id))),
            )
            .collect()
    }
}

pub async fn note(sources: &Sources, Note { text }: Note) -> Result<Exit, Stop> {
    let options = sources.cluster().await?;
    let user = options.cluster.as_ref().ok().and_then(|target| target.user.as_deref());
    options.notes_file().add(&Gate::new(None, None, user).who, &text.join(" "))?;
    Ok(Exit::Fine)
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_core::fixtures::*;

    #[test]
    fn a_finding_that_goes_with_its_source_is_not_called_cleared() {
        let calm = |second| Analysis::of(&reflected(1, true), at(second), None);
        let before = Reported { alarms: [("bird-down:x".into(), Severity::Warning)].into(), ..Reported::default() };
        assert_eq!(before.news(&calm(0)), ["cleared: bird-down:x"]);
        let blind = before.news(&calm(60));
        assert!(
            blind[0].starts_with("not checked: API server") && blind[1] == "no longer seen: bird-down:x",
            "{blind:?}"
        );
    }

    #[test]
    fn a_source_does_not_recover_by_the_api_server_failing_too() {
        let mut world = take_away(&healthy(), &sources::NODES);
        let before = Reported::default().next(&Analysis::of(&world, at(0), None));
        world.put(quorate_core::model::Event::Probe(Err(failure(quorate_core::model::Problem::Refused))));
        let news = before.news(&Analysis::of(&world, at(0), None));
        assert!(matches!(&news[..], [only] if only.starts_with("not checked: API server")), "{news:?}");
        assert_eq!(before.news(&Analysis::of(&healthy(), at(0), None)), ["no longer failing: Nodes"]);
    }
}
