//! Which files the inputs stand for.

use std::collections::HashSet;
use std::fs;
use std::io::{self, IsTerminal, Read};
use std::path::{Component, Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use quorate_core::model::{Failure, invalid, text};

use super::sources::{MAX_BYTES, Source, is_stdin, is_wanted, name, too_much};
use crate::documents::{Fault, ReadError};

const MAX_FILES: usize = 100_000;
/// An archive holds logs too, which are passed over.
const MAX_UNPACKED: u64 = 4 * MAX_BYTES;

fn too_large() -> ReadError {
    too_much(format!("the input is larger than {} in all", text::bytes(MAX_BYTES)))
}

pub const EXCLUDED: &str = "--exclude matches it";

#[derive(Default)]
pub struct Found {
    pub sources: Vec<Source>,
    /// Each with its reason.
    pub skipped: Vec<(String, &'static str)>,
    pub unreadable: Vec<(String, ReadError)>,
}

/// Lists every file before any is parsed, so that too much input is refused at once.
pub fn find(inputs: &[PathBuf], exclude: &[String]) -> Result<Found, Failure> {
    let mut patterns = GitignoreBuilder::new("");
    let wrong = |error: ignore::Error| invalid(format!("--exclude: {error}"), "Write it as a line of .gitignore.");
    exclude
        .iter()
        .try_for_each(|glob| patterns.add_line(None, glob.trim_start_matches("./")).map(drop))
        .map_err(wrong)?;
    let has_absolute_pattern = exclude.iter().any(|glob| glob.starts_with('/'));
    let mut search = Search {
        excluded: patterns.build().map_err(wrong)?,
        has_absolute_pattern,
        found: Found::default(),
        seen: HashSet::new(),
        bytes: 0,
    };
    for input in inputs {
        let mut walk = Walk::new(input);
        search.visit(&mut walk, input.clone()).map_err(|(path, error)| error.in_file(&name(&path)))?;
    }
    Ok(search.found)
}

/// Where the search of one input is.
struct Walk<'a> {
    input: &'a Path,
    real_input: PathBuf,
    /// Of the folders around it, the outermost first.
    ignored: Vec<Gitignore>,
}

impl<'a> Walk<'a> {
    fn new(input: &'a Path) -> Self {
        let real_input = fs::canonicalize(input).unwrap_or_else(|_| input.into());
        let above: Vec<_> = real_input.ancestors().collect();
        let in_repository =
            above.iter().position(|folder| folder.join(".git").exists()).map_or(&[][..], |top| &above[1..=top]);
        let ignored = in_repository.iter().rev().map(|folder| Gitignore::new(folder.join(".gitignore")).0).collect();
        Self { input, real_input, ignored }
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        self.real_input.join(path.strip_prefix(self.input).unwrap_or(path))
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let path = self.absolute(path);
        let mut verdicts = self.ignored.iter().rev().map(|rules| rules.matched(&path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

struct Search {
    excluded: Gitignore,
    has_absolute_pattern: bool,
    found: Found,
    /// Real paths. However many links lead to a file or folder, it is read once.
    seen: HashSet<PathBuf>,
    bytes: u64,
}

impl Search {
    fn visit(&mut self, walk: &mut Walk, path: PathBuf) -> Result<(), (PathBuf, ReadError)> {
        let in_folder = path != walk.input;
        match self.take(walk, &path, in_folder) {
            Ok(entries) if entries.is_empty() => Ok(()),
            Ok(entries) => {
                walk.ignored.push(Gitignore::new(walk.absolute(&path).join(".gitignore")).0);
                entries.into_iter().try_for_each(|entry| self.visit(walk, entry))?;
                walk.ignored.pop();
                Ok(())
            }
            Err(error) if in_folder && error.fault != Fault::Limit => {
                self.found.unreadable.push((name(&path), error));
                Ok(())
            }
            Err(error) => Err((path, error)),
        }
    }

    /// Takes note of a file, or returns the entries of a folder.
    fn take(&mut self, walk: &Walk, path: &Path, in_folder: bool) -> Result<Vec<PathBuf>, ReadError> {
        let is_folder = path.is_dir();
        if is_stdin(path) {
            self.check_stdin()?;
            self.add(path, name(path), false, Some(&mut io::stdin().lock()))?;
        } else if in_folder && !is_folder && !is_wanted(path) {
        } else if let Some(reason) = self.why_skipped(walk, path, in_folder, is_folder) {
            self.found.skipped.push((name(path), reason));
        } else {
            let metadata = fs::metadata(path)?;
            // A pipe such as /dev/fd/63 has no real path.
            let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            if !self.seen.insert(real.clone()) {
            } else if self.seen.len() > MAX_FILES {
                return Err(too_much(format!("there are more than {} files and folders", text::number(MAX_FILES))));
            } else if is_folder {
                return Ok(visible_entries(path)?);
            } else if [".tar.gz", ".tgz"].iter().any(|ending| name(path).ends_with(ending)) {
                self.unpack(path)?;
            } else if metadata.is_file() {
                self.spend(metadata.len())?;
                self.add(&real, name(path), in_folder, None)?;
            } else if in_folder {
                // Opening a pipe that nobody writes to would wait for ever.
                return Err(ReadError::whole("this is not a regular file", "Name it with its own -f.", Fault::Access));
            } else {
                self.add(path, name(path), false, Some(&mut fs::File::open(path)?))?;
            }
        }
        Ok(Vec::new())
    }

    /// A pattern may start at the input, at the working folder, or at the root.
    fn why_skipped(&self, walk: &Walk, path: &Path, in_folder: bool, is_folder: bool) -> Option<&'static str> {
        let absolute = walk.absolute(path);
        let spellings = [
            path.strip_prefix(".").ok().or(Some(path)),
            absolute.strip_prefix("/").ok().filter(|_| self.has_absolute_pattern),
            path.strip_prefix(walk.input).ok().filter(|_| in_folder),
        ];
        let is_excluded =
            |path: &Path| path.file_name().is_some() && self.excluded.matched(path, is_folder).is_ignore();
        let excluded = spellings.into_iter().flatten().any(is_excluded).then_some(EXCLUDED);
        excluded.or_else(|| (in_folder && walk.is_ignored(path, is_folder)).then_some("a .gitignore matches it"))
    }

    fn spend(&mut self, bytes: u64) -> Result<(), ReadError> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn add(
        &mut self,
        real: &Path,
        name: String,
        in_folder: bool,
        stream: Option<&mut dyn Read>,
    ) -> Result<(), ReadError> {
        let bytes = stream.map(|stream| self.hold(stream)).transpose()?;
        self.found.sources.push(Source { real: real.into(), name, in_folder, bytes });
        Ok(())
    }

    /// In steps, since a buffer that doubles would reserve twice the limit.
    fn hold(&mut self, stream: &mut dyn Read) -> Result<Vec<u8>, ReadError> {
        const STEP: usize = 4 << 20;
        let mut bytes = Vec::new();
        loop {
            bytes.reserve_exact(STEP);
            let length = stream.take(STEP as u64).read_to_end(&mut bytes)?;
            self.spend(length as u64)?;
            if length < STEP {
                bytes.shrink_to_fit();
                return Ok(bytes);
            }
        }
    }

    /// A support bundle, which is read like a folder. Nothing of it is written to disk.
    fn unpack(&mut self, path: &Path) -> Result<(), ReadError> {
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(path)?));
        let mut unpacked = 0_u64;
        for (index, entry) in archive.entries()?.enumerate() {
            let mut entry = entry?;
            let inner = path
                .join(entry.path()?.components().filter(|it| matches!(it, Component::Normal(_))).collect::<PathBuf>());
            unpacked = unpacked.saturating_add(entry.size());
            if unpacked > MAX_UNPACKED || index > MAX_FILES {
                return Err(too_much(format!(
                    "it unpacks to more than {} or {} files",
                    text::bytes(MAX_UNPACKED),
                    text::number(MAX_FILES)
                )));
            } else if !entry.header().entry_type().is_file() || !is_wanted(&inner) {
            } else if inner
                .ancestors()
                .any(|it| it.file_name().is_some() && self.excluded.matched(it, it != inner).is_ignore())
            {
                self.found.skipped.push((name(&inner), EXCLUDED));
            } else {
                self.add(&inner, name(&inner), true, Some(&mut entry))?;
            }
        }
        Ok(())
    }

    fn check_stdin(&self) -> Result<(), ReadError> {
        if self.found.sources.iter().any(|source| is_stdin(&source.real)) {
            Err(ReadError::whole("it can be read only once", "Give -f - only once.", Fault::Access))
        } else if io::stdin().is_terminal() {
            Err(ReadError::whole("it is a terminal", "Pipe manifests in, or name a file or folder.", Fault::Access))
        } else {
            Ok(())
        }
    }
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
