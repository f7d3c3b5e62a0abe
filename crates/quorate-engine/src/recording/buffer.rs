//! A recording in memory, still packed. It grows as bytes arrive, and takes them in pieces of any size.

use std::collections::BTreeMap;

use quorate_core::model::text::clean;
use quorate_core::model::{Episode, Event, Failure, Time, invalid};
use serde::Deserialize;
use serde_json::Value;

use super::frame::{Frame, MAGIC, MAX_FRAME, Marks, Packed, Planned, Unpacker, VERSION};
use super::wire::Wire;

/// Past this, the oldest segments make room.
const MAX_BYTES: usize = 512 << 20;
/// A login banner may come before a feed.
const MAX_PREAMBLE: usize = 64 << 10;

/// What the next line belongs to.
#[derive(Default)]
enum Place {
    #[default]
    Preamble,
    AfterHeader,
    /// The segment's beginning, and the last checksum.
    Segment(Time, u32),
    /// Nothing can be read until the next header.
    Lost,
}

#[derive(Default)]
pub struct RecordingBuffer {
    pub name: String,
    /// By the time of their checkpoint. None is empty.
    pub(super) segments: BTreeMap<Time, Vec<Packed>>,
    /// The last whole frame before each damaged part.
    pub(super) damage: Vec<Option<Time>>,
    unfinished_line: Vec<u8>,
    place: Place,
    received: usize,
    kept: usize,
}

impl RecordingBuffer {
    pub fn named(name: &str) -> Self {
        Self { name: clean(name), ..Self::default() }
    }

    pub fn refusal(&self, what: &str, next_step: &str) -> Failure {
        invalid(format!("{} {what}", self.name), next_step)
    }

    fn foreign(&self) -> Failure {
        let next_step = "The console and `quorate record` make them. For a snapshot, use --snapshot.";
        self.refusal("is not a recording", next_step)
    }

    pub fn take(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend(piece);
            self.received += piece.len();
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unfinished_line);
                self.take_line(line.trim_ascii_end())?;
            }
            let is_preamble = matches!(self.place, Place::Preamble);
            if self.unfinished_line.len() > MAX_FRAME || (is_preamble && self.received > MAX_PREAMBLE) {
                return Err(self.foreign());
            }
        }
        Ok(())
    }

    fn take_line(&mut self, line: &[u8]) -> Result<(), Failure> {
        // When a followed file is replaced, its header may come right after a torn line.
        let tail = String::from_utf8_lossy(&line[line.len().saturating_sub(64)..]);
        if let Some(version) = tail.split_once(MAGIC).and_then(|(_, rest)| rest.split(' ').next()?.parse::<u32>().ok())
        {
            if version > VERSION {
                let what = format!("is in format {version}, and this release reads up to format {VERSION}");
                return Err(self.refusal(&what, "Open it with the release that wrote it, or a later one."));
            }
            self.place = Place::AfterHeader;
            return Ok(());
        }
        let (began, mut chain) = match self.place {
            Place::Segment(began, chain) if !line.is_empty() => (Some(began), chain),
            Place::AfterHeader if !line.is_empty() => (None, 0),
            // A checkpoint whose header is damaged or gone.
            Place::Preamble if Packed::of_line(line, &mut 0).is_some() => (None, 0),
            _ => return Ok(()),
        };
        let Some(packed) = Packed::of_line(line, &mut chain) else {
            self.damage.push(self.last().map(|last| last.at));
            self.place = Place::Lost;
            return Ok(());
        };
        let began = began.unwrap_or(packed.at);
        self.place = Place::Segment(began, chain);
        // A file that was cut down to its cap repeats what we have.
        let continues = began == packed.at || self.segments.contains_key(&began);
        if continues && self.last().is_none_or(|last| last.at < packed.at) {
            self.kept += packed.deflated.len() + size_of::<Packed>();
            self.segments.entry(began).or_default().push(packed);
        }
        while self.kept > MAX_BYTES && self.segments.len() > 1 {
            let oldest = self.segments.pop_first().into_iter().flat_map(|(_, frames)| frames);
            self.kept -= oldest.map(|it| it.deflated.len() + size_of::<Packed>()).sum::<usize>();
        }
        Ok(())
    }

    /// The times of its first and last frame.
    pub fn span(&self) -> Result<(Time, Time), Failure> {
        let first_word = &self.unfinished_line[..self.unfinished_line.len().min(MAGIC.len())];
        let is_foreign = matches!(self.place, Place::Preamble)
            && (self.received > self.unfinished_line.len() || !MAGIC.as_bytes().starts_with(first_word));
        self.segments.keys().next().copied().zip(self.last().map(|last| last.at)).ok_or_else(|| match self.received {
            0 => self.refusal("is empty", "Check the path, or the command that should send the feed."),
            _ if is_foreign => self.foreign(),
            _ => self.refusal("ends before its first whole checkpoint", "If it is a copy, copy it again."),
        })
    }

    fn last(&self) -> Option<&Packed> {
        self.segments.values().next_back()?.last()
    }

    /// The time of its last frame.
    pub fn end(&self) -> Time {
        self.times().next_back().unwrap_or_default()
    }

    pub fn is_closed(&self) -> bool {
        self.last().is_some_and(|last| last.marks.has(Marks::END))
    }

    pub fn times(&self) -> impl DoubleEndedIterator<Item = Time> {
        self.segments.values().flatten().map(|it| it.at)
    }

    pub fn after(&self, time: Time) -> Option<Time> {
        let own = self.segments.range(..=time).next_back().map_or(time, |(began, _)| *began);
        self.segments.range(own..).flat_map(|(_, frames)| frames).map(|it| it.at).find(|at| *at > time)
    }

    pub fn marked(&self, mark: Marks) -> impl DoubleEndedIterator<Item = Time> {
        self.segments.values().flatten().filter(move |it| it.marks.has(mark)).map(|it| it.at)
    }

    /// The first moment worth looking at.
    pub fn start(&self) -> Option<Time> {
        let began = self.times().next()?;
        let settled = self.marked(Marks::SETTLED).next();
        Some(settled.filter(|at| quorate_core::model::seconds_between(began, *at) < 30.0).unwrap_or(began))
    }

    /// When a warning or a critical finding came or went, after the start.
    pub fn finding_changes(&self) -> Vec<Time> {
        self.marked(Marks::FINDING).filter(|at| Some(*at) > self.start()).collect()
    }

    /// The API server's address and the episodes at the end. A `Cursor` would build the whole World for them.
    pub fn last_episodes(&self) -> Option<(Option<String>, Vec<Episode>)> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Part {
            checkpoint: Option<Box<Part>>,
            events: Vec<(Value, Value)>,
            server: Value,
            episodes: Value,
        }
        let (mut unpacker, mut frames) = (Unpacker::new(), self.segments.values().next_back()?.iter());
        let checkpoint = serde_json::from_slice::<Part>(&unpacker.json(frames.next()?)?).ok()?.checkpoint?;
        let mut episodes = Vec::read(&checkpoint.episodes)?;
        for json in frames.map_while(|packed| unpacker.json(packed)) {
            let is_wanted = str::from_utf8(&json).is_ok_and(|text| text.contains("[\"Episodes\""));
            let frame = is_wanted.then(|| serde_json::from_slice::<Part>(&json).ok()).flatten();
            for (event, _) in frame.into_iter().flat_map(|frame| frame.events) {
                if let Some(Event::Episodes(changes)) = Event::read(&event) {
                    Episode::merge(&mut episodes, changes);
                }
            }
        }
        Some((Wire::read(&checkpoint.server)?, episodes))
    }

    /// The plans in frames after that time.
    pub fn plans(&self, after: Option<Time>) -> Vec<Planned> {
        let is_wanted = |it: &Packed| it.marks.has(Marks::PLAN) && Some(it.at) > after;
        let mut plans = Vec::new();
        for frames in self.segments.values() {
            let mut unpacker = Unpacker::new();
            for packed in frames.iter().take(frames.iter().rposition(is_wanted).map_or(0, |last| last + 1)) {
                let Some(json) = unpacker.json(packed) else { break };
                if is_wanted(packed) {
                    plans.extend(Frame::of_json(&json).into_iter().flat_map(|frame| frame.plans));
                }
            }
        }
        plans
    }
}
