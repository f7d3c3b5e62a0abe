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
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes.as_slice() {
        _ if bytes.len() as u64 > LARGEST_FILE => return Err(unfit("it is larger than 1 MiB")),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.ok_or_else(|| unfit("it is not UTF-8 or UTF-16 text"))
}
