//! What has changed since a snapshot, and one such change in full.

use quorate_core::analysis::diff::Diff;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Severity, Verb};

use super::render_context::{event_tone, severity_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Content, Row, problem_tone};
use crate::ui::screen::Screen;

const MAX_OBJECTS: usize = 2_000;

fn detail(title: &str, lines: impl Iterator<Item = String>, objects: &[String]) -> Screen {
    let listed =
        (objects.len() > 1).then(|| [String::new()].into_iter().chain(objects.iter().take(MAX_OBJECTS).cloned()));
    let lines: Vec<_> = [title.to_owned()].into_iter().chain(lines).chain(listed.into_iter().flatten()).collect();
    Screen::Text("Change", lines.join("\n"))
}

pub fn content(file: &str, diff: Option<&Result<Diff, Failure>>) -> Content {
    let mut content = Content { wrap: true, ..Content::table("Diff", ["WHEN", "WHAT"], [0, 0]) };
    let diff = match diff {
        Some(Ok(diff)) => diff,
        Some(Err(failure)) => {
            return content.with_failure(problem_tone(failure.problem), "it cannot be compared", failure);
        }
        None => return content.with_verdict(Tone::Loading, format!("reading {}", clean(file))),
    };
    let worst = diff.changes.first().map(|it| it.severity).filter(|worst| *worst < Severity::Info).map(severity_tone);
    content.verdict(worst.unwrap_or(if diff.is_whole() { Tone::Plain } else { Tone::Unknown }), diff.headline());
    content.note(Tone::Faint, format!("From {} to {}", diff.before.describe(), diff.after.describe()));
    content.preface.extend(diff.warnings.iter().map(|warning| (Tone::Warning, warning.clone())));
    for gap in &diff.unchecked {
        content.note(problem_tone(gap.problem), format!("Not compared: {}: {}.", gap.source, gap.reason));
    }
    let changes = diff.changes.iter().map(|change| {
        let why = change.effect.clone().or_else(|| Some(change.fields.first()?.to_string()));
        let lines = change.effect.iter().cloned().chain(change.fields.iter().map(ToString::to_string));
        let tone = if change.routine { Tone::Faint } else { event_tone(change.severity) };
        let what = why.map_or(change.summary.clone(), |why| format!("{}. {why}", change.summary));
        Row::new(&change.summary, tone, ["since".into(), what])
            .opening(detail(&change.summary, lines, &change.objects))
            .about(change.first.clone().filter(|it| change.verb != Verb::Deleted && it.kind != "Secret"))
    });
    let losses = diff.restore.iter().map(|loss| {
        let opens = detail(&loss.summary, std::iter::empty(), &loss.objects);
        Row::new(loss.code, Tone::Info, ["restore".into(), loss.summary.clone()]).opening(opens)
    });
    content.rows = changes.collect();
    // What a restore would do must not lie below hundreds of lesser changes.
    let mattering = diff.changes.partition_point(|change| change.severity < Severity::Info);
    content.rows.splice(mattering..mattering, losses);
    content
}
