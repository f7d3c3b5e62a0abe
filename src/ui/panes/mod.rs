//! Each screen as a pure function from a View to its Content.

mod actions;
mod balancers;
mod bgp;
mod contexts;
mod control_plane;
mod diff;
mod documents;
mod etcd;
mod findings;
mod guide;
mod handover;
mod help;
mod listing;
mod logs;
mod nodes;
mod ops;
mod ramp;
mod recording;
mod render_context;
mod selectors;
mod silences;
mod timeline;
mod what_if;

pub use actions::standing as run_standing;
pub use etcd::find_member;
pub use render_context::{Context, severity_tone};

use super::content::{Content, Focus};
use super::page::Page;
use super::screen::{Pane, Screen};
use crate::config::commands::Command;
use crate::config::theme::Tone;

pub fn pane(pane: Pane, search: &str, context: &Context, is_zoomed: bool) -> Content {
    let (mut content, command) = match pane {
        Pane::Bgp => (context.or_last_known(bgp::pane), Command::Bgp),
        Pane::Selectors => (context.or_last_known(selectors::pane), Command::Selectors),
        Pane::Etcd => (context.or_last_known(etcd::pane), Command::Etcd),
        Pane::Ops => (ops::pane(context, is_zoomed), Command::Ops),
        Pane::Balancers => (balancers::pane(context, is_zoomed), Command::Balancers),
        Pane::ControlPlane => (control_plane::pane(context), Command::ControlPlane),
        Pane::Nodes => (context.or_last_known(nodes::pane), Command::Nodes),
        Pane::Logs => {
            // The overview shows the last lines even while the tail is paused.
            let focus = context.focus.map(|focus| if is_zoomed { focus } else { Focus { index: usize::MAX, ..focus } });
            (logs::pane(&Context { focus, ..*context }, search), Command::Logs)
        }
    };
    let world = &context.view.world;
    let unread = matches!(content.tone, Tone::Unknown | Tone::Absent) && content.rows.is_empty();
    let is_blind = !world.api.freshness(context.now).is_current()
        && world.hosts.is_empty()
        && !matches!(pane, Pane::Ops | Pane::Balancers);
    if unread && is_blind && content.preface.iter().all(|(_, line)| !line.contains("--ssh")) {
        content.note(Tone::Accent, "quorate --ssh HOST reads this from a control-plane node.");
    }
    if !matches!(pane, Pane::Logs | Pane::Balancers) {
        context.label_source(&mut content);
    }
    context.label_recording(&mut content);
    if let Some(key) = context.config.key(command) {
        content.title = format!("{key} {}", content.title);
    }
    content
}

pub fn content(page: &Page, context: &Context, width: usize) -> Content {
    let is_filtered_here = !page.filter.is_empty() && page.screen != Screen::Pane(Pane::Logs);
    // Wide enough that columns keep their widths while the cursor moves.
    let focus = context.focus.filter(|_| !is_filtered_here).map(|focus| page.cursor.focus(focus.reach + 150));
    let context = &Context { focus, ..*context };
    let mut content = match &page.screen {
        Screen::Pane(which) => pane(*which, &page.filter, context, true),
        Screen::Findings => findings::list(context),
        Screen::Finding(id) => findings::one(context, &context.view.analysis.findings, id, width),
        Screen::Foreseen(id) => findings::one(context, what_if::findings(context), id, width),
        Screen::Timeline => context.or_last_known(timeline::content),
        Screen::WhatIf(None) => what_if::usage(context, width),
        Screen::WhatIf(Some((typed, proposal))) => what_if::content(context, typed, proposal),
        Screen::Tried(text) => selectors::tried(context, text),
        Screen::Unchecked(source) => findings::gap(context, source, width),
        Screen::Node(name) => context.or_last_known(|it| bgp::node(it, name)),
        Screen::Matches(key) => context.or_last_known(|it| selectors::matches(it, key)),
        Screen::Member(key) => context.or_last_known(|it| etcd::member(it, key, width)),
        Screen::Lines(lines) => logs::lines(context, lines, width),
        Screen::Yaml(object) => documents::yaml(context, object, page.fetched.as_ref(), width),
        Screen::Describe(object) => documents::describe(context, object, page.fetched.as_ref(), width),
        Screen::Previous(origin) => documents::previous(origin, page.fetched.as_ref(), width),
        Screen::Diff(file) => diff::content(file, page.diff.as_ref()),
        Screen::Text(title, text) => documents::document(title.to_string(), Some(&Ok(text.clone())), width),
        Screen::Help(keys) => help::content(context, keys, width),
        Screen::Listing(what, namespace) => {
            listing::content(context, *what, namespace.as_deref(), page.listing.as_ref())
        }
        Screen::PodLog(pod) => {
            documents::document(format!("Log of {}, newest first", pod.name), page.fetched.as_ref(), width)
        }
        Screen::Request(key) => ops::request(context, key, width),
        Screen::Service(key) => balancers::service(context, key, width),
        Screen::Actions(offers) => actions::list(context, offers),
        Screen::Plan(words) => actions::plan(context, words, &page.planning, width),
        Screen::Run => actions::run(context, width),
        Screen::Journal => actions::journal(context),
        Screen::PastRun(id) => actions::past_run(context, id, width),
        Screen::Guides(all) => guide::list(context, all),
        Screen::Guide => guide::content(context, page.fetched.as_ref(), width),
        Screen::Recording => recording::content(context, width),
        Screen::Handover(lines) => handover::content(lines, width),
        Screen::Silence(id) => silences::one(context, id, width),
        Screen::Contexts(all) => contexts::list(context, all, &page.reports),
        Screen::Trace | Screen::Typing(_) | Screen::Opening(_) | Screen::SwitchContext(_) => Content::default(),
    };
    if page.screen != Screen::Pane(Pane::Logs) {
        context.label_source(&mut content);
    }
    if !matches!(page.screen, Screen::Pane(_) | Screen::Help(_) | Screen::Recording) {
        context.label_recording(&mut content);
    }
    if !page.filter.is_empty() {
        if is_filtered_here {
            let wanted = page.filter.to_lowercase();
            content.rows.retain(|row| row.cells.join(" ").to_lowercase().contains(&wanted));
        }
        content.title = format!("{} /{}", content.title, page.filter);
        if content.rows.is_empty() {
            content.note(Tone::Faint, format!("No row contains `{}`.", page.filter));
        }
    }
    content
}
