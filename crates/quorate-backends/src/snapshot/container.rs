//! From a path to a plain database file: through gzip, and past what people mistake for a snapshot.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use quorate_core::model::DamageCause;
use quorate_core::model::text::{bytes, count};

use super::{Fault, bolt};

/// Eight times the size that etcd advises as its largest.
const MAX_FILE_BYTES: u64 = 64 << 30;
/// Enough for both header pages, at any page size.
const HEAD_BYTES: u64 = 2 * bolt::MAX_PAGE_SIZE;

pub const GZIP: &[u8] = b"\x1f\x8b";
const OTHER_FORMATS: [(usize, &[u8], &str); 6] = [
    (257, b"ustar", "a tar archive"),
    (0, b"PK\x03\x04", "a zip archive"),
    (0, b"\xfd7zXZ", "packed with xz"),
    (0, b"\x28\xb5\x2f\xfd", "packed with zstd"),
    (0, b"BZh", "packed with bzip2"),
    (0, GZIP, "gzipped twice"),
];

pub fn open(path: &Path) -> Result<File, Fault> {
    // Asked first, because opening a pipe waits for its writer.
    let kind = path.metadata()?.file_type();
    if kind.is_dir() {
        let next_step = "Name the snapshot in it. In etcd's data folder that is member/snap/db.";
        return Err(Fault::Refused("is a folder".into(), next_step));
    }
    if !kind.is_file() {
        return Err(Fault::Refused("is a pipe or a device".into(), "Save it to a file first."));
    }
    Ok(File::open(path)?)
}

pub fn head(file: &File) -> io::Result<Vec<u8>> {
    let mut head = vec![0; file.metadata()?.len().min(HEAD_BYTES) as usize];
    file.read_exact_at(&mut head, 0).map(|()| head)
}

pub fn require_a_database(head: &[u8]) -> Result<(), Fault> {
    let holds = |at: usize, mark: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(mark));
    // A tar archive comes first, since the file in it can lie where a header page would.
    if let Some((.., format)) = OTHER_FORMATS.iter().find(|(at, mark, _)| holds(*at, mark)) {
        return Err(Fault::Refused(format!("is {format}"), "Unpack it, and verify the snapshot inside."));
    }
    if bolt::has_magic(head) {
        return Ok(());
    }
    // A database begins with page number 0, so this is all that the shortest stump shows.
    if head.len() < 20 && head.iter().take(8).all(|byte| *byte == 0) {
        return Err(Fault::damaged(DamageCause::Truncated, format!("it holds {}", count(head.len(), "byte"))));
    }
    Err(Fault::Refused(
        "is not an etcd snapshot: it has no database header".into(),
        "Give a file from `etcdctl snapshot save`, or a copy of member/snap/db. Decrypt an encrypted one first.",
    ))
}

pub fn require_within_limit(size: u64) -> Result<(), Fault> {
    if size > MAX_FILE_BYTES {
        let why = format!("is larger than {}", bytes(MAX_FILE_BYTES));
        return Err(Fault::Refused(why, "Use `etcdutl snapshot status`."));
    }
    Ok(())
}

/// The copy holds every Secret, so it has no name and is gone when it is closed.
pub fn unpack(packed: File) -> Result<File, Fault> {
    let no_room = |error: io::Error| {
        Fault::Refused(format!("cannot be unpacked: {error}"), "Set TMPDIR to a folder with room for it.")
    };
    let mut source = MultiGzDecoder::new(packed);
    let mut plain = tempfile::tempfile().map_err(no_room)?;
    let (mut part, mut size) = (Vec::new(), 0);
    loop {
        part.clear();
        (&mut source).take(HEAD_BYTES).read_to_end(&mut part).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Fault::damaged(DamageCause::Truncated, "its gzip stream ends early"),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                Fault::damaged(DamageCause::Compression, format!("it cannot be unpacked: {error}"))
            }
            _ => Fault::Io(error),
        })?;
        if size == 0 {
            require_a_database(&part)?;
        }
        if part.is_empty() {
            return Ok(plain);
        }
        size += part.len() as u64;
        require_within_limit(size)?;
        plain.write_all(&part).map_err(no_room)?;
    }
}
