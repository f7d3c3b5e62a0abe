//! Settings, tokens and other files that people write.

use std::io::Read;
use std::path::Path;

use quorate_core::model::{Failure, invalid};

const MAX_FILE: u64 = 1 << 20;

/// A small text file in UTF-8, or in UTF-16 with a byte-order mark, as PowerShell writes it.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    let unreadable = |why: &str, next_step| invalid(format!("{}: {why}", path.display()), next_step);
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
    read.map_err(|error| unreadable(&error.to_string(), "Check the path."))?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(unreadable("it is larger than 1 MiB", "Correct the file."));
    }
    decode(&bytes).map_err(|line| unreadable(&format!("line {line} is not UTF-8 text"), "Save the file as UTF-8."))
}

/// UTF-8, or what a byte-order mark says. The error is the first line that is not text.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let bad = if is_malformed { text.find(['\0', char::REPLACEMENT_CHARACTER]) } else { text.find('\0') };
    match bad {
        Some(at) => Err(text[..at].matches('\n').count() + 1),
        None => Ok(text.into_owned()),
    }
}
