//! Kustomizations. Only those that no other includes are built, since the others are not deployed as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_core::model::{Failure, Problem, Version, invalid};
use serde_json::{Value, json};

use super::program::{self, Failed};
use super::{Rendered, Role, Root};
use crate::documents;
use crate::json::items;
use crate::manifests::sources::Source;
use crate::objects::values::mentions_placement;
use crate::text_file::read_text;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const RESOURCES: [&str; 3] = ["resources", "bases", "components"];
const PATCHES: [&str; 4] = ["patches", "patchesStrategicMerge", "patchesJson6902", "transformers"];

/// What one kustomization.yaml names. All paths are real.
#[derive(Default)]
struct Kustomization {
    file: PathBuf,
    is_component: bool,
    resources: Vec<PathBuf>,
    patches: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    has_remote_resource: bool,
    /// The first file that it names and that does not exist.
    missing: Option<String>,
    may_move_pods: bool,
}

impl Kustomization {
    /// It may hold some itself.
    fn own_patches(&self) -> impl Iterator<Item = &PathBuf> {
        self.patches.iter().chain([&self.file])
    }

    /// `None` for another file of that name, such as Flux's.
    fn read(folder: &Path) -> Option<Self> {
        let file = FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let text = read_text(&file).ok()?;
        let json = documents::values(text.as_bytes()).ok()?.into_iter().find(Value::is_object)?;
        json["apiVersion"].as_str().is_none_or(|api| api.starts_with("kustomize.config.k8s.io/")).then_some(())?;
        let file = fs::canonicalize(file).ok()?;
        let mut own = Self { file, is_component: json["kind"] == "Component", ..Self::default() };
        for key in RESOURCES.iter().chain(&PATCHES) {
            for name in items(&json[key]).iter().filter_map(|entry| entry.as_str().or(entry["path"].as_str())) {
                match fs::canonicalize(folder.join(name)) {
                    Ok(path) if path.is_dir() => own.folders.push(path),
                    Ok(path) if RESOURCES.contains(key) => own.resources.push(path),
                    Ok(path) => own.patches.push(path),
                    Err(_) if name.contains(['\n', '{']) => {}
                    Err(_) if is_remote(name) => own.has_remote_resource = true,
                    Err(_) => drop(own.missing.get_or_insert_with(|| name.into())),
                }
            }
        }
        let mut texts =
            own.patches.iter().filter(|path| path.is_file()).filter_map(|path| read_text(path).ok()).chain([text]);
        own.may_move_pods = texts.any(|text| mentions_placement(&text));
        Some(own)
    }
}

/// A repository may be named by its host alone, as in `example.com/team/repository`.
fn is_remote(name: &str) -> bool {
    let has_host = name.split_once('/').is_some_and(|(host, _)| host.trim_start_matches('.').contains('.'));
    has_host || name.contains("://") || name.starts_with("git@")
}

/// A kustomization with all that it includes, itself first.
pub struct Build<'a> {
    file: &'a Source,
    folder: &'a Path,
    parts: Vec<Arc<Kustomization>>,
}

pub fn roots<'a>(sources: &[&'a Source]) -> Vec<Build<'a>> {
    let mut known: BTreeMap<PathBuf, Option<Arc<Kustomization>>> = BTreeMap::new();
    let mut build = |file: &&'a Source| {
        let folder = file.real.parent().filter(|_| FILE_NAMES.contains(&file.file_name()))?;
        let (mut pending, mut seen, mut parts) = (vec![folder.to_owned()], BTreeSet::new(), Vec::new());
        while let Some(folder) = pending.pop() {
            let part = known.entry(folder.clone()).or_insert_with(|| Kustomization::read(&folder).map(Arc::new));
            if let Some(part) = part.as_ref().filter(|_| seen.insert(folder)) {
                pending.extend(part.folders.iter().cloned());
                parts.push(part.clone());
            }
        }
        (!parts.is_empty()).then_some(Build { file, folder, parts })
    };
    let mut all: Vec<_> = sources.iter().filter_map(&mut build).collect();
    let by_others = all.iter().filter(|it| !it.parts[0].is_component).flat_map(|it| &it.parts[1..]);
    let included: BTreeSet<_> = by_others.map(|part| part.file.clone()).collect();
    all.retain(|build| !included.contains(&build.parts[0].file));
    all
}

impl Build<'_> {
    /// Through a kustomization around it, which asks for each object's origin. kustomize takes no absolute path.
    fn run(&self) -> Result<(&'static str, Vec<u8>), Failed> {
        let failed = |error: std::io::Error| Failed::Said(error.to_string());
        let around = tempfile::tempdir().map_err(failed)?;
        let real = fs::canonicalize(around.path()).map_err(failed)?;
        let up: PathBuf = real.ancestors().skip(1).map(|_| "..").collect();
        let inner = up.join(self.folder.strip_prefix("/").unwrap_or(self.folder));
        let text = json!({ "resources": [inner.to_string_lossy()], "buildMetadata": ["originAnnotations"] });
        fs::write(real.join(FILE_NAMES[0]), text.to_string()).map_err(failed)?;
        // Flux and Argo CD let a kustomization read the files above it.
        let build = |program, verb: &str| {
            let words = [verb.as_ref(), real.as_os_str(), OsStr::new("--load-restrictor=LoadRestrictionsNone")];
            program::run(program, &words).map(|output| (program, output))
        };
        match build("kustomize", "build") {
            Err(Failed::NotInstalled) => build("kubectl", "kustomize"),
            outcome => outcome,
        }
    }
}

impl Root for Build<'_> {
    fn file(&self) -> &Source {
        self.file
    }

    fn render(&self, _: Option<Version>) -> Result<Rendered, Failure> {
        let by_hand = "For the whole answer: kustomize build FOLDER | quorate check -f -";
        if let Some((part, name)) = self.parts.iter().find_map(|part| Some((part, part.missing.as_ref()?))) {
            let detail = format!("{} names {name}, which does not exist", self.file.name_of(&part.file));
            return Err(invalid(detail, "Correct the kustomization, or create that file before the check."));
        }
        let (why, next_step) = if self.parts[0].is_component {
            ("it is a component that no kustomization here uses", "Check the folder that uses it too.")
        } else if self.parts.iter().any(|part| part.has_remote_resource) {
            ("it needs the network", by_hand)
        } else {
            match self.run() {
                Ok((by, output)) => {
                    let mut rendered = Rendered::new(self.file, by, output);
                    rendered.additions = self.parts.iter().flat_map(|part| part.own_patches()).cloned().collect();
                    return Ok(rendered);
                }
                Err(Failed::NotInstalled) => ("neither kustomize nor kubectl is installed", "Install one of them."),
                Err(Failed::Said(said)) if said.contains("plugins disabled") || said.contains("--enable-helm") => {
                    ("it needs a plugin or Helm", by_hand)
                }
                Err(Failed::Said(_)) => ("`kustomize build` fails", "Run that in its folder to see why."),
            }
        };
        let detail = format!("the kustomization was not built, because {why}. Its files were checked one by one");
        Err(Failure::new(Problem::NotConfigured, detail, next_step))
    }

    fn roles(&self, rendered: Option<&Rendered>) -> Vec<(PathBuf, Role)> {
        let [of_resources, of_patches] = match rendered {
            Some(_) => [Role::Rendered; 2],
            None if self.parts.iter().any(|part| part.may_move_pods) => [Role::Patched, Role::Patch],
            None => [Role::Plain, Role::Patch],
        };
        let files = self.parts.iter().flat_map(|part| {
            let patches = part.own_patches().map(|path| (path.clone(), of_patches));
            patches.chain(part.resources.iter().map(|path| (path.clone(), of_resources)))
        });
        files.collect()
    }
}
