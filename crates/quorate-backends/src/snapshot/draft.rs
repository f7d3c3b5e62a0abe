//! A file that gets its name only once it is whole and on disk, and never takes another's.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use quorate_core::model::{Failure, invalid};
use tempfile::NamedTempFile;

use crate::gate::Permit;

/// Only its owner may read it. Dropping it removes it.
pub struct Draft {
    pub file: NamedTempFile,
    target: PathBuf,
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    let next_step = "Nothing was overwritten. Give another name or folder.";
    invalid(format!("{} cannot be written: {error}", path.display()), next_step)
}

impl Draft {
    pub fn of(_: &Permit, target: &Path) -> Result<Self, Failure> {
        let file = tempfile::Builder::new().prefix("quorate-").suffix(".partial").tempfile_in(folder_of(target));
        Ok(Self { file: file.map_err(|error| unwritable(target, &error))?, target: target.into() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        io::Write::write_all(self.file.as_file_mut(), bytes).map_err(|error| unwritable(&self.target, &error))
    }

    pub fn finish(self) -> Result<(), Failure> {
        let Self { file, target } = self;
        let named = file.as_file().sync_all().and_then(|()| Ok(file.persist_noclobber(&target)?));
        named.map_err(|error| unwritable(&target, &error))?;
        // Some file systems cannot sync a folder, and the file is there all the same.
        let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}
