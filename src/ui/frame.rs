//! A pane or a page in its box.

use quorate_core::model::text::number;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Padding, Widget};
use unicode_width::UnicodeWidthStr;

use super::content::{Content, Sparkline};
use super::table::{self, Cursor};
use super::text_layout::{clip, clip_words, sparkline, wrap};
use crate::config::theme::{Theme, Tone};

const MIN_BARS: usize = 8;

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
    verdict.content = clip_words(&verdict.content, room.saturating_sub(title.width())).into();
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
    if let Some(Sparkline { label, points, caption }) = &content.sparkline {
        let room = width.saturating_sub(label.width() + 1);
        let caption = Some(caption.as_str()).filter(|it| it.width() + 2 + MIN_BARS <= room).unwrap_or_default();
        let bars = sparkline(points, room.saturating_sub(caption.width() + 2).clamp(MIN_BARS, 60));
        let bars = Span::styled(format!(" {bars}  "), theme.style(Tone::Accent));
        above.push(Line::from(vec![Span::raw(label), bars, Span::raw(caption)]));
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
