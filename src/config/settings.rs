//! config.toml. A misspelt key is refused, so that a setting never silently fails to apply.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{parse_toml, read_text, user_folder};
use crate::model::Failure;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub etcd: Etcd,
    pub bgp: Bgp,
    pub logs: Logs,
    pub ui: Ui,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Etcd {
    pub endpoints: Vec<String>,
    pub cacert: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub kubeadm_folder: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bgp {
    pub exec: Option<bool>,
    pub sockets: Option<Vec<PathBuf>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Logs {
    pub pods: Vec<LogSelector>,
    pub files: Vec<PathBuf>,
    pub max_streams: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogSelector {
    pub selector: String,
    /// The context's namespace if left out.
    pub namespace: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ui {
    pub theme: Option<PathBuf>,
    pub keymap: Option<PathBuf>,
    pub mouse: Option<bool>,
}

impl Settings {
    /// Only a file that was asked for has to exist.
    pub fn load(file: Option<&Path>) -> Result<Self, Failure> {
        let default = || user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("config.toml"));
        let Some(path) = file.map(Path::to_owned).or_else(|| default().filter(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let mut settings: Self = parse_toml(&path, &read_text(&path)?)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for named in settings.paths() {
            let at_home = named.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
            *named = at_home.unwrap_or_else(|| folder.join(&named));
        }
        Ok(settings)
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Self { etcd, bgp, logs, ui } = self;
        let single = [
            &mut etcd.cacert,
            &mut etcd.cert,
            &mut etcd.key,
            &mut etcd.password_file,
            &mut etcd.kubeadm_folder,
            &mut ui.theme,
            &mut ui.keymap,
        ];
        single.into_iter().flatten().chain(bgp.sockets.iter_mut().flatten()).chain(&mut logs.files)
    }
}
