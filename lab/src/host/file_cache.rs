//! Reads a node's files as its root would, whatever their mode.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::rc::Rc;

/// The inode, the size and the time of the last change.
type Stamp = (u64, u64, i64, i64);

/// Parses a file again only when it has changed, because a root-only file costs a process to read.
pub struct FileCache<T> {
    parse: fn(&str, &str) -> T,
    known: RefCell<BTreeMap<String, (Stamp, Rc<T>)>>,
}

impl<T> FileCache<T> {
    /// `parse` gets the path and the text.
    pub fn new(parse: fn(&str, &str) -> T) -> Self {
        Self { parse, known: RefCell::default() }
    }

    pub fn read(&self, path: &str) -> Option<Rc<T>> {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let stamp = (file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        let mut known = self.known.borrow_mut();
        if known.get(path).is_none_or(|(last, _)| *last != stamp) {
            let content = (self.parse)(path, &String::from_utf8_lossy(&bytes(path)?));
            known.insert(path.to_owned(), (stamp, Rc::new(content)));
        }
        known.get(path).map(|(_, content)| content.clone())
    }
}

fn bytes(path: &str) -> Option<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let output = Command::new("unshare").args(["--map-root-user", "cat", path]).output().ok()?;
            output.status.success().then_some(output.stdout)
        }
        outcome => outcome.ok(),
    }
}
