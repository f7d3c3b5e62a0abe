//! One file to read, and what its path says about it.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use quorate_core::model::program::KUBELET;
use quorate_core::model::text;

use crate::documents::{Fault, Input, ReadError};
use crate::objects::settings;

/// docs/reference/manifests.md states the same figure.
pub const MAX_BYTES: u64 = 256 << 20;

const TEMPLATE_ENDINGS: [&str; 5] = [".j2", ".tpl", ".tmpl", ".gotmpl", ".template"];

pub fn too_much(what: String) -> ReadError {
    ReadError::whole(what, "Name fewer or smaller files, or use --exclude.", Fault::Limit)
}

pub struct Source {
    /// Without symbolic links, if it is a file on disk.
    pub real: PathBuf,
    /// Safe to show.
    pub name: String,
    /// Nobody asked for this file by name, so it need not be a manifest.
    pub in_folder: bool,
    /// Of what can be read only once.
    pub bytes: Option<Vec<u8>>,
}

impl Input for Source {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.bytes {
            Some(bytes) => Box::new(&bytes[..]),
            None => Box::new(fs::File::open(&self.real)?.take(MAX_BYTES)),
        })
    }
}

impl Source {
    pub fn on_disk(real: &Path, name: String) -> Self {
        Self { real: real.into(), name, in_folder: true, bytes: None }
    }

    pub fn is_template(&self) -> bool {
        TEMPLATE_ENDINGS.iter().any(|ending| self.name.ends_with(ending))
    }

    pub fn folder_name(&self) -> &str {
        self.name.rsplit_once('/').map_or(".", |(folder, _)| folder)
    }

    /// Of another file, spelled as this one is: from the same folder, or from the working folder.
    pub fn name_of(&self, real: &Path) -> String {
        let mut shown = PathBuf::from(&self.name);
        for folder in self.real.ancestors() {
            if let Ok(rest) = real.strip_prefix(folder) {
                shown.extend(rest);
                break;
            } else if shown.file_name().is_some() {
                shown.pop();
            } else {
                shown.push("..");
            }
        }
        name(&shown)
    }

    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

pub fn name(path: &Path) -> String {
    let path = path.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(path);
    if is_stdin(path) { "stdin".to_owned() } else { text::clean(&path.to_string_lossy()) }
}

/// The program whose flags a unit or a file of variables holds, by its path.
pub fn program_of_script(path: &Path) -> Option<&'static str> {
    let [stem, ending] = [path.file_stem(), path.extension()].map(|part| part.and_then(|it| it.to_str()).unwrap_or(""));
    let folder = path.parent().and_then(Path::file_name).and_then(|name| name.to_str()).unwrap_or("");
    match ending.to_lowercase().as_str() {
        "env" | "conf" if stem.starts_with("kubeadm-flags") || stem.ends_with("-kubeadm") => Some(KUBELET),
        "service" if ["k3s", "k3s-agent", "rke2-server", "rke2-agent"].contains(&stem) => Some("k3s"),
        "env" | "service" => settings::program(stem),
        "conf" => settings::program(folder.strip_suffix(".service.d")?),
        "" if ["default", "sysconfig"].contains(&folder) => settings::program(stem),
        _ => None,
    }
}

pub fn is_wanted(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // The kubelet reads a copy too, whatever its ending.
    let is_static_pod = path.parent().is_some_and(|folder| folder.ends_with("kubernetes/manifests"));
    let has = |ending: &&str| if is_static_pod { name.contains(ending) } else { name.ends_with(ending) };
    [".yaml", ".yml", ".json"].iter().any(has)
        || TEMPLATE_ENDINGS
            .iter()
            .filter_map(|it| name.strip_suffix(it))
            .any(|it| it.ends_with(".yaml") || it.ends_with(".yml"))
        || name == "kustomization"
        || program_of_script(path).is_some()
}

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
