//! A place in a recording, and the World as it was there.

use std::collections::VecDeque;
use std::sync::Arc;

use quorate_core::model::text::clock;
use quorate_core::model::{Finding, LogLine, SESSION_HISTORY_POINTS, Time, World};

use super::buffer::RecordingBuffer;
use super::frame::{Frame, Unpacker};

const LINES_KEPT: usize = 5_000;

#[derive(Default)]
pub struct Cursor {
    /// Of the last frame that was applied.
    pub at: Time,
    pub world: World,
    pub history: VecDeque<Option<usize>>,
    /// As the responder saw them.
    pub findings: Arc<Vec<Finding>>,
    pub has_logs: bool,
    pub lines: Arc<VecDeque<Arc<LogLine>>>,
    pub lines_seen: usize,
    /// It rises with each jump, after which the lines begin again.
    pub jumps: usize,
    /// It rises whenever the World is replaced whole.
    pub checkpoints: usize,
    /// A frame had a sound checksum, and made no sense.
    met_invalid_frame: bool,
    /// The segment, and the number of its frames that were applied. No unpacker is left after an invalid frame.
    place: Option<(Time, usize, Option<Unpacker>)>,
}

impl Cursor {
    pub fn at(buffer: &RecordingBuffer, time: Time) -> Self {
        let mut cursor = Self::default();
        cursor.seek(buffer, time);
        cursor
    }

    /// Goes to the last frame at or before `to`, or else to the first.
    pub fn seek(&mut self, buffer: &RecordingBuffer, to: Time) {
        let Some(to) = buffer.segments.keys().next().map(|first| to.max(*first)) else { return };
        let mut recent = buffer.segments.range(..=to).rev().map(|(began, _)| *began).take(2).peekable();
        let wanted = recent.peek().copied();
        if to < self.at || !self.place.as_ref().is_some_and(|(own, ..)| recent.any(|began| began == *own)) {
            self.place = wanted.map(|began| (began, 0, Some(Unpacker::new())));
            (self.lines, self.lines_seen, self.jumps) = (Arc::default(), 0, self.jumps + 1);
        }
        while self.step(buffer, to) {}
    }

    /// Applies the next frame, unless that is later than `to`.
    pub fn step(&mut self, buffer: &RecordingBuffer, to: Time) -> bool {
        let Some((began, applied, unpacker)) = &mut self.place else { return false };
        let mut segments = buffer.segments.range(*began..);
        let own = segments.next().and_then(|(_, frames)| frames.get(*applied)).filter(|_| unpacker.is_some());
        let Some(packed) = own.or_else(|| segments.next()?.1.first()).filter(|packed| packed.at <= to) else {
            return false;
        };
        if own.is_none() {
            (*began, *applied, *unpacker) = (packed.at, 0, Some(Unpacker::new()));
        }
        *applied += 1;
        let frame = unpacker.as_mut().and_then(|it| it.json(packed)).and_then(|json| Frame::of_json(&json));
        match frame.filter(|frame| frame.checkpoint.is_some() == (*applied == 1)) {
            Some(frame) => self.apply(frame, packed.at),
            None => (*unpacker, self.met_invalid_frame) = (None, true),
        }
        true
    }

    fn apply(&mut self, frame: Frame, at: Time) {
        self.at = at;
        if let Some(world) = frame.checkpoint {
            // Recordings can be joined, and one cluster's log must not pass for the next one's.
            if self.checkpoints > 0 && world.server != self.world.server {
                (self.lines, self.lines_seen, self.jumps) = (Arc::default(), 0, self.jumps + 1);
            }
            (self.world, self.has_logs) = (World { is_recorded: true, ..world }, frame.has_logs);
            self.history.clear();
            self.checkpoints += 1;
        }
        frame.events.into_iter().for_each(|(event, at)| self.world.apply(event, at));
        if let Some((ids, changed)) = frame.runs {
            let find = |id: &String| changed.iter().chain(self.world.journal.iter()).find(|run| run.id == *id).cloned();
            self.world.journal = Arc::new(ids.iter().filter_map(find).collect());
        }
        self.history.extend(frame.history);
        self.history.drain(..self.history.len().saturating_sub(SESSION_HISTORY_POINTS));
        if let Some(findings) = frame.findings {
            self.findings = Arc::new(findings);
        }
        if !frame.lines.is_empty() {
            self.lines_seen += frame.lines.len();
            let lines = Arc::make_mut(&mut self.lines);
            lines.extend(frame.lines);
            lines.drain(..lines.len().saturating_sub(LINES_KEPT));
        }
    }

    /// What could not be read of that recording.
    pub fn flaw(&self, buffer: &RecordingBuffer) -> Option<String> {
        let place =
            buffer.damage.first().map(|at| at.map_or("at its start".into(), |at| format!("after {}", clock(at, at))));
        let place = place.or(self.met_invalid_frame.then(|| "in places".into()))?;
        Some(format!("{} is damaged {place}. It continues at its next checkpoint.", buffer.name))
    }
}
