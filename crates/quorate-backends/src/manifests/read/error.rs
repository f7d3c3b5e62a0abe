//! What is wrong with a file, and its likely cause. No message quotes the file, which may hold secrets.

use quorate_core::model::{Failure, invalid};

pub const CORRECT_IT: &str = "Correct the file; docs/reference/formats.md describes what is accepted.";
pub const RENDER_IT: &str = "Render it first: helm template CHART | quorate check -f -";
pub const NO_BREAK_SPACE: char = '\u{a0}';
pub const SMART_QUOTES: [char; 5] = ['‘', '’', '“', '”', '„'];

#[derive(Debug)]
pub struct ReadError {
    line: Option<usize>,
    cause: String,
    next_step: &'static str,
}

impl ReadError {
    pub fn at(line: usize, cause: impl Into<String>, next_step: &'static str) -> Self {
        Self { line: Some(line), cause: cause.into(), next_step }
    }

    pub fn whole(cause: impl Into<String>, next_step: &'static str) -> Self {
        Self { line: None, cause: cause.into(), next_step }
    }

    pub fn in_file(self, name: &str) -> Failure {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        invalid(format!("{name}{line}: {}", self.cause), self.next_step)
    }

    pub fn described(self) -> String {
        format!("is not valid{}: {}", self.line.map(|line| format!(" at line {line}")).unwrap_or_default(), self.cause)
    }

    pub fn template(line: usize) -> Self {
        Self::at(line, "this is an unrendered Helm or Go template", RENDER_IT)
    }

    pub fn no_break_space(line: usize) -> Self {
        Self::at(line, "a non-breaking space is used where YAML needs a plain one", "Retype the spaces on that line.")
    }

    pub fn smart_quotes(line: usize) -> Self {
        Self::at(line, "smart quotes are used where plain ones are required", "Retype the quotes as \" or '.")
    }

    /// `from_tag` is the source from the `!` to the end of its line, and `before` is the line up to there.
    pub fn tag(line: usize, before: &str, from_tag: &str) -> Self {
        let operand = from_tag.trim_start_matches(['!', ' ']);
        let is_selector = before.trim_end().strip_suffix(':').is_some_and(names_selector)
            || ["(", "has(", "has (", "all(", "global("].iter().any(|start| operand.starts_with(start));
        if is_selector {
            let cause = "YAML reads the unquoted ! as a tag, so the selector would be empty and select everything";
            Self::at(line, cause, "Put the selector in quotes, as in \"!has(x)\".")
        } else {
            let cause = "a value starts with !, which YAML reads as a tag, and it is not a standard one";
            Self::at(line, cause, "Put the value in quotes, or run the tool that expands the tag first.")
        }
    }
}

impl From<std::io::Error> for ReadError {
    fn from(error: std::io::Error) -> Self {
        Self::whole(error.to_string(), "Check the path and its permissions.")
    }
}

pub fn names_selector(key: &str) -> bool {
    key.ends_with("Selector") || key.ends_with("selector")
}

/// A familiar cause for a syntax error. Parsers fail some way past it, so all of `first..=last` is searched.
pub fn likely_cause(text: &str, first: usize, last: usize) -> Option<ReadError> {
    let mut suspects = (1..=last).zip(text.lines()).skip(first.saturating_sub(1));
    suspects.find_map(|(number, line)| cause_on_line(number, line))
}

fn cause_on_line(number: usize, line: &str) -> Option<ReadError> {
    let content = line.trim_start_matches([' ', '\t']);
    if content.is_empty() || content.starts_with('#') {
        None
    } else if content.starts_with("```") || content.starts_with("~~~") {
        Some(ReadError::at(number, "this is a Markdown code fence", "Remove the fences and the text around them."))
    } else if content.starts_with("//") || content.starts_with("/*") {
        Some(ReadError::at(number, "neither YAML nor JSON has comments of this form", "Remove the comment."))
    } else if let Some((before, from_tag)) = split_at_custom_tag(content) {
        Some(ReadError::tag(number, before, from_tag))
    } else if content.contains("{{") {
        Some(ReadError::template(number))
    } else if line.trim_start_matches(' ').starts_with('\t') {
        Some(ReadError::at(number, "the line is indented with a tab", "Indent YAML with spaces."))
    } else if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker)) {
        Some(ReadError::at(number, "this is a merge conflict marker", "Resolve the conflict."))
    } else if line.contains(NO_BREAK_SPACE) {
        Some(ReadError::no_break_space(number))
    } else if line.contains(SMART_QUOTES) {
        Some(ReadError::smart_quotes(number))
    } else {
        None
    }
}

fn split_at_custom_tag(content: &str) -> Option<(&str, &str)> {
    let (before, from_tag) = content.split_at(content.find('!')?);
    let starts_value = before.trim_matches(['-', ' ']).is_empty() || before.trim_end().ends_with(':');
    let is_quoted = ['"', '\''].iter().any(|quote| before.matches(*quote).count() % 2 == 1);
    let is_standard = from_tag.starts_with("!!") && !from_tag.contains('(');
    (starts_value && !is_quoted && !is_standard).then_some((before, from_tag))
}
