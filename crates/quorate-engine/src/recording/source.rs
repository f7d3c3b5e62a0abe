//! Where a recording's bytes come from: a file, which may still grow and be replaced, or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, Time, invalid};
use tokio::sync::mpsc;

use super::RecordingBuffer;
use super::frame::MAGIC;

const CHUNK: usize = 256 << 10;
const POLL_EVERY: Duration = Duration::from_millis(100);

pub struct Feed {
    pub buffer: RecordingBuffer,
    /// More bytes. It closes when there can be none.
    pub more: Option<mpsc::Receiver<Vec<u8>>>,
}

/// `FILE` or `FILE@TIME`. A file that has an `@` in its name comes first.
pub fn split(argument: &Path) -> (PathBuf, Option<String>) {
    let parts = argument.to_str().and_then(|text| text.rsplit_once('@')).filter(|(_, time)| !time.contains('/'));
    match parts {
        Some((file, time)) if !argument.exists() => (file.into(), Some(time.into())),
        _ => (argument.into(), None),
    }
}

pub fn is_recording(argument: &Path) -> bool {
    let (path, mut start) = (split(argument).0, [0; MAGIC.len()]);
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC.as_bytes()
}

/// `start`, `end`, a time of day in UTC, or a whole timestamp.
pub fn moment(buffer: &RecordingBuffer, text: &str) -> Result<Time, Failure> {
    let (began, ends) = buffer.span()?;
    // A second that is named is meant up to its end, as the screen shows it.
    let whole_second = |at: Time| {
        at.checked_add(Duration::from_nanos(999_999_999)).ok().filter(|_| at.subsec_nanosecond() == 0).unwrap_or(at)
    };
    let is_within = |at: &Time| began <= *at && at.as_second() <= ends.as_second();
    let of_day = || {
        let time: jiff::civil::Time = text.trim_end_matches(['Z', 'z']).parse().ok()?;
        let on = |day: Time| TimeZone::UTC.to_timestamp(TimeZone::UTC.to_datetime(day).date().to_datetime(time)).ok();
        [ends, began].into_iter().filter_map(on).map(whole_second).find(is_within)
    };
    let found = match text {
        "start" => buffer.start(),
        "end" => Some(ends),
        _ => text.parse().ok().map(whole_second).filter(is_within).or_else(of_day),
    };
    found.ok_or_else(|| {
        let [from, to] = [began, ends].map(|at| at.strftime("%FT%TZ"));
        let next_step = format!("It runs from {from} to {to}. Write start, end or 19:04:47.");
        buffer.refusal(&format!("has no moment `{text}`"), &next_step)
    })
}

fn chunk(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; CHUNK];
    loop {
        match from.read(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.map(|length| bytes[..length].to_vec()),
        }
    }
}

/// Reads what there is. If it `goes_on`, a pipe is read only to its first checkpoint, and the rest comes later.
pub fn open(path: &Path, goes_on: bool) -> Result<Feed, Failure> {
    let unreadable =
        |error: io::Error| invalid(format!("{}: {error}", clean(&path.to_string_lossy())), "Check the path.");
    let is_stdin = path == Path::new("-");
    let file = match is_stdin {
        true => std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from),
        false => File::open(path),
    };
    let mut file = file.map_err(unreadable)?;
    let mut buffer = RecordingBuffer::named(&if is_stdin { "standard input".into() } else { path.to_string_lossy() });
    let is_file = file.metadata().is_ok_and(|it| it.is_file());
    while is_file || !goes_on || buffer.span().is_err() {
        match chunk(&mut file).map_err(unreadable)? {
            bytes if bytes.is_empty() && goes_on && buffer.span().is_err() && is_fresh(&file) => {
                std::thread::sleep(POLL_EVERY)
            }
            bytes if bytes.is_empty() => break,
            bytes => buffer.take(&bytes)?,
        }
    }
    buffer.span()?;
    let more = goes_on.then(|| {
        let ((sender, more), path) = (mpsc::channel(64), (is_file && !is_stdin).then(|| path.to_owned()));
        std::thread::spawn(move || follow(file, path.as_deref(), is_file, &sender));
        more
    });
    Ok(Feed { buffer, more })
}

/// A feed that has just been replaced has yet to get its first checkpoint.
fn is_fresh(file: &File) -> bool {
    let written = file.metadata().ok().filter(|it| it.is_file()).and_then(|it| it.modified().ok()?.elapsed().ok());
    written.is_some_and(|ago| ago < Duration::from_secs(5))
}

fn follow(mut file: File, path: Option<&Path>, is_file: bool, sender: &mpsc::Sender<Vec<u8>>) -> Option<()> {
    while !sender.is_closed() {
        // Asked first, so that the old file is read to its end afterwards.
        let successor = path.filter(|path| is_replaced(&file, path)).and_then(|path| File::open(path).ok());
        let bytes = chunk(&mut file).ok()?;
        match successor {
            _ if !bytes.is_empty() => sender.blocking_send(bytes).ok()?,
            Some(successor) => file = successor,
            None if is_file => std::thread::sleep(POLL_EVERY),
            None => break,
        }
    }
    None
}

fn is_replaced(mut file: &File, path: &Path) -> bool {
    let (Ok(open), Ok(named)) = (file.metadata(), path.metadata()) else { return false };
    open.ino() != named.ino() || io::Seek::stream_position(&mut file).is_ok_and(|position| position > named.len())
}
