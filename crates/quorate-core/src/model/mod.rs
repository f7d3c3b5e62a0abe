//! Plain data. Nothing here does I/O or reads a clock.

mod apply;
mod bird;
mod cloud;
mod difference;
mod episode;
mod etcd;
mod event;
mod exposure;
mod feature;
mod finding;
mod guide;
mod health;
mod host;
mod inventory;
pub mod json;
mod kept;
mod kubedb;
mod labels;
mod log;
pub mod markdown;
mod moments;
mod node_summary;
mod objects;
mod past;
mod plan;
mod platform;
pub mod program;
mod proposal;
mod reading;
mod rebuild;
mod recipe;
pub mod resources;
mod run;
mod silence;
mod snapshot;
pub mod text;
mod traffic;
mod vitals;
mod watched;
mod world;

use std::time::Duration;

pub use bird::*;
pub use cloud::*;
pub use difference::*;
pub use episode::*;
pub use etcd::*;
pub use event::*;
pub use exposure::*;
pub use feature::*;
pub use finding::*;
pub use guide::*;
pub use health::*;
pub use host::*;
pub use inventory::*;
pub use kept::*;
pub use kubedb::*;
pub use labels::Labels;
pub use log::*;
pub use moments::{Moment, Note};
pub use node_summary::*;
pub use objects::*;
pub use past::*;
pub use plan::*;
pub use platform::*;
pub use proposal::*;
pub use reading::*;
pub use rebuild::*;
pub use recipe::*;
pub use run::*;
pub use silence::*;
pub use snapshot::*;
pub use traffic::*;
pub use vitals::*;
pub use watched::*;
pub use world::*;

pub type Time = jiff::Timestamp;

/// The counts of established sessions that are kept for the chart.
pub const SESSION_HISTORY_POINTS: usize = 150;

/// How far the timeline reaches back before the console was opened.
pub const TIMELINE_REACH: Duration = Duration::from_secs(86_400);

/// Seconds from `earlier` to `later`, negative when the clocks disagree.
pub fn seconds_between(earlier: Time, later: Time) -> f64 {
    later.duration_since(earlier).as_secs_f64()
}

/// Whether a certificate with that many seconds left of its life needs renewing. A short-lived one is renewed sooner.
pub fn ends_soon(left: f64, life: f64) -> bool {
    left <= 30.0 * 86_400.0 && left * 10.0 < life
}

pub fn parse_seconds(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = text.strip_suffix('m').map_or((text.trim_end_matches('s'), 1), |minutes| (minutes, 60));
    let seconds = number.parse::<u64>().ok().and_then(|number| number.checked_mul(unit));
    seconds.filter(|seconds| (1..=3_600).contains(seconds)).ok_or("write it as 30, 30s or 2m, up to an hour")
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let duration = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days)).and_then(Duration::try_from);
    let is_usable = |it: &Duration| (1..=366 * 86_400).contains(&it.as_secs());
    duration.ok().filter(is_usable).ok_or("write it as 90s, 15m, 6h or 2d, up to a year")
}
