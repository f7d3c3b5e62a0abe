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
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = self.longest - self.partial.len();
            self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                lines.extend(self.finish());
            }
        }
        lines
    }

    /// The last line, if it had no line end.
    pub fn finish(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.partial);
        (!line.is_empty()).then(|| String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']).to_owned())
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
