//! Files that users write: settings, themes and keymaps.

#[cfg(feature = "tui")]
pub mod commands;
mod contexts;
#[cfg(feature = "tui")]
pub mod depth;
#[cfg(feature = "tui")]
pub mod keymap;
#[cfg(feature = "tui")]
pub mod layers;
pub mod safety;
#[cfg(test)]
mod sample_test;
mod settings;
#[cfg(feature = "tui")]
pub mod theme;

use std::path::Path;

pub use contexts::Scope;
pub use settings::{Depth, EtcdSettings, SAMPLE, Settings, YandexSettings};

/// A theme or a keymap is a file if it has a folder or an extension, and otherwise a name.
fn is_a_path(choice: &Path) -> bool {
    choice.extension().is_some() || choice.components().count() > 1
}
