//! A file's text, line by line, with plain line feeds. What tools print around manifests is blanked, so that the line
//! numbers still match the input.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use encoding_rs::UTF_8;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use memchr::{memchr2, memmem};

use super::limits::MAX_OBJECT;

/// A longer line comes in several pieces.
const PIECE: usize = 64 << 10;
const MARK: &[u8] = "\u{feff}".as_bytes();

/// How far the parser has read.
#[derive(Default)]
pub struct Progress {
    pub line: Cell<usize>,
    /// Since the last object ended. A parser holds a whole string before it shows it, so this is checked here.
    pub bytes: Cell<usize>,
}

pub struct Text<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    piece: Vec<u8>,
    used: usize,
    is_inside_line: bool,
    is_after_carriage_return: bool,
    is_line_hidden: bool,
    section: Section,
    is_release: bool,
    progress: Rc<Progress>,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Manifests,
    HelmReport,
    /// Of a container, in `kubectl cluster-info dump`.
    Log,
}

impl<R: Read> Text<R> {
    pub fn new(input: R, is_release: bool) -> Self {
        // As in kubectl, a byte that is not UTF-8 becomes U+FFFD.
        let decoded = DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(input);
        Self {
            input: BufReader::new(decoded),
            piece: Vec::new(),
            used: 0,
            is_inside_line: false,
            is_after_carriage_return: false,
            is_line_hidden: false,
            section: Section::Manifests,
            is_release,
            progress: Rc::default(),
        }
    }

    pub fn progress(&self) -> Rc<Progress> {
        self.progress.clone()
    }

    /// The last line gets a line feed too, as kubectl gives it one.
    fn read_piece(&mut self) -> io::Result<()> {
        self.piece.clear();
        while self.piece.len() < PIECE {
            let available = self.input.fill_buf()?;
            if available.is_empty() {
                self.piece.extend((self.is_inside_line || !self.piece.is_empty()).then_some(b'\n'));
                break;
            } else if std::mem::take(&mut self.is_after_carriage_return) && available[0] == b'\n' {
                self.input.consume(1);
            } else if let Some(end) = memchr2(b'\n', b'\r', available) {
                self.piece.extend_from_slice(&available[..end]);
                self.piece.push(b'\n');
                self.is_after_carriage_return = available[end] == b'\r';
                self.input.consume(end + 1);
                break;
            } else {
                self.piece.extend_from_slice(available);
                self.input.consume(self.input.buffer().len());
            }
        }
        Ok(())
    }

    fn begin_line(&mut self) {
        self.progress.line.update(|line| line + 1);
        // Joined files keep their byte-order marks, and JSON often lacks a last line feed.
        if self.piece.starts_with(MARK) {
            self.piece.drain(..MARK.len());
        }
        while !self.piece.is_ascii()
            && let Some(at) = memmem::find(&self.piece, "}\u{feff}".as_bytes())
        {
            self.piece.drain(at + 1..=at + MARK.len());
        }
        let starts = |text: &str| self.piece.starts_with(text.as_bytes());
        let was_log = self.section == Section::Log;
        self.section = match self.section {
            Section::Log => Section::Log,
            _ if starts("==== START logs for ") => Section::Log,
            _ if self.is_release && ["NAME: ", "Release \"", "NOTES:\n"].into_iter().any(starts) => Section::HelmReport,
            _ if self.is_release && (starts("HOOKS:\n") || starts("MANIFEST:\n")) => {
                self.piece = b"---\n".into();
                Section::Manifests
            }
            same => same,
        };
        let is_from_registry = self.piece.starts_with(b"Pulled: ") || self.piece.starts_with(b"Digest: sha256:");
        self.is_line_hidden = was_log || self.section != Section::Manifests || is_from_registry;
    }
}

impl<R: Read> BufRead for Text<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.used == self.piece.len() {
            self.used = 0;
            self.read_piece()?;
            if self.piece.is_empty() {
                break;
            } else if !self.is_inside_line {
                self.begin_line();
            }
            self.is_inside_line = !self.piece.ends_with(b"\n");
            // A log may lack its last line feed.
            if self.section == Section::Log && memmem::find(&self.piece, b"==== END logs for ").is_some() {
                self.section = Section::Manifests;
            }
            if self.is_line_hidden {
                self.piece.clear();
                self.piece.extend((!self.is_inside_line).then_some(b'\n'));
            }
            self.progress.bytes.update(|bytes| bytes + self.piece.len());
            if self.progress.bytes.get() > MAX_OBJECT.bytes {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
        }
        Ok(&self.piece[self.used..])
    }

    fn consume(&mut self, amount: usize) {
        self.used += amount;
    }
}

/// Each read stays within one line, so a buffer on top does not run ahead of `Progress::line`.
impl<R: Read> Read for Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
