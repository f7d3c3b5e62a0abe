//! Colours and symbols.

use std::collections::BTreeMap;
use std::path::Path;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use unicode_width::UnicodeWidthStr;

use super::{mistake, parse_toml, read_text};
use crate::model::{Failure, text};

/// What a piece of the screen means. The theme decides how that looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Fine,
    Warning,
    Critical,
    Unknown,
    Stale,
    Loading,
    Absent,
    Faint,
    Heading,
    Accent,
    Border,
    Selected,
}

#[derive(Clone, Debug, Default)]
pub struct Theme {
    styles: BTreeMap<Tone, Style>,
    symbols: BTreeMap<Tone, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ThemeFile {
    styles: BTreeMap<Tone, String>,
    symbols: BTreeMap<Tone, String>,
}

impl Theme {
    pub fn built_in() -> Self {
        let text = include_str!("../../themes/default.toml");
        Self::default()
            .patched(Path::new("themes/default.toml"), text)
            .expect("every screen test loads the built-in theme")
    }

    pub fn load(path: &Path) -> Result<Self, Failure> {
        Self::built_in().patched(path, &read_text(path)?)
    }

    fn patched(mut self, path: &Path, toml: &str) -> Result<Self, Failure> {
        let file: ThemeFile = parse_toml(path, toml)?;
        for (tone, words) in file.styles {
            self.styles.insert(
                tone,
                style(&words).map_err(|word| mistake(path, format!("`{word}` is not a colour or an attribute")))?,
            );
        }
        for (tone, symbol) in file.symbols {
            if symbol.width() != 1 || text::clean(&symbol) != symbol {
                return Err(mistake(path, format!("the symbol `{symbol}` is not one character wide")));
            }
            self.symbols.insert(tone, symbol);
        }
        Ok(self)
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.styles.get(&tone).copied().unwrap_or_default()
    }

    pub fn symbol(&self, tone: Tone) -> &str {
        self.symbols.get(&tone).map_or(" ", String::as_str)
    }
}

/// Fails with the word that it does not know.
fn style(text: &str) -> Result<Style, &str> {
    let mut words = text.split_whitespace();
    let mut style = Style::new();
    while let Some(word) = words.next() {
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => style.add_modifier(modifier),
            None if word == "on" => {
                let colour = words.next().ok_or(word)?;
                style.bg(colour.parse::<Color>().map_err(|_| colour)?)
            }
            None => style.fg(word.parse::<Color>().map_err(|_| word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_theme_changes_only_what_it_names_and_mistakes_are_named() {
        let patch = |toml| Theme::built_in().patched(Path::new("mine.toml"), toml);
        let theme = patch("styles.fine = 'bold #010203 on 17'").unwrap();
        assert_eq!(theme.style(Tone::Fine), Style::new().bold().fg(Color::Rgb(1, 2, 3)).bg(Color::Indexed(17)));
        assert_eq!(theme.style(Tone::Critical), Theme::built_in().style(Tone::Critical));
        assert_eq!(
            patch("styles.fine = 'grene'").unwrap_err().detail,
            "mine.toml: `grene` is not a colour or an attribute"
        );
        assert!(
            patch("\nstyles.fien = 'green'")
                .unwrap_err()
                .detail
                .starts_with("mine.toml: line 2: unknown variant `fien`")
        );
    }
}
