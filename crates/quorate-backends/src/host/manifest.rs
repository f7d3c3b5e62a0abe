//! A static pod's manifest.

use std::path::Path;

use quorate_core::model::tag_version;
use serde_json::{Value, json};

use crate::address::Address;
use crate::json::{items, text};

#[derive(Clone)]
pub struct Manifest(pub(super) Value);

/// As `--name=value` or as `--name value`. The last one counts.
pub fn flag_in<'a>(words: &'a [String], name: &str) -> Option<&'a str> {
    let value =
        |(i, word): (usize, &'a String)| match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
            "" => words.get(i + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        };
    words.iter().enumerate().rev().find_map(value)
}

impl Manifest {
    pub fn parse(text: &str) -> Option<Self> {
        serde_saphyr::from_str(text).ok().map(Self).filter(|manifest| {
            manifest.container().is_object() && matches!(manifest.0["metadata"], Value::Object(_) | Value::Null)
        })
    }

    pub fn spec(&self) -> &Value {
        &self.0["spec"]
    }

    fn container(&self) -> &Value {
        &self.0["spec"]["containers"][0]
    }

    pub fn flag(&self, name: &str) -> Option<String> {
        let words = ["command", "args"].iter().flat_map(|field| items(&self.container()[field]));
        flag_in(&words.filter_map(|word| Some(word.as_str()?.to_owned())).collect::<Vec<_>>(), name).map(Into::into)
    }

    pub fn image(&self) -> String {
        text(&self.container()["image"]).unwrap_or_default()
    }

    pub fn version(&self) -> Option<String> {
        tag_version(&self.image())
    }

    pub fn resources(&self) -> Value {
        Some(self.container()["resources"].clone()).filter(Value::is_object).unwrap_or_else(|| json!({}))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// Where a path in the container is on the host. `None` if it is in a volume of another kind, or in none.
    pub fn on_host(&self, path: &str) -> Option<String> {
        let mounts = items(&self.container()["volumeMounts"]);
        let below = |mount: &Value| Some(Path::new(path).strip_prefix(mount["mountPath"].as_str()?).ok()?.to_owned());
        let holding = mounts.iter().filter_map(|mount| Some((mount, below(mount)?)));
        let (mount, rest) = holding.min_by_key(|(_, rest)| rest.as_os_str().len())?;
        let volume = items(&self.0["spec"]["volumes"]).iter().find(|volume| volume["name"] == mount["name"])?;
        let folder =
            Path::new(volume["hostPath"]["path"].as_str()?).join(mount["subPath"].as_str().unwrap_or_default());
        Some(folder.join(rest).to_str()?.trim_end_matches('/').into())
    }

    /// The CA, certificate and key that an API server uses for etcd, as the host sees them.
    pub fn etcd_client_files(&self) -> Option<[String; 3]> {
        let path = |flag: &str| self.on_host(&self.flag(flag)?);
        Some([path("etcd-cafile")?, path("etcd-certfile")?, path("etcd-keyfile")?])
    }

    pub fn set_flag(&mut self, name: &str, value: &str) {
        let container = &mut self.0["spec"]["containers"][0];
        let field = if container["args"].is_array() { "args" } else { "command" };
        let Some(words) = container[field].as_array_mut() else { return };
        let flag = format!("--{name}=");
        words.retain(|word| !word.as_str().is_some_and(|word| word.starts_with(&flag)));
        words.push(format!("{flag}{value}").into());
    }

    pub fn set_resources(&mut self, resources: &Value) {
        self.0["spec"]["containers"][0]["resources"] = resources.clone();
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        let mut annotations = self.0["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(key.into(), value.into());
        self.0["metadata"]["annotations"] = annotations.into();
    }

    pub fn text(&self) -> String {
        serde_saphyr::to_string(&self.0).unwrap_or_else(|_| self.0.to_string())
    }

    /// Where an API server with this manifest answers.
    pub fn api_server_url(&self) -> Option<String> {
        let (address, port) = (self.flag("advertise-address")?.parse().ok()?, self.flag("secure-port"));
        Some(format!("https://{}", std::net::SocketAddr::new(address, port.map_or(Some(6443), |it| it.parse().ok())?)))
    }
}

/// etcd's URLs. `manifest` gives a component's.
pub fn endpoints_in(manifest: impl Fn(&str) -> Option<Manifest>) -> Vec<Address> {
    let flags = [("etcd", "advertise-client-urls"), ("kube-apiserver", "etcd-servers")];
    let urls = flags.into_iter().find_map(|(component, flag)| manifest(component)?.flag(flag));
    urls.iter().flat_map(|urls| urls.split(',')).filter_map(|url| Address::parse(url, true).ok()).collect()
}
