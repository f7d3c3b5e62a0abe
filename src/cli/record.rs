//! `quorate record` and `quorate note`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::gather::engine_stopped;
use super::gather::log_in_where_asked;
use super::{Exit, Stop, bad_input, output, recorders, signals};
use crate::engine::{Engine, Options};
use crate::gate::Gate;
use crate::model::Severity;
use crate::model::text::clock;
use crate::sources::{Sources, require_a_source};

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
        return Err(bad_input("only a live cluster is recorded", "Leave out -f, --snapshot and --recording.").into());
    } else if is_piped && std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        return Err(bad_input("a recording is not for reading on a terminal", "Pipe it, or name a file.").into());
    }
    let options = sources.everything(false).await?;
    require_a_source(&options)?;
    let mut record = flags.open(sources, &options, file.as_deref(), true)?;
    if record.recorders.is_empty() {
        return Err(bad_input("there is no home folder to record in", "Name a file.").into());
    }
    record.earlier.clear();
    let logs = record.logs.then(|| sources.followed_logs()).transpose()?;
    log_in_where_asked(&options.hosts).await;
    let mut stop = std::pin::pin!(signals::any()?);
    let mut engine = Engine::start(Options { record, logs, ..options }).await;
    let (mut states, mut alarms) = (Vec::new(), None);
    loop {
        tokio::select! {
            () = &mut stop => return Ok(Exit::Fine),
            Some(_) = engine.lines.recv() => continue,
            changed = engine.views.changed() => changed.map_err(|_| engine_stopped())?,
        }
        let view = engine.views.borrow_and_update().clone();
        for state in view.recorders.iter().filter(|state| !states.contains(*state)) {
            output::tell(state.describe());
        }
        states.clone_from(&view.recorders);
        if is_piped && states.first().is_some_and(|state| state.trouble.is_some()) {
            return Ok(Exit::Fine);
        }
        let findings = view.analysis.findings.iter().filter(|it| it.severity < Severity::Info);
        let now: BTreeMap<_, _> = findings.clone().map(|it| (it.id.clone(), it.severity)).collect();
        if is_piped || alarms.as_ref().map_or(!view.is_settled(), |before| *before == now) {
            continue;
        }
        if alarms.is_none() {
            output::tell("the first reading is in; findings follow as they come and go");
        }
        let (before, time) = (alarms.replace(now.clone()).unwrap_or_default(), clock(view.at, view.at));
        let came = findings
            .filter(|it| before.get(&it.id) != Some(&it.severity))
            .map(|it| format!("{time} {}: {}", it.severity.word(), it.summary));
        let lines: Vec<_> = came
            .chain(before.keys().filter(|id| !now.contains_key(*id)).map(|id| format!("{time} cleared: {id}")))
            .collect();
        if sources.wants_json() {
            output::print(json!({ "at": view.at, "findings": view.analysis.findings }))?;
        } else if !lines.is_empty() {
            output::print(lines.join("\n"))?;
        }
    }
}

pub async fn note(sources: &Sources, Note { text }: Note) -> Result<Exit, Stop> {
    let options = sources.cluster().await?;
    let user = options.cluster.as_ref().ok().and_then(|target| target.user.as_deref());
    options.notebook().add(&Gate::new(None, None, user).who, &text.join(" "))?;
    Ok(Exit::Fine)
}
