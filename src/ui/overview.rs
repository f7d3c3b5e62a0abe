//! The panes together. The room goes to what is wrong: a pane that is fine, or absent, is one line.
//!
//! ```text
//! ┌ 8 Nodes ✖ 412 of 1,203 NotReady ──────────────────────────────── live ┐
//! └───────────────────────────────────────────────────────────────────────┘
//!   1 BGP            ○ not installed
//!   3 etcd           ✔ quorum 3/3, can lose 1                         live
//! ┌ 4 Logs ───────────────────────────────────────────────────────────────┐
//! └───────────────────────────────────────────────────────────────────────┘
//! ```

use quorate_core::model::Time;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::content::Content;
use super::frame::{badge, boxed, verdict};
use super::header::TALL;
use super::panes;
use super::screen::Pane;
use super::text_layout::{pad, spread, wrap};
use crate::config::theme::Tone;

/// Narrower than this, only the focused pane has a box.
const WIDE: u16 = 100;
const MIN_BOX: u16 = 6;

/// The lowest gets a box first, and `None` gets none.
fn urgency(content: &Content) -> Option<u8> {
    match content.tone {
        Tone::Critical => Some(0),
        Tone::Warning => Some(1),
        Tone::Unknown | Tone::Stale => Some(2 + u8::from(content.rows.is_empty())),
        // Something is under way.
        Tone::Loading if !content.rows.is_empty() => Some(4),
        _ => None,
    }
}

fn wanted_height(content: &Content, width: u16) -> u16 {
    let lines = |text: &str| wrap(text, usize::from(width).saturating_sub(4)).len();
    let preface =
        content.preface.iter().map(|(_, text)| lines(text)).sum::<usize>() + usize::from(content.sparkline.is_some());
    let wrapped: usize = content
        .rows
        .iter()
        .filter(|_| content.wrap)
        .map(|row| lines(&row.cells.join("      ")).saturating_sub(1))
        .sum();
    let table = if content.rows.is_empty() { 0 } else { (content.row_count() + wrapped + 1).max(preface) };
    (preface + table + 2).min(200) as u16
}

/// Those that want little get it, and the others share the rest.
fn share(wanted: &[u16], mut room: u16) -> Vec<u16> {
    let (mut heights, mut order) = (wanted.to_vec(), Vec::from_iter(0..wanted.len()));
    order.sort_by_key(|index| wanted[*index]);
    for (done, index) in order.into_iter().enumerate() {
        heights[index] = wanted[index].min(room / (wanted.len() - done) as u16);
        room -= heights[index];
    }
    heights
}

pub fn draw(app: &mut App, body: Rect, buffer: &mut Buffer, now: Time) {
    let all: Vec<_> =
        app.panes().into_iter().map(|pane| (pane, panes::pane(pane, "", &app.context(now), false))).collect();
    let mut troubled: Vec<_> = all.iter().filter(|(pane, it)| *pane != Pane::Logs && urgency(it).is_some()).collect();
    troubled.sort_by_key(|(_, content)| urgency(content));
    if !app.has_chosen_focus || all.iter().all(|(pane, _)| *pane != app.focus) {
        app.focus = troubled.first().map_or(Pane::Logs, |(pane, _)| *pane);
    }
    let is_small = body.width < WIDE || body.height < TALL;
    let last = if is_small { app.focus } else { Pane::Logs };
    let room = body.height.saturating_sub(all.len() as u16 + MIN_BOX);
    let mut boxes = troubled;
    boxes.truncate(usize::from(room / (MIN_BOX - 1)).max(1));
    if app.focus != last && boxes.iter().all(|(pane, _)| *pane != app.focus) {
        boxes.extend(all.iter().find(|(pane, _)| *pane == app.focus));
    }
    boxes.retain(|_| !is_small);
    let has_box = |pane: Pane| pane == last || boxes.iter().any(|it| it.0 == pane);
    let lines: Vec<_> = all.iter().filter(|(pane, _)| is_small || !has_box(*pane)).collect();

    let wanted: Vec<_> = boxes.iter().map(|(_, content)| wanted_height(content, body.width)).collect();
    let heights = share(&wanted, body.height.saturating_sub(lines.len() as u16 + MIN_BOX.max(body.height / 5)));
    let [above, between, below] =
        Layout::vertical([Length(heights.iter().sum()), Length(lines.len() as u16), Fill(1)]).areas(body);
    let theme = &app.config.theme;
    let title_width = all.iter().map(|(_, content)| content.title.width() + 2).max().unwrap_or(0);
    for ((pane, content), row) in lines.into_iter().zip(between.rows()) {
        let (mark, tone) = if *pane == app.focus { (">", Tone::Accent) } else { (" ", Tone::Plain) };
        let name = Span::styled(format!(" {mark}{}", pad(&content.title, title_width)), theme.style(tone));
        spread(vec![name, verdict(content, theme)], vec![badge(content, theme)], row.width).render(row, buffer);
        app.areas.panes.push((row, *pane));
    }
    let areas = Layout::vertical(heights.into_iter().map(Length)).split(above);
    let areas = areas.iter().copied().chain([below]);
    for ((pane, content), area) in boxes.into_iter().chain(all.iter().find(|(pane, _)| *pane == last)).zip(areas) {
        boxed(content, None, *pane == app.focus, area, buffer, theme);
        app.areas.panes.push((area, *pane));
    }
}
