//! The Selectors pane, and one selector's matches.

use super::Context;
use crate::Selector;
use crate::analysis::report;
use crate::analysis::selector_uses::SelectorUse;
use crate::config::theme::Tone;
use crate::model::text::{count, number};
use crate::model::{Freshness, ObjectRef};
use crate::ui::app::Screen;
use crate::ui::sheet::{Row, Sheet, columns};

pub fn pane(context: &Context) -> Sheet {
    let (world, analysis) = (&context.view.world, &context.view.analysis);
    let mut sheet = Sheet { clip_middle: true, ..Sheet::titled("Selectors") };
    let row = |usage: &SelectorUse| {
        let id = format!("{}:{}", usage.object, usage.field);
        let tone = match analysis.findings.iter().find(|finding| finding.id.ends_with(&id)) {
            Some(finding) if finding.caused_by.is_some() => Tone::Critical,
            Some(_) => Tone::Warning,
            None if usage.matches.is_some_and(|matches| matches > 0) => Tone::Fine,
            None => Tone::Plain,
        };
        let [object, field, matches, text, changed] = report::selector_cells(usage, context.now);
        let opens = (usage.selects == "nodes").then(|| Screen::Matches(usage.text.clone(), Some(usage.object.clone())));
        Row {
            key: usage.key(),
            tone,
            cells: vec![object, field, matches, changed, text],
            opens,
            object: Some(usage.object.clone()),
        }
    };
    let [object, field, matches, text, changed] = report::SELECTOR_COLUMNS;
    sheet.columns = columns([object, field, matches, changed, text], [0, 1, 0, 2, 0]);
    sheet.rows = analysis.network.selectors.iter().map(row).collect();
    let worst = [Tone::Critical, Tone::Warning, Tone::Fine]
        .into_iter()
        .find(|tone| sheet.rows.iter().any(|row| row.tone == *tone));
    sheet.verdict(worst.unwrap_or(Tone::Absent), report::selectors(analysis));

    let freshness = match context.calico_freshness() {
        known @ Freshness::Failed(_) => known,
        known => known.worse(world.freshness(&world.ip_pools, context.now)),
    };
    if sheet.rows.is_empty() && freshness.is_current() {
        sheet.preface.push((Tone::Plain, "No BGPPeer or IPPool has a selector.".into()));
    }
    sheet.qualify(&freshness, context.now);
    sheet
}

pub fn matches(context: &Context, text: &str, object: Option<ObjectRef>) -> Sheet {
    let world = &context.view.world;
    let mut sheet = Sheet::titled(object.as_ref().map_or("Selector".into(), ObjectRef::to_string));
    sheet.preface.push((Tone::Heading, text.to_owned()));
    let selector = match Selector::calico(text) {
        Ok(selector) => selector,
        Err(error) => {
            sheet.verdict(Tone::Warning, "does not parse, so it matches nothing");
            sheet.preface.push((Tone::Warning, format!("{:>1$}", "^", error.column())));
            sheet.preface.push((Tone::Plain, format!("The error is {error}.")));
            sheet.object = object;
            return sheet;
        }
    };
    for node in world.nodes.iter() {
        let reasons = selector.ruled_out_by(node);
        let (tone, verdict) = if reasons.is_empty() { (Tone::Fine, "yes") } else { (Tone::Absent, "no") };
        sheet.rows.push(Row {
            key: node.name.clone(),
            tone,
            cells: vec![node.name.clone(), verdict.into(), reasons.join(" and ")],
            opens: Some(Screen::Node(node.name.clone())),
            object: Some(ObjectRef::Node(node.name.clone())),
        });
    }
    sheet.rows.sort_by_key(|row| row.tone != Tone::Fine);
    sheet.columns = columns(["NODE", "MATCHES", "RULED OUT BY"], [0, 0, 0]);
    sheet.wrap = true;
    let matching = sheet.rows.iter().filter(|row| row.tone == Tone::Fine).count();
    let headline = format!("matches {} of {}", number(matching), count(sheet.rows.len(), "node"));
    sheet.verdict(if matching > 0 { Tone::Fine } else { Tone::Warning }, headline);
    sheet.qualify(&world.freshness(&world.nodes, context.now), context.now);
    sheet
}
