//! The bottom of the screen: a notice, or the keys that matter on this screen.

use quorate_core::model::Pace;
use quorate_engine::PlayState;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::app::App;
use super::screen::{Pane, Screen};
use super::text_layout::{marked, spread, wrap_at_most};
use crate::config::commands::Command;
use crate::config::theme::Tone;

const MAX_NOTICE_LINES: u16 = 4;

pub fn lines(app: &App, area: Rect) -> Vec<Line<'static>> {
    let Some((tone, text)) = &app.notice else { return vec![keys(app, area.width)] };
    let (theme, most) = (&app.config.theme, (area.height / 6).clamp(1, MAX_NOTICE_LINES));
    let text = wrap_at_most(text, usize::from(area.width).saturating_sub(3), most.into());
    marked(&text, *tone, theme)
}

fn keys(app: &App, width: u16) -> Line<'static> {
    let theme = &app.config.theme;
    use Command::*;
    let is_live = app.is_live();
    let silence = (Silence, if is_live && super::silence::would_end(app) { "end silence" } else { "silence" });
    let own: &[(Command, &str)] = match app.screen() {
        None if let Some(playhead) = &app.view.playhead => &[
            match playhead.motion {
                PlayState::Paused => (Pause, "play"),
                PlayState::AtEnd => (Earlier, "step back"),
                _ => (Pause, "pause"),
            },
            (Open, "why"),
            match playhead.motion {
                PlayState::AtEnd => (PriorFinding, "rewind"),
                _ if playhead.is_demo => (NextFinding, "next scene"),
                _ => (NextFinding, "next finding"),
            },
            (Actions, "plans"),
            (WhatIf, "what-if"),
            (Timeline, "timeline"),
            (Later, "step"),
            (Faster, "faster"),
            (Run, "run"),
            (Guides, "guide"),
        ],
        Some(Screen::Guide) if app.view.playhead.is_none() => &[
            (Open, "go on"),
            (Actions, "act"),
            (Copy, "copy"),
            (Skip, "skip"),
            (Down, "scroll"),
            (Back, "back"),
            (Guides, "others"),
        ],
        Some(Screen::Guides(_) | Screen::Contexts(_)) => &[(Back, "back"), (Open, "open"), (Filter, "filter")],
        None => &[
            (Open, "why"),
            (Actions, "act"),
            (NextPane, "pane"),
            (Findings, "findings"),
            (WhatIf, "what-if"),
            (Timeline, "timeline"),
            (Handover, "hand over"),
            (Guides, "guides"),
            (Copy, "copy fix"),
            (Prompt, "command"),
        ],
        Some(Screen::Pane(Pane::Logs)) => &[
            (Back, "back"),
            (Pause, "pause"),
            (Filter, "search"),
            (Level, "level"),
            (Wrap, "wrap"),
            (Previous, "previous"),
            (Open, "open"),
            (Fold, "fold"),
        ],
        Some(Screen::Findings) if is_live => {
            &[(Back, "back"), (Open, "open"), (Actions, "act"), silence, (Handover, "hand over"), (Filter, "filter")]
        }
        Some(Screen::Silence(_)) if is_live => &[(Back, "back"), silence, (Copy, "copy")],
        Some(Screen::Handover(_)) => &[(Back, "back"), (Down, "scroll"), (Handover, "update"), (Copy, "copy again")],
        Some(Screen::Recording) if is_live => {
            let is_publishing = app.view.recorders.iter().any(|it| it.invitation.is_some());
            &[(Back, "back"), (Publish, if is_publishing { "stop publishing" } else { "publish" }), (Copy, "copy")]
        }
        Some(Screen::Finding(_)) if is_live => {
            &[(Back, "back"), (Open, "describe"), (Actions, "act"), silence, (Copy, "copy fix"), (Yaml, "yaml")]
        }
        Some(Screen::Pane(_) | Screen::Findings | Screen::Matches(_) | Screen::Tried(_) | Screen::Node(_)) => &[
            (Back, "back"),
            (Open, "open"),
            (Actions, "act"),
            (Filter, "filter"),
            (Yaml, "yaml"),
            (Copy, "copy"),
            (Prompt, "command"),
        ],
        Some(Screen::WhatIf(_)) => {
            &[(Back, "back"), (Open, "open"), (WhatIf, "change"), (Filter, "filter"), (Yaml, "yaml")]
        }
        Some(Screen::Finding(_)) => &[
            (Back, "back"),
            (Open, "describe"),
            (Actions, "act"),
            (Copy, "copy fix"),
            (Yaml, "yaml"),
            (Findings, "findings"),
        ],
        Some(Screen::Describe(_)) => {
            &[(Back, "back"), (Down, "scroll"), (Yaml, "yaml"), (Refresh, "read again"), (Copy, "copy")]
        }
        Some(Screen::Actions(_)) => &[(Back, "back"), (Open, "plan"), (Filter, "filter"), (Journal, "journal")],
        Some(Screen::Plan(_)) if app.view.playhead.is_some() => &[(Back, "back"), (Down, "scroll"), (Copy, "copy")],
        Some(Screen::Plan(_)) => &[
            (Back, "back"),
            (Open, "go on"),
            (Down, "scroll"),
            (Refresh, "plan again"),
            (Override, "override"),
            (Copy, "copy"),
        ],
        // The run is somebody else's.
        Some(Screen::Run) if app.view.playhead.is_some() => &[(Back, "back"), (Down, "scroll"), (Timeline, "timeline")],
        Some(Screen::Run) if app.running().is_some_and(|run| run.ramp.is_some()) => &[
            (Pause, if app.running().is_some_and(|run| run.pace == Pace::Pause) { "go on" } else { "hold" }),
            (Advance, "advance"),
            (StepBack, "roll back"),
            (Abort, "stop here"),
            (Back, "back"),
        ],
        Some(Screen::Service(_)) => {
            &[(Back, "back"), (Down, "scroll"), (Copy, "copy fix"), (Yaml, "yaml"), (Refresh, "read again")]
        }
        Some(Screen::Run) if app.running().is_some_and(|run| run.pace == Pace::Pause) => {
            &[(Pause, "go on"), (Abort, "abort"), (Down, "scroll")]
        }
        Some(Screen::Run) if app.running().is_some() => {
            &[(Back, "leave it running"), (Pause, "pause"), (Abort, "abort"), (Down, "scroll")]
        }
        Some(Screen::Run) => &[(Open, "go on"), (Actions, "act"), (Journal, "journal"), (Down, "scroll")],
        Some(Screen::Journal) => &[(Back, "back"), (Open, "open"), (Actions, "resume, undo"), (Filter, "filter")],
        Some(Screen::PastRun(_)) => &[(Back, "back"), (Actions, "resume, undo"), (Down, "scroll")],
        Some(Screen::Foreseen(_)) => &[(Back, "back"), (Copy, "copy fix"), (Yaml, "yaml"), (Findings, "findings")],
        Some(Screen::Diff(_)) => {
            &[(Back, "back"), (Open, "open"), (Filter, "filter"), (Refresh, "compare again"), (Yaml, "yaml")]
        }
        Some(Screen::Timeline) => {
            &[(Back, "back"), (Open, "take back"), (Note, "note"), (Filter, "filter"), (Copy, "copy")]
        }
        Some(Screen::Trace) => &[(Back, "back")],
        Some(_) => &[(Back, "back"), (Down, "scroll"), (Filter, "filter"), (Copy, "copy")],
    };
    let hint = |(command, what): &(Command, &str)| {
        let key = app.config.key(*command)?;
        Some([
            Span::styled(format!(" {key}"), theme.style(Tone::Accent)),
            Span::styled(format!(" {what} "), theme.style(Tone::Faint)),
        ])
    };
    let right: Vec<_> = [(Help, "help"), (Quit, "quit")].iter().filter_map(hint).flatten().collect();
    let mut room = usize::from(width).saturating_sub(right.iter().map(Span::width).sum());
    let fits =
        |hint: &[Span; 2]| room.checked_sub(hint.iter().map(Span::width).sum()).map(|left| room = left).is_some();
    spread(own.iter().filter_map(hint).take_while(fits).flatten().collect(), right, width)
}
