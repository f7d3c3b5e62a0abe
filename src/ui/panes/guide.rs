//! The list of walkthroughs, and the one that is open.

use quorate_core::analysis::report::guide::{Part, step_lines};
use quorate_core::model::{Failure, GuideStep, Judgement, Stage};

use super::render_context::Context;
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row};
use crate::ui::screen::{GuideEntry, Screen};
use crate::ui::text_layout::wrap_shell;

pub fn list(context: &Context, all: &[GuideEntry]) -> Content {
    let mut content = Content::table("Walkthroughs", ["NAME", "WHAT"], [0, 0]);
    content.rows.extend(all.iter().map(|(name, title, typing)| Row {
        key: name.clone(),
        cells: vec![name.clone(), title.clone()],
        opens: Some(typing.clone().map_or_else(|| Screen::Opening(vec![name.clone()]), Screen::Typing)),
        ..Row::default()
    }));
    content.headline = "each change in one is planned and confirmed first".into();
    let why = context.view.world.read_only.iter();
    content.preface.extend(why.map(|why| (Tone::Warning, format!("Read-only: {why}. They open as previews."))));
    content
}

fn tone(stage: Stage) -> Tone {
    match stage {
        Stage::Ahead => Tone::Faint,
        Stage::Waiting => Tone::Loading,
        Stage::Asking => Tone::Accent,
        Stage::Blocked | Stage::Stopped => Tone::Critical,
        Stage::Done => Tone::Fine,
        Stage::Skipped => Tone::Warning,
    }
}

fn write_step(context: &Context, step: &GuideStep, content: &mut Content) {
    let symbol = |tone| format!("{:1} ", context.config.theme.symbol(tone));
    let is_in_the_way = matches!(step.state, Stage::Blocked | Stage::Stopped);
    for line in step_lines(step) {
        let (tone, lead) = match line.part {
            Part::Command => {
                for part in wrap_shell(&line.text, content.width.saturating_sub(2)) {
                    content.add_line(Tone::Accent, format!("  {part}"));
                }
                continue;
            }
            Part::Text => (Tone::Plain, String::new()),
            Part::Alarm => (Tone::Critical, String::new()),
            Part::Caution => (Tone::Warning, String::new()),
            Part::Condition(Judgement::Holds) => (Tone::Plain, symbol(Tone::Fine)),
            Part::Condition(Judgement::Warns) => (Tone::Warning, symbol(Tone::Warning)),
            Part::Condition(Judgement::Unknown) => (Tone::Unknown, symbol(Tone::Unknown)),
            Part::Condition(Judgement::Fails) if is_in_the_way => (Tone::Critical, symbol(Tone::Critical)),
            Part::Condition(_) => (Tone::Plain, symbol(Tone::Loading)),
            Part::Detail => (Tone::Plain, "  ".into()),
            Part::Offer(number) => {
                (Tone::Accent, format!("{}: ", context.key(if number == 1 { Command::Open } else { Command::Actions })))
            }
            Part::Aside => (Tone::Faint, String::new()),
        };
        content.write(tone, &lead, &line.text);
    }
}

/// `opening` is the answer to opening one, until that has succeeded.
pub fn content(context: &Context, opening: Option<&Result<String, Failure>>, width: usize) -> Content {
    let mut content = Content::text("Walkthrough", width);
    let guide = match (opening, context.view.world.guide.as_ref()) {
        (Some(Err(failure)), _) => return content.with_failure(Tone::Warning, "it cannot be opened", failure),
        (Some(Ok(name)), Some(guide)) if guide.name == *name => guide,
        (None, None) if context.view.playhead.is_some() => {
            return content.with_verdict(Tone::Absent, "none was open at this moment");
        }
        (None, Some(guide)) if context.view.playhead.is_some() => guide,
        _ => return content.with_verdict(Tone::Loading, "reading the cluster"),
    };
    content.title.clone_from(&guide.title);
    content.verdict(guide.step().map_or(Tone::Fine, |step| tone(step.state)), guide.standing());
    content.badge = Badge::Text(Tone::Warning, guide.preview.as_ref().map(|_| "preview".into()).unwrap_or_default());
    if let Some(step) = guide.step() {
        content.note(Tone::Heading, &step.title);
        let confirm = step.by_word.then(|| format!("Press {} to continue.", context.key(Command::Open)));
        content.preface.extend(confirm.map(|text| (Tone::Accent, text)));
        let mut details = step.conditions.iter().flat_map(|it| it.more.iter().chain([&it.detail]));
        let fix = details.find_map(|it| it.strip_prefix("Fix: "));
        content.clipboard = Some(step.commands.join("\n")).filter(|it| !it.is_empty()).or(fix.map(Into::into));
        write_step(context, step, &mut content);
        content.section("Steps");
    }
    for step in &guide.steps {
        let mark = if step.state == Stage::Ahead { "" } else { context.config.theme.symbol(tone(step.state)) };
        let remark = step.remark.as_ref().filter(|_| matches!(step.state, Stage::Done | Stage::Skipped));
        let title = [
            Some(step.title.as_str()),
            step.is_point_of_no_return.then_some("Point of no return"),
            remark.map(String::as_str),
        ];
        let tone = if step.state == Stage::Done { Tone::Plain } else { tone(step.state) };
        content.write(tone, &format!("{mark:1} "), &title.into_iter().flatten().collect::<Vec<_>>().join(". "));
    }
    content.section("Inputs");
    guide.inputs.iter().for_each(|(name, value)| content.write(Tone::Plain, &format!("{name}="), value));
    if let Some(why) = &guide.preview {
        content.write(Tone::Warning, "", &format!("A preview, so nothing is kept or run: {why}."));
    }
    for step in guide.steps.iter().filter(|step| step.state == Stage::Ahead) {
        content.section(&format!("Ahead: {}", step.title));
        write_step(context, step, &mut content);
    }
    content
}
