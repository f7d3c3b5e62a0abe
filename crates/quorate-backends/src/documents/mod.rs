//! YAML and JSON as kubectl reads them, one document or one item of a list at a time.

mod builder;
mod error;
mod json;
pub mod limits;
mod outline;
mod scalar;
mod text;
mod tree;
mod yaml;

use std::io::{self, BufRead, Read};

use serde_json::Value;

use builder::Builder;
pub use builder::Part;
pub use error::{CORRECT_IT, Fault, ReadError, names_selector};
use limits::Weight;
pub use outline::{line_with, outlines};
use text::Text;
pub use tree::{Content, Node};

/// The format is judged by this much of the start.
const HEAD: u64 = 4 << 20;

/// Bytes that can be read more than once.
pub trait Input {
    fn open(&self) -> io::Result<Box<dyn Read + '_>>;

    /// The start of the text, without the logs in a dump.
    fn head(&self) -> io::Result<String> {
        let mut bytes = Vec::new();
        Text::new(self.open()?, false).take(HEAD).read_to_end(&mut bytes)?;
        Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
    }
}

impl Input for &[u8] {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(*self))
    }
}

type Each<'a> = &'a mut dyn FnMut(Part) -> Result<(), ReadError>;

/// Calls `each` with the items of a list as they are read, and then with what is left of their document.
/// `aliased` is what aliases may still expand to.
pub fn parse(input: &dyn Input, aliased: &mut Weight, each: Each) -> Result<(), ReadError> {
    let head = input.head()?;
    let format = Format { is_json: json::looks_like_json(&head), is_release: head.contains("\nMANIFEST:\n") };
    format.parse(input, aliased, true, each)
}

/// The whole documents of any YAML or JSON file. The error follows the file's name, and quotes nothing.
pub fn values(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let read = |is_json| {
        let mut all = Vec::new();
        let each = &mut |(Part::Document(node) | Part::Item { item: node, .. }): Part| {
            all.push(node.to_json());
            Ok(())
        };
        Format { is_json, is_release: false }.parse(&bytes, &mut { limits::MAX_ALIASED }, false, each).map(|()| all)
    };
    let outcome = match bytes.head().is_ok_and(|head| json::looks_like_json(&head)) {
        // Some broken JSON, such as with a trailing comma, is still YAML.
        true => read(true).or_else(|error| read(false).or(Err(error))),
        false => read(false),
    };
    outcome.map_err(ReadError::described)
}

struct Format {
    is_json: bool,
    /// Helm has printed its report around the manifests.
    is_release: bool,
}

impl Format {
    fn parse(&self, input: &dyn Input, aliased: &mut Weight, splits_lists: bool, each: Each) -> Result<(), ReadError> {
        let text = Text::new(input.open()?, self.is_release);
        let builder = &mut Builder::new(text.progress(), aliased, splits_lists, each);
        let outcome = if self.is_json { json::parse(text, builder) } else { yaml::parse(text, builder) };
        outcome.map_err(|error| self.likely_cause(input, &error).unwrap_or(error))
    }

    /// A familiar cause for a syntax error. Parsers fail some way past it, so the lines before are searched too.
    fn likely_cause(&self, input: &dyn Input, error: &ReadError) -> Option<ReadError> {
        let suspects = error.suspects.clone()?;
        let mut text = Text::new(input.open().ok()?, self.is_release);
        let (progress, mut likeliest) = (text.progress(), None);
        while let Some(piece) = text.fill_buf().ok().filter(|piece| !piece.is_empty()) {
            let (line, length) = (progress.line.get(), piece.len());
            if line > *suspects.end() {
                break;
            } else if suspects.contains(&line) {
                let cause = error::cause_on_line(line, &String::from_utf8_lossy(piece), self.is_json);
                likeliest = if Some(line) == error.line { cause.or(likeliest) } else { likeliest.or(cause) };
            }
            text.consume(length);
            progress.bytes.set(0);
        }
        likeliest
    }
}
