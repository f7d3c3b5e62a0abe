//! Where the user's files are, and reading those in TOML.

use std::ops::Range;
use std::path::{Path, PathBuf};

use quorate_core::model::{Failure, invalid};
use serde::de::DeserializeOwned;

use crate::text_file::read_text;

/// Our folder under an XDG base directory, such as `XDG_STATE_HOME`.
pub fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("quorate"))
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, Failure> {
    parse_toml(path, &read_text(path)?)
}

pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Failure> {
    toml::from_str(text).map_err(|error| invalid_at(path, text, error.span(), error.message()))
}

pub fn invalid_at(path: &Path, text: &str, span: Option<Range<usize>>, what: &str) -> Failure {
    let line = span.and_then(|span| text.get(..span.start)).map(|before| before.matches('\n').count() + 1);
    invalid_file(path, format!("{}{what}", line.map(|line| format!("line {line}: ")).unwrap_or_default()))
}

pub fn invalid_file(path: &Path, what: impl AsRef<str>) -> Failure {
    let detail = format!("{}: {}", path.display(), what.as_ref());
    invalid(detail, "Correct the file; docs/reference/settings.md describes it.")
}

/// For a path that no shell has seen: `~` at its start is the home folder.
pub fn at_home(path: &Path) -> PathBuf {
    path.strip_prefix("~").ok().zip(std::env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}
