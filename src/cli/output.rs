//! Results go to stdout, everything else to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use quorate_core::model::text::clean;
use quorate_core::model::{Finding, Unchecked, World, invalid};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{Exit, Stop};
use crate::setup::Sources;

/// A command's answer in both forms.
pub struct Answer {
    pub json: serde_json::Value,
    pub text: String,
    pub exit: Exit,
}

impl Answer {
    pub fn print(self, sources: &Sources) -> Result<Exit, Stop> {
        answer(sources, &self.json, self.text).map(|_| self.exit)
    }
}

pub fn notify(message: impl Display) {
    let _ = writeln!(io::stderr(), "quorate: {message}");
}

/// Progress, which needs no name before it.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// Replaces the present line. Only a terminal gets it.
pub fn overwrite(line: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r{line}\x1b[K");
    }
}

/// Returns whether anyone is still reading. A closed pipe, as after `| head`, is not an error.
pub fn print(text: impl Display) -> Result<bool, Stop> {
    match writeln!(io::stdout(), "{text}") {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(unwritable(error)),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<bool, Stop> {
    print(serde_json::to_string_pretty(value).map_err(unwritable)?)
}

/// Prints the form that was asked for.
pub fn answer(sources: &Sources, json: &impl Serialize, text: impl Display) -> Result<bool, Stop> {
    if sources.wants_json() { print_json(json) } else { print(text) }
}

/// A reader sees the old file or the new one, never a part.
pub fn replace_file(path: &Path, text: &str) -> Result<(), Stop> {
    let replace = || {
        let path = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let earlier = path.metadata().ok();
        let folder = path.parent().filter(|_| earlier.as_ref().is_none_or(|it| it.is_file()));
        let folder = folder.ok_or_else(|| io::Error::other("it is not a regular file"))?;
        // Its reader is often another user, so the umask decides, as for `>`.
        let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        earlier.map(|it| file.as_file().set_permissions(it.permissions())).transpose()?;
        writeln!(file, "{text}")?;
        file.as_file().sync_data()?;
        file.persist(&path).map(drop).map_err(io::Error::from)
    };
    replace().map_err(|error: io::Error| {
        // The temporary file's name would only confuse.
        let cause = error.to_string();
        let cause = cause.split(" at path ").next().unwrap_or_default();
        let detail = clean(&format!("{} cannot be written: {cause}", path.display()));
        invalid(detail, "Name a file in a folder that exists, and that you may write to.").into()
    })
}

pub fn unwritable(error: impl Display) -> Stop {
    invalid(format!("the answer cannot be written: {error}"), "Check where stdout is redirected.").into()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn finding_line(finding: &Finding) -> String {
    format!("{}: {}", finding.severity.word().to_uppercase(), finding.summary)
}

pub fn unchecked_lines<'a>(all: impl IntoIterator<Item = &'a Unchecked>) -> Vec<String> {
    all.into_iter().map(|gap| format!("Not checked: {}: {}.\n  {}", gap.source, gap.reason, gap.fix)).collect()
}

/// For the commands whose answer has no place for its source.
pub fn warn_of_fallback(world: &World) {
    world.source_label().filter(|_| !world.is_offline()).into_iter().for_each(|label| notify(format!("read {label}")));
}
