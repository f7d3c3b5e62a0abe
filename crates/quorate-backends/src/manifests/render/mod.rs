//! Kustomizations and charts, rendered by the user's own programs.

mod helm;
mod kustomize;
mod program;
mod rendered;

use std::collections::BTreeMap;
use std::path::PathBuf;

use quorate_core::model::{Failure, Version};

pub use rendered::Rendered;

use super::sources::Source;

/// What a file is to a kustomization or a chart. Of two roles it gets the later one, by which more of it is checked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is checked as part of what was rendered.
    Rendered,
    /// The rest are of what was not rendered.
    Template,
    Patch,
    /// A patch may change where its pods run.
    Patched,
    Plain,
}

#[derive(Default)]
pub struct Outcome {
    /// By real path, with the file's name.
    pub roles: BTreeMap<PathBuf, (Role, String)>,
    pub not_rendered: Vec<(String, Failure)>,
}

/// One kustomization or chart.
trait Root: Sync {
    fn file(&self) -> &Source;
    fn render(&self, version: Option<Version>) -> Result<Rendered, Failure>;
    fn roles(&self, rendered: Option<&Rendered>) -> Vec<(PathBuf, Role)>;
}

pub fn all(
    sources: &[Source],
    version: Option<Version>,
    each: &mut dyn FnMut(&Rendered) -> Result<(), Failure>,
) -> Result<Outcome, Failure> {
    let on_disk: Vec<_> = sources.iter().filter(|source| source.in_folder && source.bytes.is_none()).collect();
    let (charts, kustomizations) = (helm::charts(&on_disk), kustomize::roots(&on_disk));
    let roots: Vec<&dyn Root> =
        charts.iter().map(|it| it as _).chain(kustomizations.iter().map(|it| it as _)).collect();
    let mut all = Outcome::default();
    for batch in roots.chunks(std::thread::available_parallelism().map_or(1, usize::from)) {
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|root| scope.spawn(move || root.render(version))).collect();
            threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        for (root, outcome) in batch.iter().zip(outcomes) {
            for (path, role) in root.roles(outcome.as_ref().ok()) {
                let known = all.roles.entry(path).or_insert_with_key(|path| (role, root.file().name_of(path)));
                known.0 = known.0.max(role);
            }
            match outcome {
                Ok(rendered) => each(&rendered)?,
                Err(why) => all.not_rendered.push((root.file().folder_name().into(), why)),
            }
        }
    }
    Ok(all)
}
