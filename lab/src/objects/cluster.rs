//! Nodes, the shop's namespace and role, the webhook's registration, and Events.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{MASTER_LABEL, calico, now};
use crate::access::SHOP_USER;
use crate::network::Node;

pub fn node(node: &Node, with_calico: bool) -> Value {
    let mut metadata = json!({
        "name": node.name,
        "labels": {
            "kubernetes.io/hostname": node.name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": node.zone,
        },
    });
    if node.control_plane {
        metadata["labels"][MASTER_LABEL] = "".into();
        metadata["labels"]["node-role.kubernetes.io/control-plane"] = "".into();
    }
    if with_calico {
        metadata["annotations"]["projectcalico.org/IPv4Address"] = format!("{}/24", node.address).into();
        if node.control_plane {
            metadata["annotations"]["projectcalico.org/RouteReflectorClusterID"] = calico::CLUSTER_ID.into();
        }
    }
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
}

pub fn node_status(node: &Node, kubelet_port: u16, release: &str) -> Value {
    let resources = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    json!({
        "addresses": [{"type": "InternalIP", "address": node.address}, {"type": "Hostname", "address": node.name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        "capacity": resources, "allocatable": resources,
        "conditions": [{
            "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "kubelet is posting ready status",
            "lastHeartbeatTime": now(), "lastTransitionTime": now(),
        }],
        "nodeInfo": {"kubeletVersion": release, "kubeProxyVersion": release, "operatingSystem": "linux", "osImage": "Debian GNU/Linux 12"},
    })
}

pub fn shop() -> [Value; 3] {
    let rbac = "rbac.authorization.k8s.io";
    let metadata = json!({"name": SHOP_USER, "namespace": "shop"});
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": metadata,
            "rules": [{
                "apiGroups": [""], "resources": ["pods", "pods/log", "events"], "verbs": ["get", "list", "watch"],
            }],
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": SHOP_USER},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": SHOP_USER}],
        }),
    ]
}

/// `*` covers every resource but no subresource, so exec and status reports outlive the webhook.
pub fn webhook(address: SocketAddr, ca: &[u8], timeout: u8) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "policy"},
        "webhooks": [{
            "name": "validate.policy.example.com",
            "clientConfig": {"url": format!("https://{address}/validate"), "caBundle": BASE64_STANDARD.encode(ca)},
            "rules": [{
                "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"],
                "operations": ["CREATE", "UPDATE", "DELETE"],
            }],
            "failurePolicy": "Fail", "timeoutSeconds": timeout, "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    })
}

pub fn startup_events() -> [Value; 3] {
    [
        shop_event("Normal", "Pulled", "Container image \"shop/web:1.0\" already present on machine"),
        shop_event("Normal", "Created", "Created container web"),
        shop_event("Normal", "Started", "Started container web"),
    ]
}

/// Symptoms of a dead pod network. Neither names the cause.
pub fn outage_events() -> [Value; 2] {
    [
        shop_event("Warning", "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503"),
        shop_event("Warning", "Unhealthy", "Liveness probe failed: lookup db.shop.svc.cluster.local: i/o timeout"),
    ]
}

fn shop_event(kind: &str, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {"name": format!("web-1.{:016x}", fastrand::u64(..)), "namespace": "shop"},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": "shop", "name": "web-1"},
        "type": kind, "reason": reason, "message": message, "source": {"component": "kubelet", "host": "worker-1"},
        "count": 1, "firstTimestamp": now(), "lastTimestamp": now(),
    })
}
