//! The list of findings and gaps, and each in full.

use quorate_core::analysis::report;
use quorate_core::analysis::unchecked::{is_news, log_gaps};
use quorate_core::model::text::{age, clean, clock, count};
use quorate_core::model::{Finding, Unchecked};

use super::render_context::{Context, severity_tone};
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::screen::Screen;
use crate::ui::sheet::{Row, Sheet, columns, problem_tone};

pub fn row(context: &Context, finding: &Finding, opens: fn(String) -> Screen) -> Row {
    let kind = match (&finding.accepted, &finding.caused_by) {
        (Some(_), _) => "accepted",
        (None, Some(_)) => "└ symptom",
        (None, None) => finding.severity.word(),
    };
    Row {
        key: finding.id.clone(),
        tone: severity_tone(finding.severity),
        cells: vec![kind.into(), finding.summary.clone()],
        opens: Some(opens(finding.id.clone())),
        object: context.object_of(&finding.subject),
    }
}

fn gaps(context: &Context) -> Vec<Unchecked> {
    let world = &context.view.world;
    let logs = log_gaps(world).into_iter().filter(|gap| is_news(gap, world.api.freshness(context.now).is_current()));
    let logs = logs.map(|gap| Unchecked { source: format!("Logs of {}", gap.source), ..gap });
    context.view.analysis.unchecked.iter().cloned().chain(logs).collect()
}

pub fn gap_row(gap: &Unchecked) -> Row {
    let cells = vec!["not checked".into(), format!("{}: {}", gap.source, gap.reason)];
    Row {
        key: gap.source.clone(),
        tone: problem_tone(gap.problem),
        cells,
        opens: Some(Screen::Unchecked(gap.source.clone())),
        object: None,
    }
}

pub fn list(context: &Context) -> Sheet {
    let analysis = &context.view.analysis;
    let mut sheet = Sheet { columns: columns(["KIND", "WHAT"], [0, 0]), wrap: true, ..Sheet::titled("Findings") };
    sheet.rows.extend(analysis.findings.iter().map(|finding| row(context, finding, Screen::Finding)));
    let gaps = gaps(context);
    sheet.rows.extend(gaps.iter().map(gap_row));
    sheet.headline = format!("{}, {} not checked", count(analysis.findings.len(), "finding"), gaps.len());
    if !analysis.pending.is_empty() {
        sheet.preface.push((Tone::Loading, format!("Still reading {}.", analysis.pending.join(", "))));
    } else if sheet.rows.is_empty() {
        sheet.preface.extend(report::all_clear(analysis).map(|text| (Tone::Plain, format!("{text}."))));
    }
    sheet
}

pub fn one(context: &Context, findings: &[Finding], id: &str, width: usize) -> Sheet {
    let now = context.now;
    let mut sheet = Sheet::titled("Why");
    let Some(finding) = findings.iter().find(|finding| finding.id == id) else {
        sheet.verdict(Tone::Absent, "this finding is no longer reported");
        return sheet;
    };
    sheet.verdict(severity_tone(finding.severity), format!("{} {}", finding.code, finding.subject));
    sheet.badge = (
        Tone::Faint,
        finding.since.map(|at| format!("since {}, {}", clock(at, now), age(at, now))).unwrap_or_default(),
    );
    sheet.object = context.object_of(&finding.subject);
    sheet.clipboard = Some(finding.fix.clone());
    sheet.write(Tone::Heading, "Fix", "", width);
    sheet.write(Tone::Accent, "  ", &finding.fix, width);
    if let Some(key) = context
        .looks
        .keymap
        .keys(Command::Actions)
        .next()
        .filter(|_| !finding.actions.is_empty() && !finding.introduced)
    {
        sheet.section(&format!("Or from here, with guards: press {key}"), width);
        finding.actions.iter().for_each(|offer| sheet.write(Tone::Plain, "  - ", &clean(&offer.title), width));
    }
    sheet.section("Finding", width);
    sheet.write(Tone::Plain, "  ", &finding.summary, width);
    let cause = findings.iter().filter(|other| finding.caused_by.as_ref() == Some(&other.id));
    let symptoms = findings.iter().filter(|other| other.caused_by.as_deref() == Some(id));
    let sections: [(&str, Vec<&String>); 4] = [
        ("Accepted because", finding.accepted.iter().collect()),
        ("Evidence", finding.evidence.iter().collect()),
        ("Follows from", cause.map(|cause| &cause.summary).collect()),
        ("Symptoms", symptoms.map(|symptom| &symptom.summary).collect()),
    ];
    for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        sheet.section(heading, width);
        lines.into_iter().for_each(|line| sheet.write(Tone::Plain, "  - ", line, width));
    }
    sheet
}

pub fn gap(context: &Context, source: &str, width: usize) -> Sheet {
    let mut sheet = Sheet::titled(format!("Not checked: {source}"));
    let foreseen =
        context.view.forecast.iter().flat_map(|forecast| forecast.iter()).flat_map(|forecast| &forecast.unchecked);
    let gaps = gaps(context);
    let Some(gap) = gaps.iter().chain(foreseen).find(|gap| gap.source == source) else {
        sheet.verdict(Tone::Absent, "this is no longer reported");
        return sheet;
    };
    sheet.verdict(problem_tone(gap.problem), gap.problem.label());
    sheet.write(Tone::Heading, "Why", "", width);
    sheet.write(Tone::Plain, "  ", &gap.reason, width);
    sheet.section("What to do", width);
    sheet.write(Tone::Plain, "  ", &gap.fix, width);
    sheet
}
