//! What a static pod's manifest holds that kubeadm would not write again. Values are not repeated, as they may be secret.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::backend::host::Manifest;
use crate::backend::json::{items, text};
use crate::model::text::{clean, names};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Component {
    /// A pointer to its part of the ClusterConfiguration.
    section: String,
    /// `name`, or `name=value` where kubeadm always gives that value.
    flags: Vec<String>,
    volumes: Vec<String>,
    requests: Vec<String>,
}

static COMPONENTS: LazyLock<BTreeMap<String, Component>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/kubeadm.toml")).expect("the test against real kubeadm loads this file")
});

/// A map up to v1beta3, and a list of names and values since.
fn pairs(extra: &Value) -> Vec<(String, String)> {
    let spelled = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    match extra.as_object() {
        Some(map) => map.iter().map(|(name, value)| (name.clone(), spelled(value))).collect(),
        None => items(extra).iter().filter_map(|it| Some((text(&it["name"])?, spelled(&it["value"])))).collect(),
    }
}

pub fn of(component: &str, manifest: &Manifest, config: &Value) -> Vec<String> {
    let Some(stock) = COMPONENTS.get(component) else { return Vec::new() };
    let (section, spec) = (config.pointer(&stock.section).unwrap_or(&Value::Null), manifest.spec());
    let (extra, container) = (pairs(&section["extraArgs"]), &spec["containers"][0]);
    let is_kept = |name: &str| {
        let value = manifest.flag(name).unwrap_or_default();
        match extra.iter().any(|(own, _)| own == name) {
            true => extra.iter().any(|(own, wanted)| own == name && *wanted == value),
            false => stock.flags.iter().any(|flag| flag == name || *flag == format!("{name}={value}")),
        }
    };
    let words = ["command", "args"].iter().flat_map(|field| items(&container[field])).filter_map(Value::as_str);
    let flags = words.filter_map(|word| word.strip_prefix("--")?.split('=').next()).filter(|name| !is_kept(name));
    let named = |list: &Value| items(list).iter().filter_map(|it| text(&it["name"])).collect::<Vec<_>>();
    let (extra_volumes, extra_variables) = (named(&section["extraVolumes"]), named(&section["extraEnvs"]));
    let mut volumes = named(&spec["volumes"]);
    volumes.retain(|name| !stock.volumes.contains(name) && !extra_volumes.contains(name));
    // kubeadm passes its own proxy settings on.
    let mut variables = named(&container["env"]);
    variables.retain(|name| !extra_variables.contains(name) && !name.to_lowercase().ends_with("_proxy"));
    let amounts = |kind: &'static str| {
        let all =
            pairs(&container["resources"][kind]).into_iter().map(|(name, amount)| clean(&format!("{name}={amount}")));
        all.filter(move |it| kind == "limits" || !stock.requests.contains(it)).collect()
    };
    let edits = [
        ("the flags", flags.map(|name| clean(&format!("--{name}"))).collect()),
        ("the volumes", volumes),
        ("the variables", variables),
        ("the requests", amounts("requests")),
        ("the limits", amounts("limits")),
        ("the containers", named(&spec["containers"]).into_iter().skip(1).collect()),
    ];
    edits
        .iter()
        .filter(|(_, all)| !all.is_empty())
        .map(|(what, all)| format!("{component} has {what} {}", names(all, 12)))
        .collect()
}
