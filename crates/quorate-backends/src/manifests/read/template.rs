//! What can be seen in a template that nothing has rendered.

use quorate_core::analysis::upgrade::data;
use serde_json::json;

use super::document::{Content, Document, Origin, Take};
use crate::documents::{Input, ReadError, line_with, outlines};
use crate::manifests::sources::Source;

const DOUBT: Option<&str> = Some("It is in a template, which may leave it out.");

/// Passes over the objects that start on one of those lines.
pub fn read(source: &Source, read_already: &[usize], take: Take) -> Result<(), ReadError> {
    let text = source.head()?;
    for outline in outlines(&text) {
        let lines = outline.line..=outline.line + outline.text.matches('\n').count();
        if read_already.iter().any(|line| lines.contains(line)) {
            continue;
        }
        let mut give = |content, pointer| {
            let place =
                &|_: &str| format!("{}:{}", source.name, outline.line + line_with(outline.text, pointer).unwrap_or(0));
            let origin = &Origin { name: &source.name, place, api_doubt: DOUBT, selector_doubt: DOUBT };
            // What is wrong with it may be put right by the template.
            let _ = take(Document { content, origin });
        };
        let prerelease = outline.plain("apiVersion").filter(|api| api.contains("alpha") || api.contains("beta"));
        // One that looks at the cluster's version has most likely thought of this.
        let prerelease = prerelease.filter(|_| !text.contains(".Capabilities."));
        if let Some((api_version, kind)) = prerelease.zip(outline.plain("kind")) {
            let name = outline.name().filter(|name| !name.contains('{')).unwrap_or("unnamed");
            let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } });
            give(Content::Object(object), "/apiVersion");
        }
        // In a toleration, it would be a value.
        let selectors = outline.text.split_once("nodeSelector:").map_or("", |(_, rest)| rest);
        let is_key = |label: &&str| {
            selectors.replace(['"', '\''], "").lines().any(|line| line.trim_start().starts_with(&format!("{label}:")))
        };
        for label in data().removed_labels().filter(is_key) {
            give(Content::Values(json!({ "nodeSelector": { label: "" } })), "/nodeSelector");
        }
    }
    Ok(())
}
