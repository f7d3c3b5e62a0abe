//! How far each container's log has been read, so that no line comes twice, by whichever way it is read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use quorate_core::model::{ContainerRef, LogOrigin, Time};

use super::{LogSink, marker};

const CURSORS_KEPT: usize = 1_024;

#[derive(Clone, Default)]
pub struct Cursors(Arc<Mutex<HashMap<ContainerRef, Cursor>>>);

impl Cursors {
    pub fn of(&self, container: &ContainerRef) -> Cursor {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() > CURSORS_KEPT {
            all.retain(|_, cursor| Arc::strong_count(&cursor.0) > 1);
        }
        all.entry(container.clone()).or_default().clone()
    }
}

/// It outlives connections.
#[derive(Clone, Default)]
pub struct Cursor(Arc<Mutex<Option<Position>>>);

#[derive(Clone, Copy)]
struct Position {
    time: Time,
    /// Lines read that carry exactly this time.
    lines: usize,
}

impl Cursor {
    pub fn has_begun(&self) -> bool {
        self.get().is_some()
    }

    pub fn time(&self) -> Option<Time> {
        Some(self.get()?.time)
    }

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

/// A new connection starts with lines that we have.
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

/// One connection's way through a log.
pub struct Resumed {
    cursor: Cursor,
    repeats_until: Option<Position>,
    /// Nothing has shown yet that it continues from where the last one ended.
    may_have_missed: bool,
}

impl Resumed {
    pub fn at(cursor: Cursor, may_have_missed: bool) -> Self {
        Self { repeats_until: cursor.get(), cursor, may_have_missed }
    }

    pub async fn pass(&mut self, origin: &Arc<LogOrigin>, time: Time, text: &str, outlet: &mut LogSink) {
        let may_have_missed = std::mem::take(&mut self.may_have_missed);
        if is_repeat(&mut self.repeats_until, time) {
            return;
        }
        if may_have_missed {
            outlet.line(marker(origin, time, "gap: lines before this one may be missing")).await;
        }
        outlet.text(origin, time, text).await;
        self.cursor.advance(time);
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
}
