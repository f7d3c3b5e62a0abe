//! What reading gives, one piece at a time.

use serde_json::Value;

pub struct Document<'a> {
    pub content: Content<'a>,
    pub origin: &'a Origin<'a>,
}

pub enum Content<'a> {
    /// With a string `apiVersion` and `kind`, and a `metadata` object.
    Object(Value),
    /// The configuration of a program or a platform.
    Config(Value),
    /// A unit or a file of variables.
    Script { program: &'static str, text: &'a str },
    /// Helm values, or a kustomize patch.
    Values(Value),
    /// The API server's, as a dump has it.
    Version(String),
}

#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// Of the file. It is safe to show.
    pub name: &'a str,
    /// The `path:line` of the field at a JSON pointer.
    pub place: &'a dyn Fn(&str) -> String,
    /// Why what is deployed may have other API versions, or other selectors. Each is a sentence.
    pub api_doubt: Option<&'a str>,
    pub selector_doubt: Option<&'a str>,
}

/// The error says what is wrong with the document.
pub type Take<'a> = &'a mut dyn FnMut(Document) -> Result<(), String>;
