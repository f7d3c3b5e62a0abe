//! The timeline.

use quorate_core::analysis::timeline::{describe, remembered, timeline};
use quorate_core::model::text::{clock, count, names};
use quorate_core::model::{ChangeReport, World};
use quorate_core::sources::CHANGES;

use super::render_context::{Context, event_tone};
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row};
use crate::ui::screen::Screen;

pub fn content(context: &Context) -> Content {
    let (world, now) = (&context.view.world, context.now);
    let mut content = Content { wrap: true, ..Content::table("Timeline", ["TIME", "ABOUT", "WHAT"], [0, 1, 0]) };
    let ways_back: Vec<_> =
        remembered(world).filter_map(|it| Some((it.time, describe(&it), it.way_back.clone()?))).collect();
    for moment in timeline(world, &context.view.analysis).into_iter().rev() {
        let way_back = ways_back.iter().find(|(at, text, _)| (*at, text) == (moment.at, &moment.text));
        let key = format!("{} {}", moment.at, moment.text);
        let row = Row::new(key, event_tone(moment.severity), [clock(moment.at, now), moment.topic.into(), moment.text]);
        content.rows.push(Row { opens: way_back.map(|(.., words)| Screen::Plan(words.clone())), ..row });
    }
    content.headline = format!("{}, newest first", count(content.rows.len(), "event"));
    let since = world.api.first_asked.map(|at| format!("watching since {}", clock(at, now)));
    content.badge = Badge::Text(Tone::Faint, since.unwrap_or_default());
    notes(world, content.rows.is_empty()).into_iter().for_each(|(tone, text)| content.note(tone, text));
    content
}

/// How far the time before the console was opened has been read.
fn notes(world: &World, is_empty: bool) -> Vec<(Tone, String)> {
    let Some(reading) = world.kinds.get(CHANGES.name).filter(|it| it.value.as_ref().is_none_or(|all| !all.is_empty()))
    else {
        return Vec::from_iter(is_empty.then(|| (Tone::Faint, "No change was seen.".into())));
    };
    let report = world.all::<ChangeReport>().next();
    let state = match (&reading.failure, report) {
        (Some(why), _) => (
            Tone::Unknown,
            format!("The cluster's own record of changes was not read: {}. Try `quorate changes`.", why.detail),
        ),
        (None, None) => (Tone::Loading, "Reading what changed in the hour before the console opened.".into()),
        (None, Some(_)) if is_empty => (Tone::Faint, "No change to the system was found in the last hour.".into()),
        (None, Some(_)) => (
            Tone::Faint,
            "The name after `by` is a program, not a person. `quorate changes --help` says how to find the user."
                .into(),
        ),
    };
    let unread = report.map(|it| &it.unread).filter(|it| !it.is_empty());
    let unread =
        unread.map(|all| format!("Not read: {}: {}.", names(all.iter().map(|it| &it.0), 4), all[0].1.problem.label()));
    [state].into_iter().chain(unread.map(|text| (Tone::Unknown, text))).collect()
}
