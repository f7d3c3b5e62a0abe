//! A container's log, through the API server.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{LONGEST_LINE, Outlet, line};
use crate::backend::Backoff;
use crate::backend::kubernetes::{Api, encode};
use crate::backend::lines::Lines;
use crate::model::{ContainerRef, Failure, LogLine, LogOrigin, LogSourceState, Problem, Time, seconds_between};

/// A dead connection looks like a quiet log, so a long silence ends it. The cursor makes that harmless.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const LINES_SEARCHED: usize = 20_000;
const ONE_BURST_SECONDS: f64 = 30.0;

/// How far a container's log has been read. It outlives connections, so that none repeats a line.
#[derive(Clone, Default)]
pub struct Cursor(Arc<Mutex<Option<Position>>>);

#[derive(Clone, Copy)]
struct Position {
    time: Time,
    /// Lines read that carry exactly this time.
    lines: usize,
}

impl Cursor {
    fn get(&self) -> Option<Position> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn advance(&self, time: Time) {
        match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(position) if position.time > time => {}
            Some(position) if position.time == time => position.lines += 1,
            position => *position = Some(Position { time, lines: 1 }),
        }
    }
}

/// The server resumes at a whole second, so a new connection starts with lines that we have.
fn is_repeat(resuming: &mut Option<Position>, time: Time) -> bool {
    match resuming {
        Some(position) if time < position.time => true,
        Some(position) if time == position.time && position.lines > 0 => {
            position.lines -= 1;
            true
        }
        _ => {
            *resuming = None;
            false
        }
    }
}

fn path(container: &ContainerRef, parameters: &str) -> String {
    let [namespace, pod, name] = [&container.namespace, &container.pod, &container.name].map(|text| encode(text));
    format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container={name}&timestamps=true&{parameters}")
}

fn stamped(raw: &str) -> Option<(Time, &str)> {
    let (stamp, text) = raw.split_once(' ').unwrap_or((raw, ""));
    Some((stamp.parse().ok()?, text))
}

/// With `restarted`, the end of the run before is fetched first, in case the restart cut it off.
pub async fn follow_container(api: Api, origin: Arc<LogOrigin>, cursor: Cursor, restarted: bool, mut outlet: Outlet) {
    if restarted {
        if cursor.get().is_some() {
            let _ = read(&api, &origin, &cursor, "previous=true", &mut outlet, &mut false).await;
        }
        outlet.mark(&origin, "the container restarted").await;
    }
    let mode = format!("follow={}&previous={}", outlet.extent.follow, outlet.extent.previous);
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    let mut interrupted = false;
    loop {
        let began = Instant::now();
        match read(&api, &origin, &cursor, &mode, &mut outlet, &mut interrupted).await {
            Ok(()) if !outlet.extent.follow => return outlet.state(LogSourceState::Finished).await,
            Ok(()) => {}
            Err(failure) => {
                if outlet.extent.follow && cursor.get().is_some() && !std::mem::replace(&mut interrupted, true) {
                    outlet.mark(&origin, &format!("interrupted: {}", failure.detail)).await;
                }
                outlet.state(LogSourceState::Failed(failure)).await;
                if !outlet.extent.follow {
                    return;
                }
            }
        }
        if began.elapsed() > Duration::from_secs(30) {
            backoff.reset();
        }
        api.pause(backoff.step()).await;
    }
}

async fn read(
    api: &Api,
    origin: &Arc<LogOrigin>,
    cursor: &Cursor,
    mode: &str,
    outlet: &mut Outlet,
    interrupted: &mut bool,
) -> Result<(), Failure> {
    let Some(container) = &origin.container else { return Ok(()) };
    let mut resuming = cursor.get();
    let start = match resuming {
        Some(position) => format!("sinceTime={}", position.time.strftime("%Y-%m-%dT%H:%M:%SZ")),
        None => format!("tailLines={}", outlet.extent.tail),
    };
    let mut body = api.open(&path(container, &format!("{mode}&{start}"))).await?;
    outlet.state(LogSourceState::Following).await;
    let was_interrupted = std::mem::take(interrupted);
    let (mut lines, mut heard, mut overlapped) = (Lines::up_to(LONGEST_LINE), Instant::now(), !was_interrupted);
    while heard.elapsed() < LONGEST_SILENCE {
        let Ok(chunk) = timeout(Duration::from_secs(1), body.chunk()).await else {
            outlet.own_up().await;
            continue;
        };
        heard = Instant::now();
        let chunk = chunk?;
        let batch = chunk.as_ref().map_or_else(Vec::new, |chunk| lines.feed(chunk));
        for raw in batch.into_iter().chain(chunk.is_none().then(|| lines.finish()).flatten()) {
            // A line without a time is the kubelet's own complaint, not the container's.
            let Some((time, text)) = stamped(&raw) else {
                return Err(Failure::new(
                    Problem::Unreadable,
                    format!("the kubelet says: {raw}"),
                    "It will be tried again.",
                ));
            };
            if is_repeat(&mut resuming, time) {
                overlapped = true;
                continue;
            }
            if !std::mem::replace(&mut overlapped, true) {
                outlet.line(super::marker(origin, time, "gap: lines before this one may be missing")).await;
            }
            outlet.line(line(origin, time, text)).await;
            cursor.advance(time);
        }
        if chunk.is_none() {
            break;
        }
    }
    outlet.own_up().await;
    Ok(())
}

pub async fn scan(
    api: &Api,
    container: &ContainerRef,
    parameters: &str,
    mut each: impl FnMut(Time, &str),
) -> Result<(), Failure> {
    let mut body = api.open(&path(container, parameters)).await?;
    let mut lines = Lines::up_to(LONGEST_LINE);
    while let Some(chunk) = body.chunk_in_time().await? {
        lines.feed(&chunk).iter().filter_map(|raw| stamped(raw)).for_each(|(time, text)| each(time, text));
    }
    lines.finish().iter().filter_map(|raw| stamped(raw)).for_each(|(time, text)| each(time, text));
    Ok(())
}

/// The last lines of the run before the current one.
pub async fn previous_container(api: &Api, origin: &Arc<LogOrigin>) -> Result<Vec<LogLine>, Failure> {
    let mut lines = Vec::new();
    if let Some(container) = &origin.container {
        scan(api, container, "previous=true&tailLines=500", |time, text| lines.push(line(origin, time, text))).await?;
    }
    Ok(lines)
}

/// When BIRD last began to drop its sessions for good, from this run of calico-node or the one before.
pub async fn sessions_removed_at(
    api: &Api,
    container: &ContainerRef,
    restarted: bool,
) -> Result<Option<Time>, Failure> {
    for previous in [false, true].into_iter().filter(|previous| restarted || !previous) {
        let mut removal = Removal::default();
        let parameters = format!("previous={previous}&tailLines={LINES_SEARCHED}");
        scan(api, container, &parameters, |time, text| removal.read(time, text)).await?;
        if let Some((began, _)) = removal.burst {
            return Ok(Some(began));
        }
    }
    Ok(None)
}

#[derive(Default)]
struct Removal {
    /// The first and last line of the latest run of removals, unless sessions came up after it.
    burst: Option<(Time, Time)>,
}

impl Removal {
    fn read(&mut self, time: Time, text: &str) {
        let removes = ["Node_", "Global_"]
            .iter()
            .any(|kind| text.split("Removing protocol ").nth(1).is_some_and(|name| name.starts_with(kind)));
        let recent = self.burst.filter(|(_, last)| seconds_between(*last, time) < ONE_BURST_SECONDS);
        if removes {
            self.burst = Some((recent.map_or(time, |(first, _)| first), time));
        } else if text.contains("Adding protocol Node_") || text.contains("Adding protocol Global_") {
            self.burst = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(n: i64) -> Time {
        Time::from_second(n).unwrap()
    }

    #[test]
    fn a_resumed_stream_skips_exactly_what_was_read() {
        let cursor = Cursor::default();
        [1, 2, 2].into_iter().for_each(|n| cursor.advance(second(n)));
        let mut resuming = cursor.get();
        let repeats = [1, 2, 2, 2, 1, 3].map(|n| is_repeat(&mut resuming, second(n)));
        assert_eq!(repeats, [true, true, true, false, false, false]);
    }

    #[test]
    fn the_outage_is_dated_by_the_last_burst_of_removals() {
        let mut removal = Removal::default();
        removal.read(second(10), "bird: Removing protocol Node_192_0_2_9");
        removal.read(second(500), "bird: Removing protocol Node_192_0_2_1");
        removal.read(second(502), "bird: Removing protocol Node_192_0_2_2");
        removal.read(second(900), "bird: Removing protocol static1");
        assert_eq!(removal.burst, Some((second(500), second(502))));
        removal.read(second(901), "bird: Adding protocol Node_192_0_2_1");
        assert_eq!(removal.burst, None);
    }
}
