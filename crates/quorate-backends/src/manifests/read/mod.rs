//! Manifest files, folders and standard input, read into Kubernetes objects.

mod decode;
mod error;
mod helm;
mod json;
mod limits;
mod objects;
mod scalar;
mod sources;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

use std::path::PathBuf;

use quorate_core::model::{Failure, invalid, text};

use error::ReadError;
use limits::Budget;
use objects::Collector;
use sources::Source;

/// One object, with a string `apiVersion` and `kind` and a `metadata` object.
#[derive(Clone, Debug)]
pub struct Document {
    pub object: serde_json::Value,
    /// `path:line`, safe to show.
    pub origin: String,
}

#[derive(Clone, Debug, Default)]
pub struct Read {
    pub documents: Vec<Document>,
    pub files: usize,
    /// What a folder holds besides Kubernetes objects, each as `path: why`.
    pub skipped: Vec<String>,
}

/// Reads every input, or stops at the first mistake. `-` is standard input.
pub fn read(inputs: &[PathBuf]) -> Result<Read, Failure> {
    read_within(inputs, Budget::default())
}

/// The documents of any YAML or JSON file, as kubectl reads them. The error follows the file's name, and quotes nothing.
pub fn values(bytes: Vec<u8>) -> Result<Vec<serde_json::Value>, String> {
    let parse = || {
        let (text, budget) = (decode::text(bytes)?, &mut Budget::default());
        let roots = match json::looks_like_json(&text) {
            // Some broken JSON, such as with a trailing comma, is still YAML.
            true => json::parse(&text, budget).or_else(|error| yaml::parse(&text, budget).or(Err(error)))?,
            false => yaml::parse(&text, budget)?,
        };
        Ok(roots.iter().map(tree::Node::to_json).collect())
    };
    parse().map_err(ReadError::described)
}

fn read_within(inputs: &[PathBuf], mut budget: Budget) -> Result<Read, Failure> {
    let mut read = Read::default();
    let mut saw_list = false;
    for source in sources::find(inputs, &budget)? {
        saw_list |= read_source(&source, &mut budget, &mut read).map_err(|error| error.in_file(&source.name))?;
        read.files += 1;
    }
    if read.documents.is_empty() && !saw_list {
        let names: Vec<_> = inputs.iter().map(|input| sources::name(input)).collect();
        return Err(invalid(
            format!("{}: no Kubernetes objects were found", text::names(&names, 3)),
            "Check the path, or the command that writes the input. Folders are searched for .yaml, .yml and .json.",
        ));
    }
    Ok(read)
}

/// Returns whether the source held a list, which is an answer even when it is empty.
fn read_source(source: &Source, budget: &mut Budget, read: &mut Read) -> Result<bool, ReadError> {
    let text = helm::manifests_only(decode::text(source.bytes(budget)?)?);
    let roots = if json::looks_like_json(&text) { json::parse(&text, budget)? } else { yaml::parse(&text, budget)? };
    let mut collector = Collector { source, read, saw_list: false };
    roots.into_iter().try_for_each(|root| collector.add_document(&root))?;
    Ok(collector.saw_list)
}
