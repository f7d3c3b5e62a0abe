//! Lays out the screen.
//!
//! ```text
//!  quorate  context  version  nodes                        ACTIONS ON  clock
//!  ✖ diagnosis
//!    fix
//!  the panes, or a page
//!  hints, a notice or the prompt
//! ```

use quorate_core::model::Time;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::app::{App, HitAreas};
use super::frame::boxed;
use super::screen::Screen;
use super::text_layout::wrap;
use super::{header, hints, overview, postprocess, trace};
use crate::config::theme::Tone;

const ROOM_FOR_BOTH: u16 = 140;
/// The step gets these rows before the panes get any.
const MIN_GUIDE: u16 = 24;

pub fn draw(frame: &mut Frame, app: &mut App, now: Time) {
    let area = frame.area();
    let diagnosis = header::diagnosis_lines(app, area, now);
    let question = app.prompt.as_ref().and_then(|prompt| prompt.question());
    let lines = question.iter().flat_map(|text| text.lines());
    let question: Vec<_> = lines.flat_map(|line| wrap(line, usize::from(area.width).saturating_sub(2))).collect();
    let notice = hints::notice(app, area).filter(|_| app.prompt.is_none());
    let [above, asking, below] =
        [diagnosis.len(), question.len(), notice.as_ref().map_or(1, Vec::len)].map(|lines| Length(lines as u16));
    let heights = [Length(1), above, Fill(1), asking, below];
    let [first, top, body, asked, footer] = Layout::vertical(heights).areas(area);
    app.areas = HitAreas { diagnosis: top, body, ..HitAreas::default() };
    let buffer = frame.buffer_mut();
    header::line(app, first.width, now).render(first, buffer);
    diagnosis.iter().zip(top.rows()).for_each(|(line, row)| line.render(row, buffer));
    for (line, row) in question.iter().zip(asked.rows()) {
        Line::styled(format!(" {line}"), app.config.theme.style(Tone::Warning)).render(row, buffer);
    }
    // That page explains the line already, and the palette would cover its examples.
    let for_palette = if app.screen() == Some(&Screen::WhatIf(None)) { Rect::ZERO } else { body };
    let body = if app.screen() == Some(&Screen::Guide) { beside_the_panes(app, body, buffer, now) } else { body };
    let content = app.content(now);
    match (&content, app.pages.last_mut()) {
        (Some(_), Some(page)) if page.screen == Screen::Trace => trace::draw(body, buffer, &app.config.theme),
        (Some(content), Some(page)) => {
            app.areas.rows = boxed(content, Some(&mut page.cursor), true, body, buffer, &app.config.theme)
        }
        _ => overview::draw(app, body, buffer, now),
    }
    match &app.prompt {
        Some(prompt) => prompt.draw(frame, footer, for_palette, &app.config),
        None => {
            let lines = notice.unwrap_or_else(|| vec![hints::keys(app, content.as_ref(), footer.width)]);
            lines.iter().zip(footer.rows()).for_each(|(line, row)| line.render(row, frame.buffer_mut()));
        }
    }
    postprocess::finish(frame.buffer_mut(), &app.config);
}

/// Draws the live panes, and returns the room that is left for a walkthrough.
fn beside_the_panes(app: &mut App, body: Rect, buffer: &mut Buffer, now: Time) -> Rect {
    let [panes, guide] = match body.width >= ROOM_FOR_BOTH {
        true => Layout::horizontal([Fill(2), Fill(3)]).areas(body),
        false => {
            let lines = Some(app.panes().len() as u16).filter(|lines| body.height >= lines + MIN_GUIDE);
            Layout::vertical([Length(lines.unwrap_or(0)), Fill(1)]).areas(body)
        }
    };
    overview::draw(app, panes, buffer, now);
    app.areas.body = guide;
    guide
}
