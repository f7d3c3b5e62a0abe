//! The recent changes of a kind, which the API server's watch cache remembers for a while.

use std::time::Duration;

use quorate_core::model::Failure;
use serde_json::Value;
use tokio::time::timeout;

use super::Api;
use super::failures::unreadable;
use crate::lines::Lines;

pub const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json";
const MAX_CHANGES: usize = 5_000;
/// The oldest come first, so a limit would lose those that matter most.
const REPLAY_SECONDS: u64 = 3;
const MAX_OBJECT: usize = 4 << 20;
/// What is remembered comes at once, so a pause means that it is all there.
const CAUGHT_UP_AFTER: Duration = Duration::from_millis(250);

/// Hands on each watch event after that version. It ends after `seconds`, or at the first `pause`.
async fn follow(
    api: &Api,
    query: &str,
    version: &str,
    seconds: u64,
    pause: Duration,
    mut each: impl FnMut(Value),
) -> Result<(), Failure> {
    let path = format!("{query}watch=true&timeoutSeconds={seconds}&resourceVersion={}", super::encode(version));
    let (mut body, mut lines) = (api.open_watch(&path, ONLY_METADATA).await?, Lines::up_to(MAX_OBJECT));
    while let Ok(chunk) = timeout(pause, body.chunk()).await
        && let Some(chunk) = chunk?
    {
        for line in lines.feed(&chunk).iter().filter(|line| !line.is_empty()) {
            let mut change: Value = serde_json::from_str(line).map_err(unreadable)?;
            // It may hold a copy of the whole object.
            change.pointer_mut("/object/metadata/annotations").map(Value::take);
            each(change);
        }
    }
    Ok(())
}

/// The events after that version, for so many seconds.
pub async fn changes(
    api: &Api,
    path: &str,
    version: &str,
    seconds: u64,
    pause: Duration,
) -> Result<Vec<Value>, Failure> {
    let mut all = Vec::new();
    follow(api, &format!("{path}?"), version, seconds, pause, |event| {
        all.extend((all.len() < MAX_CHANGES).then_some(event))
    })
    .await
    .map(|()| all)
}

/// Hands on every event that is remembered.
pub async fn replay(api: &Api, path: &str, field_selector: &str, mut each: impl FnMut(Value)) -> Result<(), Failure> {
    let filter = if field_selector.is_empty() {
        String::new()
    } else {
        format!("fieldSelector={}&", super::encode(field_selector))
    };
    let (query, mut refusal) = (format!("{path}?{filter}"), None);
    let take = |event: Value| match event["type"] == "ERROR" {
        true => refusal = event["object"]["message"].as_str().map(str::to_owned),
        false => each(event),
    };
    follow(api, &query, "1", 2, CAUGHT_UP_AFTER * 4, take).await?;
    // The refusal names the oldest version that it has: `too old resource version: 1 (420)`.
    let oldest = refusal.and_then(|text| text.rsplit_once('(')?.1.trim_end_matches(')').parse::<u64>().ok());
    if let Some(oldest) = oldest {
        let take = |event: Value| {
            if event["type"] != "ERROR" {
                each(event)
            }
        };
        follow(api, &query, &oldest.to_string(), REPLAY_SECONDS, CAUGHT_UP_AFTER, take).await?;
    }
    Ok(())
}

/// The metadata of the objects that were deleted, as JSON.
pub async fn deleted(api: &Api, path: &str) -> Result<Vec<String>, Failure> {
    let mut all = Vec::new();
    replay(api, path, "", |it| all.extend((it["type"] == "DELETED").then(|| it["object"].to_string()))).await?;
    Ok(all)
}
