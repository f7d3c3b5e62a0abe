//! A container's log, through the API server.

use std::sync::Arc;
use std::time::Duration;

use quorate_core::model::{ContainerRef, Failure, LogLine, LogOrigin, LogSourceState, Time, invalid};
use tokio::time::{Instant, timeout};

use super::cursor::{Cursor, Resumed};
use super::removal::{LINES_SEARCHED, Removal};
use super::{LogSink, MAX_LINE, line};
use crate::Backoff;
use crate::kubernetes::{Api, encode};
use crate::lines::Lines;

/// A dead connection looks like a quiet log, so a long silence ends it. The cursor makes that harmless.
const MAX_SILENCE: Duration = Duration::from_secs(300);

fn path(container: &ContainerRef, parameters: &str) -> String {
    let [namespace, pod, name] = [&container.namespace, &container.pod, &container.name].map(|text| encode(text));
    format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container={name}&timestamps=true&{parameters}")
}

fn stamped(raw: &str) -> Option<(Time, &str)> {
    let (stamp, text) = raw.split_once(' ').unwrap_or((raw, ""));
    Some((stamp.parse().ok()?, text))
}

/// With `restarted`, the end of the run before is fetched first, in case the restart cut it off.
pub async fn follow_container(api: Api, origin: Arc<LogOrigin>, cursor: Cursor, restarted: bool, mut outlet: LogSink) {
    if restarted {
        if cursor.has_begun() {
            let _ = read(&api, &origin, &cursor, "previous=true", &mut outlet, &mut false).await;
        }
        outlet.mark(&origin, "the container restarted").await;
    }
    let mode = format!("follow={}&previous={}", outlet.extent.follow, outlet.extent.previous);
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    let mut interrupted = false;
    loop {
        let began = Instant::now();
        let outcome = read(&api, &origin, &cursor, &mode, &mut outlet, &mut interrupted).await;
        if !outlet.extent.follow {
            return outlet.finish(outcome).await;
        }
        if let Err(failure) = outcome {
            if cursor.has_begun() && !std::mem::replace(&mut interrupted, true) {
                outlet.mark(&origin, &format!("interrupted: {}", failure.detail)).await;
            }
            outlet.state(LogSourceState::Failed(failure)).await;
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
    outlet: &mut LogSink,
    interrupted: &mut bool,
) -> Result<(), Failure> {
    let Some(container) = &origin.container else { return Ok(()) };
    let since = |time: Time| format!("sinceTime={}", time.strftime("%Y-%m-%dT%H:%M:%SZ"));
    let start = match (cursor.time(), outlet.extent.since) {
        (Some(time), _) => since(time),
        (None, Some(time)) => format!("tailLines={}&{}", outlet.extent.tail, since(time)),
        (None, None) => format!("tailLines={}", outlet.extent.tail),
    };
    let mut body = api.open(&path(container, &format!("{mode}&{start}")), Api::JSON).await?;
    outlet.state(LogSourceState::Following).await;
    let mut resumed = Resumed::at(cursor.clone(), std::mem::take(interrupted));
    let (mut lines, mut heard) = (Lines::up_to(MAX_LINE), Instant::now());
    while heard.elapsed() < MAX_SILENCE {
        let patience = if outlet.dropped.is_some() { Duration::from_secs(1) } else { MAX_SILENCE };
        let Ok(chunk) = timeout(patience, body.chunk()).await else {
            outlet.report_dropped().await;
            continue;
        };
        heard = Instant::now();
        let chunk = chunk?;
        let batch = match &chunk {
            Some(chunk) => lines.feed(chunk),
            None => Vec::from_iter(lines.finish()),
        };
        for raw in batch {
            // A line without a time is the kubelet's own error, not the container's.
            let Some((time, text)) = stamped(&raw) else {
                return Err(invalid(format!("the kubelet says: {raw}"), "It will be tried again."));
            };
            resumed.pass(origin, time, text, outlet).await;
        }
        if chunk.is_none() {
            break;
        }
    }
    outlet.report_dropped().await;
    Ok(())
}

pub async fn scan(
    api: &Api,
    container: &ContainerRef,
    parameters: &str,
    mut each: impl FnMut(Time, &str),
) -> Result<(), Failure> {
    let mut body = api.open(&path(container, parameters), Api::JSON).await?;
    let mut lines = Lines::up_to(MAX_LINE);
    while let Some(chunk) = body.chunk_in_time().await? {
        lines.feed(&chunk).iter().filter_map(|raw| stamped(raw)).for_each(|(time, text)| each(time, text));
    }
    lines.finish().iter().filter_map(|raw| stamped(raw)).for_each(|(time, text)| each(time, text));
    Ok(())
}

/// The last lines of the run before the current one.
pub async fn previous_container(api: &Api, origin: &Arc<LogOrigin>) -> Result<Vec<LogLine>, Failure> {
    match &origin.container {
        Some(container) => last_lines(api, container, true, 500).await,
        None => Ok(Vec::new()),
    }
}

/// Of the current run, or of the one before. Secrets in them are hidden.
pub async fn last_lines(
    api: &Api,
    container: &ContainerRef,
    previous: bool,
    count: usize,
) -> Result<Vec<LogLine>, Failure> {
    let (origin, mut lines, mut keys) = (Arc::default(), Vec::new(), line::KeyFilter::default());
    let keep = |time, text: &str| lines.push(keys.apply(line(&origin, time, text)));
    scan(api, container, &format!("previous={previous}&tailLines={count}"), keep).await?;
    Ok(lines)
}

/// When BIRD last began to drop its sessions permanently, from this run of calico-node or the one before.
pub async fn sessions_removed_at(
    api: &Api,
    container: &ContainerRef,
    restarted: bool,
) -> Result<Option<Time>, Failure> {
    for previous in [false, true].into_iter().filter(|previous| restarted || !previous) {
        let mut removal = Removal::default();
        let parameters = format!("previous={previous}&tailLines={LINES_SEARCHED}");
        scan(api, container, &parameters, |time, text| removal.read(time, text)).await?;
        if let Some(began) = removal.began() {
            return Ok(Some(began));
        }
    }
    Ok(None)
}
