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
use quorate_core::model::text::number;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Padding, Widget};
use unicode_width::UnicodeWidthStr;

use super::app::{App, HitAreas};
use super::content::Content;
use super::screen::Screen;
use super::table::{self, Cursor};
use super::text_layout::{clip, sparkline, wrap};
use super::{header, hints, overview, postprocess, trace};
use crate::config::theme::{Theme, Tone};

const ROOM_FOR_BOTH: u16 = 140;
const MIN_GUIDE: u16 = 12;

pub fn draw(frame: &mut Frame, app: &mut App, now: Time) {
    let area = frame.area();
    let diagnosis = header::diagnosis_lines(app, area, now);
    let question = app.prompt.as_ref().and_then(|prompt| prompt.question());
    let question = question.map(|text| wrap(&text, usize::from(area.width).saturating_sub(2))).unwrap_or_default();
    let hints = if app.prompt.is_some() { vec![Line::default()] } else { hints::lines(app, area) };
    let [above, asking, below] = [diagnosis.len(), question.len(), hints.len()].map(|lines| Length(lines as u16));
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
    match (app.content(now), app.pages.last_mut()) {
        (Some(_), Some(page)) if page.screen == Screen::Trace => trace::draw(body, buffer, &app.config.theme),
        (Some(content), Some(page)) => {
            app.areas.rows = boxed(&content, Some(&mut page.cursor), true, body, buffer, &app.config.theme)
        }
        _ => overview::draw(app, body, buffer, now),
    }
    match &app.prompt {
        Some(prompt) => prompt.draw(frame, footer, for_palette, &app.config),
        None => hints.iter().zip(footer.rows()).for_each(|(line, row)| line.render(row, frame.buffer_mut())),
    }
    postprocess::finish(frame.buffer_mut(), &app.config);
}

/// Draws the live panes, and returns the room that is left for a walkthrough.
fn beside_the_panes(app: &mut App, body: Rect, buffer: &mut Buffer, now: Time) -> Rect {
    let [panes, guide] = match body.width >= ROOM_FOR_BOTH {
        true => Layout::horizontal([Fill(1), Fill(1)]).areas(body),
        false => {
            let lines = Some(app.panes().len() as u16).filter(|lines| body.height >= lines + MIN_GUIDE);
            Layout::vertical([Length(lines.unwrap_or(0)), Fill(1)]).areas(body)
        }
    };
    overview::draw(app, panes, buffer, now);
    app.areas.body = guide;
    guide
}

pub fn verdict(content: &Content, theme: &Theme) -> Span<'static> {
    let text = format!("{} {}", theme.symbol(content.tone), content.headline);
    let text = if content.headline.is_empty() { String::new() } else { format!("{} ", text.trim_start()) };
    Span::styled(text, theme.style(content.tone))
}

pub fn badge(content: &Content, theme: &Theme) -> Span<'static> {
    content.badge.shown().map(|(tone, text)| Span::styled(format!(" {text} "), theme.style(tone))).unwrap_or_default()
}

pub fn boxed(
    content: &Content,
    cursor: Option<&mut Cursor>,
    focused: bool,
    area: Rect,
    buffer: &mut Buffer,
    theme: &Theme,
) -> Vec<(Rect, String)> {
    let badge = badge(content, theme);
    let room = usize::from(area.width).saturating_sub(badge.width() + 2);
    let title = clip(&format!(" {} ", content.title), room);
    let mut verdict = verdict(content, theme);
    verdict.content = clip(&verdict.content, room.saturating_sub(title.width())).into();
    let block = Block::bordered()
        .border_style(theme.style(if focused { Tone::Accent } else { Tone::Border }))
        .title_style(ratatui::style::Style::reset())
        .padding(Padding::horizontal(1))
        .title(Line::from(vec![Span::styled(title, theme.style(Tone::Heading)), verdict]))
        .title(Line::from(badge).right_aligned());
    let mut inner = block.inner(area);
    block.render(area, buffer);

    let width = usize::from(inner.width);
    let mut above = Vec::new();
    if let Some((points, caption)) = &content.sparkline {
        let bars = sparkline(points, width.saturating_sub(caption.width() + 2).clamp(8, 60));
        above.push(Line::from(vec![Span::styled(format!("{bars}  "), theme.style(Tone::Accent)), Span::raw(caption)]));
    }
    for (tone, text) in &content.preface {
        above.extend(wrap(text, width).into_iter().map(|line| Line::styled(line, theme.style(*tone))));
    }
    let most = if content.rows.is_empty() { inner.height } else { inner.height / 2 };
    for line in above.iter().take(most.into()) {
        buffer.set_line(inner.x, inner.y, line, inner.width);
        inner = Rect { y: inner.y + 1, height: inner.height - 1, ..inner };
    }
    let zoomed = cursor.is_some();
    let drawn = table::draw(content, cursor, inner, buffer, theme);
    if drawn.rows.len() < content.row_count() && (zoomed || !content.hide_header) && area.height > 2 {
        let (first, last) = (number(drawn.first + 1), number(drawn.first + drawn.rows.len()));
        let range =
            Line::styled(format!(" {first}-{last} of {} ", number(content.row_count())), theme.style(Tone::Faint));
        let width = (range.width() as u16).min(area.width.saturating_sub(2));
        range.render(Rect::new(area.right().saturating_sub(width + 1), area.bottom() - 1, width, 1), buffer);
    }
    drawn.rows
}
