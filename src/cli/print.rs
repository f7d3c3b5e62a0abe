//! `quorate print`: the built-in files, for a machine that has only the binary.

use clap::Subcommand;

use super::{Exit, Stop, output};
#[cfg(feature = "tui")]
use crate::config::{keymap::Keymap, layers::Layered, theme::Theme};

#[derive(Subcommand)]
pub enum Which {
    /// Every setting, explained and commented out
    Settings,
    /// A built-in theme; the default lists every role
    #[cfg(feature = "tui")]
    Theme {
        #[arg(default_value = "default", value_parser = Theme::names())]
        name: String,
    },
    /// A built-in keymap; the default lists every command
    #[cfg(feature = "tui")]
    Keymap {
        #[arg(default_value = "default", value_parser = Keymap::names())]
        name: String,
    },
}

pub fn run(which: Which) -> Result<Exit, Stop> {
    let text = match which {
        Which::Settings => crate::config::SAMPLE,
        #[cfg(feature = "tui")]
        Which::Theme { name } => Theme::text_of(&name).unwrap_or_default(),
        #[cfg(feature = "tui")]
        Which::Keymap { name } => Keymap::text_of(&name).unwrap_or_default(),
    };
    output::print(text.trim_end()).map(|_| Exit::Fine)
}
