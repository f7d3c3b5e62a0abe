//! Calico's CRDs and a route reflector topology that depends on the old master label.

use serde_json::{Value, json};

use super::MASTER_LABEL;
use crate::api::plural;
use crate::network::POD_NETWORK;

const GROUP: &str = "crd.projectcalico.org";
pub const API_PATH: &str = "/apis/crd.projectcalico.org/v1";
pub const CLUSTER_ID: &str = "127.255.0.1";

pub fn definitions() -> [Value; 4] {
    ["BGPPeer", "BGPConfiguration", "IPPool", "CalicoNodeStatus"].map(|kind| {
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{GROUP}", plural(kind))},
            "spec": {
                "group": GROUP, "scope": "Cluster", "names": {"kind": kind, "plural": plural(kind)},
                "versions": [{
                    "name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                    "subresources": if kind == "CalicoNodeStatus" { json!({"status": {}}) } else { json!({}) },
                }],
            },
        })
    })
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn peers() -> Vec<Value> {
    let reflectors = format!("has({MASTER_LABEL})");
    vec![
        resource("BGPPeer", "rr-clients", json!({"nodeSelector": "all()", "peerSelector": reflectors})),
        resource("BGPPeer", "rr-mesh", json!({"nodeSelector": reflectors, "peerSelector": reflectors})),
    ]
}

pub fn configuration(port: u16) -> Value {
    let spec = json!({"nodeToNodeMeshEnabled": false, "asNumber": 64512, "listenPort": port});
    resource("BGPConfiguration", "default", spec)
}

pub fn pool() -> Value {
    let spec = json!({
        "cidr": POD_NETWORK, "blockSize": 28, "ipipMode": "Always", "vxlanMode": "Never",
        "natOutgoing": true, "nodeSelector": "all()",
    });
    resource("IPPool", "default-ipv4-ippool", spec)
}

pub fn config_map() -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "calico-config", "namespace": "kube-system"},
        "data": {"calico_backend": "bird", "typha_service_name": "none", "veth_mtu": "0"},
    })
}
