//! A recording on this machine. At its cap it is replaced by its own newer half.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use quorate_backends::gate::private_folder;
use quorate_backends::snapshot::draft::folder_of;
use quorate_core::model::text::bytes;

use super::Destination;

const SYNC_EVERY: Duration = Duration::from_secs(5);
/// The journal needs room more than we do, and so does an etcd on the same disk.
const MIN_FREE_BYTES: u64 = 64 << 20;

pub struct CappedFile {
    path: PathBuf,
    /// `None` until it could be made.
    file: Option<File>,
    length: u64,
    segments: Vec<u64>,
    synced: Instant,
}

impl CappedFile {
    pub fn at(path: PathBuf) -> Self {
        Self { path, file: None, length: 0, segments: Vec::new(), synced: Instant::now() }
    }

    /// Its lock tells others that it is still growing.
    fn create(path: &Path) -> io::Result<File> {
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        let _ = file.try_lock();
        Ok(file)
    }

    fn check_room(&self) -> io::Result<()> {
        let disk = rustix::fs::statvfs(folder_of(&self.path))?;
        match disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES {
            true => Err(io::Error::other(format!("its disk has under {} free", bytes(MIN_FREE_BYTES)))),
            false => Ok(()),
        }
    }

    /// A crash leaves the old file or the new one, and followers notice the change of inode.
    fn keep_from(&mut self, offset: u64, text: &str) -> io::Result<()> {
        let Some(old) = &mut self.file else { return Ok(()) };
        let mut new = tempfile::Builder::new().prefix(".quorate-").tempfile_in(folder_of(&self.path))?;
        old.seek(SeekFrom::Start(offset))?;
        io::copy(&mut old.take(self.length - offset), &mut new)?;
        new.write_all(text.as_bytes())?;
        new.as_file().set_permissions(old.metadata()?.permissions())?;
        new.as_file().sync_data()?;
        let _ = new.as_file().try_lock();
        self.file = Some(new.persist(&self.path)?);
        self.segments = self.segments.iter().filter_map(|start| start.checked_sub(offset)).collect();
        self.length = self.length - offset + text.len() as u64;
        Ok(())
    }
}

impl Destination for CappedFile {
    fn begin(&mut self, text: &str, room: u64) -> io::Result<()> {
        if self.file.is_none() {
            private_folder(folder_of(&self.path))?;
        }
        self.check_room()?;
        if self.file.is_none() {
            self.file = Some(Self::create(&self.path)?);
        }
        let whole = self.length + text.len() as u64;
        if whole > room {
            let offset = self.segments.iter().copied().find(|start| whole - start <= room * 2 / 3);
            self.keep_from(offset.unwrap_or(self.length), text)?;
        } else {
            self.append(text)?;
        }
        self.segments.push(self.length - text.len() as u64);
        Ok(())
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        let file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        file.write_all_at(line.as_bytes(), self.length).inspect_err(|_| drop(file.set_len(self.length)))?;
        self.length += line.len() as u64;
        if self.synced.elapsed() > SYNC_EVERY {
            self.synced = Instant::now();
            file.sync_data()?;
            self.check_room()?;
        }
        Ok(())
    }
}
