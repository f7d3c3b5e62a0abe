//! Which files the inputs stand for, and their bytes.

use std::collections::HashSet;
use std::fs;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use quorate_core::model::{Failure, text};

use super::error::{RENDER_IT, ReadError};
use super::limits::{self, Budget};

pub struct Source {
    path: PathBuf,
    /// Safe to show.
    pub name: String,
    /// Nobody asked for this file by name, so it need not be a manifest.
    pub in_folder: bool,
}

impl Source {
    pub fn bytes(&self, budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        let reader: Box<dyn Read> =
            if is_stdin(&self.path) { Box::new(io::stdin().lock()) } else { Box::new(fs::File::open(&self.path)?) };
        let mut bytes = Vec::new();
        // Pipes and devices have no size to check beforehand.
        reader.take(budget.bytes + 1).read_to_end(&mut bytes)?;
        budget.bytes = budget.bytes.checked_sub(bytes.len() as u64).ok_or_else(limits::too_large)?;
        Ok(bytes)
    }
}

pub fn name(path: &Path) -> String {
    if is_stdin(path) { "stdin".to_owned() } else { text::clean(&path.to_string_lossy()) }
}

/// Lists every file before any is read, so that too much input is refused at once.
pub fn find(inputs: &[PathBuf], budget: &Budget) -> Result<Vec<Source>, Failure> {
    let mut search = Search { budget, found: Vec::new(), seen: HashSet::new(), bytes: 0 };
    for input in inputs {
        let mut pending = vec![(input.clone(), false)];
        while let Some((path, in_folder)) = pending.pop() {
            let children = search.visit(&path, in_folder).map_err(|error| error.in_file(&name(&path)))?;
            pending.extend(children.into_iter().rev().map(|child| (child, true)));
        }
    }
    Ok(search.found)
}

struct Search<'b> {
    budget: &'b Budget,
    found: Vec<Source>,
    /// Real paths. However many links lead to a file or folder, it is read once.
    seen: HashSet<PathBuf>,
    bytes: u64,
}

impl Search<'_> {
    /// Takes note of a file, or returns the entries of a folder.
    fn visit(&mut self, path: &Path, in_folder: bool) -> Result<Vec<PathBuf>, ReadError> {
        if is_stdin(path) {
            self.check_stdin()?;
        } else {
            if in_folder && !has_manifest_extension(path) && !path.is_dir() {
                return Ok(Vec::new());
            }
            let metadata = fs::metadata(path)?;
            // A pipe such as /dev/fd/63 has no real path.
            let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            if !self.seen.insert(real.clone()) {
                return Ok(Vec::new());
            }
            if self.seen.len() > self.budget.files {
                return Err(limits::too_many_files());
            }
            if metadata.is_dir() {
                if real.ends_with("templates") && real.with_file_name("Chart.yaml").is_file() {
                    return Err(ReadError::whole("these are the unrendered templates of a Helm chart", RENDER_IT));
                }
                return Ok(visible_entries(path)?);
            }
            // Opening a pipe that nobody writes to would wait for ever.
            if in_folder && !metadata.is_file() {
                return Err(ReadError::whole("this is not a regular file", "Remove it, or name it with its own -f."));
            }
            self.bytes = self.bytes.saturating_add(metadata.len());
            if self.bytes > self.budget.bytes {
                return Err(limits::too_large());
            }
        }
        self.found.push(Source { path: path.to_owned(), name: name(path), in_folder });
        Ok(Vec::new())
    }

    fn check_stdin(&self) -> Result<(), ReadError> {
        if self.found.iter().any(|source| is_stdin(&source.path)) {
            Err(ReadError::whole("it can be read only once", "Give -f - only once."))
        } else if io::stdin().is_terminal() {
            Err(ReadError::whole("it is a terminal", "Pipe manifests in, or name a file or folder."))
        } else {
            Ok(())
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            entries.push(entry.path());
        }
    }
    entries.sort();
    Ok(entries)
}
