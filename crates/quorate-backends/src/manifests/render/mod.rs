//! Kustomizations and charts, rendered by the user's own programs.

mod helm;
mod kustomize;
mod program;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use quorate_core::model::{Failure, Version};

use super::sources::{self, Source};
use crate::documents::{Input, Node, line_with, outlines};

/// What a file in a folder is to a kustomization or a chart.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is checked as part of what was rendered.
    Rendered,
    /// The rest are of what could not be rendered.
    Patch,
    /// A patch may change where its pods run.
    Patched,
    Template,
}

pub type Roles = HashMap<PathBuf, Role>;

pub struct Rendered {
    /// It has the name of the folder.
    pub output: Source,
    pub by: &'static str,
    pub api_doubt: Option<&'static str>,
    /// The kustomization.yaml or Chart.yaml, for what is written nowhere else.
    root: String,
    /// From these lines of the output on, it comes from that file. Without them, each object says so itself.
    sections: Vec<(usize, PathBuf)>,
    /// The file that was last searched for a line, with its name and its text.
    searched: RefCell<(PathBuf, String, String)>,
}

impl Rendered {
    fn new(root: &Source, by: &'static str, output: Vec<u8>) -> Self {
        let output = Source { real: root.real.clone(), name: folder_name(root), in_folder: true, bytes: Some(output) };
        Self {
            output,
            by,
            api_doubt: None,
            root: root.name.clone(),
            sections: Vec::new(),
            searched: RefCell::default(),
        }
    }

    /// Where the user would edit that field of a rendered object.
    pub fn place(&self, object: &Node, pointer: &str) -> String {
        let section = self.sections.iter().rfind(|(line, _)| *line <= object.line).map(|(_, path)| path.clone());
        let in_file = section.or_else(|| kustomize::origin(object)).and_then(|path| self.find(path, object, pointer));
        in_file.unwrap_or_else(|| format!("{}:1", self.root))
    }

    fn find(&self, path: PathBuf, object: &Node, pointer: &str) -> Option<String> {
        let mut searched = self.searched.borrow_mut();
        if searched.0 != path {
            let text = Source { real: path.clone(), name: String::new(), in_folder: true, bytes: None }.head().ok()?;
            let name = self.name_of(&path);
            *searched = (path, name, text);
        }
        let (kind, name) = (object.get("kind")?.text(), object.get("metadata")?.get("name").and_then(Node::text));
        // A prefix or a suffix may have been added to the name.
        let likeness = |own: Option<&str>| own.filter(|own| name.is_some_and(|name| name.contains(own))).map(str::len);
        let of_its_kind =
            outlines(&searched.2).filter(|outline| outline.plain("kind").is_none_or(|own| Some(own) == kind));
        let outline = of_its_kind.max_by_key(|it| (it.plain("kind").is_some(), likeness(it.name()), it.text.len()))?;
        // What kustomize has added comes from a patch. What Helm has added comes from values, through this template.
        let before = line_with(outline.text, pointer).or_else(|| {
            (pointer.is_empty() || !self.sections.is_empty())
                .then(|| line_with(outline.text, "/apiVersion").unwrap_or(0))
        })?;
        Some(format!("{}:{}", searched.1, outline.line + before))
    }

    /// Spelled as the root is: from the same folder, or from the working folder.
    fn name_of(&self, path: &Path) -> String {
        let mut shared = self.output.real.ancestors().zip(Path::new(&self.root).ancestors());
        let relative = shared.find_map(|(real, shown)| Some(shown.join(path.strip_prefix(real).ok()?)));
        sources::name(relative.as_deref().unwrap_or(path))
    }
}

fn folder_name(file: &Source) -> String {
    file.name.rsplit_once('/').map_or(".", |(folder, _)| folder).into()
}

/// One kustomization or chart.
trait Root: Sync {
    fn file(&self) -> &Source;
    fn render(&self, version: Option<Version>) -> Result<Rendered, Failure>;
    fn roles(&self, is_rendered: bool) -> Vec<(PathBuf, Role)>;
}

/// Returns the role of each file, and the folders that could not be rendered.
pub fn all(
    sources: &[Source],
    version: Option<Version>,
    each: &mut dyn FnMut(&Rendered) -> Result<(), Failure>,
) -> Result<(Roles, Vec<(String, Failure)>), Failure> {
    let on_disk: Vec<_> = sources.iter().filter(|source| source.in_folder && source.bytes.is_none()).collect();
    let (charts, kustomizations) = (helm::charts(&on_disk), kustomize::roots(&on_disk));
    let roots: Vec<&dyn Root> =
        charts.iter().map(|it| it as _).chain(kustomizations.iter().map(|it| it as _)).collect();
    let (mut roles, mut not_rendered) = (Roles::new(), Vec::new());
    for batch in roots.chunks(std::thread::available_parallelism().map_or(1, usize::from)) {
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|root| scope.spawn(move || root.render(version))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        for (root, outcome) in batch.iter().zip(outcomes) {
            for (path, role) in root.roles(outcome.is_ok()) {
                let known = roles.entry(path).or_insert(role);
                *known = if role == Role::Rendered { role } else { *known };
            }
            match outcome {
                Ok(rendered) => each(&rendered)?,
                Err(why) => not_rendered.push((folder_name(root.file()), why)),
            }
        }
    }
    Ok((roles, not_rendered))
}
