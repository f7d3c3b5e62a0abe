//! What-if: how to ask, and the answer.

use quorate_core::analysis::upgrade::data;
use quorate_core::analysis::what_if::proposal::WORDS;
use quorate_core::model::text::count;
use quorate_core::model::{Finding, Proposal, Severity, Version};

use super::findings;
use super::render_context::{Context, severity_tone};
use crate::config::theme::Tone;
use crate::ui::content::Content;
use crate::ui::screen::Screen;

pub fn findings<'a>(context: &Context<'a>) -> &'a [Finding] {
    match context.view.forecast.as_deref() {
        Some(Ok(forecast)) => &forecast.findings,
        _ => &[],
    }
}

pub fn usage(context: &Context, width: usize) -> Content {
    let mut content = Content::text("What if", width);
    let intro = "Name a change at the prompt. It is only tried on a model: the cluster is not touched.";
    content.write(Tone::Plain, "", intro);
    content.section("Changes");
    for (word, argument, what) in WORDS {
        content.write(Tone::Plain, &format!("  {:30}", format!("{word} {argument}")), what);
    }
    content.section("For example");
    let present = context.view.world.version.as_deref().and_then(Version::parse);
    let next = present.map_or(data().newest, |present| present.minor.saturating_add(1));
    for example in [&format!("upgrade 1.{next}"), "remove-label rack on topology.kubernetes.io/zone=a"] {
        content.write(Tone::Accent, "  ", &format!("what-if {example}"));
    }
    content
}

pub fn content(context: &Context, typed: &str, proposal: &Proposal) -> Content {
    let view = context.view;
    let mut content =
        Content { wrap: true, ..Content::table(format!("What if: {typed}"), ["WHEN", "KIND", "WHAT"], [0, 1, 0]) };
    let forecast = match view.forecast.as_deref().filter(|_| view.proposal.as_ref() == Some(proposal)) {
        Some(Ok(forecast)) => forecast,
        Some(Err(failure)) => return content.with_failure(Tone::Warning, "it cannot be tried", failure),
        None => return content.with_verdict(Tone::Loading, "calculating"),
    };
    content.preface.extend(forecast.steps.iter().map(|step| (Tone::Plain, step.clone())));
    let (caused, already): (Vec<_>, Vec<_>) = forecast.findings.iter().partition(|finding| finding.introduced);
    for (when, list) in [("after", &caused), ("already", &already)] {
        for mut row in list.iter().map(|finding| findings::row(context, finding, Screen::Foreseen)) {
            row.cells.insert(0, when.into());
            content.rows.push(row);
        }
    }
    for mut row in forecast.unchecked.iter().map(findings::gap_row) {
        row.cells.insert(0, "-".into());
        content.rows.push(row);
    }
    let problems = caused.iter().filter(|finding| finding.caused_by.is_none() && finding.severity < Severity::Info);
    match problems.clone().map(|finding| finding.severity).min() {
        Some(worst) => {
            content.verdict(severity_tone(worst), format!("it causes {}", count(problems.count(), "problem")))
        }
        None if view.surveying || !view.analysis.pending.is_empty() => content.verdict(Tone::Loading, "still reading"),
        None if forecast.unchecked.iter().any(|gap| !gap.problem.is_absence()) => {
            content.verdict(Tone::Unknown, "not everything could be checked")
        }
        None => content.verdict(Tone::Fine, "it causes no problem"),
    }
    if !view.world.is_offline() {
        content.qualify(&view.world.freshness(&view.world.nodes, context.now), context.now);
    }
    content
}
