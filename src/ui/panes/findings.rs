//! The list of findings and gaps, and each in full.

use quorate_core::analysis::report;
use quorate_core::model::text::{age, clean, clock, count};
use quorate_core::model::{Finding, Unchecked};
use quorate_core::rules;
use quorate_core::sources::logs;

use super::render_context::{Context, severity_tone};
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row, problem_tone};
use crate::ui::screen::Screen;

pub fn row(context: &Context, finding: &Finding, opens: fn(String) -> Screen) -> Row {
    let kind = match (&finding.accepted, &finding.caused_by) {
        (Some(_), _) if context.view.analysis.silence_of(&finding.id).is_some() => "info",
        (Some(_), _) => "accepted",
        (None, Some(_)) => "└ symptom",
        (None, None) => finding.severity.word(),
    };
    Row::new(&finding.id, severity_tone(finding.severity), [kind.into(), finding.summary.clone()])
        .opening(opens(finding.id.clone()))
        .about(context.object_of(finding))
}

fn gaps(context: &Context) -> Vec<Unchecked> {
    let world = &context.view.world;
    let logs = logs::gaps(world, world.api.freshness(context.now).is_current()).into_iter();
    let logs = logs.map(|gap| Unchecked { source: format!("Logs of {}", gap.source), ..gap });
    context.view.analysis.unchecked.iter().cloned().chain(logs).collect()
}

pub fn gap_row(gap: &Unchecked) -> Row {
    let cells = vec!["not checked".into(), format!("{}: {}", gap.source, gap.reason)];
    Row::new(&gap.source, problem_tone(gap.problem), cells).opening(Screen::Unchecked(gap.source.clone()))
}

pub fn list(context: &Context) -> Content {
    let analysis = &context.view.analysis;
    let mut content = Content { wrap: true, ..Content::table("Findings", ["KIND", "WHAT"], [0, 0]) };
    content.rows.extend(analysis.findings.iter().map(|finding| row(context, finding, Screen::Finding)));
    content.rows.extend(super::silences::rows(context));
    let gaps = gaps(context);
    content.rows.extend(gaps.iter().map(gap_row));
    content.headline = format!("{}, {} not checked", count(analysis.findings.len(), "finding"), gaps.len());
    if !analysis.pending.is_empty() {
        content.note(Tone::Loading, format!("Still reading {}.", analysis.pending.join(", ")));
    } else if content.rows.is_empty() {
        content.preface.extend(report::all_clear(analysis).map(|text| (Tone::Plain, format!("{text}."))));
    }
    content
}

pub fn one(context: &Context, findings: &[Finding], id: &str, width: usize) -> Content {
    let now = context.now;
    let mut content = Content::text("Why", width);
    let Some(finding) = findings.iter().find(|finding| finding.id == id) else {
        return content.with_verdict(Tone::Absent, "this finding is no longer reported");
    };
    content.verdict(severity_tone(finding.severity), format!("{} {}", finding.code, finding.subject));
    let since = finding.since.map(|at| format!("since {}, {}", clock(at, now), age(at, now)));
    content.badge = Badge::Text(Tone::Faint, since.unwrap_or_default());
    content.object = context.object_of(finding);
    content.clipboard = Some(finding.fix.clone());
    content.write(Tone::Heading, "Fix", "");
    content.write(Tone::Accent, "  ", &finding.fix);
    if let Some(key) =
        context.config.key(Command::Actions).filter(|_| !finding.actions.is_empty() && !finding.introduced)
    {
        content.section(&format!("Or from here, with guards: press {key}"));
        finding.actions.iter().for_each(|offer| content.write(Tone::Plain, "  - ", &clean(&offer.title)));
    }
    content.section("Finding");
    content.write(Tone::Plain, "  ", &finding.summary);
    let cause = findings.iter().filter(|other| finding.caused_by.as_ref() == Some(&other.id));
    let symptoms = findings.iter().filter(|other| other.caused_by.as_deref() == Some(id));
    let is_silenced = context.view.analysis.silence_of(id).is_some();
    let sections: [(&str, Vec<&String>); 5] = [
        (if is_silenced { "Silenced" } else { "Accepted because" }, finding.accepted.iter().collect()),
        ("Evidence", finding.evidence.iter().collect()),
        ("Last log", finding.log.iter().collect()),
        ("Follows from", cause.map(|cause| &cause.summary).collect()),
        ("Symptoms", symptoms.map(|symptom| &symptom.summary).collect()),
    ];
    for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        content.section(heading);
        lines.into_iter().for_each(|line| content.write(Tone::Plain, "  - ", line));
    }
    if let Some(rule) = rules::find(finding.code.as_str()) {
        content.section(&format!("About {}", rule.code));
        rule.paragraphs().for_each(|text| content.write(Tone::Plain, "  ", &text));
    }
    content
}

pub fn gap(context: &Context, source: &str, width: usize) -> Content {
    let mut content = Content::text(format!("Not checked: {source}"), width);
    let foreseen =
        context.view.forecast.iter().flat_map(|forecast| forecast.iter()).flat_map(|forecast| &forecast.unchecked);
    let gaps = gaps(context);
    let Some(gap) = gaps.iter().chain(foreseen).find(|gap| gap.source == source) else {
        return content.with_verdict(Tone::Absent, "this is no longer reported");
    };
    content.verdict(problem_tone(gap.problem), gap.problem.label());
    content.write(Tone::Heading, "Why", "");
    content.write(Tone::Plain, "  ", &gap.reason);
    content.section("What to do");
    content.write(Tone::Plain, "  ", &gap.fix);
    content
}
