//! One turn of the engine, and the line of text that holds it.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use flate2::write::{DeflateDecoder, DeflateEncoder};
use quorate_core::model::{Event, Finding, LogLine, Plan, RunRecord, Time, World};
use serde_json::Value;

use super::wire::{Out, Wire, record};

pub const MAGIC: &str = "quorate-recording ";
pub const VERSION: u32 = 1;
/// Unpacked. A checkpoint of 5,000 nodes takes a few megabytes.
pub const MAX_FRAME: usize = 128 << 20;

#[derive(Default)]
pub struct Frame {
    /// The whole state, in place of events. It begins a segment.
    pub checkpoint: Option<World>,
    pub events: Vec<(Event, Time)>,
    /// When the journal has changed: the IDs of this cluster's runs, and the runs that differ.
    pub runs: Option<(Vec<String>, Vec<RunRecord>)>,
    /// The new counts of established sessions.
    pub history: VecDeque<Option<usize>>,
    /// What the responder saw, whenever that changed.
    pub findings: Option<Vec<Finding>>,
    pub plans: Vec<Planned>,
    pub lines: Vec<Arc<LogLine>>,
    /// In a checkpoint: whether log text is being recorded.
    pub has_logs: bool,
}

/// A plan that the responder looked at.
#[derive(Clone, Debug)]
pub struct Planned {
    pub at: Time,
    pub words: Vec<String>,
    pub plan: Arc<Plan>,
}

record! {
    Frame { checkpoint events runs history findings plans lines has_logs },
    Planned { at plan } hiding { words },
}

/// What is known about a frame without unpacking it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Marks(pub u8);

impl Marks {
    /// Every source has given its first answer.
    pub const SETTLED: Self = Self(1);
    /// A warning or a critical finding came or went.
    pub const FINDING: Self = Self(2);
    pub const PLAN: Self = Self(4);
    pub const NOTE: Self = Self(8);
    /// The recorder was closed, as opposed to cut off.
    pub const END: Self = Self(16);
    /// The nodes are known, and current.
    pub const NODES: Self = Self(32);

    pub fn has(self, mark: Self) -> bool {
        self.0 & mark.0 != 0
    }

    pub fn with(self, mark: Self, holds: bool) -> Self {
        Self(self.0 | if holds { mark.0 } else { 0 })
    }
}

pub struct Packed {
    pub at: Time,
    pub marks: Marks,
    pub deflated: Vec<u8>,
}

/// Each checksum covers the one before, so a missing line shows too.
fn checksum(before: u32, bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(&before.to_be_bytes());
    crc.update(bytes);
    crc.sum()
}

impl Packed {
    /// `chain` is the last line's checksum, and becomes this one's.
    pub fn of_line(line: &[u8], chain: &mut u32) -> Option<Self> {
        let bytes = BASE64.decode(line).ok()?;
        let (sum, rest) = bytes.split_first_chunk()?;
        *chain = Some(checksum(*chain, rest)).filter(|own| *own == u32::from_be_bytes(*sum))?;
        let (at, rest) = rest.split_first_chunk()?;
        let (marks, deflated) = rest.split_first()?;
        let at = Time::from_nanosecond(i64::from_be_bytes(*at).into()).ok()?;
        Some(Self { at, marks: Marks(*marks), deflated: deflated.into() })
    }
}

/// For one segment. Its frames share one deflate stream, since each is much like the last.
pub struct Packer {
    out: Out,
    chain: u32,
}

impl Packer {
    pub(super) fn new() -> Self {
        let mut out = Out::default();
        out.deflater = Some(DeflateEncoder::new(Vec::new(), flate2::Compression::default()));
        Self { out, chain: 0 }
    }

    pub fn line(&mut self, at: Time, marks: Marks, frame: &Frame) -> io::Result<String> {
        frame.write(&mut self.out);
        let deflater = self.out.deflater.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        deflater.write_all(std::mem::take(&mut self.out.text).as_bytes())?;
        deflater.flush()?;
        let deflated = std::mem::take(deflater.get_mut());
        let body = [&(at.as_nanosecond() as i64).to_be_bytes()[..], &[marks.0], &deflated].concat();
        self.chain = checksum(self.chain, &body);
        Ok(BASE64.encode([&self.chain.to_be_bytes()[..], &body].concat()) + "\n")
    }
}

pub struct Unpacker(DeflateDecoder<Vec<u8>>);

impl Unpacker {
    pub(super) fn new() -> Self {
        Self(DeflateDecoder::new(Vec::new()))
    }

    /// Every frame of the segment has to pass through here, in order.
    pub fn json(&mut self, packed: &Packed) -> Option<Vec<u8>> {
        for chunk in packed.deflated.chunks(1 << 10) {
            self.0.write_all(chunk).ok().filter(|()| self.0.get_ref().len() < MAX_FRAME)?;
        }
        self.0.flush().ok().map(|()| std::mem::take(self.0.get_mut()))
    }
}

impl Frame {
    pub fn of_json(json: &[u8]) -> Option<Self> {
        let frame = Self::read(&serde_json::from_slice(json).ok()?)?;
        let is_whole = |it: &Plan| [&it.finished, &it.in_effect].iter().all(|all| all.len() == it.recipe.steps.len());
        frame.plans.iter().all(|it| is_whole(&it.plan)).then_some(frame)
    }
}
