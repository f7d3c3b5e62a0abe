//! An Event, as `describe` and the list of Events show it.

use quorate_core::model::{Time, json};
use serde_json::Value;

pub struct EventRow {
    pub time: Time,
    /// `Normal` or `Warning`.
    pub level: String,
    pub reason: String,
    /// With how often it was repeated.
    pub message: String,
}

impl EventRow {
    pub fn read(event: &Value) -> Option<Self> {
        let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
        let time = times.into_iter().find_map(|it| json::time(event.pointer(it)?))?;
        let [level, reason, message] =
            ["type", "reason", "message"].map(|field| json::message(&event[field]).unwrap_or_default());
        let message = match json::count(&event["count"]).max(json::count(&event["series"]["count"])) {
            0 | 1 => message,
            count => format!("{message} (×{count})"),
        };
        Some(Self { time, level, reason, message })
    }
}
