//! What a renderer has printed, and where each part of it is written.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::documents::{Input, Node, line_with, outlines, values};
use crate::manifests::sources::{self, Source};

pub struct Rendered {
    /// It has the name of the folder.
    pub output: Source,
    pub by: &'static str,
    /// The kustomization.yaml or Chart.yaml, for what is written nowhere else.
    root: Source,
    /// From these lines of the output on, it comes from that template. Without them, each object says so itself.
    pub(super) sections: Vec<(usize, PathBuf)>,
    /// The patches or the values, which may add to a selector.
    pub(super) additions: Vec<PathBuf>,
    /// The templates whose API versions depend on what the cluster serves.
    pub(super) undecided: Vec<PathBuf>,
    /// The file that was last searched, with its text.
    searched: RefCell<(PathBuf, String)>,
}

impl Rendered {
    pub(super) fn new(root: &Source, by: &'static str, output: Vec<u8>) -> Self {
        Self {
            output: Source { bytes: Some(output), ..Source::on_disk(&root.real, root.folder_name().into()) },
            by,
            root: Source::on_disk(&root.real, root.name.clone()),
            sections: Vec::new(),
            additions: Vec::new(),
            undecided: Vec::new(),
            searched: RefCell::default(),
        }
    }

    pub fn api_doubt(&self, object: &Node) -> Option<&'static str> {
        let is_undecided =
            !self.undecided.is_empty() && self.origin(object).is_none_or(|it| self.undecided.contains(&it));
        is_undecided.then_some("Its template asks the cluster for its APIs, and may choose another there.")
    }

    /// Where the user would edit that field of a rendered object.
    pub fn place(&self, object: &Node, pointer: &str) -> String {
        let found = self.origin(object).and_then(|path| self.find(path, object, pointer));
        let (path, line) = found.unwrap_or_else(|| (self.root.real.clone(), 1));
        format!("{}:{line}", self.root.name_of(&path))
    }

    fn origin(&self, object: &Node) -> Option<PathBuf> {
        let section = self.sections.iter().rfind(|(line, _)| *line <= object.line).map(|(_, path)| path.clone());
        section.or_else(|| {
            let origin = object.get("metadata")?.get("annotations")?.get("config.kubernetes.io/origin")?.text()?;
            let origin = values(origin.as_bytes()).ok()?.pop()?;
            let path = origin["path"].as_str().or(origin["configuredIn"].as_str())?;
            Some(Path::new("/").join(path.trim_start_matches("../")))
        })
    }

    fn find(&self, path: PathBuf, object: &Node, pointer: &str) -> Option<(PathBuf, usize)> {
        let mut searched = self.searched.borrow_mut();
        if searched.0 != path {
            *searched = (path.clone(), text_of(&path)?);
        }
        let (kind, name) = (object.get("kind")?.text(), object.get("metadata")?.get("name").and_then(Node::text));
        // A prefix or a suffix may have been added to the name.
        let likeness = |own: Option<&str>| own.filter(|own| name.is_some_and(|name| name.contains(own))).map(str::len);
        let of_its_kind = outlines(&searched.1).filter(|it| it.plain("kind").is_none_or(|own| Some(own) == kind));
        let outline = of_its_kind.max_by_key(|it| (it.plain("kind").is_some(), likeness(it.name()), it.text.len()))?;
        let added = labels_at(object, pointer).into_iter().filter(|label| !outline.text.contains(label));
        let in_addition = added
            .flat_map(|label| self.additions.iter().map(move |path| (label.clone(), path)))
            .find_map(|(label, path)| {
                let is_key = |line: &str| line.contains(&label) && !line.trim_start().starts_with('#');
                Some((path.clone(), 1 + text_of(path)?.lines().position(is_key)?))
            });
        let before = line_with(outline.text, pointer).or_else(|| line_with(outline.text, "/apiVersion"));
        in_addition.or(Some((path, outline.line + before.unwrap_or(0))))
    }
}

fn text_of(path: &Path) -> Option<String> {
    Source::on_disk(path, sources::name(path)).head().ok()
}

/// Those that a node selector or an affinity at that pointer reads.
fn labels_at(object: &Node, pointer: &str) -> Vec<String> {
    let is_selector = pointer.ends_with("/nodeSelector") || pointer.contains("/nodeAffinity/");
    let json = if is_selector { object.to_json() } else { Value::Null };
    let (mut pending, mut labels) = (Vec::from_iter(json.pointer(pointer)), Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(map) if pointer.ends_with("/nodeSelector") => labels.extend(map.keys().cloned()),
            Value::Object(map) => match map.get("key").and_then(Value::as_str) {
                Some(label) => labels.push(label.into()),
                None => pending.extend(map.values()),
            },
            _ => pending.extend(value.as_array().into_iter().flatten()),
        }
    }
    labels
}
