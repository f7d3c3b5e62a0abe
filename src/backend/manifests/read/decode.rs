//! Bytes as text with plain line feeds and no byte-order marks.

use super::mistake::Mistake;

pub fn text(bytes: Vec<u8>) -> Result<String, Mistake> {
    // Without a mark, UTF-16 shows in the zero half of the first character, which is ASCII in any manifest.
    let mut text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|e| not_text(&e.as_bytes()[..e.utf8_error().valid_up_to()]))?,
    };
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.contains('\u{feff}') {
        // Joined files keep their marks, and JSON often lacks a last line feed.
        text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n").replace("}\u{feff}", "}");
    }
    match text.find('\0') {
        Some(at) => Err(not_text(&text.as_bytes()[..at])),
        None => Ok(text),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Mistake> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| not_text(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(not_text(text.as_bytes())) }
}

fn not_text(before: &[u8]) -> Mistake {
    let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
    Mistake::at(line, "this is not UTF-8 or UTF-16 text", "Save the file as UTF-8, or unpack it if it is an archive.")
}
