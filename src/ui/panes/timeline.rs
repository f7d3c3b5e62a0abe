//! The timeline.

use quorate_core::analysis::timeline::timeline;
use quorate_core::model::Severity;
use quorate_core::model::text::{clock, count};

use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::ui::sheet::{Row, Sheet, columns};

pub fn sheet(context: &Context) -> Sheet {
    let (world, now) = (&context.view.world, context.now);
    let mut sheet =
        Sheet { columns: columns(["TIME", "ABOUT", "WHAT"], [0, 1, 0]), wrap: true, ..Sheet::titled("Timeline") };
    let rows = timeline(world, &context.view.analysis).into_iter().rev().map(|moment| Row {
        key: format!("{} {}", moment.at, moment.text),
        tone: if moment.severity == Severity::Info { Tone::Plain } else { severity_tone(moment.severity) },
        cells: vec![clock(moment.at, now), moment.topic.into(), moment.text],
        ..Row::default()
    });
    sheet.rows = rows.collect();
    sheet.headline = format!("{}, newest first", count(sheet.rows.len(), "event"));
    sheet.badge =
        (Tone::Faint, world.api.first_asked.map(|at| format!("watching since {}", clock(at, now))).unwrap_or_default());
    if sheet.rows.is_empty() {
        sheet.preface.push((
            Tone::Faint,
            "Nothing has changed since the console opened. It cannot see what happened before.".into(),
        ));
    }
    sheet
}
