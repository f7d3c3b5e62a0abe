//! A local file, followed through rotation and truncation.

use std::io::{self, ErrorKind, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use quorate_core::model::{Failure, LogLine, LogOrigin, LogSourceState, Problem, Time, text};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::{LogSink, MAX_LINE, line, marker};
use crate::lines::Lines;

const POLL_EVERY: Duration = Duration::from_millis(250);
const MAX_BACKLOG: u64 = 4 << 20;

pub async fn follow_file(path: PathBuf, mut outlet: LogSink) {
    let place = text::clean(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy());
    let origin = Arc::new(LogOrigin { source: "file".into(), place, container: None });
    let mut from_start = false;
    loop {
        let outcome = read(&path, &origin, from_start, &mut outlet).await.map_err(unread);
        from_start = true;
        match outcome {
            _ if !outlet.extent.follow => return outlet.finish(outcome).await,
            Ok(()) => outlet.mark(&origin, "the file was rotated or truncated").await,
            Err(failure) => {
                outlet.state(LogSourceState::Failed(failure)).await;
                tokio::time::sleep(4 * POLL_EVERY).await;
            }
        }
    }
}

fn unread(error: io::Error) -> Failure {
    let problem = if error.kind() == ErrorKind::PermissionDenied { Problem::Forbidden } else { Problem::Unreadable };
    Failure::new(problem, error.to_string(), "Check the path and its permissions.")
}

/// Returns at the end of the file, or, when following, once the path no longer leads to what was read.
async fn read(path: &Path, origin: &Arc<LogOrigin>, from_start: bool, outlet: &mut LogSink) -> io::Result<()> {
    // Opening a pipe would wait for a writer for ever.
    if !tokio::fs::metadata(path).await?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = File::open(path).await?;
    let opened = file.metadata().await?;
    let start = opened.len().saturating_sub(MAX_BACKLOG);
    file.seek(SeekFrom::Start(start)).await?;
    let mut buffer = Vec::new();
    (&mut file).take(MAX_BACKLOG).read_to_end(&mut buffer).await?;
    let mut position = start + buffer.len() as u64;
    let mut lines = Lines::up_to(MAX_LINE);
    let mut backlog = lines.feed(buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&buffer));
    backlog.extend((!outlet.extent.follow).then(|| lines.finish()).flatten());
    let unwanted = if from_start { 0 } else { backlog.len().saturating_sub(outlet.extent.tail) };
    let modified = Time::from_second(opened.mtime()).unwrap_or_else(|_| Time::now());
    let mut clock = None;
    let mut is_cut = start > 0 && unwanted == 0;
    // A line without a time may follow one that is left out.
    if outlet.extent.since.is_some() {
        clock = backlog[..unwanted].iter().rev().find_map(|raw| raw.split_once(' ')?.0.parse().ok());
    }
    for raw in backlog.iter().skip(unwanted.max(usize::from(start > 0))) {
        let line = dated(origin, raw, &mut clock, modified);
        if std::mem::take(&mut is_cut) && outlet.extent.since.is_some_and(|since| line.time >= since) {
            let note = format!("earlier lines are missing: only the last {} were read", text::bytes(MAX_BACKLOG));
            outlet.line(marker(origin, line.time, &note)).await;
        }
        outlet.line(line).await;
    }
    if outlet.extent.follow {
        outlet.state(LogSourceState::Following).await;
    }
    while outlet.extent.follow {
        // Looked at before reading, so that the old file's last lines are not lost.
        let replaced =
            tokio::fs::metadata(path).await.is_ok_and(|now| now.ino() != opened.ino() || now.len() < position);
        buffer.clear();
        position += (&mut file).take(1 << 16).read_to_end(&mut buffer).await? as u64;
        for raw in lines.feed(&buffer) {
            outlet.line(dated(origin, &raw, &mut None, Time::now())).await;
        }
        if buffer.is_empty() {
            if replaced {
                break;
            }
            outlet.report_dropped().await;
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
    Ok(())
}

/// A line without a leading time takes that of the line before, which keeps a stack trace together.
pub fn dated(origin: &Arc<LogOrigin>, raw: &str, clock: &mut Option<Time>, fallback: Time) -> LogLine {
    match raw.split_once(' ').and_then(|(stamp, rest)| Some((stamp.parse().ok()?, rest))) {
        Some((time, rest)) => {
            // Container runtimes put the stream and a flag after the time.
            let rest = ["stdout F ", "stderr F "].into_iter().find_map(|tag| rest.strip_prefix(tag)).unwrap_or(rest);
            line(origin, *clock.insert(time), rest)
        }
        None => line(origin, clock.unwrap_or(fallback), raw),
    }
}
