//! Draws a screen's rows, and keeps the cursor on its row while the list changes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::content::{Content, Focus, Row};
use super::text_layout::{clip_middle, clip_words, pad, wrap};
use crate::config::theme::{Theme, Tone};

const GAP: usize = 2;
/// Unless every cell fits whole.
const MAX_COLUMN_WIDTH: usize = 48;
const MIN_LAST_COLUMN_WIDTH: usize = 24;
const MIN_LOG_TEXT_WIDTH: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub key: Option<String>,
    index: usize,
    /// The first row shown.
    top: usize,
}

impl Cursor {
    pub fn focus(&self, reach: usize) -> Focus<'_> {
        Focus { key: self.key.as_deref(), index: self.index, reach }
    }

    pub fn index(&self, content: &Content) -> usize {
        let last = content.row_count().saturating_sub(1);
        let held =
            || content.rows.iter().position(|row| Some(&row.key) == self.key.as_ref()).map(|i| content.unmade.0 + i);
        if content.follow { last } else { held().unwrap_or(self.index.min(last)) }
    }

    pub fn row<'a>(&self, content: &'a Content) -> Option<&'a Row> {
        content.row(self.index(content))
    }

    pub fn step(&mut self, content: &Content, by: isize) {
        let last = content.row_count().saturating_sub(1);
        if content.columns.is_empty() {
            self.top = self.top.saturating_add_signed(by).min(last);
        } else {
            self.index = self.index(content).saturating_add_signed(by).min(last);
            self.key = content.row(self.index).map(|row| row.key.clone());
        }
    }
}

/// What was drawn: each row's place and key, and the range of rows.
pub struct Drawn {
    pub rows: Vec<(Rect, String)>,
    pub first: usize,
}

pub fn draw(content: &Content, cursor: Option<&mut Cursor>, area: Rect, buffer: &mut Buffer, theme: &Theme) -> Drawn {
    let is_text = content.columns.is_empty();
    let widths = widths(content, usize::from(area.width).saturating_sub(2));
    let mut y = area.y;
    if !is_text && !content.hide_header && !content.rows.is_empty() && area.height > 1 {
        let titles = widths.iter().map(|(column, width)| pad(content.columns[*column].title, *width));
        let header = format!("  {}", titles.collect::<Vec<_>>().join(&" ".repeat(GAP)));
        buffer.set_stringn(area.x, y, header, area.width.into(), theme.style(Tone::Faint));
        y += 1;
    }
    let room = usize::from(area.bottom() - y);
    let lines = |row: &Row| match row.cells.first() {
        Some(text) if is_text => vec![Line::styled(text.clone(), theme.style(row.tone))],
        _ => row_lines(content, row, &widths, theme),
    };
    // The first row from which `last` is still wholly in view.
    let earliest_top = |last: usize| {
        let mut used = 0;
        let fits = |i: &usize| {
            used += content.row(*i).filter(|_| content.wrap).map_or(1, |row| lines(row).len());
            used <= room
        };
        (0..content.row_count().min(last + 1)).rev().take_while(fits).last().unwrap_or(last)
    };
    let last_top = earliest_top(content.row_count().saturating_sub(1));
    let (first, selected) = match cursor {
        None => (if content.follow || content.hide_header { last_top } else { 0 }, None),
        Some(cursor) if is_text => {
            cursor.top = cursor.top.min(last_top);
            (cursor.top, None)
        }
        Some(cursor) => {
            cursor.step(content, 0);
            cursor.top = cursor.top.min(last_top).min(cursor.index).max(earliest_top(cursor.index));
            (cursor.top, Some(cursor.index).filter(|_| !content.follow))
        }
    };

    let mut drawn = Drawn { rows: Vec::new(), first };
    for (i, row) in (content.unmade.0..).zip(&content.rows).skip_while(|(i, _)| *i < first) {
        if y == area.bottom() {
            break;
        }
        let mut place = Rect { y, height: 0, ..area };
        for line in lines(row).iter().take(usize::from(area.bottom() - y)) {
            buffer.set_line(area.x, y, line, area.width);
            y += 1;
            place.height += 1;
        }
        if selected == Some(i) {
            // One colour from edge to edge, since reversing would turn each cell's own into a patch.
            let even = Style::new().fg(Color::Reset).patch(body_style(row, theme));
            buffer.set_style(place, even.patch(theme.style(Tone::Selected)));
        }
        drawn.rows.push((place, row.key.clone()));
    }
    drawn
}

/// A healthy row stays calm: only its symbol is coloured.
fn body_style(row: &Row, theme: &Theme) -> Style {
    theme.style(if matches!(row.tone, Tone::Fine | Tone::Accent) { Tone::Plain } else { row.tone })
}

fn row_lines(content: &Content, row: &Row, widths: &[(usize, usize)], theme: &Theme) -> Vec<Line<'static>> {
    let cell = |column: usize| row.cells.get(column).map_or("", String::as_str);
    let room = widths.iter().map(|(_, width)| width + GAP).sum::<usize>().saturating_sub(GAP);
    let spanning = [(0, room)];
    let widths = if row.cells.len() == 1 { &spanning } else { widths };
    let Some(((last, last_width), leading)) = widths.split_last() else { return vec![Line::default()] };
    let body = body_style(row, theme);
    let cut = if content.clip_middle { clip_middle } else { clip_words };
    let start: String = leading.iter().map(|(column, width)| pad(&cut(cell(*column), *width), width + GAP)).collect();
    // A word that its column cannot hold goes below the row, where it has the whole width.
    let goes_below = content.wrap && !leading.is_empty() && longest_word(cell(*last)) > *last_width;
    let indent = if goes_below { GAP } else { start.width() };
    let ends = match content.wrap {
        true if goes_below => [vec![String::new()], wrap(cell(*last), room.saturating_sub(GAP))].concat(),
        true => wrap(cell(*last), *last_width),
        false => vec![cut(cell(*last), *last_width)],
    };
    let line = |(i, end): (usize, String)| match i {
        0 => Line::from(vec![
            Span::styled(format!("{} ", theme.symbol(row.tone)), theme.style(row.tone)),
            Span::styled(start.clone(), if content.hide_header { theme.style(Tone::Faint) } else { body }),
            Span::styled(end, body),
        ]),
        _ => Line::styled(format!("{:1$}{end}", "", indent + 2), body),
    };
    ends.into_iter().enumerate().map(line).collect()
}

fn longest_word(text: &str) -> usize {
    text.split(' ').map(UnicodeWidthStr::width).max().unwrap_or(0)
}

/// The columns that fit, with their widths. The last takes what is left.
fn widths(content: &Content, room: usize) -> Vec<(usize, usize)> {
    let last = content.columns.len().saturating_sub(1);
    let natural = |(i, column): (usize, &super::content::Column)| {
        let cells = content
            .rows
            .iter()
            .filter(|row| row.cells.len() > 1 || i == last)
            .filter_map(|row| row.cells.get(i).or(row.cells.first().filter(|_| row.cells.len() == 1)));
        let widths = cells.map(|cell| cell[..cell.floor_char_boundary(4 * MAX_COLUMN_WIDTH)].width());
        let widest = widths.max().filter(|widest| *widest > 0)?;
        Some((i, widest.max(if content.hide_header { 0 } else { column.title.len() })))
    };
    let mut widths: Vec<_> = content.columns.iter().enumerate().filter_map(natural).collect();
    if widths.iter().map(|(_, width)| width + GAP).sum::<usize>() > room + GAP {
        widths.iter_mut().for_each(|(_, width)| *width = MAX_COLUMN_WIDTH.min(*width));
    }
    let needed = |widths: &[(usize, usize)]| {
        let Some(((_, last), leading)) = widths.split_last() else { return 0 };
        leading.iter().map(|(_, width)| width + GAP).sum::<usize>()
            + if content.hide_header { MIN_LOG_TEXT_WIDTH } else { MIN_LAST_COLUMN_WIDTH }.min(*last)
    };
    while needed(&widths) > room {
        let rank = |place: &usize| content.columns[widths[*place].0].rank;
        if let Some(least_needed) = (0..widths.len()).max_by_key(rank).filter(|place| rank(place) > 0) {
            widths.remove(least_needed);
        } else if let Some((_, widest)) =
            widths.iter_mut().rev().skip(1).max_by_key(|(_, width)| *width).filter(|(_, width)| *width > 4)
        {
            *widest -= 1;
        } else {
            break;
        }
    }
    if let Some(((_, last), leading)) = widths.split_last_mut() {
        *last = room.saturating_sub(leading.iter().map(|(_, width)| width + GAP).sum());
    }
    widths
}
