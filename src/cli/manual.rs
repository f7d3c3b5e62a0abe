//! `quorate completions` and `quorate man`, both made from the grammar that parses the command line.

use std::path::Path;

use clap::Command;
use clap_complete::Shell;
use quorate_core::model::invalid;

use super::{Exit, Stop, output};

pub fn completions(mut grammar: Command, shell: Shell) -> Result<Exit, Stop> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "quorate", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end()).map(|_| Exit::Fine)
}

pub fn pages(grammar: Command, folder: &Path) -> Result<Exit, Stop> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(grammar, folder))
        .map_err(|error| invalid(format!("{}: {error}", folder.display()), "Name a folder that you can write to."))?;
    Ok(Exit::Fine)
}
