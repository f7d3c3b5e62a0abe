//! Nodes and Pods, cut down to what we keep. Unknown fields are skipped, so any server version will do.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;

use super::calico::as_number;
use crate::model::text::clean;
use crate::model::{Labels, Node, NodeInCloud, Packages, Pod, Taint};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    labels: Labels,
    annotations: BTreeMap<String, String>,
    #[serde(rename = "deletionTimestamp")]
    deleted: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    containers: Vec<Container>,
    taints: Vec<NodeTaint>,
    unschedulable: serde_json::Value,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    #[serde(rename = "podCIDR")]
    pod_cidr: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAddress {
    #[serde(rename = "type")]
    kind: String,
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeTaint {
    key: String,
    /// Files may leave a number or a boolean unquoted.
    value: Option<serde_json::Value>,
    effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
    os_image: String,
    container_runtime_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    command: Vec<String>,
    args: Vec<String>,
    env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    node_info: NodeInfo,
    addresses: Option<Vec<NodeAddress>>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    /// Unquoted in a file, `True` is a boolean.
    status: serde_json::Value,
    #[serde(rename = "lastTransitionTime")]
    since: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: u32,
}

fn clean_labels(labels: &Labels) -> Labels {
    labels.iter().map(|(key, value)| (clean(key), clean(value))).collect()
}

fn known(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| clean(text))
}

/// Taints that mirror a node's condition, or its being drained.
fn is_passing(key: &str) -> bool {
    key.starts_with("node.kubernetes.io/") || key.ends_with("ClusterAutoscaler") || key == UNINITIALIZED
}

fn taint(NodeTaint { key, value, effect }: &NodeTaint) -> Taint {
    let value =
        value.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).unwrap_or_default();
    Taint { key: clean(key), value: clean(&value), effect: clean(effect) }
}

fn packages(system: &str) -> Option<Packages> {
    let is_one_of = |names: &[&str]| names.iter().any(|name| system.starts_with(name));
    let with_dnf =
        is_one_of(&["Red Hat Enterprise Linux", "CentOS Stream", "Rocky", "AlmaLinux", "Oracle Linux", "Fedora Linux"]);
    is_one_of(&["Debian", "Ubuntu"]).then_some(Packages::Apt).or(with_dnf.then_some(Packages::Dnf))
}

/// Calico computes its Node from the annotations, and treats an invalid one as absent.
pub fn node(json: &str) -> serde_json::Result<Node> {
    let Object { metadata, spec, status } = serde_json::from_str(json)?;
    let calico = |key: &str| metadata.annotations.get(&format!("projectcalico.org/{key}"));
    let address = |key: &str| calico(key)?.split('/').next()?.parse::<IpAddr>().ok();
    let calico_labels = calico("labels").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let has_taint = |key: &str| spec.taints.iter().any(|taint| taint.key == key);
    let internal = status.addresses.iter().flatten().find(|it| it.kind == "InternalIP" && !it.address.contains(':'));
    let prefix = metadata.annotations.get("yandex.cpi.flant.com/target-group-name-prefix");
    let cloud = NodeInCloud {
        provider_id: spec.provider_id.as_deref().and_then(known),
        internal_ip: internal.and_then(|it| known(&it.address)),
        pod_cidr: spec.pod_cidr.as_deref().and_then(known),
        uninitialized: has_taint(UNINITIALIZED),
        leaving: metadata.deleted.is_some() || has_taint("ToBeDeletedByClusterAutoscaler"),
        // The controller cuts it there.
        group_prefix: prefix.and_then(|prefix| known(&prefix.chars().take(36).collect::<String>())),
    };
    Ok(Node {
        cloud,
        cordoned: spec.unschedulable == true,
        packages: packages(&status.node_info.os_image),
        name: clean(&metadata.name),
        labels: clean_labels(&metadata.labels),
        calico_labels: clean_labels(&calico_labels),
        ipv4: address("IPv4Address").filter(IpAddr::is_ipv4),
        ipv6: address("IPv6Address").filter(IpAddr::is_ipv6),
        as_number: calico("ASNumber").and_then(|text| as_number(text)),
        cluster_id: calico("RouteReflectorClusterID").and_then(|id| id.parse::<Ipv4Addr>().ok()).map(u32::from),
        only_vxlan_tunnel: calico("IPv4VXLANTunnelAddr").is_some() && calico("IPv4IPIPTunnelAddr").is_none(),
        ready: status
            .conditions
            .iter()
            .any(|condition| condition.kind == "Ready" && (condition.status == "True" || condition.status == true)),
        taints: spec.taints.iter().filter(|taint| !is_passing(&taint.key)).map(taint).collect(),
        kubelet: known(&status.node_info.kubelet_version),
        runtime: known(&status.node_info.container_runtime_version),
        runtime_socket: metadata
            .annotations
            .get("kubeadm.alpha.kubernetes.io/cri-socket")
            .and_then(|socket| known(socket)),
    })
}

pub fn pod(json: &str) -> serde_json::Result<Pod> {
    let Object { metadata, spec, status } = serde_json::from_str(json)?;
    let words = || spec.containers.iter().flat_map(|container| container.command.iter().chain(&container.args));
    let flag = |name: &str| words().find_map(|word| word.strip_prefix(name));
    let etcd_urls = metadata.annotations.get("kubeadm.kubernetes.io/etcd.advertise-client-urls").map(String::as_str);
    let etcd_urls = etcd_urls.or_else(|| flag("--advertise-client-urls=")).or_else(|| flag("--etcd-servers="));
    let app =
        ["component", "k8s-app", "app.kubernetes.io/name", "app"].iter().find_map(|key| metadata.labels.get(*key));
    let mut variables = spec.containers.iter().flat_map(|container| &container.env);
    Ok(Pod {
        name: clean(&metadata.name),
        namespace: clean(&metadata.namespace),
        uid: clean(&metadata.uid),
        node: spec.node_name.as_deref().map(clean),
        containers: spec.containers.iter().map(|container| clean(&container.name)).collect(),
        running: status.phase == "Running",
        unready_since: status
            .conditions
            .iter()
            .find(|c| c.kind == "Ready" && c.status == "False")
            .and_then(|c| c.since.as_ref()?.parse().ok()),
        restarts: status.container_statuses.iter().fold(0, |sum, status| sum.saturating_add(status.restart_count)),
        app: clean(app.unwrap_or(&metadata.name)),
        calico_backend: variables
            .find(|v| v.name == "CALICO_NETWORKING_BACKEND")
            .and_then(|v| v.value.as_deref().map(clean)),
        etcd_urls: etcd_urls.into_iter().flat_map(|urls| urls.split(',')).map(clean).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_calico_node_comes_from_annotations_and_bad_ones_count_as_absent() {
        let node = node(
            r#"{"metadata": {"name": "n", "labels": {"rack": "k8s"}, "annotations": {
                "projectcalico.org/IPv4Address": "10.7.0.9/24", "projectcalico.org/IPv6Address": "10.7.0.9",
                "projectcalico.org/ASNumber": "1.10", "projectcalico.org/RouteReflectorClusterID": "1",
                "projectcalico.org/labels": "{\"rack\": \"calico\", \"rr\": \"\\u001b[2J\"}"}}}"#,
        )
        .unwrap();
        assert_eq!((node.ipv4, node.ipv6), ("10.7.0.9".parse().ok(), None));
        assert_eq!((node.as_number, node.cluster_id), (Some(65_546), None));
        assert_eq!((node.calico_label("rack"), node.calico_label("rr")), (Some("k8s"), Some(r"\u{1b}[2J")));
    }
}
