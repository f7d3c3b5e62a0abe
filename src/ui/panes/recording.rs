//! Where the console records and publishes, or which recording it plays.

use quorate_core::model::text::{clock, date_time};

use super::render_context::Context;
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::Content;
use crate::ui::text_layout::wrap_shell;

pub fn content(context: &Context, width: usize) -> Content {
    let (view, mut content) = (context.view, Content::text("Recording", width));
    if let Some(playhead) = &view.playhead {
        let [from, to] = [playhead.span.0, playhead.span.1].map(date_time);
        content.headline = format!("at {}", clock(view.at, view.at));
        content.write(Tone::Plain, "", &format!("{} runs from {from} to {to}.", playhead.name));
        playhead.flaw.iter().for_each(|flaw| content.write(Tone::Warning, "", flaw));
        content.write(Tone::Faint, "", "`:seek TIME` goes to a moment, and `:seek end` follows a feed again.");
        return content;
    }
    match view.recorders.iter().find(|it| it.trouble.is_some()) {
        _ if view.recorders.is_empty() => content.verdict(Tone::Absent, "nothing is recorded"),
        Some(_) => content.verdict(Tone::Warning, "failing"),
        None => content.verdict(Tone::Fine, "on"),
    }
    for state in &view.recorders {
        let tone = if state.trouble.is_some() { Tone::Warning } else { Tone::Plain };
        content.write(tone, "", &format!("It is {}.", state.describe()));
    }
    for readers in view.recorders.iter().flat_map(|it| &it.readers) {
        content.write(Tone::Plain, "", readers);
    }
    if let Some(invitation) = view.recorders.iter().find_map(|it| it.invitation.as_ref()) {
        content.section(&format!("Observers paste this; {} copies it", context.key(Command::Copy)));
        wrap_shell(invitation, width).into_iter().for_each(|line| content.add_line(Tone::Accent, line));
        content.clipboard = Some(invitation.clone());
        return content;
    } else if let Some(state) = view.recorders.first() {
        content.write(Tone::Faint, "", "`quorate report` drafts a postmortem from it.");
        content.clipboard = Some(state.place.clone());
    }
    if !view.world.is_offline() {
        let hint = format!("Press {} to publish a live feed for observers.", context.key(Command::Publish));
        content.write(Tone::Plain, "", &hint);
    }
    content
}
