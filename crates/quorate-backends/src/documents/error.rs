//! What is wrong with a file, and its likely cause. No message quotes the file, which may hold secrets.

use std::ops::RangeInclusive;

use quorate_core::model::{Failure, invalid};

pub const CORRECT_IT: &str = "Correct the file; docs/reference/manifests.md describes what is accepted.";
pub const NO_BREAK_SPACE: char = '\u{a0}';
pub const SMART_QUOTES: [char; 5] = ['‘', '’', '“', '”', '„'];

#[derive(Debug)]
pub struct ReadError {
    pub line: Option<usize>,
    pub cause: String,
    pub next_step: &'static str,
    pub fault: Fault,
    /// The lines that may hold a more familiar cause.
    pub(super) suspects: Option<RangeInclusive<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Syntax,
    Template,
    /// The bytes could not be had.
    Access,
    /// All inputs together are too much.
    Limit,
}

impl ReadError {
    pub fn at(line: usize, cause: impl Into<String>, next_step: &'static str) -> Self {
        Self { line: Some(line), cause: cause.into(), next_step, fault: Fault::Syntax, suspects: None }
    }

    pub fn whole(cause: impl Into<String>, next_step: &'static str, fault: Fault) -> Self {
        Self { line: None, cause: cause.into(), next_step, fault, suspects: None }
    }

    pub(super) fn syntax(suspects: RangeInclusive<usize>, cause: impl Into<String>) -> Self {
        let error = Self::at(*suspects.end(), cause, CORRECT_IT);
        Self { suspects: Some(suspects), ..error }
    }

    pub fn place(&self, name: &str) -> String {
        self.line.map_or_else(|| name.into(), |line| format!("{name}:{line}"))
    }

    pub fn in_file(self, name: &str) -> Failure {
        invalid(format!("{}: {}", self.place(name), self.cause), self.next_step)
    }

    pub fn described(self) -> String {
        format!("is not valid{}: {}", self.line.map(|line| format!(" at line {line}")).unwrap_or_default(), self.cause)
    }

    pub fn template(line: usize) -> Self {
        let next_step = "Render it first, as in: helm template CHART | quorate check -f -";
        Self { fault: Fault::Template, ..Self::at(line, "this is an unrendered template", next_step) }
    }

    pub(super) fn no_break_space(line: usize) -> Self {
        Self::at(line, "a non-breaking space is used where YAML needs a plain one", "Retype the spaces on that line.")
    }

    pub(super) fn smart_quotes(line: usize) -> Self {
        Self::at(line, "smart quotes are used where plain ones are required", "Retype the quotes as \" or '.")
    }

    pub(super) fn negation(line: usize) -> Self {
        let cause = "YAML reads the unquoted ! as a tag, so the selector would be empty and select everything";
        Self::at(line, cause, "Put the selector in quotes, as in \"!has(x)\".")
    }
}

impl From<std::io::Error> for ReadError {
    fn from(error: std::io::Error) -> Self {
        Self::whole(error.to_string(), "Check the path and its permissions.", Fault::Access)
    }
}

pub fn names_selector(key: &str) -> bool {
    key.ends_with("Selector") || key.ends_with("selector")
}

pub(super) fn cause_on_line(number: usize, line: &str, is_json: bool) -> Option<ReadError> {
    let content = line.trim_matches([' ', '\t', '\n']);
    if line.contains('\0') {
        Some(ReadError::at(
            number,
            "this is not UTF-8 text",
            "Save the file as UTF-8, or unpack it if it is an archive.",
        ))
    } else if content.is_empty() || content.starts_with('#') {
        None
    } else if content.starts_with("```") || content.starts_with("~~~") {
        Some(ReadError::at(number, "this is a Markdown code fence", "Remove the fences and the text around them."))
    } else if content.starts_with("//") || content.starts_with("/*") || (is_json && content.contains(" //")) {
        Some(ReadError::at(number, "comments of this form are not allowed", "Remove the comment."))
    } else if is_negation(content) {
        Some(ReadError::negation(number))
    } else if has_placeholder(content) {
        Some(ReadError::template(number))
    } else if !is_json && line.trim_start_matches(' ').starts_with('\t') {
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

/// As Go, Jinja, ERB, Terraform, envsubst and sed scripts write them.
fn has_placeholder(content: &str) -> bool {
    let is_name = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    ["{{", "{%", "{#", "<%", "%{", "${"].iter().any(|marker| content.contains(marker))
        || content.rsplit_once('%').is_some_and(|(before, _)| before.split('%').skip(1).any(is_name))
}

/// A selector that starts with `!` and has no quotes.
fn is_negation(content: &str) -> bool {
    let Some((before, operand)) = content.split_once('!') else { return false };
    let key = before.trim_end().strip_suffix(':');
    let starts_value = key.is_some() || before.trim_matches(['-', ' ']).is_empty();
    let is_quoted = ['"', '\''].iter().any(|quote| before.matches(*quote).count() % 2 == 1);
    let operand = operand.trim_start_matches(['!', ' ']);
    let is_call = ["(", "has(", "has (", "all(", "global("].iter().any(|start| operand.starts_with(start));
    starts_value && !is_quoted && (is_call || key.is_some_and(names_selector))
}
