//! Writes turns to a destination on a thread of its own, so that a slow or full disk holds nothing up.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quorate_core::model::text::clean;
use quorate_core::model::{Event, Finding, LogLine, RunRecord, Severity, Time, World, seconds_between};

use super::frame::{Frame, MAGIC, Marks, Packer, Planned, VERSION};

const TURNS_QUEUED: usize = 16;
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// Seeking reads at most one segment.
const CHECKPOINT_EVERY_SECONDS: f64 = 600.0;
/// A segment is closed once it has grown by the cap divided by this.
const SEGMENTS_IN_CAP: u64 = 8;

/// What the engine learned in one turn of its loop, and where that left it.
#[derive(Default)]
pub struct Turn {
    /// They count from 0. A gap in them calls for a checkpoint.
    pub number: u64,
    pub at: Time,
    pub events: Vec<(Event, Time)>,
    pub lines: Vec<Arc<LogLine>>,
    pub plans: Vec<Planned>,
    pub world: World,
    pub findings: Vec<Finding>,
    pub history: VecDeque<Option<usize>>,
    pub history_grew: bool,
    pub is_settled: bool,
    pub has_logs: bool,
}

pub trait Destination: Send {
    /// Starts a segment. If it then holds more than `room` bytes, it first drops old segments.
    fn begin(&mut self, text: &str, room: u64) -> io::Result<()>;

    fn append(&mut self, line: &str) -> io::Result<()>;
}

pub struct Stdout;

impl Destination for Stdout {
    fn begin(&mut self, text: &str, _: u64) -> io::Result<()> {
        self.append(text)
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        io::stdout().write_all(line.as_bytes())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecorderState {
    pub place: String,
    /// For a feed: the line that observers paste.
    pub invitation: Option<String>,
    /// For a feed: who can read it.
    pub readers: Option<String>,
    pub trouble: Option<String>,
    /// The trouble is that the reader of a pipe has gone.
    pub is_unheard: bool,
}

impl RecorderState {
    pub fn describe(&self) -> String {
        let verb = if self.invitation.is_some() { "publishing" } else { "recording" };
        match &self.trouble {
            Some(why) => format!("NOT {verb} to {}: {why}; it keeps trying", self.place),
            None => format!("{verb} to {}", self.place),
        }
    }
}

pub struct Recorder {
    /// `None` asks it to close.
    turns: SyncSender<Option<Arc<Turn>>>,
    state: Arc<Mutex<RecorderState>>,
    closed: Mutex<Receiver<()>>,
}

impl Recorder {
    pub fn start(destination: impl Destination + 'static, cap: u64, state: RecorderState) -> Self {
        let ((turns, queue), (closing, closed)) = (sync_channel::<Option<Arc<Turn>>>(TURNS_QUEUED), sync_channel(1));
        let state = Arc::new(Mutex::new(state));
        let (mut writer, shared) = (Writer::new(destination, cap), state.clone());
        std::thread::spawn(move || {
            let mut failed: Option<Instant> = None;
            for turn in queue.iter().map_while(|turn| turn) {
                if failed.is_none_or(|at| at.elapsed() > RETRY_AFTER) {
                    let error = writer.write(&turn).err();
                    failed = error.as_ref().map(|_| Instant::now());
                    if let Ok(mut state) = shared.lock() {
                        state.is_unheard = error.as_ref().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe);
                        state.trouble = error.map(|error| clean(&error.to_string()));
                    }
                }
            }
            writer.close();
            drop(writer);
            let _ = closing.send(());
        });
        Self { turns, state, closed: Mutex::new(closed) }
    }

    /// It never waits: a turn that finds the queue full is made up for by a checkpoint.
    pub fn offer(&self, turn: Arc<Turn>) {
        let _ = self.turns.try_send(Some(turn));
    }

    pub fn state(&self) -> RecorderState {
        self.state.lock().map(|state| state.clone()).unwrap_or_default()
    }

    pub fn close(&self) {
        if let (Ok(()), Ok(closed)) = (self.turns.try_send(None), self.closed.lock()) {
            let _ = closed.recv_timeout(Duration::from_secs(1));
        }
    }
}

struct Segment {
    packer: Packer,
    began: Time,
    checkpoint_bytes: u64,
    later_bytes: u64,
}

pub(super) struct Writer<O> {
    pub(super) destination: O,
    cap: u64,
    /// `None` if the next frame has to be a checkpoint.
    segment: Option<Segment>,
    next_number: u64,
    last_at: Time,
    runs: Vec<RunRecord>,
    findings: Vec<Finding>,
    notes: usize,
}

/// Ages in a summary change every second, so they do not count as a change.
fn gist(finding: &Finding) -> (&String, Severity, &Option<String>, String) {
    (&finding.id, finding.severity, &finding.caused_by, finding.summary.replace(|c: char| c.is_ascii_digit(), ""))
}

fn alarms(findings: &[Finding]) -> impl Iterator<Item = (&String, Severity)> {
    findings.iter().filter(|it| it.severity < Severity::Info).map(|it| (&it.id, it.severity))
}

impl<O: Destination> Writer<O> {
    pub(super) fn new(destination: O, cap: u64) -> Self {
        let (runs, findings) = Default::default();
        Self { destination, cap, segment: None, next_number: 0, last_at: Time::MIN, runs, findings, notes: 0 }
    }

    /// Readers tell frames apart by their time, so it rises even if the clock is set back.
    fn stamp(&mut self, at: Time) -> Time {
        self.last_at = at.max(self.last_at.saturating_add(Duration::from_nanos(1)).unwrap_or(at));
        self.last_at
    }

    pub(super) fn write(&mut self, turn: &Turn) -> io::Result<()> {
        let (at, max_bytes) = (self.stamp(turn.at), self.cap / SEGMENTS_IN_CAP);
        let is_unbroken = std::mem::replace(&mut self.next_number, turn.number + 1) == turn.number;
        let open = self.segment.take().filter(|it| {
            let is_old =
                seconds_between(it.began, at) > CHECKPOINT_EVERY_SECONDS && it.later_bytes > it.checkpoint_bytes;
            is_unbroken && !is_old && it.later_bytes < max_bytes
        });
        let (frame, marks) = self.frame(turn, open.is_none());
        self.segment = Some(match open {
            Some(mut segment) => {
                let line = segment.packer.line(at, marks, &frame)?;
                self.destination.append(&line)?;
                Segment { later_bytes: segment.later_bytes + line.len() as u64, ..segment }
            }
            None => {
                let mut packer = Packer::new();
                let text = format!("{MAGIC}{VERSION}\n{}", packer.line(at, marks, &frame)?);
                self.destination.begin(&text, self.cap - 2 * max_bytes)?;
                Segment { packer, began: at, checkpoint_bytes: text.len() as u64, later_bytes: 0 }
            }
        });
        Ok(())
    }

    fn frame(&mut self, turn: &Turn, is_checkpoint: bool) -> (Frame, Marks) {
        let world = &turn.world;
        let marks = Marks::default()
            .with(Marks::SETTLED, turn.is_settled)
            .with(Marks::FINDING, !alarms(&self.findings).eq(alarms(&turn.findings)))
            .with(Marks::PLAN, !turn.plans.is_empty())
            .with(Marks::NOTE, std::mem::replace(&mut self.notes, world.notes.len()) < world.notes.len())
            .with(Marks::NODES, turn.is_settled && world.freshness(&world.nodes, turn.at).is_current());
        let mut frame = Frame { plans: turn.plans.clone(), lines: turn.lines.clone(), ..Frame::default() };
        if is_checkpoint || !self.findings.iter().map(gist).eq(turn.findings.iter().map(gist)) {
            self.findings.clone_from(&turn.findings);
            frame.findings = Some(turn.findings.clone());
        }
        // The journal holds the runs of other clusters too, which are none of an observer's business.
        if !world.runs().eq(&self.runs) {
            let changed = world.runs().filter(|run| !self.runs.contains(run)).cloned().collect();
            self.runs = world.runs().cloned().collect();
            frame.runs = Some((self.runs.iter().map(|run| run.id.clone()).collect(), changed));
        }
        if is_checkpoint {
            frame.checkpoint = Some(World { journal: Arc::new(self.runs.clone()), ..world.clone() });
            (frame.runs, frame.history, frame.has_logs) = (None, turn.history.clone(), turn.has_logs);
        } else {
            frame.events = turn.events.iter().filter(|(it, _)| !matches!(it, Event::Journal(_))).cloned().collect();
            frame.history.extend(turn.history.back().filter(|_| turn.history_grew));
        }
        (frame, marks)
    }

    pub(super) fn close(&mut self) {
        let at = self.stamp(Time::MIN);
        if let Some(mut segment) = self.segment.take() {
            let _ =
                segment.packer.line(at, Marks::END, &Frame::default()).and_then(|line| self.destination.append(&line));
        }
    }
}
