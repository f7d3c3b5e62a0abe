//! Colours and symbols, by what they mean.

use std::collections::BTreeMap;

use quorate_core::model::{Failure, text};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use unicode_width::UnicodeWidthStr;

use super::depth::Depth;
use super::layers::{Layered, SourceFile};

/// What a piece of the screen means. The theme decides how that looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Header,
    Fine,
    Warning,
    Critical,
    Unknown,
    Stale,
    Loading,
    Absent,
    Info,
    Faint,
    Heading,
    Accent,
    Border,
    Selected,
}

/// A style whose colours are not yet chosen. Each list begins with the one that is wanted most.
#[derive(Clone, Debug, Default)]
struct StyleSpec {
    attributes: Modifier,
    text: Vec<Color>,
    background: Vec<Color>,
}

#[derive(Clone, Debug, Default)]
pub struct Theme {
    styles: BTreeMap<Tone, StyleSpec>,
    symbols: BTreeMap<Tone, String>,
    pub depth: Depth,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ThemeFile {
    #[serde(rename = "base")]
    _base: IgnoredAny,
    styles: BTreeMap<Tone, Spanned<String>>,
    symbols: BTreeMap<Tone, Spanned<String>>,
}

impl Layered for Theme {
    const KIND: &str = "theme";
    const BUILT_IN: &[(&str, &str)] = &[
        ("default", include_str!("../../themes/default.toml")),
        ("dark", include_str!("../../themes/dark.toml")),
        ("light", include_str!("../../themes/light.toml")),
        ("high-contrast", include_str!("../../themes/high-contrast.toml")),
        ("colour-blind", include_str!("../../themes/colour-blind.toml")),
        ("monochrome", include_str!("../../themes/monochrome.toml")),
        ("production", include_str!("../../themes/production.toml")),
    ];
    type File = ThemeFile;

    fn apply(&mut self, file: ThemeFile, place: &SourceFile) -> Result<(), Failure> {
        for (tone, words) in file.styles {
            let unknown = |word| place.invalid(words.span(), format!("`{word}` is not a colour or an attribute"));
            self.styles.insert(tone, parse_style(words.get_ref()).map_err(unknown)?);
        }
        for (tone, entry) in file.symbols {
            let symbol = entry.get_ref();
            if symbol.width() != 1 || text::clean(symbol) != *symbol {
                return Err(place.invalid(entry.span(), format!("the symbol `{symbol}` is not one character wide")));
            }
            self.symbols.insert(tone, entry.into_inner());
        }
        Ok(())
    }
}

impl Theme {
    pub fn style(&self, tone: Tone) -> Style {
        let Some(spec) = self.styles.get(&tone) else { return Style::new() };
        let mut style = Style::new().add_modifier(spec.attributes);
        (style.fg, style.bg) = (self.depth.choose(&spec.text), self.depth.choose(&spec.background));
        // A band must still stand out where there is no colour for it.
        let has_lost_its_background = style.bg.is_none() && !spec.background.is_empty() && tone != Tone::Plain;
        if has_lost_its_background { style.reversed() } else { style }
    }

    pub fn symbol(&self, tone: Tone) -> &str {
        self.symbols.get(&tone).map_or(" ", String::as_str)
    }
}

/// Fails with the word that it does not know.
fn parse_style(text: &str) -> Result<StyleSpec, &str> {
    fn colours(word: &str) -> Result<Vec<Color>, &str> {
        word.split('/').map(|colour| colour.parse().map_err(|_| word)).collect()
    }
    let (mut words, mut spec) = (text.split_whitespace(), StyleSpec::default());
    while let Some(word) = words.next() {
        match Modifier::from_name(&word.to_uppercase()) {
            Some(attribute) => spec.attributes |= attribute,
            None if word == "on" => spec.background = colours(words.next().ok_or(word)?)?,
            None => spec.text = colours(word)?,
        }
    }
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn theme(toml: &str) -> Result<Theme, String> {
        Theme::parse(Path::new("mine.toml"), toml).map_err(|failure| failure.detail)
    }

    #[test]
    fn a_theme_changes_only_what_it_names_in_its_base() {
        let own = theme("styles.fine = 'bold #010203 on 17'").unwrap();
        assert_eq!(own.style(Tone::Fine), Style::new().bold().fg(Color::Rgb(1, 2, 3)).bg(Color::Indexed(17)));
        assert_eq!(own.style(Tone::Critical), Style::new().bold().red());
        assert_eq!(theme("base = 'color-blind'").unwrap().style(Tone::Plain).bg, Some(Color::Indexed(234)));
    }

    #[test]
    fn mistakes_are_named_by_line() {
        for (toml, start) in [
            ("\n[styles]\nfine = 'grene'", "mine.toml: line 3: `grene` is not a colour or an attribute"),
            ("\nstyles.fien = 'green'", "mine.toml: line 2: unknown variant `fien`"),
            ("\nsymbols.fine = 'ok'", "mine.toml: line 2: the symbol `ok` is not one character wide"),
            ("base = 'drak'", "mine.toml: line 1: the base is one of default, dark,"),
        ] {
            assert!(theme(toml).unwrap_err().starts_with(start), "{:?}", theme(toml));
        }
    }

    #[test]
    fn fewer_colours_take_the_next_one_named_or_else_the_nearest() {
        let own = theme("[styles]\nfine = '114/green'\nheader = '#ff0000 on 124'").unwrap();
        let at = |depth, tone| Theme { depth, ..own.clone() }.style(tone);
        assert_eq!(at(Depth::Sixteen, Tone::Fine), Style::new().green());
        assert_eq!(at(Depth::Indexed, Tone::Header).fg, Some(Color::Indexed(196)));
        assert_eq!(at(Depth::Sixteen, Tone::Header).bg, Some(Color::Indexed(1)));
        assert_eq!(at(Depth::None, Tone::Header), Style::new().reversed());
    }

    /// WCAG's ratio, whose level AA asks for 4.5.
    fn contrast(one: Color, other: Color) -> f64 {
        let luminance = |colour| {
            let Color::Indexed(index) = colour else { panic!("{colour} depends on the terminal") };
            let rgb = anstyle_lossy::xterm_to_rgb(index.into(), anstyle_lossy::palette::VGA);
            let linear = |part: u8| match f64::from(part) / 255.0 {
                low @ ..=0.04045 => low / 12.92,
                high => ((high + 0.055) / 1.055).powf(2.4),
            };
            0.2126 * linear(rgb.r()) + 0.7152 * linear(rgb.g()) + 0.0722 * linear(rgb.b()) + 0.05
        };
        (luminance(one) / luminance(other)).max(luminance(other) / luminance(one))
    }

    #[test]
    fn text_in_a_theme_with_its_own_background_can_be_read() {
        let mut judged = 0;
        for (name, text) in Theme::BUILT_IN {
            let theme = theme(text).unwrap();
            for tone in theme.styles.keys().filter(|tone| **tone != Tone::Border) {
                let style = theme.style(Tone::Plain).patch(theme.style(*tone));
                let Some(ratio) = style.fg.zip(style.bg).map(|(text, ground)| contrast(text, ground)) else { continue };
                assert!(ratio >= if *name == "high-contrast" { 7.0 } else { 4.5 }, "{name} {tone:?}: {ratio}");
                judged += 1;
            }
        }
        assert!(judged > 50);
    }
}
