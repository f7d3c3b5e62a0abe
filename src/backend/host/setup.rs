//! How a node runs etcd and the rest of the control plane, from its manifests or from systemd.

use std::collections::BTreeMap;

use super::inspect::decoded;
use super::manifest::{Manifest, flag_in};
use super::{Facts, Host};
use crate::backend::address::Address;
use crate::model::text::clean;
use crate::model::{ApiSetup, EtcdSetup, Failure, Machine, Problem, Runner, StaticPod};

/// A machine, and the members that its etcd was first set up with.
pub type Setup = (Machine, Vec<String>);

fn static_pod(facts: &Facts, program: &str, marks: &[&str]) -> Option<(StaticPod, Manifest)> {
    let (file, manifest) = facts.manifest(program)?;
    let mark = marks.iter().find_map(|flag| Some((flag.to_string(), manifest.flag(flag)?)));
    Some((StaticPod { file, program: program.into(), image: manifest.image(), mark }, manifest))
}

/// `setting` gives a flag's value, and `on_host` a path as the host sees it.
fn etcd_setup(
    host: &str,
    runner: Runner,
    version: Option<String>,
    setting: impl Fn(&str) -> Option<String>,
    on_host: impl Fn(&str) -> Option<String>,
) -> Result<(EtcdSetup, Vec<String>), Failure> {
    let unsupported =
        |why: &str| Failure::new(Problem::Unreadable, format!("etcd on {host} {why}"), "It has to be handled by hand.");
    if setting("wal-dir").is_some() {
        return Err(unsupported("keeps its log in a folder of its own"));
    }
    let needed = |flag: &str| {
        setting(flag).filter(|it| clean(it) == *it).ok_or_else(|| unsupported(&format!("has no --{flag}")))
    };
    let url = |flag: &str| {
        let all = needed(flag)?;
        let first = all.split(',').next().and_then(|url| Address::parse(url, true).ok());
        first.map(|address| address.url).ok_or_else(|| unsupported(&format!("has an unusable --{flag}")))
    };
    let data = on_host(&needed("data-dir")?).map(|path| path.trim_end_matches('/').to_owned());
    let setup = EtcdSetup {
        name: needed("name")?,
        peer_url: url("initial-advertise-peer-urls")?,
        client_url: url("advertise-client-urls")?,
        data: data
            .filter(|path| path.starts_with('/'))
            .ok_or_else(|| unsupported("keeps its data in no folder of the host"))?,
        server_certificate: setting("cert-file").as_deref().and_then(&on_host),
        peer_certificate: setting("peer-cert-file").as_deref().and_then(&on_host),
        version,
        runner,
        tool: None,
    };
    let first_members = setting("initial-cluster").unwrap_or_default();
    Ok((setup, first_members.split(',').filter_map(|pair| Some(clean(pair.split_once('=')?.0))).collect()))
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

impl Host {
    pub async fn setup(&self) -> Result<Setup, Failure> {
        let facts = self.fresh_facts().await?;
        facts.summary.denied.clone().map_or(Ok(()), Err)?;
        let etcd = match static_pod(&facts, "etcd", &["initial-advertise-peer-urls"]) {
            Some((pod, manifest)) => {
                let (setting, on_host) = (|flag: &str| manifest.flag(flag), |path: &str| manifest.on_host(path));
                Some(etcd_setup(self.name(), Runner::Pod(pod), manifest.version(), setting, on_host)?)
            }
            None => self.etcd_service(&facts.summary.hostname).await?,
        };
        let api_server = static_pod(&facts, "kube-apiserver", &["advertise-address"]).map(|(pod, manifest)| {
            let path = |flag: &str| manifest.on_host(&manifest.flag(flag)?);
            let (certificate, encryption_config) = (path("tls-cert-file"), path("encryption-provider-config"));
            ApiSetup { pod, url: manifest.api_server_url(), certificate, encryption_config }
        });
        let controllers = ["kube-controller-manager", "kube-scheduler"].iter();
        let (etcd, first_members) = etcd.unzip();
        let machine = Machine {
            host: self.name().into(),
            hostname: facts.summary.hostname.clone(),
            folder: self.kubeadm_folder().into(),
            etcd,
            api_server,
            controllers: controllers.filter_map(|name| Some(static_pod(&facts, name, &["kubeconfig"])?.0)).collect(),
        };
        Ok((machine, first_members.unwrap_or_default()))
    }

    async fn etcd_service(&self, hostname: &str) -> Result<Option<(EtcdSetup, Vec<String>)>, Failure> {
        let answer = self.inspect("service", &[]).await?;
        let Some((name, text)) = answer.first("unit").zip(answer.first("text")) else { return Ok(None) };
        let unit = decoded(text).replace("\\\n", " ").replace("%p", name);
        let paths: Vec<_> = directives(&unit, "EnvironmentFile").map(|path| path.trim_start_matches('-')).collect();
        let files = self.files(&paths).await?;
        let (words, variables) =
            launch(&unit, &paths.iter().filter_map(|path| files.get(*path)).collect::<Vec<_>>(), hostname);
        let given = |flag: &str| {
            let variable = variables.get(&format!("ETCD_{}", flag.to_uppercase().replace('-', "_")));
            flag_in(&words, flag).or(variable.map(String::as_str)).map(str::to_owned)
        };
        let config = match given("config-file") {
            Some(path) => {
                let config =
                    self.files(&[&path]).await?.remove(&path).and_then(|text| serde_saphyr::from_str(&text).ok());
                let detail = format!("etcd's config file {path} on {} cannot be read as YAML", self.name());
                Some(config.ok_or_else(|| Failure::new(Problem::Unreadable, detail, "Correct it there."))?)
            }
            None => None,
        };
        // With a config file, etcd ignores its flags and variables.
        let setting = |flag: &str| match &config {
            None => given(flag),
            Some::<serde_json::Value>(config) => {
                let value = match flag {
                    "cert-file" => &config["client-transport-security"][flag],
                    "peer-cert-file" => &config["peer-transport-security"]["cert-file"],
                    _ => &config[flag],
                };
                value.as_str().filter(|it| !it.is_empty()).map(Into::into)
            }
        };
        let version = answer.first("version").and_then(|said| Some(clean(said.split_once("ersion: ")?.1)));
        let runner = Runner::Service { unit: name.into(), enabled: answer.first("enabled").is_some() };
        etcd_setup(self.name(), runner, version, setting, |path| Some(path.into())).map(Some)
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
