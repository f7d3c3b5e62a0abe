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
mod traffic;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

pub use contexts::Scope;
pub use settings::{Depth, LogSelector, Routes, SAMPLE, Settings, YandexSettings};
pub use traffic::{RampSettings, RouteSettings};

use crate::backend::text_file::read_text;
use crate::model::{Failure, Problem};

/// Our folder under an XDG base directory, such as `XDG_STATE_HOME`.
pub fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("quorate"))
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    parse_toml(path, &read_text(path)?)
}

pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Failure> {
    toml::from_str(text).map_err(|error| mistake_at(path, text, error.span(), error.message()))
}

fn mistake_at(path: &Path, text: &str, span: Option<Range<usize>>, what: &str) -> Failure {
    let line = span.and_then(|span| text.get(..span.start)).map(|before| before.matches('\n').count() + 1);
    mistake(path, format!("{}{what}", line.map(|line| format!("line {line}: ")).unwrap_or_default()))
}

/// A theme or a keymap is a file if it has a folder or an extension, and otherwise a name.
fn is_a_path(choice: &Path) -> bool {
    choice.extension().is_some() || choice.components().count() > 1
}

fn mistake(path: &Path, what: impl AsRef<str>) -> Failure {
    Failure::new(
        Problem::Unreadable,
        format!("{}: {}", path.display(), what.as_ref()),
        "Correct the file; docs/reference/settings.md describes it.",
    )
}

/// For a path that no shell has seen: `~` at its start is the home folder.
pub fn at_home(path: &Path) -> PathBuf {
    path.strip_prefix("~").ok().zip(std::env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}
