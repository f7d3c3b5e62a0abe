//! The bytes on their way to the terminal.

use std::io::{self, Write};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// Sends each frame in one write, which over ssh is one packet and no flicker.
pub struct Output {
    frame: Vec<u8>,
    has_sixteen_colours: bool,
}

impl Output {
    pub fn new(has_sixteen_colours: bool) -> Self {
        Self { frame: Vec::new(), has_sixteen_colours }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.frame.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let frame = std::mem::take(&mut self.frame);
        let mut terminal = io::stdout().lock();
        terminal.write_all(&if self.has_sixteen_colours { in_old_codes(&frame) } else { frame })?;
        terminal.flush()
    }
}

/// crossterm names even the first sixteen colours as `38;5;N`, which a terminal with only those does not know.
fn in_old_codes(frame: &[u8]) -> Vec<u8> {
    static PATTERNS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [r"\x1b\[[0-9;]+m", "([34])8;5;([0-9]+)"].map(|it| Regex::new(it).expect("a test runs it")));
    let [sequence, colour] = &*PATTERNS;
    let old_code = |found: &Captures| {
        let index: u32 = String::from_utf8_lossy(&found[2]).parse().unwrap_or(0);
        let first = if &found[1] == b"3" { 30 } else { 40 } + if index < 8 { 0 } else { 60 };
        (first + index % 8).to_string()
    };
    sequence.replace_all(frame, |found: &Captures| colour.replace_all(&found[0], old_code).into_owned()).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn colours_are_rewritten_and_text_is_not() {
        assert_eq!(super::in_old_codes(b"\x1b[38;5;9;48;5;4m38;5;1\x1b[1m"), b"\x1b[91;44m38;5;1\x1b[1m");
    }
}
