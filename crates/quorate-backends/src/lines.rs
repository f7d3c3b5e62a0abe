//! Cuts a byte stream into lines of bounded length.

pub struct Lines {
    partial: Vec<u8>,
    longest: usize,
}

impl Lines {
    /// The rest of a longer line is left out.
    pub fn up_to(longest: usize) -> Self {
        Self { partial: Vec::new(), longest }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes).map(|at| at + 1).chain([bytes.len()]) {
            let (piece, room) = (&bytes[start..end], self.longest - self.partial.len());
            self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                lines.extend(self.finish());
            }
            start = end;
        }
        lines
    }

    /// The last line, if it had no line end.
    pub fn finish(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.partial);
        (!line.is_empty()).then(|| {
            let mut text = String::from_utf8(line).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into());
            text.truncate(text.trim_end_matches(['\n', '\r']).len());
            text
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_survive_any_chunking_and_long_ones_are_cut() {
        let mut lines = Lines::up_to(6);
        let all: Vec<_> = "é1\r\n0123456789\n\nend".bytes().flat_map(|byte| lines.feed(&[byte])).collect();
        assert_eq!(all, ["é1", "012345", ""]);
        assert_eq!(lines.finish().as_deref(), Some("end"));
    }
}
