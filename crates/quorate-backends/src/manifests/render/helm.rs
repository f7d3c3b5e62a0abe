//! Charts, rendered with their default values.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use quorate_core::analysis::upgrade::data;
use quorate_core::model::{Failure, Version, invalid};

use super::program::{self, Failed};
use super::{Rendered, Role, Root};
use crate::documents::Input;
use crate::manifests::sources::Source;

pub struct Chart<'a> {
    file: &'a Source,
    folder: &'a Path,
    /// Its subcharts' too.
    files: Vec<&'a Source>,
}

pub fn charts<'a>(sources: &[&'a Source]) -> Vec<Chart<'a>> {
    let files = sources.iter().filter(|source| source.file_name() == "Chart.yaml");
    let all: Vec<_> = files.filter_map(|file| Some((*file, file.real.parent()?))).collect();
    let is_subchart = |folder: &Path| all.iter().any(|(_, parent)| folder.starts_with(parent.join("charts")));
    let chart = |&(file, folder): &(&'a Source, &'a Path)| {
        let own = ["templates", "crds", "charts", "Chart.yaml", "values.yaml"].map(|part| folder.join(part));
        let files = sources.iter().filter(|source| own.iter().any(|part| source.real.starts_with(part)));
        Chart { file, folder, files: files.copied().collect() }
    };
    all.iter().filter(|(_, folder)| !is_subchart(folder)).map(chart).collect()
}

/// Without a cluster, Helm knows no kinds. A chart that asks for one would fall back on its oldest API.
fn served_kinds(version: Option<Version>) -> String {
    let minors = 0..=version.map_or(u32::MAX, |version| version.minor);
    let removals = data().release.iter().flat_map(|release| release.removed.iter().map(|it| (release.minor, it)));
    // A stable successor was there a few releases before the removal.
    let near = removals.filter(|(minor, _)| *minor <= minors.end().saturating_add(3));
    let kinds = near.flat_map(|(_, it)| it.kinds.iter().filter_map(|kind| Some((it.replacement.as_ref()?, kind))));
    let served = kinds.filter(|(api, kind)| data().removal(api, kind, &minors).is_none());
    Vec::from_iter(served.map(|(api, kind)| format!("--api-versions={api}/{kind}")).collect::<BTreeSet<_>>()).join(" ")
}

impl Root for Chart<'_> {
    fn file(&self) -> &Source {
        self.file
    }

    fn render(&self, version: Option<Version>) -> Result<Rendered, Failure> {
        let for_version =
            version.map(|it| format!("--kube-version={}.{}.{}", it.major, it.minor, it.patch.unwrap_or(0)));
        let flags =
            format!("--include-crds --skip-tests {} {}", for_version.unwrap_or_default(), served_kinds(version));
        let words =
            ["template".as_ref(), self.folder.as_os_str()].into_iter().chain(flags.split_whitespace().map(OsStr::new));
        let output = program::run("helm", &words.collect::<Vec<_>>()).map_err(|failed| {
            let (why, next_step) = match failed {
                Failed::NotInstalled => ("helm is not installed", "Install helm."),
                Failed::Said(said) if said.contains("missing in charts/") => {
                    ("its dependencies are not in charts/", "Run `helm dependency build` there first.")
                }
                Failed::Said(_) => (
                    "`helm template` fails with its default values",
                    "Render it with yours: helm template CHART -f VALUES | quorate check -f -",
                ),
            };
            invalid(format!("the chart was not rendered, because {why}"), next_step)
        })?;
        let source = |(number, line): (usize, &str)| {
            let (_, inside) = line.strip_prefix("# Source: ")?.split_once('/')?;
            Some((number, self.folder.join(inside)))
        };
        let sections = (1..).zip(String::from_utf8_lossy(&output).lines()).filter_map(source).collect();
        let helpers = std::fs::read_dir(self.folder.join("templates")).into_iter().flatten().flatten();
        let helpers = helpers
            .filter_map(|entry| crate::text_file::read_text(&Some(entry.path()).filter(|it| it.is_file())?).ok());
        let mut texts = self.files.iter().filter_map(|file| file.head().ok()).chain(helpers);
        let asks_the_cluster = texts.any(|text| text.contains("Capabilities.APIVersions"));
        let api_doubt =
            asks_the_cluster.then_some("The chart asks the cluster for its APIs, and may choose another there.");
        Ok(Rendered { sections, api_doubt, ..Rendered::new(self.file, "helm", output) })
    }

    fn roles(&self, is_rendered: bool) -> Vec<(PathBuf, Role)> {
        let role = |file: &&Source| {
            let is_template = file.real.strip_prefix(self.folder).ok()?.iter().any(|part| part == "templates");
            let is_covered = is_rendered || file.file_name() == "Chart.yaml";
            Some((file.real.clone(), if is_covered { Role::Rendered } else { is_template.then_some(Role::Template)? }))
        };
        self.files.iter().filter_map(role).collect()
    }
}
