//! A file of JSON Lines in the state folder, which every process on this machine appends to and follows.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use quorate_backends::gate::private_folder;

/// It differs whenever the file or its permissions have changed.
pub type Stamp = Result<(u64, i64, i64), io::ErrorKind>;

#[derive(Clone)]
pub struct LinesFile(Option<PathBuf>);

impl LinesFile {
    pub fn new(state: Option<&Path>, name: &str) -> Self {
        Self(state.map(|state| state.join(name)))
    }

    pub fn path(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    pub fn append(&self, line: &impl serde::Serialize) -> io::Result<()> {
        let path = self.path().ok_or_else(|| io::Error::other("there is no home folder"))?;
        path.parent().map_or(Ok(()), private_folder)?;
        // It begins with a newline, so that a torn line cannot take it along.
        let text = format!("\n{}\n", serde_json::to_string(line)?);
        File::options().append(true).create(true).mode(0o600).open(path)?.write_all(text.as_bytes())
    }

    pub fn stamp(&self) -> Stamp {
        let metadata = self.path().ok_or(io::ErrorKind::NotFound)?.metadata().map_err(|error| error.kind())?;
        Ok((metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
    }

    /// Each line that is not blank, with its number. A file that does not exist has none.
    pub fn read(&self) -> io::Result<Vec<(usize, Vec<u8>)>> {
        let bytes = match self.path().map(std::fs::read) {
            Some(Err(error)) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => None,
            outcome => outcome.transpose()?,
        };
        let lines = (1..).zip(bytes.iter().flat_map(|bytes| bytes.split(|byte| *byte == b'\n')));
        Ok(lines.filter(|(_, line)| !line.trim_ascii().is_empty()).map(|(n, line)| (n, line.to_vec())).collect())
    }
}
