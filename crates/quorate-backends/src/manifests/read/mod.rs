//! Manifest files, folders and standard input, read into Kubernetes objects.

mod document;
mod mistakes;
mod objects;
mod template;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::PathBuf;

use quorate_core::model::{Failure, Problem, Version, invalid, text};

pub use document::{Content, Document, Origin, Take};
use objects::Collector;

use super::render::{self, Rendered, Role};
use super::search;
use super::sources::{self, Source};
use crate::documents::limits::{MAX_ALIASED, Weight};
use crate::documents::{self, Fault, Input, ReadError};

const TEMPLATE: &str = "a template, searched only for removed APIs and labels";

#[derive(Default)]
pub struct FileOptions {
    /// As lines of a .gitignore.
    pub exclude: Vec<String>,
    /// The version of Kubernetes to render charts for.
    pub version: Option<Version>,
}

#[derive(Debug, Default)]
pub struct Read {
    pub files: usize,
    /// The files that are not manifests or were excluded, each with its reason.
    pub skipped: Vec<(String, &'static str)>,
    /// What may be a manifest, but could not be read.
    pub left_out: Vec<(String, Failure)>,
    pub rendered: Vec<(String, String)>,
    objects: usize,
    /// A list is an answer even when it is empty.
    saw_list: bool,
}

impl Read {
    /// Each reason is noted once for a file, and there are only a few reasons.
    fn skip(&mut self, file: &str, reason: &'static str) {
        if !self.skipped.iter().rev().take(5).any(|noted| (noted.0.as_str(), noted.1) == (file, reason)) {
            self.skipped.push((file.into(), reason));
        }
    }

    /// `place` is `path:line`.
    fn is_excluded(&self, place: &str) -> bool {
        let holds = |path: &String| place.strip_prefix(path).is_some_and(|rest| rest.starts_with(['/', ':']));
        self.skipped.iter().any(|(path, reason)| *reason == search::EXCLUDED && holds(path))
    }

    fn leave_out(&mut self, file: &str, error: ReadError) {
        self.left_out.push((error.place(file), invalid(error.cause, error.next_step)));
    }
}

/// A mistake stops the reading only in a file that is named. `-` is standard input.
pub fn read(inputs: &[PathBuf], options: &FileOptions, take: Take) -> Result<Read, Failure> {
    let found = search::find(inputs, &options.exclude)?;
    let read = Read { files: found.sources.len(), skipped: found.skipped, ..Read::default() };
    let mut reader = Reader { read, aliased: MAX_ALIASED, take };
    found.unreadable.into_iter().for_each(|(file, error)| reader.read.leave_out(&file, error));
    let rendering = render::all(&found.sources, options.version, &mut |it| reader.read_rendered(it))?;
    // An overlay that could not be built still deploys its base, which may lie outside the inputs.
    let folders: Vec<_> = inputs.iter().filter_map(|input| std::fs::canonicalize(input).ok()).collect();
    let outside = rendering.roles.iter().filter(|(path, _)| !folders.iter().any(|folder| path.starts_with(folder)));
    let outside: Vec<_> = outside.map(|(path, (_, name))| Source::on_disk(path, name.clone())).collect();
    let listed: HashSet<_> = found.sources.iter().map(|source| &source.real).collect();
    for source in found.sources.iter().chain(outside.iter().filter(|source| !listed.contains(&source.real))) {
        let role = rendering.roles.get(&source.real).filter(|_| source.in_folder).map(|(role, _)| *role);
        reader.read_file(source, role).map_err(|error| error.in_file(&source.name))?;
    }
    let Reader { mut read, .. } = reader;
    let is_empty = read.objects == 0 && !read.saw_list;
    for (folder, why) in rendering.not_rendered {
        // With nothing else to check, the answer is not just less complete.
        read.left_out.push((folder, if is_empty { Failure { problem: Problem::NoData, ..why } } else { why }));
    }
    if is_empty && read.left_out.is_empty() {
        let names: Vec<_> = inputs.iter().map(|input| sources::name(input)).collect();
        let skipped = text::names(read.skipped.iter().map(|(file, reason)| format!("{file} ({reason})")), 3);
        let skipped = if skipped.is_empty() { skipped } else { format!(". Skipped: {skipped}") };
        return Err(invalid(
            format!("{}: no Kubernetes objects were found{}", text::names(&names, 3), skipped),
            "Check the path, or the command that writes the input. Folders are searched for .yaml, .yml and .json.",
        ));
    }
    Ok(read)
}

struct Reader<'a> {
    read: Read,
    aliased: Weight,
    take: Take<'a>,
}

impl Reader<'_> {
    /// Returns the lines of the objects that it has read, and whether there is a template among the others.
    fn collect(
        &mut self,
        source: &Source,
        role: Option<Role>,
        rendered: Option<&Rendered>,
    ) -> (Result<(), ReadError>, Vec<usize>, bool) {
        let mut collector = Collector::new(source, role, rendered, &mut self.read, self.take);
        let outcome = documents::parse(source, &mut self.aliased, &mut |part| collector.add_part(part));
        (outcome, collector.lines, collector.saw_template)
    }

    fn read_rendered(&mut self, rendered: &Rendered) -> Result<(), Failure> {
        self.read.rendered.push((rendered.output.name.clone(), rendered.by.into()));
        match self.collect(&rendered.output, None, Some(rendered)).0 {
            Err(error) if error.fault == Fault::Limit => return Err(error.in_file(&rendered.output.name)),
            Err(error) => {
                self.read.leave_out(&format!("What {} renders of {}", rendered.by, rendered.output.name), error)
            }
            Ok(()) => {}
        }
        Ok(())
    }

    fn read_file(&mut self, source: &Source, role: Option<Role>) -> Result<(), ReadError> {
        let outcome = match (role, sources::program_of_script(source.name.as_ref())) {
            (Some(Role::Rendered), _) => Ok(()),
            (Some(Role::Template), _) => template::read(source, &[], self.take),
            (_, Some(program)) => self.read_script(source, program),
            _ => self.read_documents(source, role),
        };
        match outcome {
            Err(error) if source.in_folder && error.fault != Fault::Limit => {
                self.read.leave_out(&source.name, error);
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn read_documents(&mut self, source: &Source, role: Option<Role>) -> Result<(), ReadError> {
        let (outcome, lines, saw_template) = self.collect(source, role, None);
        let is_template = match outcome {
            Ok(()) => saw_template,
            Err(error) if !source.in_folder || [Fault::Limit, Fault::Access].contains(&error.fault) => {
                return Err(error);
            }
            Err(_) if !has_manifest(&source.head()?) && lines.is_empty() => {
                self.read.skip(&source.name, "not a manifest");
                false
            }
            Err(error) if error.fault == Fault::Template || source.is_template() => true,
            Err(error) => return Err(error),
        };
        if is_template {
            self.read.skip(&source.name, TEMPLATE);
            template::read(source, &lines, self.take)?;
        }
        Ok(())
    }

    fn read_script(&mut self, source: &Source, program: &'static str) -> Result<(), ReadError> {
        let place = &|pointer: &str| format!("{}:{}", source.name, pointer.strip_prefix('/').unwrap_or("1"));
        let origin = &Origin { name: &source.name, place, api_doubt: None, selector_doubt: None };
        let text = &source.head()?;
        self.read.objects += usize::from(!text.trim().is_empty());
        let content = Content::Script { program, text };
        (self.take)(Document { content, origin }).map_err(|why| ReadError::at(1, why, documents::CORRECT_IT))
    }
}

/// Whether a text that cannot be parsed was meant to hold Kubernetes objects.
fn has_manifest(text: &str) -> bool {
    // UTF-16 without a byte-order mark has a zero beside each letter.
    let text = text.replace('\0', "");
    // Deeper in, it is more likely part of a playbook or a pipeline.
    text.lines().any(|line| line.find("apiVersion:").is_some_and(|column| column <= 2 && !line.starts_with('#')))
        || (text.contains("\"apiVersion\"") && text.contains("\"metadata\""))
}
