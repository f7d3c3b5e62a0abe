//! YAML, through a port of libyaml, from which kubectl's parser descends too.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use libyaml_safer::{Encoding, Error, Event, EventData, Parser, ScalarStyle};

use super::builder::Builder;
use super::error::{CORRECT_IT, NO_BREAK_SPACE, ReadError};
use super::limits;
use super::scalar::Scalar;
use super::tree::{Content, Node};

pub fn parse(text: impl BufRead, builder: &mut Builder) -> Result<(), ReadError> {
    let mut parser = Parser::new();
    parser.set_input(BufReader::new(Spaced { text, pending: VecDeque::new() }));
    parser.set_encoding(Encoding::Utf8);
    let mut last_line = 1;
    loop {
        let event = parser.parse().map_err(|error| explain(error, last_line, builder.line()))?;
        last_line = event.end_mark.line as usize + 1;
        if event.data == EventData::StreamEnd {
            return Ok(());
        }
        take(builder, event)?;
    }
}

/// The parser panics at a comma that directly follows a tag, as in `[!a,b]`. So it gets this noncharacter after each
/// `!` in such a word. In a tag that is a syntax error, and it is taken out of a string again.
const SPACER: &str = "\u{fdd0}";

struct Spaced<R> {
    text: R,
    /// What is left to give of the last piece.
    pending: VecDeque<u8>,
}

impl<R: BufRead> Read for Spaced<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.pending.is_empty() {
            let piece = self.text.fill_buf()?;
            if !piece.contains(&b'!') {
                return self.text.read(buffer);
            }
            for word in piece.split_inclusive(u8::is_ascii_whitespace) {
                // A long line may be cut before its comma. A tag in full, as `!<tag:yaml.org,2002:str>`, has its own.
                let is_cut = !word.last().is_some_and(u8::is_ascii_whitespace);
                let last_comma = if is_cut { word.len() } else { word.iter().rposition(|it| *it == b',').unwrap_or(0) };
                let is_full_tag = word.starts_with(b"!<") && word.trim_ascii_end().ends_with(b">");
                let is_full_tag = is_full_tag && !is_cut && word.iter().filter(|byte| **byte == b'>').count() == 1;
                for (at, &byte) in word.iter().enumerate() {
                    self.pending.push_back(byte);
                    self.pending.extend(if byte == b'!' && at < last_comma && !is_full_tag {
                        SPACER.as_bytes()
                    } else {
                        &[]
                    });
                }
            }
            let length = piece.len();
            self.text.consume(length);
        }
        self.pending.read(buffer)
    }
}

fn explain(error: Error, last_good_line: usize, read_up_to: usize) -> ReadError {
    let line = error.problem_mark().map_or(read_up_to, |mark| read_up_to.min(mark.line as usize + 1));
    match io::Error::try_from(error) {
        Ok(error) => limits::unread(error, line),
        Err(error) => ReadError::syntax(last_good_line.min(line)..=line, format!("invalid YAML: {}", error.problem())),
    }
}

fn take(builder: &mut Builder, event: Event) -> Result<(), ReadError> {
    let line = event.start_mark.line as usize + 1;
    if let EventData::Scalar { tag: Some(tag), .. }
    | EventData::SequenceStart { tag: Some(tag), .. }
    | EventData::MappingStart { tag: Some(tag), .. } = &event.data
        && (tag.contains('(') || (builder.is_at_selector() && !tag.starts_with(STANDARD)))
    {
        return Err(ReadError::negation(line));
    }
    match event.data {
        EventData::Scalar { anchor, tag, value, style, .. } => {
            let value = if value.is_ascii() { value } else { value.replace(SPACER, "") };
            let is_plain = style == ScalarStyle::Plain;
            let is_merge_key = value == "<<" && tag.as_ref().map_or(is_plain, |tag| tag.ends_with(":merge"));
            let node = Node::new(line, Content::Scalar(scalar(value, is_plain, tag.as_deref(), line)?));
            builder.scalar(Node { is_literal: style == ScalarStyle::Literal, ..node }, anchor, is_merge_key)
        }
        EventData::SequenceStart { anchor, .. } => builder.begin(line, false, anchor),
        EventData::MappingStart { anchor, .. } => builder.begin(line, true, anchor),
        EventData::SequenceEnd | EventData::MappingEnd => builder.end(),
        EventData::Alias { anchor } => builder.alias(&anchor, line),
        _ => Ok(()),
    }
}

const STANDARD: &str = "tag:yaml.org,2002:";

fn scalar(text: String, is_plain: bool, tag: Option<&str>, line: usize) -> Result<Scalar, ReadError> {
    if is_plain && has_misplaced_no_break_space(&text) {
        return Err(ReadError::no_break_space(line));
    }
    match tag.and_then(|tag| tag.strip_prefix(STANDARD)) {
        Some(tag) => Scalar::tagged(tag, text)
            .ok_or_else(|| ReadError::at(line, format!("the value does not fit its tag !!{tag}"), CORRECT_IT)),
        None if is_plain && tag.is_none() => Ok(Scalar::unquoted(text)),
        None => Ok(Scalar::Text(text)),
    }
}

/// Meant as indentation or as the space after `key:` or `-`, it is valid YAML that means something else.
fn has_misplaced_no_break_space(text: &str) -> bool {
    text.split_once(NO_BREAK_SPACE).is_some_and(|(before, after)| {
        before.is_empty() || after.is_empty() || before == "-" || (before.ends_with(':') && !before.contains(' '))
    })
}
