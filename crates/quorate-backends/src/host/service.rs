//! etcd as a systemd unit, and the settings that the unit gives it.

use std::collections::BTreeMap;

use quorate_core::model::text::clean;
use quorate_core::model::{Failure, invalid};
use serde_json::Value;

use super::Host;
use super::inspect::decoded;
use super::manifest::flag_in;

/// It has no `Debug`, since its variables may hold a password.
pub struct Unit {
    pub name: String,
    pub enabled: bool,
    pub version: Option<String>,
    /// Its files that this login may not read.
    pub denied: Vec<String>,
    words: Vec<String>,
    variables: BTreeMap<String, String>,
    config: Option<Value>,
}

fn assignments(text: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let words = shell_words::split(text).unwrap_or_default().into_iter();
    words.filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into())))
}

/// The last value of each directive wins, as with drop-ins.
fn directives<'a>(unit: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    unit.lines().filter_map(move |line| line.trim().strip_prefix(name)?.trim_start().strip_prefix('=')).map(str::trim)
}

/// The command's words and its environment. `files` are the unit's EnvironmentFiles, in order.
fn launch(unit: &str, files: &[&String], hostname: &str) -> (Vec<String>, BTreeMap<String, String>) {
    let unit = unit.replace("%H", hostname);
    let mut variables: BTreeMap<_, _> = directives(&unit, "Environment").flat_map(assignments).collect();
    variables.extend(files.iter().flat_map(|text| text.lines()).flat_map(assignments));
    let mut command = directives(&unit, "ExecStart").last().unwrap_or_default().to_owned();
    // Longer names first, since one may begin with another.
    for (name, value) in variables.iter().rev() {
        command = command.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value);
    }
    (shell_words::split(&command).unwrap_or_default(), variables)
}

impl Unit {
    /// By the name of its flag. With a config file, etcd ignores its flags and variables.
    pub fn setting(&self, flag: &str) -> Option<String> {
        let Some(config) = &self.config else {
            let variable = self.variables.get(&format!("ETCD_{}", flag.to_uppercase().replace('-', "_")));
            return flag_in(&self.words, flag).or(variable.map(String::as_str)).map(str::to_owned);
        };
        let value = match flag {
            "cert-file" | "key-file" | "trusted-ca-file" => &config["client-transport-security"][flag],
            "peer-cert-file" => &config["peer-transport-security"]["cert-file"],
            _ => &config[flag],
        };
        value.as_str().filter(|it| !it.is_empty()).map(Into::into)
    }

    /// The CA, certificate and key for a client: those that it names for etcdctl, or else the member's own.
    pub fn client_files(&self) -> Option<[String; 3]> {
        let all = |[ca, cert, key]: [Option<String>; 3]| Some([ca?, cert?, key?]);
        all(["ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"].map(|name| self.variables.get(name).cloned()))
            .or_else(|| all(["trusted-ca-file", "cert-file", "key-file"].map(|flag| self.setting(flag))))
    }
}

impl Host {
    pub(super) async fn etcd_unit(&self, sudo: bool, hostname: &str) -> Result<Option<Unit>, Failure> {
        let answer = self.inspect_with(sudo, "service", &[]).await?;
        let Some((name, text)) = answer.first("unit").zip(answer.first("text")) else { return Ok(None) };
        let text = decoded(text).replace("\\\n", " ").replace("%p", name);
        let paths: Vec<_> = directives(&text, "EnvironmentFile").map(|path| path.trim_start_matches('-')).collect();
        let read = self.inspect_with(sudo, "files", &paths).await?;
        let files = read.files();
        let (words, variables) =
            launch(&text, &paths.iter().filter_map(|path| files.get(*path)).collect::<Vec<_>>(), hostname);
        let mut unit = Unit {
            name: name.into(),
            enabled: answer.first("enabled").is_some(),
            version: answer.first("version").filter(|it| !it.is_empty()).map(clean),
            denied: read.set("denied").into_iter().collect(),
            words,
            variables,
            config: None,
        };
        if let Some(path) = unit.setting("config-file") {
            let read = self.inspect_with(sudo, "files", &[&path]).await?;
            unit.denied.extend(read.set("denied"));
            unit.config = read.files().remove(&path).and_then(|text| serde_saphyr::from_str(&text).ok());
            if unit.config.is_none() && unit.denied.is_empty() {
                let detail = format!("etcd's config file {path} on {} cannot be read as YAML", self.name());
                return Err(invalid(detail, "Correct it there."));
            }
        }
        Ok(Some(unit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_read_with_its_drop_in_its_files_and_its_variables() {
        let unit = "[Service]\nEnvironment=ETCD_NAME=%H \"ARGS=--data-dir /srv/etcd\"\nEnvironment=A=1\nExecStart=/old\n\
                    # drop-in\nExecStart=\nExecStart=/usr/bin/etcd $ARGS --name=${ETCD_NAME}";
        let (words, variables) = launch(unit, &[&"# comment\nA=\"2\"\n".to_owned()], "db-1");
        assert_eq!((flag_in(&words, "data-dir"), flag_in(&words, "name")), (Some("/srv/etcd"), Some("db-1")));
        assert_eq!(variables["A"], "2");
    }
}
