//! Each screen as a pure function from a View to a Sheet.

mod actions;
mod balancers;
mod bgp;
mod contexts;
mod diff;
mod documents;
mod etcd;
mod findings;
mod guide;
mod logs;
mod ops;
mod ramp;
mod recording;
mod selectors;
mod timeline;
mod what_if;

pub use actions::standing as run_standing;
pub use etcd::find_member;

use quorate_core::analysis::unchecked::calico_absence;
use quorate_core::model::text::{age, clock, span};
use quorate_core::model::{Freshness, ObjectRef, Problem, Severity, Time};
use quorate_engine::{Motion, View};

use super::Looks;
use super::log_tail::LogTail;
use super::page::Page;
use super::screen::{Pane, Screen};
use super::sheet::{Focus, Sheet};
use crate::config::commands::Command;
use crate::config::theme::Tone;

pub struct Context<'a> {
    pub view: &'a View,
    pub logs: &'a LogTail,
    pub looks: &'a Looks,
    pub now: Time,
    /// `None` if all rows are needed.
    pub focus: Option<Focus<'a>>,
}

pub fn severity_tone(severity: Severity) -> Tone {
    match severity {
        Severity::Critical => Tone::Critical,
        Severity::Warning => Tone::Warning,
        Severity::Info => Tone::Absent,
    }
}

impl Context<'_> {
    fn key(&self, command: Command) -> &str {
        self.looks.keymap.keys(command).next().unwrap_or("(no key)")
    }

    /// A sheet that the cluster leaves empty is drawn from the last recording, and says so.
    fn or_last_known(&self, draw: impl Fn(&Context) -> Sheet) -> Sheet {
        let live = draw(self);
        let last = self.view.last_known.as_deref().filter(|_| live.rows.is_empty());
        let old = last.map(|view| (draw(&Context { view, now: view.at, ..*self }), view.at));
        let Some((mut sheet, at)) = old.filter(|(sheet, _)| !sheet.rows.is_empty()) else { return live };
        sheet.outdate(format!("last known, {} old", age(at, self.now)));
        sheet.preface.insert(
            0,
            (
                Tone::Stale,
                format!("From the last recording, as of {}. It may have changed since.", clock(at, self.now)),
            ),
        );
        sheet
    }

    fn label_recording(&self, sheet: &mut Sheet) {
        match self.view.playhead.as_ref().map(|it| it.motion) {
            Some(Motion::Silent { seconds, .. }) => sheet.outdate(format!("stale {}", span(seconds))),
            None | Some(Motion::Following(_)) => {}
            Some(_) => sheet.badge.1 = sheet.badge.1.replacen("live", "recorded", 1),
        }
    }

    /// The worst finding among some codes, so that a pane never looks calmer than the top line.
    fn worst(&self, concerns: impl Fn(&str) -> bool) -> Option<Tone> {
        let findings = self.view.analysis.findings.iter().filter(|finding| concerns(finding.code));
        findings.map(|finding| finding.severity).min().filter(|worst| *worst < Severity::Info).map(severity_tone)
    }

    fn label_source(&self, sheet: &mut Sheet) {
        let world = &self.view.world;
        if let Some(label) = world.source_label().filter(|_| sheet.badge.1 == "live") {
            sheet.badge = (if world.detour_may_lag() { Tone::Warning } else { Tone::Faint }, label.into());
        }
    }

    fn object_of(&self, subject: &str) -> Option<ObjectRef> {
        let holders =
            self.view.analysis.network.selectors.iter().map(|usage| &usage.holder).chain(self.view.world.objects());
        let held = || {
            holders
                .map(|holder| &holder.id)
                .find(|id| subject.ends_with(&id.name) && id.to_string() == subject)
                .cloned()
        };
        subject.strip_prefix("Node/").map(ObjectRef::node).or_else(held)
    }

    /// Of the nodes and BGPPeers together. Calico's absence is the answer even if the nodes are unread.
    fn calico_freshness(&self) -> Freshness {
        let world = &self.view.world;
        match calico_absence(world).filter(|_| world.bgp_peers.problem() == Some(Problem::NotInstalled)) {
            Some(absence) => Freshness::Failed(absence),
            None => world.freshness(&world.bgp_peers, self.now).worse(world.freshness(&world.nodes, self.now)),
        }
    }
}

pub fn pane(pane: Pane, search: &str, context: &Context, is_zoomed: bool) -> Sheet {
    let (mut sheet, command) = match pane {
        Pane::Bgp => (context.or_last_known(bgp::pane), Command::Bgp),
        Pane::Selectors => (context.or_last_known(selectors::pane), Command::Selectors),
        Pane::Etcd => (context.or_last_known(etcd::pane), Command::Etcd),
        Pane::Ops => (ops::pane(context, is_zoomed), Command::Ops),
        Pane::Balancers => (balancers::pane(context, is_zoomed), Command::Balancers),
        Pane::Logs => {
            // The overview shows the last lines even while the tail is paused.
            let focus = context.focus.map(|focus| if is_zoomed { focus } else { Focus { index: usize::MAX, ..focus } });
            (logs::pane(&Context { focus, ..*context }, search), Command::Logs)
        }
    };
    let world = &context.view.world;
    let unread = matches!(sheet.tone, Tone::Unknown | Tone::Absent) && sheet.rows.is_empty();
    let is_blind = !world.api.freshness(context.now).is_current()
        && world.hosts.is_empty()
        && !matches!(pane, Pane::Ops | Pane::Balancers);
    if unread && is_blind && sheet.preface.iter().all(|(_, line)| !line.contains("--ssh")) {
        sheet.preface.push((Tone::Accent, "quorate --ssh HOST reads this from a control-plane node.".into()));
    }
    if !matches!(pane, Pane::Logs | Pane::Balancers) {
        context.label_source(&mut sheet);
    }
    context.label_recording(&mut sheet);
    if let Some(key) = context.looks.keymap.keys(command).next() {
        sheet.title = format!("{key} {}", sheet.title);
    }
    sheet
}

pub fn sheet(page: &Page, context: &Context, width: usize) -> Sheet {
    let is_filtered_here = !page.filter.is_empty() && page.screen != Screen::Pane(Pane::Logs);
    // Wide enough that columns keep their widths while the cursor moves.
    let focus = context.focus.filter(|_| !is_filtered_here).map(|focus| page.cursor.focus(focus.reach + 150));
    let context = &Context { focus, ..*context };
    let mut sheet = match &page.screen {
        Screen::Pane(which) => pane(*which, &page.filter, context, true),
        Screen::Findings => findings::list(context),
        Screen::Finding(id) => findings::one(context, &context.view.analysis.findings, id, width),
        Screen::Foreseen(id) => findings::one(context, what_if::findings(context), id, width),
        Screen::Timeline => context.or_last_known(timeline::sheet),
        Screen::WhatIf(None) => what_if::usage(context, width),
        Screen::WhatIf(Some((typed, proposal))) => what_if::sheet(context, typed, proposal),
        Screen::Tried(text) => selectors::tried(context, text),
        Screen::Unchecked(source) => findings::gap(context, source, width),
        Screen::Node(name) => context.or_last_known(|it| bgp::node(it, name)),
        Screen::Matches(key) => context.or_last_known(|it| selectors::matches(it, key)),
        Screen::Member(key) => context.or_last_known(|it| etcd::member(it, key, width)),
        Screen::Lines(lines) => logs::lines(context, lines, width),
        Screen::Yaml(object) => documents::yaml(context, object, page.fetched.as_ref(), width),
        Screen::Previous(origin) => documents::previous(origin, page.fetched.as_ref(), width),
        Screen::Diff(file) => diff::sheet(file, page.diff.as_ref()),
        Screen::Text(title, text) => documents::document(title.to_string(), Some(&Ok(text.clone())), width),
        Screen::Help => documents::help(context, width),
        Screen::Request(key) => ops::request(context, key, width),
        Screen::Service(key) => balancers::service(context, key, width),
        Screen::Actions(offers) => actions::list(context, offers),
        Screen::Plan(words) => actions::plan(context, words, &page.planning, width),
        Screen::Run => actions::run(context, width),
        Screen::Journal => actions::journal(context),
        Screen::PastRun(id) => actions::past_run(context, id, width),
        Screen::Guides(all) => guide::list(context, all),
        Screen::Guide => guide::sheet(context, page.fetched.as_ref(), width),
        Screen::Recording => recording::sheet(context, width),
        Screen::Contexts(all) => contexts::list(context, all),
        Screen::Trace | Screen::Typing(_) | Screen::Opening(_) | Screen::Visiting(_) => Sheet::default(),
    };
    if page.screen != Screen::Pane(Pane::Logs) {
        context.label_source(&mut sheet);
    }
    if !matches!(page.screen, Screen::Pane(_) | Screen::Help | Screen::Recording) {
        context.label_recording(&mut sheet);
    }
    if !page.filter.is_empty() {
        if is_filtered_here {
            let wanted = page.filter.to_lowercase();
            sheet.rows.retain(|row| row.cells.join(" ").to_lowercase().contains(&wanted));
        }
        sheet.title = format!("{} /{}", sheet.title, page.filter);
        if sheet.rows.is_empty() {
            sheet.preface.push((Tone::Faint, format!("No row holds `{}`.", page.filter)));
        }
    }
    sheet
}
