//! The timeline.

use quorate_core::analysis::timeline::timeline;
use quorate_core::model::Severity;
use quorate_core::model::text::{clock, count};

use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row, columns};

pub fn content(context: &Context) -> Content {
    let (world, now) = (&context.view.world, context.now);
    let mut content =
        Content { columns: columns(["TIME", "ABOUT", "WHAT"], [0, 1, 0]), wrap: true, ..Content::titled("Timeline") };
    let rows = timeline(world, &context.view.analysis).into_iter().rev().map(|moment| Row {
        key: format!("{} {}", moment.at, moment.text),
        tone: if moment.severity == Severity::Info { Tone::Plain } else { severity_tone(moment.severity) },
        cells: vec![clock(moment.at, now), moment.topic.into(), moment.text],
        ..Row::default()
    });
    content.rows = rows.collect();
    content.headline = format!("{}, newest first", count(content.rows.len(), "event"));
    content.badge = Badge::Text(
        Tone::Faint,
        world.api.first_asked.map(|at| format!("watching since {}", clock(at, now))).unwrap_or_default(),
    );
    if content.rows.is_empty() {
        content.preface.push((
            Tone::Faint,
            "Nothing has changed since the console opened. It cannot see what happened before.".into(),
        ));
    }
    content
}
