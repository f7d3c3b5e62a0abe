//! A lock among the processes of one user on one machine. The kernel releases it however its holder ends.

use super::private::private_folder;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub struct LocalLock(#[expect(dead_code, reason = "it is held for the lock on it")] File);

impl LocalLock {
    pub fn take(folder: &Path, name: &str) -> io::Result<Option<Self>> {
        private_folder(folder)?;
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(folder.join(name))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
