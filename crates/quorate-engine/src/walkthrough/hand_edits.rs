//! What a static pod's manifest holds that kubeadm would not write again. Values are not repeated, as they may be secret.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use quorate_backends::host::Manifest;
use quorate_backends::json::{items, text};
use quorate_core::model::text::{clean, names};
use serde::Deserialize;
use serde_json::Value;

use super::template::{self, Values};

const DEFAULT_REPOSITORIES: [&str; 2] = ["registry.k8s.io", "k8s.gcr.io"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Component {
    /// A pointer to its part of the ClusterConfiguration.
    section: String,
    /// `name`, or `name=value` where kubeadm always gives that value.
    flags: Vec<String>,
    /// `name`, or `name=path` for the path on the host.
    volumes: Vec<String>,
    requests: Vec<String>,
}

static COMPONENTS: LazyLock<BTreeMap<String, Component>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../assets/kubeadm.toml"))
        .expect("the test against real kubeadm loads this file")
});

/// A map up to v1beta3, and a list of names and values since.
fn pairs(extra: &Value) -> Vec<(String, String)> {
    let spelled = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    match extra.as_object() {
        Some(map) => map.iter().map(|(name, value)| (name.clone(), spelled(value))).collect(),
        None => items(extra).iter().filter_map(|it| Some((text(&it["name"])?, spelled(&it["value"])))).collect(),
    }
}

/// What the placeholders of assets/kubeadm.toml stand for in this cluster.
fn values(config: &Value) -> Values {
    let at = |pointer: &str| config.pointer(pointer).and_then(text);
    let pki = at("/certificatesDir").unwrap_or("/etc/kubernetes/pki".into()).trim_end_matches('/').to_owned();
    let external: Vec<_> = items(&config["etcd"]["external"]["endpoints"]).iter().filter_map(text).collect();
    let advertised =
        pairs(&config["etcd"]["local"]["extraArgs"]).into_iter().find(|it| it.0 == "advertise-client-urls");
    let servers = Some(external.join(",")).filter(|it| !it.is_empty()).or(advertised.map(|it| it.1));
    let all = [
        ("data_dir", at("/etcd/local/dataDir"), "/var/lib/etcd".into()),
        ("dns_domain", at("/networking/dnsDomain"), "cluster.local".into()),
        ("service_subnet", at("/networking/serviceSubnet"), "10.96.0.0/12".into()),
        ("pod_subnet", at("/networking/podSubnet"), String::new()),
        ("etcd_servers", servers.clone(), "https://127.0.0.1:2379".into()),
        ("etcd_servers_v6", servers, "https://[::1]:2379".into()),
        ("etcd_ca", at("/etcd/external/caFile"), format!("{pki}/etcd/ca.crt")),
        ("etcd_cert", at("/etcd/external/certFile"), format!("{pki}/apiserver-etcd-client.crt")),
        ("etcd_key", at("/etcd/external/keyFile"), format!("{pki}/apiserver-etcd-client.key")),
        ("pki", None, pki),
    ];
    all.into_iter().map(|(name, set, default)| (name.into(), vec![set.unwrap_or(default)])).collect()
}

/// An upgrade changes the tag anyway, unless the configuration pins it.
fn is_stock_image(image: &str, component: &str, section: &Value, config: &Value) -> bool {
    let repository = text(&section["imageRepository"]).or_else(|| text(&config["imageRepository"]));
    let repositories = match repository.as_deref().filter(|it| !DEFAULT_REPOSITORIES.contains(it)) {
        Some(own) => vec![own],
        None => DEFAULT_REPOSITORIES.into(),
    };
    let tag = repositories.iter().find_map(|it| image.strip_prefix(&format!("{it}/{component}:")));
    tag.is_some_and(|tag| text(&section["imageTag"]).is_none_or(|pinned| pinned == tag))
}

pub fn of(component: &str, manifest: &Manifest, config: &Value) -> Vec<String> {
    let Some(stock) = COMPONENTS.get(component) else { return Vec::new() };
    let (section, spec) = (config.pointer(&stock.section).unwrap_or(&Value::Null), manifest.spec());
    let (extra, container, values) = (pairs(&section["extraArgs"]), &spec["containers"][0], values(config));
    let is_stock = |all: &[String], name: &str, value: &str| {
        all.iter().any(|it| it == name || template::text(it, &values) == format!("{name}={value}"))
    };
    // A flag may be given twice, so each word counts.
    let edited = |word: &str| {
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, value.to_owned()),
            None => (word, manifest.flag(word).unwrap_or_default()),
        };
        let is_kept = match extra.iter().any(|(own, _)| own == name) {
            true => extra.iter().any(|(own, wanted)| own == name && *wanted == value),
            false => is_stock(&stock.flags, name, &value),
        };
        (!is_kept).then(|| clean(&format!("--{name}")))
    };
    let words = ["command", "args"].iter().flat_map(|field| items(&container[field])).filter_map(Value::as_str);
    let flags = words.filter_map(|word| edited(word.strip_prefix("--")?));
    let named = |list: &Value| items(list).iter().filter_map(|it| text(&it["name"])).collect::<Vec<_>>();
    let extra_variables = named(&section["extraEnvs"]);
    let volumes = items(&spec["volumes"]).iter().filter_map(|volume| {
        let (name, path) = (text(&volume["name"])?, text(&volume["hostPath"]["path"]).unwrap_or_default());
        let is_kept = match items(&section["extraVolumes"]).iter().find(|it| it["name"] == volume["name"]) {
            Some(extra) => text(&extra["hostPath"]).is_none_or(|wanted| wanted == path),
            None => is_stock(&stock.volumes, &name, &path),
        };
        (!is_kept).then_some(name)
    });
    let image = text(&container["image"]).filter(|image| !is_stock_image(image, component, section, config));
    // kubeadm passes its own proxy settings on.
    let mut variables = named(&container["env"]);
    variables.retain(|name| !extra_variables.contains(name) && !name.to_lowercase().ends_with("_proxy"));
    let amounts = |kind: &'static str| {
        let all =
            pairs(&container["resources"][kind]).into_iter().map(|(name, amount)| clean(&format!("{name}={amount}")));
        all.filter(move |it| kind == "limits" || !stock.requests.contains(it)).collect()
    };
    let edits = [
        ("the flags", flags.collect()),
        ("the volumes", volumes.collect()),
        ("the variables", variables),
        ("the requests", amounts("requests")),
        ("the limits", amounts("limits")),
        ("the image", Vec::from_iter(image)),
        ("the containers", named(&spec["containers"]).into_iter().skip(1).collect()),
    ];
    let found = edits.iter().filter(|(_, all)| !all.is_empty());
    found.map(|(what, all)| format!("{component} has {what} {}", names(all, 12))).collect()
}
