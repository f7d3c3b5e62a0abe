//! The silences in force: their rows in the list of findings, and each in full.

use quorate_core::model::Silence;
use quorate_core::model::text::{age, clock, names};

use super::render_context::Context;
use crate::config::theme::Tone;
use crate::ui::content::{Content, Row};
use crate::ui::screen::Screen;

pub fn rows(context: &Context) -> Vec<Row> {
    let row = |it: &Silence| {
        let code = it.scope.covers.first().map_or("", |it| &it.code);
        let text = format!("{code}, {} left: {}", age(context.now, it.until), it.reason);
        Row::new(&it.id, Tone::Info, ["silence".into(), text]).opening(Screen::Silence(it.id.clone()))
    };
    context.view.analysis.silences.iter().map(row).collect()
}

pub fn one(context: &Context, id: &str, width: usize) -> Content {
    let mut content = Content::text(format!("Silence {id}"), width);
    let Some(silence) = context.view.analysis.silences.iter().find(|it| it.id == id) else {
        return content.with_verdict(Tone::Absent, "it has ended");
    };
    content.verdict(Tone::Info, format!("until {}", clock(silence.until, context.now)));
    content.write(Tone::Heading, "", &format!("Made at {} by {}", clock(silence.at, context.now), silence.who));
    content.write(Tone::Plain, "  ", &silence.reason);
    content.section("The finding at that time");
    content.write(Tone::Plain, "  ", &silence.scope.summary);
    content.section("It covers only");
    for covered in &silence.scope.covers {
        let severity = if covered.critical { "" } else { ", while it is not critical" };
        content.write(Tone::Plain, "  - ", &format!("{} of {}{severity}", covered.code, names(&covered.subjects, 8)));
    }
    content
}
