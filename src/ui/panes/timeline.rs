//! The timeline.

use quorate_core::analysis::timeline::timeline;
use quorate_core::model::text::{clock, count};

use super::render_context::{Context, event_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row};

pub fn content(context: &Context) -> Content {
    let (world, now) = (&context.view.world, context.now);
    let mut content = Content { wrap: true, ..Content::table("Timeline", ["TIME", "ABOUT", "WHAT"], [0, 1, 0]) };
    let rows = timeline(world, &context.view.analysis).into_iter().rev().map(|moment| {
        let key = format!("{} {}", moment.at, moment.text);
        Row::new(key, event_tone(moment.severity), [clock(moment.at, now), moment.topic.into(), moment.text])
    });
    content.rows = rows.collect();
    content.headline = format!("{}, newest first", count(content.rows.len(), "event"));
    let since = world.api.first_asked.map(|at| format!("watching since {}", clock(at, now)));
    content.badge = Badge::Text(Tone::Faint, since.unwrap_or_default());
    if content.rows.is_empty() {
        content.note(Tone::Faint, "Nothing has changed since the console opened. It cannot see what happened before.");
    }
    content
}
