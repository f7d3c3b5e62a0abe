//! The `/` and `:` lines, and the confirmation of a plan.

use quorate_core::analysis::briefing;
use quorate_core::model::SilenceScope;
use quorate_core::model::text::{clean, count, shorten};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use tui_input::Input;

use super::effect::Effect;
use super::palette;
use super::screen::Planning;
use super::ui_config::UiConfig;
use crate::config::theme::Tone;

/// Of a finding that a question quotes.
pub const SUMMARY_CHARACTERS: usize = 130;

#[derive(PartialEq)]
pub enum Purpose {
    Filter,
    Command,
    /// The plan is fixed when the prompt opens.
    Confirm(Planning),
    /// A question that Enter alone answers.
    Ask(String, Effect),
    /// How long and why. The scope is fixed when the prompt opens.
    Silence(SilenceScope),
    /// The reason to skip this step of a walkthrough.
    Skip {
        id: String,
        title: String,
    },
}

pub struct Prompt {
    pub purpose: Purpose,
    pub input: Input,
    /// The palette's row, once an arrow has picked one.
    pub chosen: Option<usize>,
    /// What was wrong with the last answer.
    mistake: Option<String>,
}

impl Prompt {
    pub fn new(purpose: Purpose) -> Self {
        Self { purpose, input: Input::default(), chosen: None, mistake: None }
    }

    /// Asks again, and keeps what was typed. If the prompt closed, the second attempt would be taken for keys.
    pub fn again(purpose: Purpose, typed: &str, mistake: impl Into<String>) -> Self {
        Self { input: Input::new(typed.into()), mistake: Some(mistake.into()), ..Self::new(purpose) }
    }

    /// The command line, with these words already in it.
    pub fn starting(words: &str) -> Self {
        Self { input: Input::new(words.into()), ..Self::new(Purpose::Command) }
    }

    /// The question shown above the input line.
    pub fn question(&self) -> Option<String> {
        Some(match &self.purpose {
            Purpose::Filter => return None,
            Purpose::Command => format!("{}. Esc cancels.", self.mistake.as_ref()?.trim_end_matches('.')),
            Purpose::Ask(question, _) => question.clone(),
            Purpose::Silence(scope) => silence_question(scope, self.mistake.as_deref()),
            Purpose::Skip { title, .. } => format!("Why skip \"{title}\"? The reason is saved. Esc cancels."),
            Purpose::Confirm(planning) => {
                let recipe = &planning.ready()?.recipe;
                let again = self.mistake.as_ref().map(|it| format!("{it} ")).unwrap_or_default();
                let request =
                    format!("{again}Type {} to run this on {}. Esc cancels.", recipe.confirm, recipe.cluster.name());
                format!("{}\n{}", briefing::stakes(recipe), clean(&request))
            }
        })
    }

    /// The palette covers the bottom of `body`.
    pub fn draw(&self, frame: &mut Frame, area: Rect, body: Rect, config: &UiConfig) {
        palette::draw(&self.offers(), self.chosen, body, frame.buffer_mut(), config);
        let scroll = self.input.visual_scroll(usize::from(area.width).saturating_sub(4));
        let sign = match self.purpose {
            Purpose::Filter => " /",
            Purpose::Command => " :",
            _ => " >",
        };
        let line = Line::from(vec![
            Span::styled(sign, config.theme.style(Tone::Accent)),
            Span::raw(clean(&self.input.value().chars().skip(scroll).collect::<String>())),
        ]);
        frame.render_widget(line, area);
        frame.set_cursor_position((area.x + 2 + self.input.visual_cursor().saturating_sub(scroll) as u16, area.y));
    }

    pub fn offers(&self) -> Vec<palette::Entry> {
        if self.purpose == Purpose::Command { palette::offers(self.input.value()) } else { Vec::new() }
    }
}

fn silence_question(scope: &SilenceScope, mistake: Option<&str>) -> String {
    let symptoms = scope.covers.len().checked_sub(1).filter(|n| *n > 0);
    let symptoms = symptoms.map(|n| format!(" and its {}", count(n, "symptom"))).unwrap_or_default();
    let summary = shorten(scope.summary.clone(), SUMMARY_CHARACTERS);
    let request = mistake.unwrap_or("Type how long and why.");
    format!("Silence \"{summary}\"{symptoms}? {request} Example: 2h new disk on order. Esc cancels.")
}
