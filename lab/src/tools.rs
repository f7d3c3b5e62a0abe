//! Finds the programs that `scripts/install-tools` installed.

use std::env;
use std::path::{PathBuf, absolute};

use anyhow::{Context, Result, ensure};

pub fn find(name: &str) -> Result<PathBuf> {
    let folder = match from_env("QUORATE_TOOLS") {
        Some(folder) => folder,
        None => xdg("XDG_CACHE_HOME", ".cache").context("set QUORATE_TOOLS or HOME")?.join("quorate/tools"),
    };
    let path = absolute(folder.join("bin").join(name))?;
    ensure!(
        path.is_file(),
        "{name} is missing at {}; install it with `scripts/install-tools lab outages outside`",
        path.display()
    );
    Ok(path)
}

/// An XDG base folder, or its default under the home folder.
pub fn xdg(variable: &str, under_home: &str) -> Option<PathBuf> {
    from_env(variable).or_else(|| Some(from_env("HOME")?.join(under_home)))
}

fn from_env(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
