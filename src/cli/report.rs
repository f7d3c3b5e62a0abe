//! `quorate report`: a postmortem draft from a recording and the journal.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use quorate_backends::gate::Journal;
use quorate_core::analysis::postmortem::Postmortem;
use quorate_core::model::text::{clean, clock};
use quorate_core::model::{Episode, EpisodeEnd, Failure, Finding, Time, World, invalid, seconds_between};
use quorate_engine::recording::folder::{self, RecordingFolder};
use quorate_engine::recording::notes::NotesFile;
use quorate_engine::recording::{Cursor, RecordingBuffer, as_recorded, source};
use serde_json::json;

use super::{Exit, Stop, output};
use crate::setup::Sources;

const GAP_SECONDS: f64 = 15.0;
const NOTES_WITHIN_SECONDS: f64 = 86_400.0;

#[derive(Args)]
pub struct Arguments {
    /// With @TIME, only up to then [default: the one that saw this cluster's last incident]
    #[arg(value_name = "RECORDING", conflicts_with = "recording")]
    file: Option<PathBuf>,
}

pub async fn run(sources: &Sources, Arguments { file }: Arguments) -> Result<Exit, Stop> {
    let (path, time) = match file.or(sources.global.recording.clone()) {
        Some(file) => source::split(&file),
        None => (likeliest(sources).await?, None),
    };
    let buffer = source::open(&path, false)?.buffer;
    let (mut draft, is_damaged) = replay(&buffer, source::moment(&buffer, time.as_deref().unwrap_or("end"))?)?;
    let notes_within = if time.is_some() { 0.0 } else { NOTES_WITHIN_SECONDS };
    let unread = add_from_this_machine(&mut draft.world, draft.span, notes_within, sources.nothing().state_folder);
    let is_whole = unread.is_empty() && !is_damaged;
    draft.gaps.extend(unread.iter().map(|why| format!("An action may be missing: {}.", why.detail)));
    if sources.wants_json() {
        let moments = draft.moments().into_iter().map(|it| json!({ "at": it.at, "about": it.topic, "severity": it.severity, "text": it.text }));
        let (began, ends, timeline) = (draft.span.0, draft.span.1, moments.collect::<Vec<_>>());
        output::print_json(&json!({ "began": began, "ends": ends, "findings": *draft.world.episodes, "timeline": timeline, "gaps": draft.gaps }))
    } else {
        output::print(draft.markdown())
    }
    .map(|_| if is_whole { Exit::Fine } else { Exit::Unread })
}

async fn likeliest(sources: &Sources) -> Result<PathBuf, Stop> {
    let options = sources.cluster().await?;
    let cluster = (options.cluster.is_ok() || !options.hosts.is_empty()).then_some(options.guide.cluster.as_str());
    let all =
        options.state_folder.as_deref().map(|state| RecordingFolder::in_state(state).of(cluster)).unwrap_or_default();
    let path = folder::of_the_last_incident(&all)
        .ok_or_else(|| invalid("this machine has no recording of this cluster", "Name one: quorate report FILE."))?;
    let others = (all.len() > 1).then(|| format!("; {} more can be named instead", all.len() - 1));
    output::notify(format!("from {}{}", clean(&path.to_string_lossy()), others.unwrap_or_default()));
    Ok(path.clone())
}

/// Also returns whether the recording is damaged.
fn replay(buffer: &RecordingBuffer, until: Time) -> Result<(Postmortem, bool), Stop> {
    let began = buffer.span()?.0;
    let (mut cursor, mut episodes, mut gaps) = (Cursor::at(buffer, began), Vec::new(), Vec::new());
    let mut see = |findings: &[Finding], at| {
        let changes = Episode::changes(&episodes, findings, at, |_| EpisodeEnd::Cleared);
        Episode::merge(&mut episodes, changes);
    };
    see(&cursor.findings, began);
    if cursor.world.api.first_asked.is_some_and(|opened| seconds_between(opened, began) > GAP_SECONDS) {
        gaps.push(format!("Findings before {} were dropped to limit the file's size.", clock(began, began)));
    }
    loop {
        let (before, seen) = (cursor.at, cursor.findings.clone());
        if !cursor.step(buffer, until) {
            break;
        } else if !Arc::ptr_eq(&seen, &cursor.findings) {
            see(&cursor.findings, cursor.at);
        }
        if seconds_between(before, cursor.at) > GAP_SECONDS {
            gaps.push(format!("Nothing was recorded from {} to {}.", clock(before, began), clock(cursor.at, began)));
        }
    }
    let flaw = cursor.flaw(buffer);
    gaps.extend(flaw.clone());
    Ok((Postmortem::new(cursor.world, (began, cursor.at), episodes, gaps), flaw.is_some()))
}

/// The journal knows how a run ended after the recording did, and notes may have been added since.
/// Returns why parts of the journal could not be read.
fn add_from_this_machine(
    world: &mut World,
    (began, ends): (Time, Time),
    notes_within: f64,
    state: Option<PathBuf>,
) -> Vec<Failure> {
    let journal = Journal::in_folder(state.as_deref()).read(usize::MAX);
    let mut runs = journal.all;
    runs.retain(|run| run.began <= ends);
    let recorded: Vec<_> = world.journal.iter().filter(|it| runs.iter().all(|own| own.id != it.id)).cloned().collect();
    runs.extend(recorded);
    runs.sort_by_key(|run| run.began);
    world.journal = Arc::new(runs.into_iter().map(as_recorded).collect());
    let notes = NotesFile::new(state.as_deref(), Some(world.cluster_id())).since(began);
    let is_new = |note: &quorate_core::model::Note| {
        seconds_between(ends, note.at) < notes_within && world.notes.iter().all(|it| it.at != note.at)
    };
    let later: Vec<_> = notes.into_iter().filter(is_new).map(as_recorded).collect();
    Arc::make_mut(&mut world.notes).extend(later);
    journal.unread
}
