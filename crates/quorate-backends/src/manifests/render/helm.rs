//! Charts, rendered with their default values.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use quorate_core::analysis::upgrade::data;
use quorate_core::model::{Failure, Problem, Version};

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
            let (problem, why, next_step) = match failed {
                Failed::NotInstalled => (Problem::NotConfigured, "helm is not installed", "Install helm."),
                Failed::Said(said) if said.contains("missing in charts/") => (
                    Problem::NotConfigured,
                    "its dependencies are not in charts/",
                    "Run `helm dependency build` there first.",
                ),
                Failed::Said(said) if said.contains("requires kubeVersion") && version.is_some() => (
                    Problem::Unreadable,
                    "its kubeVersion does not allow the target",
                    "Move to a chart that supports it.",
                ),
                Failed::Said(_) => (
                    Problem::NotConfigured,
                    "`helm template` fails with its default values",
                    "Render it with yours: helm template CHART -f VALUES | quorate check -f -",
                ),
            };
            Failure::new(problem, format!("the chart was not rendered, because {why}"), next_step)
        })?;
        let source = |(number, line): (usize, &str)| {
            let (_, inside) = line.strip_prefix("# Source: ")?.split_once('/')?;
            Some((number, self.folder.join(inside)))
        };
        let sections = (1..).zip(String::from_utf8_lossy(&output).lines()).filter_map(source).collect();
        let mut rendered = Rendered::new(self.file, "helm", output);
        (rendered.sections, rendered.undecided) = (sections, self.undecided_templates());
        rendered.additions = vec![self.folder.join("values.yaml")];
        Ok(rendered)
    }

    /// A template that the default values leave empty may be turned on by others.
    fn roles(&self, rendered: Option<&Rendered>) -> Vec<(PathBuf, Role)> {
        let role = |file: &&Source| {
            let is_template = file.real.strip_prefix(self.folder).ok()?.iter().any(|part| part == "templates");
            let role = match rendered {
                Some(it) if !is_template || it.sections.iter().any(|(_, path)| *path == file.real) => Role::Rendered,
                _ if is_template => Role::Template,
                _ if file.file_name() == "Chart.yaml" => Role::Rendered,
                _ => Role::Plain,
            };
            Some((file.real.clone(), role))
        };
        self.files.iter().filter_map(role).collect()
    }
}

impl Chart<'_> {
    /// Helm claims to serve every API that it knows, the removed ones too. A helper may choose one for a template.
    fn undecided_templates(&self) -> Vec<PathBuf> {
        let is_undecided = |text: String| {
            let from_helper = |line: &str| {
                line.starts_with("apiVersion:") && (line.contains("include ") || line.contains("template "))
            };
            text.contains("Capabilities.APIVersions") || text.lines().any(from_helper)
        };
        self.files.iter().filter(|file| file.head().is_ok_and(is_undecided)).map(|file| file.real.clone()).collect()
    }
}
