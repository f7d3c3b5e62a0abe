//! The Selectors pane, and one selector's matches.

use std::collections::HashMap;
use std::sync::Arc;

use quorate_core::analysis::report;
use quorate_core::analysis::selector_uses::SelectorUse;
use quorate_core::model::text::{age, count, number};
use quorate_core::model::{Freshness, Node, ObjectRef, Selects};
use quorate_core::rules;

use super::render_context::{Context, severity_tone};
use crate::Selector;
use crate::SelectorError;
use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Row, columns};
use crate::ui::screen::Screen;

pub fn pane(context: &Context) -> Content {
    let (world, analysis) = (&context.view.world, &context.view.analysis);
    let mut content = Content { clip_middle: true, ..Content::titled("Selectors") };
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
        Row {
            key: usage.key(),
            tone: tone(usage),
            cells,
            opens: Some(Screen::Matches(usage.key())),
            object: Some(usage.object().clone()),
        }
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
        content.preface.push((Tone::Plain, "No object that was read has a selector.".into()));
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
        content.verdict(Tone::Absent, "it no longer exists");
        return content;
    };
    if usage.dependency.selects <= Selects::HostEndpoints || usage.parsed.is_err() {
        content.object = usage.parsed.is_err().then(|| usage.object().clone());
        return on_nodes(context, content, &usage.text, &usage.parsed);
    }
    content.preface.push((Tone::Heading, usage.text.clone()));
    let Some(matching) = usage.matches else {
        let key = context.config.keymap.keys(Command::Refresh).next().unwrap_or(":refresh");
        content.verdict(Tone::Absent, "not evaluated");
        content.preface.push((Tone::Plain, format!("Pods are read only on demand: press {key}.")));
        return content;
    };
    let selected = usage.candidates(&context.view.world).filter(|object| usage.selects_object(object));
    let row = |id: &ObjectRef, node: String| Row {
        key: id.to_string(),
        tone: Tone::Fine,
        cells: vec![id.to_string(), node],
        opens: None,
        object: Some(id.clone()),
    };
    content.rows = selected.map(|object| row(&object.id, object.node.clone().unwrap_or_default())).collect();
    content.columns = columns(["OBJECT", "NODE"], [0, 1]);
    content.verdict(
        if matching > 0 { Tone::Fine } else { Tone::Absent },
        format!("matches {}", count(matching, usage.dependency.selects.noun())),
    );
    content.badge = Badge::Text(
        Tone::Faint,
        context.view.world.inventory.at.map(|at| format!("read {} ago", age(at, context.now))).unwrap_or_default(),
    );
    content
}

fn on_nodes(context: &Context, mut content: Content, text: &str, parsed: &Result<Selector, SelectorError>) -> Content {
    let world = &context.view.world;
    content.preface.push((Tone::Heading, text.to_owned()));
    let selector = match parsed {
        Ok(selector) => selector,
        Err(error) => {
            content.verdict(Tone::Warning, "does not parse, so it matches nothing");
            content
                .preface
                .extend((error.column() > 0).then(|| (Tone::Warning, format!("{}^", " ".repeat(error.column() - 1)))));
            content.preface.push((Tone::Plain, format!("The error: {error}.")));
            return content;
        }
    };
    let (mut nodes, others): (Vec<_>, Vec<_>) = world.nodes.iter().partition(|node| selector.selects(node));
    let matching = nodes.len();
    nodes.extend(others);
    let row = |node: &&Arc<Node>| {
        let reasons = selector.ruled_out_by(node);
        let (tone, verdict) = if reasons.is_empty() { (Tone::Fine, "yes") } else { (Tone::Absent, "no") };
        Row {
            key: node.name.clone(),
            tone,
            cells: vec![node.name.clone(), verdict.into(), reasons.join(" and ")],
            opens: Some(Screen::Node(node.name.clone())),
            object: Some(ObjectRef::node(&node.name)),
        }
    };
    content.fill(&nodes, context.focus, |node, key| node.name == key, row);
    content.columns = columns(["NODE", "MATCHES", "RULED OUT BY"], [0, 0, 0]);
    content.wrap = true;
    let headline = format!("matches {} of {}", number(matching), count(nodes.len(), "node"));
    content.verdict(if matching > 0 { Tone::Fine } else { Tone::Warning }, headline);
    content.qualify(&world.freshness(&world.nodes, context.now), context.now);
    content
}
