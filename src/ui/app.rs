//! The console's state.

use std::net::IpAddr;
use std::sync::Arc;

use quorate_core::analysis::diff::Diff;
use quorate_core::analysis::report::recovery::OutageTracker;
use quorate_core::model::{Failure, Proposal, Time};
use quorate_engine::View;
use ratatui::layout::Rect;

use super::content::{Content, Focus};
use super::effect::Effect;
use super::log_tail::LogTail;
use super::page::Page;
use super::panes::{self, Context};
use super::prompt::{Prompt, Purpose};
use super::screen::{Pane, Screen};
use super::ui_config::UiConfig;
use crate::config::theme::Tone;

/// Where things were last drawn, for the mouse and for paging.
#[derive(Default)]
pub struct HitAreas {
    pub diagnosis: Rect,
    pub panes: Vec<(Rect, Pane)>,
    pub rows: Vec<(Rect, String)>,
    pub body: Rect,
}

pub struct App {
    pub view: Arc<View>,
    pub outage: OutageTracker,
    pub config: UiConfig,
    pub logs: LogTail,
    /// Empty on the overview.
    pub pages: Vec<Page>,
    pub focus: Pane,
    /// Until then the focus follows what is wrong.
    pub has_chosen_focus: bool,
    pub prompt: Option<Prompt>,
    /// Shown in place of the hints until the next key.
    pub notice: Option<(Tone, String)>,
    pub areas: HitAreas,
    /// The name of the walkthrough that this console has open.
    pub guide: Option<String>,
    /// A recording's jumps and log lines, as far as they are in `logs`.
    pub replayed: (usize, usize),
    /// Each context's name, cluster and user.
    pub contexts: Vec<[String; 3]>,
    /// The words of the last action that was confirmed, and the IDs of the findings that it should end.
    pub last_fix: (Vec<String>, Vec<String>),
}

impl App {
    pub fn new(view: Arc<View>, config: UiConfig) -> Self {
        let errors: Vec<_> = config.errors.iter().map(|why| why.detail.as_str()).collect();
        let notice =
            (!errors.is_empty()).then(|| (Tone::Warning, format!("Using the defaults. {}", errors.join("; "))));
        let mut outage = OutageTracker::default();
        outage.observe(&view.analysis, view.at);
        Self {
            view,
            outage,
            config,
            logs: LogTail::default(),
            pages: Vec::new(),
            focus: Pane::Logs,
            has_chosen_focus: false,
            prompt: None,
            notice,
            areas: HitAreas::default(),
            guide: None,
            replayed: (0, 0),
            contexts: Vec::new(),
            last_fix: Default::default(),
        }
    }

    /// Returns the view before.
    pub fn show(&mut self, view: Arc<View>) -> Arc<View> {
        let jumps = |view: &View| view.playhead.as_ref().map(|it| it.jumps);
        // After a jump in a replay, the outage's end would be dated by where the jump landed.
        if jumps(&view) != jumps(&self.view) {
            self.outage = OutageTracker::default();
        }
        self.outage.observe(&view.analysis, view.at);
        std::mem::replace(&mut self.view, view)
    }

    pub fn context(&self, now: Time) -> Context<'_> {
        let focus = Some(Focus { key: None, index: 0, reach: usize::from(self.areas.body.height) + 1 });
        Context { view: &self.view, logs: &self.logs, config: &self.config, now, focus }
    }

    /// Not files, a snapshot or a recording.
    pub fn is_live(&self) -> bool {
        !self.view.world.is_offline() && !self.view.world.is_recorded
    }

    pub fn can_act(&self) -> bool {
        self.is_live() && self.view.world.read_only.is_none()
    }

    pub fn screen(&self) -> Option<&Screen> {
        self.pages.last().map(|page| &page.screen)
    }

    /// The current page, as it is drawn.
    pub fn content(&self, now: Time) -> Option<Content> {
        let width = self.areas.body.width.saturating_sub(4).max(20).into();
        Some(panes::content(self.pages.last()?, &self.context(now), width))
    }

    /// Plans and context switches need checks first, so `commands::open_row` handles them.
    pub fn open(&mut self, screen: Screen) -> Option<Effect> {
        if self.screen() == Some(&screen) {
            return None;
        }
        match screen {
            Screen::Opening(_) if !self.is_live() => {
                return self.notify(Tone::Info, "A walkthrough needs a live cluster");
            }
            Screen::Listing(..) | Screen::PodLog(_) if !self.is_live() => {
                return self.notify(Tone::Info, "That needs a live cluster");
            }
            Screen::Opening(words) => return Some(Effect::OpenGuide(words)),
            Screen::Typing(words) => {
                self.prompt = Some(Prompt::starting(&words));
                return None;
            }
            Screen::Pane(pane) => {
                self.pages.clear();
                self.focus = if self.panes().contains(&pane) { pane } else { self.focus };
            }
            _ => {}
        }
        let fetch = matches!(
            screen,
            Screen::Yaml(_)
                | Screen::Describe(_)
                | Screen::Previous(_)
                | Screen::Diff(_)
                | Screen::Listing(..)
                | Screen::PodLog(_)
        )
        .then(|| Effect::Fetch(screen.clone()));
        self.push(screen);
        fetch
    }

    pub fn push(&mut self, screen: Screen) {
        let (cursor, reports, planning) = Default::default();
        self.pages.push(Page {
            screen,
            cursor,
            filter: String::new(),
            fetched: None,
            diff: None,
            listing: None,
            reports,
            planning,
        });
    }

    /// Those on the overview. Ops and Balancers take room there only where they have something to show.
    pub fn panes(&self) -> Vec<Pane> {
        let (world, mut all) = (&self.view.world, vec![Pane::Bgp, Pane::Selectors, Pane::Etcd, Pane::Logs]);
        all.extend(world.kubedb.is_installed().then_some(Pane::Ops));
        all.extend((world.wants_balancers || !world.traffic.is_empty()).then_some(Pane::Balancers));
        all.extend([Pane::ControlPlane, Pane::Nodes]);
        all
    }

    pub fn step_focus(&mut self, forward: bool) {
        self.has_chosen_focus = true;
        let panes = self.panes();
        let at = panes.iter().position(|pane| *pane == self.focus).unwrap_or(0);
        self.focus = panes[(at + if forward { 1 } else { panes.len() - 1 }) % panes.len()];
    }

    pub fn deliver(&mut self, screen: &Screen, text: &Result<String, Failure>) {
        self.pages.iter_mut().filter(|page| page.screen == *screen).for_each(|page| page.fetched = Some(text.clone()));
    }

    pub fn deliver_diff(&mut self, file: String, diff: Result<Diff, Failure>) {
        let screen = Screen::Diff(file);
        if let Some(page) = self.pages.iter_mut().rfind(|page| page.screen == screen) {
            page.diff = Some(diff);
        }
    }

    /// The node that the user is looking at, which deserves fresh samples, and the peer under the cursor.
    pub fn watched(&self) -> (Option<String>, Option<IpAddr>) {
        let watched = self.pages.iter().rev().find_map(|page| match (&page.screen, &page.cursor.key) {
            (Screen::Node(name), peer) => Some((Some(name.clone()), peer.as_ref().and_then(|peer| peer.parse().ok()))),
            (Screen::Pane(Pane::Bgp), Some(name)) => Some((Some(name.clone()), None)),
            _ => None,
        });
        watched.unwrap_or_default()
    }

    /// The change whose forecast is on screen, or under it.
    pub fn proposal(&self) -> Option<Proposal> {
        self.pages.iter().rev().find_map(|page| match &page.screen {
            Screen::WhatIf(Some((_, proposal))) => Some(proposal.clone()),
            _ => None,
        })
    }

    pub fn ask(&mut self, purpose: Purpose) -> Option<Effect> {
        self.prompt = Some(Prompt::new(purpose));
        None
    }

    pub fn notify(&mut self, tone: Tone, text: impl AsRef<str>) -> Option<Effect> {
        self.notice = Some((tone, quorate_core::model::text::clean(text.as_ref())));
        None
    }
}
