//! The period of `--since`, and whether the limit on lines has cut off its start.

use std::collections::HashMap;
use std::sync::Arc;

use quorate_core::model::text::count;
use quorate_core::model::{ContainerRef, LogLine, LogOrigin, Time};

use super::marker;

pub struct Period {
    since: Time,
    opened: Time,
    tail: usize,
    /// For each log: the time of its first line in the period, and how many lines it had before we opened it.
    backlogs: HashMap<Option<ContainerRef>, (Time, usize)>,
}

impl Period {
    pub fn new(since: Time, tail: usize) -> Self {
        Self { since, opened: Time::now(), tail, backlogs: HashMap::new() }
    }

    pub fn includes(&self, time: Time) -> bool {
        time >= self.since
    }

    /// Returns a marker once all the lines that were asked for have turned out to be in the period.
    pub fn count(&mut self, origin: &Arc<LogOrigin>, time: Time) -> Option<LogLine> {
        (self.includes(time) && time <= self.opened).then_some(())?;
        let (first, lines) = self.backlogs.entry(origin.container.clone()).or_insert((time, 0));
        *lines += 1;
        (*lines == self.tail).then(|| {
            let note = format!("earlier lines may be missing: the limit is {}", count(self.tail, "line"));
            marker(origin, *first, &note)
        })
    }
}
