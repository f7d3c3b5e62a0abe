//! The `/` and `:` lines, and the confirmation of a plan.

use quorate_core::model::GuideStep;
use quorate_core::model::text::clean;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use tui_input::Input;

use super::effect::Effect;
use super::palette;
use super::screen::Planning;
use super::ui_config::UiConfig;
use crate::config::theme::Tone;

#[derive(Default)]
pub struct Prompt {
    pub sign: char,
    pub input: Input,
    /// The plan that is being confirmed. It is fixed when the prompt opens.
    pub confirms: Option<Planning>,
    /// A question that Enter alone answers.
    pub asks: Option<(String, Effect)>,
    /// The step for which a reason is being typed.
    pub skips: Option<GuideStep>,
    /// The palette's row, once an arrow has picked one.
    pub chosen: Option<usize>,
}

impl Prompt {
    pub fn filter() -> Self {
        Self { sign: '/', ..Self::default() }
    }

    /// The command line, with these words already in it.
    pub fn starting(words: &str) -> Self {
        Self { sign: ':', input: Input::new(words.into()), ..Self::default() }
    }

    pub fn confirm(planning: Planning) -> Self {
        Self { sign: '>', confirms: Some(planning), ..Self::default() }
    }

    pub fn asking(question: String, effect: Effect) -> Self {
        Self { sign: '>', asks: Some((question, effect)), ..Self::default() }
    }

    pub fn skipping(step: GuideStep) -> Self {
        Self { sign: '>', skips: Some(step), ..Self::default() }
    }

    /// The question shown above the input line.
    pub fn question(&self) -> Option<String> {
        if let Some((question, _)) = &self.asks {
            return Some(question.clone());
        } else if let Some(step) = &self.skips {
            return Some(format!("Why skip \"{}\"? The reason is saved. Esc cancels.", step.title));
        }
        let planning = self.confirms.as_ref()?;
        let (recipe, again) = (&planning.ready()?.recipe, if planning.mistyped { "That did not match. " } else { "" });
        Some(clean(&format!("{again}Type {} to run this on {}. Esc cancels.", recipe.confirm, recipe.cluster.name())))
    }

    /// The palette covers the bottom of `body`.
    pub fn draw(&self, frame: &mut Frame, area: Rect, body: Rect, config: &UiConfig) {
        palette::draw(&self.offers(), self.chosen, body, frame.buffer_mut(), config);
        let scroll = self.input.visual_scroll(usize::from(area.width).saturating_sub(4));
        let line = Line::from(vec![
            Span::styled(format!(" {}", self.sign), config.theme.style(Tone::Accent)),
            Span::raw(clean(&self.input.value().chars().skip(scroll).collect::<String>())),
        ]);
        frame.render_widget(line, area);
        frame.set_cursor_position((area.x + 2 + self.input.visual_cursor().saturating_sub(scroll) as u16, area.y));
    }

    pub fn offers(&self) -> Vec<palette::Entry> {
        if self.sign == ':' { palette::offers(self.input.value()) } else { Vec::new() }
    }
}
