//! Bytes as text with plain line feeds and no byte-order marks.

use super::error::ReadError;
use crate::text_file;

pub fn text(bytes: Vec<u8>) -> Result<String, ReadError> {
    let mut text = text_file::decode(&bytes).map_err(not_text)?;
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.contains('\u{feff}') {
        // Joined files keep their marks, and JSON often lacks a last line feed.
        text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n").replace("}\u{feff}", "}");
    }
    Ok(text)
}

fn not_text(line: usize) -> ReadError {
    ReadError::at(line, "this is not UTF-8 text", "Save the file as UTF-8, or unpack it if it is an archive.")
}
