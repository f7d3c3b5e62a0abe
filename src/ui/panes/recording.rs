//! Where the console records and publishes, or which recording it plays.

use quorate_core::model::text::{clock, date_time};

use super::render_context::Context;
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::sheet::Sheet;
use crate::ui::words::wrap_shell;

pub fn sheet(context: &Context, width: usize) -> Sheet {
    let (view, mut sheet) = (context.view, Sheet::titled("Recording"));
    if let Some(playhead) = &view.playhead {
        let [from, to] = [playhead.span.0, playhead.span.1].map(date_time);
        sheet.headline = format!("at {}", clock(view.at, view.at));
        sheet.write(Tone::Plain, "", &format!("{} runs from {from} to {to}.", playhead.name), width);
        playhead.flaw.iter().for_each(|flaw| sheet.write(Tone::Warning, "", flaw, width));
        sheet.write(Tone::Faint, "", "`:seek TIME` goes to a moment, and `:seek end` follows a feed again.", width);
        return sheet;
    }
    match view.recorders.iter().find(|it| it.trouble.is_some()) {
        _ if view.recorders.is_empty() => sheet.verdict(Tone::Absent, "nothing is recorded"),
        Some(_) => sheet.verdict(Tone::Warning, "failing"),
        None => sheet.verdict(Tone::Fine, "on"),
    }
    for state in &view.recorders {
        sheet.write(
            if state.trouble.is_some() { Tone::Warning } else { Tone::Plain },
            "",
            &format!("It is {}.", state.describe()),
            width,
        );
    }
    for readers in view.recorders.iter().flat_map(|it| &it.readers) {
        sheet.write(Tone::Plain, "", readers, width);
    }
    if let Some(invitation) = view.recorders.iter().find_map(|it| it.invitation.as_ref()) {
        sheet.section(&format!("Observers paste this; {} copies it", context.key(Command::Copy)), width);
        wrap_shell(invitation, width).into_iter().for_each(|line| sheet.add_line(Tone::Accent, line));
        sheet.clipboard = Some(invitation.clone());
    } else if let Some(state) = view.recorders.first() {
        sheet.write(
            Tone::Faint,
            "",
            "`quorate report` drafts a postmortem from it. --publish HOST shares it with observers.",
            width,
        );
        sheet.clipboard = Some(state.place.clone());
    }
    sheet
}
