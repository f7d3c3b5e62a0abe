//! The bottom of the screen: a notice, or the keys that matter on this screen.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::app::App;
use super::content::Content;
use super::keys::{self, Hint};
use super::text_layout::{marked, spread, wrap_at_most};
use crate::config::commands::Command;
use crate::config::theme::Tone;

const MAX_NOTICE_LINES: u16 = 4;

pub fn notice(app: &App, area: Rect) -> Option<Vec<Line<'static>>> {
    let (tone, text) = app.notice.as_ref()?;
    let (theme, most) = (&app.config.theme, (area.height / 6).clamp(1, MAX_NOTICE_LINES));
    let text = wrap_at_most(text, usize::from(area.width).saturating_sub(3), most.into());
    Some(marked(&text, *tone, theme))
}

pub fn keys(app: &App, content: Option<&Content>, width: u16) -> Line<'static> {
    let theme = &app.config.theme;
    let hint = |(command, what): &Hint| {
        let key = app.config.key(*command)?;
        Some([
            Span::styled(format!(" {key}"), theme.style(Tone::Accent)),
            Span::styled(format!(" {what} "), theme.style(Tone::Faint)),
        ])
    };
    let always = [Some((Command::Help, "help")), app.running().is_none().then_some((Command::Quit, "quit"))];
    let right: Vec<_> = always.iter().flatten().filter_map(hint).flatten().collect();
    let mut room = usize::from(width).saturating_sub(right.iter().map(Span::width).sum());
    let fits =
        |hint: &[Span; 2]| room.checked_sub(hint.iter().map(Span::width).sum()).map(|left| room = left).is_some();
    spread(keys::of_screen(app, content).iter().filter_map(hint).take_while(fits).flatten().collect(), right, width)
}
