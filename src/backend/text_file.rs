//! Settings, tokens and other files that people write.

use std::io::Read;
use std::path::Path;

use crate::model::{Failure, Problem};

const LARGEST_FILE: u64 = 1 << 20;

/// A small text file in UTF-8 or, as PowerShell writes it, UTF-16.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    let unfit = |why| Failure::new(Problem::Unreadable, format!("{}: {why}", path.display()), "Correct the file.");
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)).map_err(
        |error| Failure::new(Problem::Unreadable, format!("{}: {error}", path.display()), "Check the path."),
    )?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(unfit("it is larger than 1 MiB"));
    }
    let text = decode(bytes).map_err(|_| unfit("it is not UTF-8 or UTF-16 text"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Any byte-order mark stays. The error is the line at which it stops being text.
pub fn decode(bytes: Vec<u8>) -> Result<String, usize> {
    // Without a mark, UTF-16 shows in the zero half of the first character, which is ASCII in any such file.
    match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|e| line_after(&e.as_bytes()[..e.utf8_error().valid_up_to()])),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, usize> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| line_after(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(line_after(text.as_bytes())) }
}

pub fn line_after(text: &[u8]) -> usize {
    text.iter().filter(|byte| **byte == b'\n').count() + 1
}
