//! What a text's documents are, judged by their lines alone. It also works on a template, which no parser accepts.

pub struct Outline<'t> {
    /// The number of its first line.
    pub line: usize,
    pub text: &'t str,
}

pub fn outlines(text: &str) -> impl Iterator<Item = Outline<'_>> {
    let mut line = 1;
    text.split("\n---").map(move |text| {
        let outline = Outline { line, text };
        line += text.matches('\n').count() + 1;
        outline
    })
}

impl<'t> Outline<'t> {
    fn values(&self, start: &str) -> impl Iterator<Item = &'t str> {
        let value = |rest: &'t str| rest.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
        self.text.lines().filter_map(move |line| line.strip_prefix(start)).map(value)
    }

    /// Of a key at the top. `None` if a template chooses it.
    pub fn plain(&self, key: &str) -> Option<&'t str> {
        match self.values(&format!("{key}:")).collect::<Vec<_>>()[..] {
            [only] if !only.is_empty() && !only.contains(['{', '$', '<']) => Some(only),
            _ => None,
        }
    }

    pub fn name(&self) -> Option<&'t str> {
        let metadata = Self { line: 0, text: self.text.split_once("metadata:")?.1 };
        ["  name:", "    name:"].into_iter().find_map(|start| metadata.values(start).next())
    }
}

/// How many lines come before the first that has the last name in a JSON pointer.
pub fn line_with(text: &str, pointer: &str) -> Option<usize> {
    let name = pointer.rsplit('/').find(|part| part.starts_with(|c: char| c.is_ascii_alphabetic()))?.replace("~1", "/");
    text.lines().position(|line| line.contains(&name) && !line.trim_start().starts_with('#'))
}
