//! Fitting text into terminal columns.

use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::config::theme::{Theme, Tone};

/// The longest start of `text` that fits.
fn fitting(text: &str, width: usize) -> &str {
    let mut used = 0;
    let end = text.char_indices().find(|(_, c)| {
        used += c.width().unwrap_or(0);
        used > width
    });
    end.map_or(text, |(i, _)| &text[..i])
}

/// Cuts with an ellipsis, so that a cut is never taken for the whole.
pub fn clip(text: &str, width: usize) -> String {
    match fitting(text, width) {
        whole if whole.len() == text.len() => whole.to_owned(),
        _ if width == 0 => String::new(),
        _ => format!("{}…", fitting(text, width - 1)),
    }
}

/// Like `clip`, but at the end of a word where that keeps most of the text.
pub fn clip_words(text: &str, width: usize) -> String {
    let kept = fitting(text, width.saturating_sub(1));
    let end = text[..text.ceil_char_boundary(kept.len() + 1)].rfind(' ').filter(|end| *end > kept.len() / 2);
    end.filter(|_| text.width() > width).map_or_else(|| clip(text, width), |end| format!("{}…", &text[..end]))
}

/// Cuts the middle, for text whose end distinguishes it from its neighbours.
pub fn clip_middle(text: &str, width: usize) -> String {
    if text.width() <= width || width < 3 {
        return clip(text, width);
    }
    let reversed: String = text.chars().rev().collect();
    let end: String = fitting(&reversed, width / 2).chars().rev().collect();
    format!("{}…{end}", fitting(text, width - 1 - width / 2))
}

pub fn pad(text: &str, width: usize) -> String {
    let clipped = clip(text, width);
    let gap = width.saturating_sub(clipped.width());
    format!("{clipped}{:gap$}", "")
}

/// Breaks at spaces. A word that no line can hold breaks after one of its separators. There is always at least one line.
pub fn wrap(mut text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    loop {
        let line = fitting(text, width.max(2));
        if line.len() == text.len() {
            lines.push(line.to_owned());
            return lines;
        }
        let at_a_space = text[line.len()..].starts_with(' ');
        let space = line.rfind(' ').filter(|i| !line[..*i].trim().is_empty());
        let separator =
            || line.rfind(['/', ',', '.', '-', '=', ':', '_']).map(|i| i + 1).filter(|end| *end > line.len() / 3);
        let end = space.or_else(separator).filter(|_| !at_a_space).unwrap_or(line.len());
        // No character is wider than the line, but a line must hold one even if that proves wrong.
        let end = end.max(text.ceil_char_boundary(1));
        lines.push(text[..end].to_owned());
        text = text[end..].strip_prefix(' ').unwrap_or(&text[end..]);
    }
}

pub fn wrap_at_most(text: &str, width: usize, most: usize) -> Vec<String> {
    let mut lines = wrap_command(text, width);
    if lines.len() > most {
        lines = wrap(text, width);
    }
    if lines.len() > most {
        let rest = lines.split_off(most.saturating_sub(1)).join(" ");
        lines.push(clip_words(&rest, width));
    }
    lines
}

/// Like `wrap`, but a shell command stays one command when it is copied off the screen.
pub fn wrap_command(text: &str, width: usize) -> Vec<String> {
    if text.trim_start_matches("Fix: ").starts_with("kubectl ") { continued(text, width) } else { wrap(text, width) }
}

/// For any command. One that would break inside quotes or a comment is only wrapped.
pub fn wrap_shell(text: &str, width: usize) -> Vec<String> {
    let lines = wrap(text, width.saturating_sub(2));
    let is_sound =
        (1..lines.len()).map(|n| lines[..n].join(" ")).all(|it| !it.contains('#') && shell_words::split(&it).is_ok());
    if is_sound { continued(text, width) } else { wrap(text, width) }
}

fn continued(text: &str, width: usize) -> Vec<String> {
    let mut lines = wrap(text, width.saturating_sub(2));
    if lines.join(" ") != text || text.width() <= width {
        return wrap(text, width);
    }
    let last = lines.len() - 1;
    lines[..last].iter_mut().for_each(|line| line.push_str(" \\"));
    lines
}

pub fn sparkline(points: &[Option<usize>], width: usize) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = points.iter().flatten().max().copied().unwrap_or(0).max(1);
    // Each bar shows the worst of its points, so that a short drop stays visible.
    let bars = points.chunks(points.len().div_ceil(width.max(1)).max(1)).map(|span| span.iter().flatten().min());
    bars.map(|low| low.map_or('·', |low| BARS[low * (BARS.len() - 1) / highest])).collect()
}

/// With the tone's symbol before the first line.
pub fn marked(lines: &[String], tone: Tone, theme: &Theme) -> Vec<Line<'static>> {
    let mark = |i| if i == 0 { theme.symbol(tone) } else { " " };
    lines.iter().enumerate().map(|(i, line)| Line::styled(format!(" {} {line}", mark(i)), theme.style(tone))).collect()
}

/// `left`, cut if need be, with `right` against the edge.
pub fn spread<'a>(mut left: Vec<Span<'a>>, right: Vec<Span<'a>>, width: u16) -> Line<'a> {
    let mut room = usize::from(width).saturating_sub(right.iter().map(Span::width).sum());
    for span in &mut left {
        span.content = clip_words(&span.content, room).into();
        room = room.saturating_sub(span.width());
    }
    left.push(Span::raw(" ".repeat(room)));
    Line::from([left, right].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_are_measured_in_columns() {
        assert_eq!(clip("节点节点", 5), "节点…");
        assert_eq!(clip_middle("has(node-role/master)", 14), "has(no…master)");
        assert_eq!(pad("节点节点", 6), "节点… ");
        assert_eq!(wrap("ab cd 节点节点节", 5), ["ab cd", "节点", "节点", "节"]);
    }

    #[test]
    fn words_stay_whole() {
        assert_eq!(clip_words("no member serves reads", 18), "no member serves…");
        assert_eq!(clip_words("no member serves reads", 15), "no member…");
        assert_eq!(wrap("has(node-role.kubernetes.io/master)", 30), ["has(node-role.kubernetes.io/", "master)"]);
    }

    #[test]
    fn a_sparkline_keeps_drops_and_gaps() {
        assert_eq!(sparkline(&[Some(21), Some(21), Some(21), Some(0), None, None], 3), "█▁·");
    }
}
