//! YAML, through a port of libyaml, from which kubectl's parser descends too.

use std::io::{self, BufRead};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use libyaml_safer::{Encoding, Error, Event, EventData, Parser, ScalarStyle};

use super::builder::Builder;
use super::error::{CORRECT_IT, NO_BREAK_SPACE, ReadError};
use super::limits;
use super::scalar::Scalar;
use super::tree::{Content, Node};

pub fn parse(text: impl BufRead, builder: &mut Builder) -> Result<(), ReadError> {
    let mut parser = Parser::new();
    parser.set_input(text);
    parser.set_encoding(Encoding::Utf8);
    let mut last_line = 1;
    loop {
        let event = next_event(&mut parser).map_err(|error| explain(error, last_line, builder.line()))?;
        last_line = event.end_mark.line as usize + 1;
        if event.data == EventData::StreamEnd {
            return Ok(());
        }
        take(builder, event)?;
    }
}

/// The parser panics at a comma that directly follows a tag, as in `[!a,b]`. That is `Err(None)`, and is not printed.
fn next_event(parser: &mut Parser<impl BufRead>) -> Result<Event, Option<Error>> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !panic.location().is_some_and(|place| place.file().contains("libyaml-safer")) {
                usual(panic);
            }
        }));
    });
    panic::catch_unwind(AssertUnwindSafe(|| parser.parse())).or(Err(None))?.map_err(Some)
}

fn explain(error: Option<Error>, last_good_line: usize, read_up_to: usize) -> ReadError {
    let Some(error) = error else {
        return ReadError::syntax(last_good_line..=read_up_to, "invalid YAML: a comma follows a tag");
    };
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
