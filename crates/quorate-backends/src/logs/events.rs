//! Cluster Events, as log lines.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use quorate_core::model::{Level, LogLine, LogOrigin, LogSourceState, Time, Update, text};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{LogSink, line, marker};
use crate::kubernetes::{Api, Resource, encode, watch};

const VERSIONS_REMEMBERED: usize = 4_096;

/// The line, and what distinguishes this occurrence from others.
type Occurrence = (LogLine, String);

pub async fn follow_events(api: Api, mut outlet: LogSink) {
    // A narrow role may still read its own namespace's.
    let own = format!("/api/v1/namespaces/{}/events", encode(api.target().namespace()));
    let resource = Resource { first_page_only: true, ..Resource::among(vec!["/api/v1/events".into(), own]) };
    let (sender, mut updates) = mpsc::channel(64);
    let watching = watch(&api, resource, decode, |update| sender.send(update));

    let reading = async {
        let origin = Arc::new(LogOrigin { source: "event".into(), ..LogOrigin::default() });
        let (mut seen, mut order) = (HashSet::new(), VecDeque::new());
        let mut listed_before = false;
        while let Some(update) = updates.recv().await {
            let state = match &update {
                Update::Failed(failure) => Some(LogSourceState::Failed(failure.clone())),
                Update::Listed(_) if !outlet.extent.follow => Some(LogSourceState::Finished),
                Update::Listed(_) | Update::Resumed => Some(LogSourceState::Following),
                _ => None,
            };
            let (mut occurrences, shown) = match update {
                Update::Listed(all) => {
                    if let Some(newest) = all.iter().map(|(line, _)| line.time).max().filter(|_| all.len() >= 500) {
                        outlet.line(marker(&origin, newest, "only 500 of the earlier Events were read")).await;
                    }
                    (all, if std::mem::replace(&mut listed_before, true) { usize::MAX } else { outlet.extent.tail })
                }
                Update::Put(one) => (vec![one], 1),
                _ => (Vec::new(), 0),
            };
            occurrences.sort_by_key(|(line, _)| line.time);
            let hidden = occurrences.len().saturating_sub(shown);
            for (i, (line, version)) in occurrences.into_iter().enumerate() {
                if seen.insert(version.clone()) {
                    order.push_back(version);
                    if i >= hidden {
                        outlet.line(line).await;
                    }
                }
            }
            while order.len() > VERSIONS_REMEMBERED {
                order.pop_front().map(|oldest| seen.remove(&oldest));
            }
            if updates.is_empty() {
                outlet.report_dropped().await;
            }
            if let Some(state) = state {
                outlet.state(state).await;
                if !outlet.extent.follow {
                    return;
                }
            }
        }
    };
    tokio::select! {
        () = watching => {}
        () = reading => {}
    }
}

fn decode(json: &str) -> serde_json::Result<Occurrence> {
    let event: Value = serde_json::from_str(json)?;
    let field = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
    let time = times.into_iter().find_map(|pointer| field(pointer).parse().ok()).unwrap_or_else(Time::now);
    let parts = ["/involvedObject/kind", "/involvedObject/namespace", "/involvedObject/name"].map(field);
    let place = text::clean(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"));
    let origin = Arc::new(LogOrigin { source: "event".into(), place, container: None });
    let message: String = field("/message").trim().chars().take(super::MAX_LINE).collect();
    let level = if field("/type") == "Warning" { Level::Warning } else { Level::Info };
    let line = LogLine { level, ..line(&origin, time, &format!("{}: {message}", field("/reason"))) };
    Ok((line, format!("{}/{}", field("/metadata/uid"), field("/metadata/resourceVersion"))))
}
