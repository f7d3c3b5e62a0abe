//! What every pane is drawn from, and the helpers that panes share.

use quorate_core::model::text::{age, clock, span};
use quorate_core::model::{Code, Finding, Freshness, ObjectRef, Problem, Severity, Time};
use quorate_core::sources::calico;
use quorate_engine::{PlayState, View};

use crate::config::commands::Command;
use crate::config::theme::Tone;
use crate::ui::content::{Badge, Content, Focus};
use crate::ui::log_tail::LogTail;
use crate::ui::ui_config::UiConfig;

pub struct Context<'a> {
    pub view: &'a View,
    pub logs: &'a LogTail,
    pub config: &'a UiConfig,
    pub now: Time,
    /// `None` if all rows are needed.
    pub focus: Option<Focus<'a>>,
}

pub fn severity_tone(severity: Severity) -> Tone {
    match severity {
        Severity::Critical => Tone::Critical,
        Severity::Warning => Tone::Warning,
        Severity::Info => Tone::Info,
    }
}

/// For something that happened, which is ordinary unless it is a warning or worse.
pub fn event_tone(severity: Severity) -> Tone {
    if severity == Severity::Info { Tone::Plain } else { severity_tone(severity) }
}

impl Context<'_> {
    pub fn key(&self, command: Command) -> &str {
        self.config.key(command).unwrap_or("(no key)")
    }

    /// Content that the cluster leaves empty is drawn from the last recording, and says so.
    pub fn or_last_known(&self, draw: impl Fn(&Context) -> Content) -> Content {
        let live = draw(self);
        let last = self.view.last_known.as_deref().filter(|_| live.rows.is_empty());
        let old = last.map(|view| (draw(&Context { view, now: view.at, ..*self }), view.at));
        let Some((mut content, at)) = old.filter(|(content, _)| !content.rows.is_empty()) else { return live };
        content.mark_stale(format!("last known, {} old", age(at, self.now)));
        let origin = format!("From the last recording, as of {}. It may have changed since.", clock(at, self.now));
        content.preface.insert(0, (Tone::Stale, origin));
        content
    }

    pub fn label_recording(&self, content: &mut Content) {
        match self.view.playhead.as_ref().map(|it| it.motion) {
            Some(PlayState::Silent { seconds, .. }) => content.mark_stale(format!("stale {}", span(seconds))),
            None | Some(PlayState::Following(_)) => {}
            Some(_) => {
                if let Badge::Live(rest) = &content.badge {
                    content.badge = Badge::Text(Tone::Faint, format!("recorded{rest}"));
                }
            }
        }
    }

    /// The worst finding among some codes, so that a pane never looks calmer than the top line. A silence does not calm it.
    pub fn worst(&self, concerns: impl Fn(Code) -> bool) -> Option<Tone> {
        let findings = self.view.analysis.unsilenced().findings.iter().filter(|finding| concerns(finding.code));
        findings.map(|finding| finding.severity).min().filter(|worst| *worst < Severity::Info).map(severity_tone)
    }

    pub fn label_source(&self, content: &mut Content) {
        let world = &self.view.world;
        if let Some(label) = world.source_label().filter(|_| content.badge == Badge::Live(String::new())) {
            content.badge =
                Badge::Text(if world.fallback_may_lag() { Tone::Warning } else { Tone::Faint }, label.into());
        }
    }

    /// Its subject, or else the first thing that it affects.
    pub fn object_of(&self, finding: &Finding) -> Option<ObjectRef> {
        let subject = &finding.subject;
        let holders = self.view.analysis.network.selectors.iter().map(|usage| &usage.holder);
        let mut ids = holders.chain(self.view.world.objects()).map(|holder| &holder.id);
        let held = ids.find(|id| subject.ends_with(&id.name) && id.to_string() == *subject).cloned();
        held.or_else(|| [subject].into_iter().chain(&finding.affects).find_map(|it| ObjectRef::of_subject(it)))
    }

    /// Of the nodes and BGPPeers together. Calico's absence is the answer even if the nodes are unread.
    pub fn calico_freshness(&self) -> Freshness {
        let world = &self.view.world;
        match calico::absence(world).filter(|_| world.bgp_peers.problem() == Some(Problem::NotInstalled)) {
            Some(absence) => Freshness::Failed(absence),
            None => world.freshness(&world.bgp_peers, self.now).worse(world.freshness(&world.nodes, self.now)),
        }
    }
}
