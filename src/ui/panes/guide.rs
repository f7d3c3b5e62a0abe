//! The list of walkthroughs, and the one that is open.

use quorate_core::analysis::report::guide::{Part, step_lines};
use quorate_core::model::{Failure, GuideStep, Judgement, Stage};

use super::render_context::Context;
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::screen::{Listed, Screen};
use crate::ui::sheet::{Row, Sheet, columns};
use crate::ui::words::wrap_shell;

pub fn list(context: &Context, all: &[Listed]) -> Sheet {
    let mut sheet = Sheet { columns: columns(["NAME", "WHAT"], [0, 0]), ..Sheet::titled("Walkthroughs") };
    sheet.rows.extend(all.iter().map(|(name, title, typing)| Row {
        key: name.clone(),
        cells: vec![name.clone(), title.clone()],
        opens: Some(typing.clone().map_or_else(|| Screen::Opening(vec![name.clone()]), Screen::Typing)),
        ..Row::default()
    }));
    sheet.headline = "each change in one is planned and confirmed first".into();
    let why = context.view.world.read_only.iter();
    sheet.preface.extend(why.map(|why| (Tone::Warning, format!("Read-only: {why}. They open as previews."))));
    sheet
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

fn write_step(context: &Context, step: &GuideStep, sheet: &mut Sheet, width: usize) {
    let symbol = |tone| format!("{:1} ", context.looks.theme.symbol(tone));
    let is_in_the_way = matches!(step.state, Stage::Blocked | Stage::Stopped);
    for line in step_lines(step) {
        let (tone, lead) = match line.part {
            Part::Command => {
                wrap_shell(&line.text, width.saturating_sub(2))
                    .into_iter()
                    .for_each(|it| sheet.add_line(Tone::Accent, format!("  {it}")));
                continue;
            }
            Part::Text => (Tone::Plain, String::new()),
            Part::Alarm => (Tone::Critical, String::new()),
            Part::Caution => (Tone::Warning, String::new()),
            Part::Condition(Judgement::Holds) => (Tone::Plain, symbol(Tone::Fine)),
            Part::Condition(Judgement::Mind) => (Tone::Warning, symbol(Tone::Warning)),
            Part::Condition(Judgement::Unknown) => (Tone::Unknown, symbol(Tone::Unknown)),
            Part::Condition(Judgement::Fails) if is_in_the_way => (Tone::Critical, symbol(Tone::Critical)),
            Part::Condition(_) => (Tone::Plain, symbol(Tone::Loading)),
            Part::Detail => (Tone::Plain, "  ".into()),
            Part::Offer(number) => {
                (Tone::Accent, format!("{}: ", context.key(if number == 1 { Command::Open } else { Command::Actions })))
            }
            Part::Aside => (Tone::Faint, String::new()),
        };
        sheet.write(tone, &lead, &line.text, width);
    }
}

/// `opening` is the answer to opening one, until that has succeeded.
pub fn sheet(context: &Context, opening: Option<&Result<String, Failure>>, width: usize) -> Sheet {
    let mut sheet = Sheet::titled("Walkthrough");
    let guide = match (opening, context.view.world.guide.as_ref()) {
        (Some(Err(failure)), _) => {
            sheet.verdict(Tone::Warning, "it cannot be opened");
            sheet.explain(failure);
            return sheet;
        }
        (Some(Ok(name)), Some(guide)) if guide.name == *name => guide,
        (None, None) if context.view.playhead.is_some() => {
            sheet.verdict(Tone::Absent, "none was open at this moment");
            return sheet;
        }
        (None, Some(guide)) if context.view.playhead.is_some() => guide,
        _ => {
            sheet.verdict(Tone::Loading, "reading the cluster");
            return sheet;
        }
    };
    sheet.title.clone_from(&guide.title);
    sheet.verdict(guide.step().map_or(Tone::Fine, |step| tone(step.state)), guide.standing());
    sheet.badge = (Tone::Warning, guide.preview.as_ref().map(|_| "preview".into()).unwrap_or_default());
    if let Some(step) = guide.step() {
        sheet.preface.push((Tone::Heading, step.title.clone()));
        let confirm = step.by_word.then(|| format!("Press {} to go on.", context.key(Command::Open)));
        sheet.preface.extend(confirm.map(|text| (Tone::Accent, text)));
        let fix = step
            .conditions
            .iter()
            .flat_map(|it| it.more.iter().chain([&it.detail]))
            .find_map(|it| it.strip_prefix("Fix: "));
        sheet.clipboard = Some(step.commands.join("\n")).filter(|it| !it.is_empty()).or(fix.map(Into::into));
        write_step(context, step, &mut sheet, width);
        sheet.section("Steps", width);
    }
    for step in &guide.steps {
        let mark = if step.state == Stage::Ahead { "" } else { context.looks.theme.symbol(tone(step.state)) };
        let remark = step.remark.as_ref().filter(|_| matches!(step.state, Stage::Done | Stage::Skipped));
        let title = [
            Some(step.title.as_str()),
            step.is_point_of_no_return.then_some("Point of no return"),
            remark.map(String::as_str),
        ];
        let tone = if step.state == Stage::Done { Tone::Plain } else { tone(step.state) };
        sheet.write(tone, &format!("{mark:1} "), &title.into_iter().flatten().collect::<Vec<_>>().join(". "), width);
    }
    sheet.section("Inputs", width);
    guide.inputs.iter().for_each(|(name, value)| sheet.write(Tone::Plain, &format!("{name}="), value, width));
    guide.preview.iter().for_each(|why| {
        sheet.write(Tone::Warning, "", &format!("A preview, so nothing is kept or run: {why}."), width)
    });
    for step in guide.steps.iter().filter(|step| step.state == Stage::Ahead) {
        sheet.section(&format!("Ahead: {}", step.title), width);
        write_step(context, step, &mut sheet, width);
    }
    sheet
}
