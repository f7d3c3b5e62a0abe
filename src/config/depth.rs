//! What a terminal can show, as far as its environment says.

use anstyle_lossy::palette::VGA;
use anstyle_lossy::{rgb_to_ansi, rgb_to_xterm, xterm_to_ansi};
use ratatui::style::Color;

pub use super::settings::Depth;

impl Depth {
    /// A variable that is empty counts as not set.
    pub fn of_terminal(variable: impl Fn(&str) -> Option<String>) -> Self {
        let term = variable("TERM").unwrap_or_default();
        match variable("COLORTERM").as_deref() {
            _ if is_an_old_vt(&term) || term.ends_with("-mono") || term.ends_with("-m") => Self::None,
            Some("truecolor" | "24bit") => Self::Full,
            _ if ["direct", "kitty", "ghostty", "alacritty", "wezterm", "foot"].iter().any(|it| term.contains(it)) => {
                Self::Full
            }
            _ if term.contains("256") => Self::Indexed,
            _ => Self::Sixteen,
        }
    }

    /// The first of the colours that can be shown, or else what is nearest to the first.
    pub fn choose(self, colours: &[Color]) -> Option<Color> {
        let needs = |colour: &Color| match colour {
            Color::Rgb(..) => Self::Full,
            Color::Indexed(16..) => Self::Indexed,
            _ => Self::Sixteen,
        };
        let nearest = |colour: &Color| match (*colour, self) {
            (Color::Rgb(r, g, b), Self::Indexed) => Some(rgb_to_xterm((r, g, b).into()).index()),
            (Color::Rgb(r, g, b), Self::Sixteen) => Some(rgb_to_ansi((r, g, b).into(), VGA) as u8),
            (Color::Indexed(index), Self::Sixteen) => Some(xterm_to_ansi(index.into(), VGA) as u8),
            _ => None,
        };
        let shown = colours.iter().find(|colour| needs(colour) <= self).copied();
        shown.or_else(|| nearest(colours.first()?).map(Color::Indexed))
    }
}

fn is_an_old_vt(term: &str) -> bool {
    term.strip_prefix("vt").is_some_and(|model| model.starts_with(|c: char| c.is_ascii_digit()))
}

/// Over ssh the locale is often C although the terminal takes UTF-8, so only another named encoding counts.
pub fn needs_ascii(variable: impl Fn(&str) -> Option<String>) -> bool {
    let term = variable("TERM").unwrap_or_default();
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable).unwrap_or_default().to_lowercase();
    // The fonts of Linux's own console lack most of the symbols.
    term == "linux" || is_an_old_vt(&term) || locale.split_once('.').is_some_and(|(_, it)| !it.starts_with("utf"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_tells_what_a_terminal_shows() {
        for (environment, depth, ascii) in [
            ("TERM=xterm-256color LANG=C", Depth::Indexed, false),
            ("TERM=screen COLORTERM=truecolor LANG=en_GB.utf8", Depth::Full, false),
            ("TERM=xterm LC_ALL=ru_RU.KOI8-R LANG=C.UTF-8", Depth::Sixteen, true),
            ("TERM=linux", Depth::Sixteen, true),
            ("TERM=vt220", Depth::None, true),
            ("TERM=vte-256color", Depth::Indexed, false),
        ] {
            let variable = |name: &str| {
                environment.split(' ').find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
            };
            assert_eq!((Depth::of_terminal(variable), needs_ascii(variable)), (depth, ascii), "{environment}");
        }
    }
}
