//! The list of commands shown above the `:` line.

use std::sync::LazyLock;

use quorate_actions::Request;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Widget};

use super::text_layout::{clip, pad};
use super::ui_config::UiConfig;
use crate::config::commands::{COMMANDS, Command, WITH_ARGUMENT};
use crate::config::theme::Tone;

const MAX_ROWS: u16 = 8;
/// As k9s has them.
const SHORT_NAMES: [(&str, &str); 6] =
    [("ctx", "context"), ("no", "nodes"), ("po", "pods"), ("pod", "pods"), ("ev", "events"), ("q", "quit")];
/// These lose data, so they are listed only for someone who has typed the word itself.
const DESTRUCTIVE: [&str; 3] = ["do etcd restore", "do etcd recover", "do etcd remove-member"];
const MIN_SIMILARITY: f64 = 0.8;
/// Stricter, since an action changes the cluster.
const MIN_ACTION_SIMILARITY: f64 = 0.9;

#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    /// What it does with no argument, if it can do without.
    pub command: Option<Command>,
    pub argument: Option<&'static str>,
    does: &'static str,
}

fn entries() -> impl Iterator<Item = Entry> {
    let with_argument = |name| WITH_ARGUMENT.iter().find(|(other, ..)| *other == name);
    let plain = COMMANDS.iter().map(move |&(command, name, does)| Entry {
        name,
        command: Some(command),
        argument: with_argument(name).map(|(_, argument, _)| *argument),
        does,
    });
    let others = WITH_ARGUMENT.iter().map(|&(name, it, does)| Entry { name, command: None, argument: Some(it), does });
    plain.chain(others.filter(|entry| COMMANDS.iter().all(|(_, name, _)| *name != entry.name)))
}

fn actions() -> impl Iterator<Item = Entry> {
    static ALL: LazyLock<Vec<(String, String)>> =
        LazyLock::new(|| Request::all().into_iter().map(|(words, does)| (format!("do {words}"), does)).collect());
    ALL.iter().map(|(name, does)| Entry { name, command: None, argument: None, does })
}

/// The command with that name, or else all whose name starts so.
pub fn named(word: &str) -> Vec<Entry> {
    let word = SHORT_NAMES.iter().find(|(short, _)| *short == word).map_or(word, |(_, name)| name);
    let exact = entries().find(|entry| entry.name == word);
    exact.map_or_else(|| entries().filter(|entry| entry.name.starts_with(word)).collect(), |entry| vec![entry])
}

/// The commands whose name is like a mistyped one, and the harmless actions with a word like it.
pub fn near(word: &str) -> Vec<&'static str> {
    let commands = entries().map(|entry| entry.name).filter(|name| strsim::jaro(name, word) > MIN_SIMILARITY);
    let has_word = |name: &&str| {
        name.split(' ').any(|own| strsim::jaro(own, word) > MIN_ACTION_SIMILARITY) && !DESTRUCTIVE.contains(name)
    };
    commands.chain(actions().map(|entry| entry.name).filter(has_word)).collect()
}

/// What the line may mean, the likeliest first. Once an argument follows, it is how to write that.
pub fn offers(line: &str) -> Vec<Entry> {
    if let Some((word, _)) = line.trim_start().split_once(' ') {
        let usage = |entry: Entry| {
            WITH_ARGUMENT.iter().find(|(name, ..)| *name == entry.name).map(|&(.., does)| Entry { does, ..entry })
        };
        return named(word).into_iter().filter_map(usage).collect();
    }
    let (mut all, word) = (named(line.trim()), line.trim().to_lowercase());
    let mentions_word = |entry: &Entry| entry.name.contains(&word) || entry.does.to_lowercase().contains(&word);
    let others: Vec<_> =
        entries().filter(|it| mentions_word(it) && all.iter().all(|seen| seen.name != it.name)).collect();
    all.extend(others);
    let is_meant = |entry: &Entry| match DESTRUCTIVE.contains(&entry.name) {
        true => entry.name.rsplit(' ').next() == Some(&word),
        false => word.len() > "do".len() && mentions_word(entry),
    };
    let (by_name, by_effect): (Vec<_>, Vec<_>) = actions().filter(is_meant).partition(|it| it.name.contains(&word));
    all.extend(by_name.into_iter().chain(by_effect));
    all
}

/// At the bottom of `area`.
pub fn draw(offers: &[Entry], chosen: Option<usize>, area: Rect, buffer: &mut Buffer, config: &UiConfig) {
    let rows = (offers.len() as u16).min(MAX_ROWS).min((area.height / 2).saturating_sub(2));
    if rows == 0 {
        return;
    }
    let (theme, area) = (&config.theme, Rect { y: area.bottom() - rows - 2, height: rows + 2, ..area });
    let more =
        if offers.len() > 1 { format!(" {} commands; up and down choose ", offers.len()) } else { String::new() };
    let block = Block::bordered()
        .border_style(theme.style(Tone::Accent))
        .title(Line::styled(more, theme.style(Tone::Faint)).right_aligned());
    let inner = block.inner(area);
    Clear.render(area, buffer);
    block.render(area, buffer);
    let usage = |entry: &Entry| match (entry.command, entry.argument) {
        (Some(_), Some(argument)) if offers.len() == 1 => format!("{} {argument}", entry.name),
        (None, Some(argument)) => format!("{} {argument}", entry.name),
        _ => entry.name.into(),
    };
    let key = |entry: &Entry| entry.command.and_then(|it| config.key(it)).unwrap_or_default();
    let first = chosen.unwrap_or(0).saturating_sub(usize::from(rows) - 1);
    let shown = offers.iter().enumerate().skip(first).take(rows.into());
    let widths = shown.clone().map(|(_, entry)| (usage(entry).len() + 2, key(entry).len() + 2));
    let (name_width, key_width) = widths.fold((0, 0), |most, it| (most.0.max(it.0), most.1.max(it.1)));
    for ((i, entry), row) in shown.zip(inner.rows()) {
        let room = usize::from(row.width).saturating_sub(name_width + key_width + 2);
        let key_tone = if chosen == Some(i) { Tone::Plain } else { Tone::Accent };
        let spans = vec![
            Span::raw(format!(" {}", pad(&usage(entry), name_width))),
            Span::styled(pad(key(entry), key_width), theme.style(key_tone)),
            Span::raw(clip(entry.does, room)),
        ];
        Line::from(spans).render(row, buffer);
        if chosen == Some(i) {
            buffer.set_style(row, theme.style(Tone::Selected));
        }
    }
}
