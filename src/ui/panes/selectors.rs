//! The Selectors pane, and one selector's matches.

use std::collections::HashMap;
use std::sync::Arc;

use quorate_core::analysis::report;
use quorate_core::analysis::selector::{Selector, SelectorError};
use quorate_core::analysis::selector_uses::SelectorUse;
use quorate_core::model::text::{age, count, number};
use quorate_core::model::{Freshness, Node, ObjectRef, Selects};
use quorate_core::rules;

use super::render_context::{Context, severity_tone};
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row, columns};
use crate::ui::screen::Screen;

pub fn pane(context: &Context) -> Content {
    let (world, analysis) = (&context.view.world, &context.view.analysis);
    let mut content = Content { clip_middle: true, wrap: true, ..Content::titled("Selectors") };
    let about_selectors = analysis.findings_of(&rules::selectors::AREA);
    let findings: HashMap<_, _> = about_selectors.map(|it| ((it.subject.clone(), it.parts.first()), it)).collect();
    let tone = |usage: &SelectorUse| match findings.get(&(usage.object().to_string(), Some(&usage.dependency.field))) {
        Some(finding) if finding.caused_by.is_some() => Tone::Critical,
        Some(finding) => severity_tone(finding.severity),
        None if usage.matches.is_some_and(|matches| matches > 0) => Tone::Fine,
        None => Tone::Plain,
    };
    let row = |usage: &SelectorUse| {
        let [object, field, matches, text, changed] = report::selector_cells(usage, context.now);
        let cells = vec![object, field, matches, changed, text];
        Row::new(usage.key(), tone(usage), cells).opening(Screen::Matches(usage.key())).about(usage.object().clone())
    };
    let [object, field, matches, text, changed] = report::SELECTOR_COLUMNS;
    content.columns = columns([object, field, matches, changed, text], [0, 0, 0, 1, 0]);
    let all = &analysis.network.selectors;
    content.fill(all, context.focus, SelectorUse::has_key, row);
    let tones: Vec<_> =
        analysis.network.selectors_in_trouble().chain(all.iter().find(|it| it.matches > Some(0))).map(tone).collect();
    let worst = [Tone::Critical, Tone::Warning, Tone::Fine].into_iter().find(|tone| tones.contains(tone));
    content.verdict(worst.unwrap_or(Tone::Absent), report::selectors(analysis));

    let freshness = match context.calico_freshness() {
        // Workloads have selectors without Calico, and files without Nodes.
        Freshness::Failed(why) if why.problem.is_absence() && world.is_from_files() => Freshness::Live,
        Freshness::Failed(why) if why.problem.is_absence() && !content.rows.is_empty() => {
            world.freshness(&world.nodes, context.now)
        }
        known @ Freshness::Failed(_) => known,
        known => known.worse(world.freshness(&world.ip_pools, context.now)),
    };
    if content.rows.is_empty() && freshness.is_current() {
        content.note(Tone::Plain, "No object that was read has a selector.");
    }
    content.qualify(&freshness, context.now);
    let others = all.iter().any(|usage| !usage.object().group().ends_with("projectcalico.org"));
    if let Some(at) =
        world.inventory.at.filter(|_| others && freshness == Freshness::Live && world.source_label().is_none())
    {
        content.badge = Badge::Live(format!("; workloads {} old", age(at, context.now)));
    }
    content
}

pub fn tried(context: &Context, text: &str) -> Content {
    on_nodes(context, Content::titled("Selector"), text, &Selector::calico(text))
}

pub fn matches(context: &Context, key: &str) -> Content {
    let mut content = Content::titled(key);
    let Some(usage) = context.view.analysis.network.selectors.iter().find(|usage| usage.has_key(key)) else {
        return content.with_verdict(Tone::Absent, "it no longer exists");
    };
    if usage.dependency.selects <= Selects::HostEndpoints || usage.parsed.is_err() {
        content.object = usage.parsed.is_err().then(|| usage.object().clone());
        return on_nodes(context, content, &usage.text, &usage.parsed);
    }
    content.note(Tone::Heading, &usage.text);
    let Some(matching) = usage.matches else {
        let key = context.config.key(Command::Refresh).unwrap_or(":refresh");
        content.note(Tone::Plain, format!("Pods are read only on demand: press {key}."));
        return content.with_verdict(Tone::Absent, "not evaluated");
    };
    let selected = usage.candidates(&context.view.world).filter(|object| usage.selects_object(object));
    for object in selected {
        let cells = [object.id.to_string(), object.node.clone().unwrap_or_default()];
        content.rows.push(Row::new(object.id.to_string(), Tone::Fine, cells).about(object.id.clone()));
    }
    content.columns = columns(["OBJECT", "NODE"], [0, 1]);
    let headline = format!("matches {}", count(matching, usage.dependency.selects.noun()));
    content.verdict(if matching > 0 { Tone::Fine } else { Tone::Absent }, headline);
    let read = context.view.world.inventory.at.map(|at| format!("read {} ago", age(at, context.now)));
    content.badge = Badge::Text(Tone::Faint, read.unwrap_or_default());
    content
}

fn on_nodes(context: &Context, mut content: Content, text: &str, parsed: &Result<Selector, SelectorError>) -> Content {
    let world = &context.view.world;
    content.note(Tone::Heading, text);
    let selector = match parsed {
        Ok(selector) => selector,
        Err(error) => {
            if error.column() > 0 {
                content.note(Tone::Warning, format!("{}^", " ".repeat(error.column() - 1)));
            }
            content.note(Tone::Plain, format!("The error: {error}."));
            return content.with_verdict(Tone::Warning, "does not parse, so it matches nothing");
        }
    };
    let (mut nodes, others): (Vec<_>, Vec<_>) = world.nodes.iter().partition(|node| selector.selects(node));
    let matching = nodes.len();
    nodes.extend(others);
    let row = |node: &&Arc<Node>| {
        let reasons = selector.ruled_out_by(node);
        let (tone, verdict) = if reasons.is_empty() { (Tone::Fine, "yes") } else { (Tone::Plain, "no") };
        Row::new(&node.name, tone, [node.name.clone(), verdict.into(), reasons.join(" and ")])
            .opening(Screen::Node(node.name.clone()))
            .about(ObjectRef::node(&node.name))
    };
    content.fill(&nodes, context.focus, |node, key| node.name == key, row);
    content.columns = columns(["NODE", "MATCHES", "RULED OUT BY"], [0, 0, 0]);
    content.wrap = true;
    let headline = format!("matches {} of {}", number(matching), count(nodes.len(), "node"));
    content.verdict(if matching > 0 { Tone::Fine } else { Tone::Warning }, headline);
    content.qualify(&world.freshness(&world.nodes, context.now), context.now);
    content
}
