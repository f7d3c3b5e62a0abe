//! The console. Panes only describe a View; keys become Effects, which the runner carries out.

mod acting;
mod app;
mod diagnosis;
mod draw;
mod guiding;
mod header;
mod hints;
mod input;
mod log_tail;
mod panes;
mod prompt;
mod replaying;
mod runner;
mod sheet;
mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod trace;
mod words;

use std::path::Path;

pub use runner::{Ended, run};

use crate::config::keymap::Keymap;
use crate::config::theme::Theme;
use crate::model::Failure;

pub struct Looks {
    theme: Theme,
    keymap: Keymap,
    mouse: bool,
    /// Why a file of the user's is not in use.
    mistakes: Vec<Failure>,
}

impl Looks {
    /// A typo in a theme must not keep anyone out during an incident, so the built-in one stands in.
    pub fn load(theme: Option<&Path>, keymap: Option<&Path>, mouse: bool) -> Self {
        let (theme, keymap) = (theme.map(Theme::load), keymap.map(Keymap::load));
        let mistakes =
            keymap.clone().and_then(Result::err).into_iter().chain(theme.clone().and_then(Result::err)).collect();
        Self {
            theme: theme.and_then(Result::ok).unwrap_or_else(Theme::built_in),
            keymap: keymap.and_then(Result::ok).unwrap_or_else(Keymap::built_in),
            mouse,
            mistakes,
        }
    }
}
