//! The counts of established BGP sessions that the chart shows.

use std::collections::VecDeque;
use std::time::Duration;

use quorate_core::analysis::sessions::Sessions;
use quorate_core::model::SESSION_HISTORY_POINTS;
use tokio::time::Instant;

const STEP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct SessionChart {
    pub points: VecDeque<Option<usize>>,
    next: Option<Instant>,
}

impl SessionChart {
    /// Returns whether a point was added.
    pub fn update(&mut self, sessions: &Sessions, is_sampling: bool) -> bool {
        let (now, is_seen) = (Instant::now(), sessions.nodes_seen > 0);
        // A first sweep that is half done would draw a dip that never was.
        if self.next.map_or(is_seen && !is_sampling, |next| now >= next) {
            self.next = Some((self.next.unwrap_or(now) + STEP).max(now + STEP / 2));
            self.points.push_back(is_seen.then_some(sessions.established));
            self.points.drain(..self.points.len().saturating_sub(SESSION_HISTORY_POINTS));
            return true;
        }
        false
    }
}
