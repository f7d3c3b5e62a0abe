//! What an object relies on besides labels, for the checks before an upgrade.

use std::sync::Arc;

use quorate_core::analysis::upgrade::data;
use quorate_core::model::program::{ETCD, PROXY};
use quorate_core::model::text::clean;
use quorate_core::model::{Dependency, Detail, Effect, Feature, Object, Syntax, Term, Version};
use serde_json::Value;

use super::settings::{self, Features};
use super::{children, values};
use crate::json::{items, labels, text};

const EXCLUDED_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// A StorageClass names its plugin by `kubernetes.io/` and the second of these. Most others are only in lower case.
const PROVISIONERS: [(&str, &str); 7] = [
    ("awsElasticBlockStore", "aws-ebs"),
    ("azureDisk", "azure-disk"),
    ("azureFile", "azure-file"),
    ("gcePersistentDisk", "gce-pd"),
    ("portworxVolume", "portworx-volume"),
    ("scaleIO", "scaleio"),
    ("vsphereVolume", "vsphere-volume"),
];

pub fn add<'a>(object: &mut Object, json: &Value, pod_specs: impl Iterator<Item = (String, &'a Value)>) {
    let spec = &json["spec"];
    let number = |value: &Value| value.as_u64().and_then(|number| usize::try_from(number).ok());
    let amount = |value: &Value| text(value).or_else(|| value.as_u64().map(|number| number.to_string()));
    let mut detail = None;
    // Its controller's template says the same. A static pod belongs to its node.
    let is_copy = ["Pod", "ReplicaSet", "ReplicationController", "Job"].contains(&object.id.kind.as_str())
        && object.controller.as_ref().is_some_and(|it| !it.starts_with("Node/"));
    for (pointer, pod) in pod_specs.filter(|_| !is_copy) {
        let volumes = format!("{pointer}/volumes");
        object.features.extend(children(&volumes, &pod["volumes"]).flat_map(|(at, _, it)| volume_plugins(&at, it)));
        object.features.extend(of_containers(object, &pointer, pod));
        let speaker = as_speaker(object, pod);
        object.dependencies.extend(speaker.map(Arc::new));
        let own = json.pointer(&format!("{}/metadata/labels", pointer.strip_suffix("/spec").unwrap_or_default()));
        let (labels, image) = (own.map(labels).unwrap_or_default(), text(&pod["containers"][0]["image"]));
        detail = Some(Detail::Pods { replicas: number(&spec["replicas"]), labels, image });
    }
    match object.id.kind.as_str() {
        "PersistentVolume" => object.features.extend(volume_plugins("/spec", spec)),
        "StorageClass" => {
            let name = json["provisioner"].as_str().and_then(|name| name.strip_prefix("kubernetes.io/"));
            let name = name.map(|name| PROVISIONERS.iter().find(|it| it.1 == name).map_or(name, |it| it.0));
            object.features.extend(name.map(|name| (Feature::VolumePlugin(clean(name)), "/provisioner".into())));
        }
        "PodDisruptionBudget" if spec["selector"].is_object() => {
            let [min_available, max_unavailable] = ["minAvailable", "maxUnavailable"].map(|key| amount(&spec[key]));
            detail = Some(Detail::Budget {
                min_available,
                max_unavailable,
                expected: number(&json["status"]["expectedPods"]).filter(|pods| *pods > 0 || object.id.file.is_none()),
            });
        }
        "HorizontalPodAutoscaler" => {
            let [api_version, kind, name] =
                ["apiVersion", "kind", "name"].map(|key| text(&spec["scaleTargetRef"][key]).unwrap_or_default());
            object.features.push((Feature::ScaleTarget { api_version, kind, name }, "/spec/scaleTargetRef".into()));
            detail = Some(Detail::Autoscaler { min_replicas: number(&spec["minReplicas"]).unwrap_or(1) });
        }
        "IPAMConfig" | "IPAMConfiguration" if spec["strictAffinity"] == true => detail = Some(Detail::StrictAffinity),
        "HelmRelease" | "Application" | "Template" => contained("", json, &mut object.features),
        "ConfigMap" => {
            for (pointer, key, value) in children("/data", &json["data"]) {
                let content = value.as_str().unwrap_or_default();
                match key {
                    "Corefile" => object.features.extend(dns_plugins(&pointer, content)),
                    _ if key.contains("values") => object
                        .dependencies
                        .extend(values::dependencies(&pointer, value, Effect::Schedule).into_iter().map(Arc::new)),
                    _ => object.features.extend(settings::of_text(&pointer, content)),
                }
            }
        }
        _ if settings::is_config_api(&object.id.api_version) => {
            object.features.extend(settings::of_config("", json));
            let is_for_another = object.id.group().ends_with("cluster.x-k8s.io");
            object.doubt = is_for_another.then(|| "It describes a cluster with a version of its own.".into());
        }
        _ => {}
    }
    object.detail = detail.map(Arc::new);
}

/// As a chart's `extraObjects`, or the `objects` of an OpenShift Template.
fn contained(pointer: &str, json: &Value, found: &mut Features) {
    for (pointer, _, child) in children(pointer, json).filter(|(_, key, _)| !["metadata", "status"].contains(key)) {
        match [&child["apiVersion"], &child["kind"], &child["metadata"]["name"]].map(text) {
            [Some(api_version), Some(kind), Some(name)] => {
                found.push((Feature::Contained { api_version, kind, name }, format!("{pointer}/apiVersion")))
            }
            _ => contained(&pointer, child, found),
        }
    }
}

fn volume_plugins(pointer: &str, volume: &Value) -> Features {
    let is_removed = |key: &str| data().release.iter().flat_map(|it| &it.volume_plugins).any(|it| it.name == key);
    let removed = children(pointer, volume).filter(|(_, key, value)| value.is_object() && is_removed(key));
    removed.map(|(pointer, key, _)| (Feature::VolumePlugin(key.into()), pointer)).collect()
}

/// Only static pods and kube-proxy follow the cluster's version. A second scheduler keeps the image that it names.
fn of_containers(Object { id, .. }: &Object, pointer: &str, pod: &Value) -> Features {
    let follows_the_cluster = |program: &str| match (id.kind.as_str(), id.namespace.as_deref()) {
        ("Pod", Some("kube-system")) => true,
        ("Pod", None) => program != ETCD,
        ("DaemonSet", _) => program == PROXY,
        _ => false,
    };
    let mut found = Vec::new();
    for (pointer, _, container) in children(&format!("{pointer}/containers"), &pod["containers"]) {
        let [command, arguments] = ["command", "args"].map(|field| (format!("{pointer}/{field}"), &container[field]));
        let words = children(&command.0, command.1).chain(children(&arguments.0, arguments.1));
        let image = container["image"].as_str().filter(|_| container["command"].is_null());
        let by_image = image.and_then(|image| settings::program(image.rsplit('/').next()?.split([':', '@']).next()?));
        found.extend(settings::of_command(by_image, words.filter_map(|(at, _, word)| Some((at, word.as_str()?)))));
    }
    found.retain(|(feature, _)| match feature {
        Feature::Flag { program, .. } | Feature::Gate { program, .. } => follows_the_cluster(program),
        _ => follows_the_cluster(""),
    });
    found
}

/// From 0.14, MetalLB's speaker announces nothing from a node with that label, though no selector says so.
fn as_speaker(object: &Object, pod: &Value) -> Option<Dependency> {
    let is_speaker = |image: &str| {
        let version = Version::of_image(image);
        image.contains("metallb")
            && image.contains("speaker")
            && version.is_none_or(|it| (it.major, it.minor) >= (0, 14))
    };
    let speaker = items(&pod["containers"]).iter().find(|it| it["image"].as_str().is_some_and(is_speaker))?;
    let ignores = |word: &Value| word == "--ignore-exclude-lb" || word == "--ignore-exclude-lb=true";
    (object.id.kind == "DaemonSet" && !items(&speaker["args"]).iter().any(ignores)).then_some(())?;
    let raw = format!("!{EXCLUDED_FROM_BALANCERS}").into();
    let implied = Term { pointer: "/spec/template/spec/containers".into(), syntax: Syntax::Kubernetes, raw };
    let written = object.dependencies.first().into_iter().flat_map(|placement| placement.terms.clone());
    Some(Dependency {
        field: "announcements".into(),
        effect: Effect::Announce,
        terms: std::iter::once(implied).chain(written).collect(),
        implied_fix: Some(format!(
            "Keep some of its nodes without the label {EXCLUDED_FROM_BALANCERS}, or start the speaker with --ignore-exclude-lb."
        )),
        ..Dependency::default()
    })
}

/// A Corefile has servers, which have plugins, which have options.
fn dns_plugins(pointer: &str, corefile: &str) -> Features {
    let (mut blocks, mut found) = (Vec::new(), Vec::new());
    for line in corefile.lines().filter_map(|line| line.split('#').next()) {
        let Some(word) = line.split_whitespace().next() else { continue };
        let name = match blocks[..] {
            [_] => word.to_owned(),
            [_, plugin] => format!("{plugin} {word}"),
            _ => String::new(),
        };
        if data().dns_plugin.iter().any(|plugin| plugin.name == name) {
            found.push((Feature::DnsPlugin(name), format!("{pointer}/{word}")));
        }
        blocks.extend(std::iter::repeat_n(word, line.matches('{').count()));
        blocks.truncate(blocks.len().saturating_sub(line.matches('}').count()));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_counts_only_inside_its_plugin() {
        let corefile =
            ".:53 {\n  kubernetes a {\n    upstream\n  }\n  # proxy . a\n  other {\n    proxy\n  }\n  proxy . {$A}\n}";
        let found: Vec<_> = dns_plugins("", corefile).into_iter().map(|(feature, _)| feature).collect();
        assert_eq!(found, ["kubernetes upstream", "proxy"].map(|name| Feature::DnsPlugin(name.into())));
    }
}
