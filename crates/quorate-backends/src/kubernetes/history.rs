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
const MAX_OBJECT: usize = 4 << 20;
/// What is remembered comes at once, so a pause means that it is all there.
const CAUGHT_UP_AFTER: Duration = Duration::from_millis(250);

/// Each watch event after that version. It ends after `seconds`, or at the first `pause`.
pub async fn changes(
    api: &Api,
    path: &str,
    version: &str,
    seconds: u64,
    pause: Duration,
) -> Result<Vec<Value>, Failure> {
    let path = format!("{path}?watch=true&timeoutSeconds={seconds}&resourceVersion={}", super::encode(version));
    let (mut body, mut lines, mut all) =
        (api.open_watch(&path, ONLY_METADATA).await?, Lines::up_to(MAX_OBJECT), Vec::new());
    while let Ok(chunk) = timeout(pause, body.chunk()).await
        && let Some(chunk) = chunk?
        && all.len() < MAX_CHANGES
    {
        for line in lines.feed(&chunk).iter().filter(|line| !line.is_empty()) {
            let mut change: Value = serde_json::from_str(line).map_err(unreadable)?;
            // It may hold a copy of the whole object.
            change.pointer_mut("/object/metadata/annotations").map(Value::take);
            all.push(change);
        }
    }
    Ok(all)
}

/// The metadata of the objects that were deleted, as JSON.
pub async fn deleted(api: &Api, path: &str) -> Result<Vec<String>, Failure> {
    let mut all = changes(api, path, "1", 2, CAUGHT_UP_AFTER * 4).await?;
    // The refusal names the oldest version that it has: `too old resource version: 1 (420)`.
    let message = all.first().filter(|it| it["type"] == "ERROR").and_then(|it| it["object"]["message"].as_str());
    if let Some(oldest) = message.and_then(|text| Some(text.rsplit_once('(')?.1.trim_end_matches(')').to_owned())) {
        all = changes(api, path, &oldest, 2, CAUGHT_UP_AFTER).await?;
    }
    Ok(all.iter().filter(|it| it["type"] == "DELETED").map(|it| it["object"].to_string()).collect())
}
