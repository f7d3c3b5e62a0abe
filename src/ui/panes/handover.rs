//! The handover, as it was copied.

use quorate_core::model::markdown::code_block;

use crate::config::theme::Tone;
use crate::ui::content::Content;

pub fn content(lines: &[String], width: usize) -> Content {
    // In a code block, text from the cluster can make no link or mention in a chat.
    let mut content = Content { clipboard: Some(code_block("", lines)), ..Content::text("Handover", width) };
    for line in lines {
        match line.strip_prefix("- ") {
            Some(item) => content.write(Tone::Plain, "- ", item),
            None => content.write(Tone::Heading, "", line),
        }
    }
    content
}
