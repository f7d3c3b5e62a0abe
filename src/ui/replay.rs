//! What the console does differently on a recording.

use quorate_core::model::LogLine;
use quorate_engine::{EngineCommand, PlayState, PlayerCommand, Playhead};

use super::app::App;
use super::effect::Effect;
use super::log_tail::LogTail;
use crate::config::theme::Tone;

impl App {
    /// A recording brings its log lines in the view, since a jump back has to take them away again.
    pub fn catch_up_on_lines(&mut self) {
        let Some(Playhead { lines: Some((lines, seen)), jumps, .. }) = &self.view.playhead else { return };
        let (had_jumps, had) = std::mem::replace(&mut self.replayed, (*jumps, *seen));
        if had_jumps != *jumps {
            self.logs = LogTail::like(&self.logs);
        }
        let new = if had_jumps == *jumps { seen.saturating_sub(had) } else { *seen };
        for line in lines.iter().skip(lines.len().saturating_sub(new)) {
            self.logs.push(LogLine::clone(line), self.view.at);
        }
    }
}

pub fn control_player(app: &mut App, command: PlayerCommand) -> Option<Effect> {
    let Some(playhead) = &app.view.playhead else { return app.notify(Tone::Info, "That works only on a recording") };
    let goes_on = matches!(command, PlayerCommand::Jump(_))
        || (command == PlayerCommand::PauseOrPlay && playhead.motion == PlayState::Paused);
    // The next caption is about the overview, which a page would cover.
    if playhead.is_demo && goes_on {
        app.pages.clear();
    }
    Some(Effect::EngineCommand(EngineCommand::PlayerCommand(command)))
}

/// For the header.
pub fn standing(playhead: &Playhead) -> (Tone, String) {
    let what = if playhead.is_demo { "demo" } else { "replay" };
    match playhead.motion {
        PlayState::Paused => (Tone::Stale, format!("{what} paused")),
        PlayState::Playing(1) => (Tone::Accent, what.into()),
        PlayState::Playing(speed) => (Tone::Accent, format!("{what} ×{speed}")),
        PlayState::AtEnd => (Tone::Stale, format!("{what} ended")),
        PlayState::Following(..10) => (Tone::Accent, "observing".into()),
        PlayState::Following(behind) => (Tone::Warning, format!("observing, {behind}s behind")),
        PlayState::Silent { .. } => (Tone::Stale, "feed stale".into()),
    }
}
