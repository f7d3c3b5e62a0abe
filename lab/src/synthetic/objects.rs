//! Objects of the size that they have in production.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::api::SYNTHETIC_LABEL;
use crate::objects::{SYNTHETIC_CALICO_POD, now};

pub const NAMESPACES: usize = 50;
pub const POD_READER: &str = "log-agent";
const IMAGES: usize = 30;

pub fn node_name(index: usize) -> String {
    format!("node-{index:04}")
}

fn digest(seed: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    format!("{:032x}{:032x}", random.u128(..), random.u128(..))
}

/// `model` is the status of the real worker whose kubelet answers for it.
pub fn node(index: usize, address: Ipv4Addr, model: &Value) -> Value {
    let (name, zone) = (node_name(index), ["zone-a", "zone-b", "zone-c"][index % 3]);
    let size = format!("standard-{}", 8 << (index % 3));
    let mut status = model.clone();
    let image = |i: usize| {
        let number = (index * 7 + i * 13) % 400;
        let repository = format!("registry.example.com/platform/team-{}/service-{number}", number % NAMESPACES);
        let names = [
            format!("{repository}@sha256:{}", digest(number)),
            format!("{repository}:2023.03.{i}-{}", &digest(number)[..40]),
        ];
        json!({"names": names, "sizeBytes": 40_000_000 + number * 1_234_567})
    };
    status["images"] = (0..IMAGES).map(image).collect();
    let calm = |kind: &str| {
        json!({
            "type": kind, "status": "False", "reason": format!("KubeletHasNo{kind}"), "message": format!("kubelet has no {kind}"),
            "lastHeartbeatTime": now(), "lastTransitionTime": now(),
        })
    };
    let others = ["NetworkUnavailable", "MemoryPressure", "DiskPressure", "PIDPressure"].map(calm);
    status["conditions"] = others.into_iter().chain([model["conditions"][0].clone()]).collect();
    status["addresses"][1]["address"] = name.clone().into();
    for (field, value) in [
        ("machineID", &digest(index)[..32]),
        ("systemUUID", &digest(index)[16..52]),
        ("bootID", &digest(index)[28..]),
        ("kernelVersion", "6.1.0-18-amd64"),
        ("containerRuntimeVersion", "containerd://1.6.20"),
        ("architecture", "amd64"),
    ] {
        status["nodeInfo"][field] = value.into();
    }
    let labels = json!({
        SYNTHETIC_LABEL: "", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/instance-type": size,
        "node.kubernetes.io/instance-type": size, "topology.kubernetes.io/region": "region-1",
        "topology.kubernetes.io/zone": zone, "failure-domain.beta.kubernetes.io/region": "region-1",
        "failure-domain.beta.kubernetes.io/zone": zone, "example.com/pool": format!("pool-{}", index % 20),
        "example.com/rack": format!("rack-{}", index % 125),
    });
    let annotations = json!({
        "projectcalico.org/IPv4Address": format!("{address}/16"), "node.alpha.kubernetes.io/ttl": "60",
        "projectcalico.org/IPv4IPIPTunnelAddr": address.to_string().replacen(".251.", ".252.", 1),
        "kubeadm.alpha.kubernetes.io/cri-socket": "unix:///run/containerd/containerd.sock",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        "csi.volume.kubernetes.io/nodeid": json!({"disk.csi.example.com": &digest(index)[..20]}).to_string(),
    });
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels, "annotations": annotations}, "status": status})
}

/// The message differs each time, or the API server would drop a second one within a second.
pub fn heartbeat() -> Value {
    let message = format!("kubelet is posting ready status {}", fastrand::u32(..));
    json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": now(), "message": message}]}})
}

/// Nothing renews it.
pub fn node_lease(index: usize) -> Value {
    let (name, now) = (node_name(index), jiff::Timestamp::now());
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": &digest(index)[..36]});
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": name, "namespace": "kube-node-lease", "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": format!("{now:.6}")},
    })
}

/// A service account that may list every pod.
pub fn pod_reader() -> [Value; 3] {
    let (group, version) = ("rbac.authorization.k8s.io", "rbac.authorization.k8s.io/v1");
    let (name, account) = (json!({"name": POD_READER}), json!({"name": POD_READER, "namespace": "default"}));
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]});
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}),
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": name, "rules": [rule]}),
        json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": name,
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": POD_READER},
            "subjects": [{"kind": "ServiceAccount", "name": POD_READER, "namespace": "default"}],
        }),
    ]
}

pub fn namespace(index: usize) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team-{index}")}})
}

fn metadata(name: String, workload: usize) -> Value {
    let labels = json!({"app": format!("service-{workload}"), "app.kubernetes.io/version": "2023.03.1"});
    json!({"name": name, "namespace": format!("team-{}", workload % NAMESPACES), "labels": labels})
}

fn pod_spec(workload: usize) -> Value {
    let variables: Vec<_> =
        (0..10).map(|i| json!({"name": format!("SETTING_{i}"), "value": &digest(i)[..24]})).collect();
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    json!({
        "nodeSelector": {"example.com/pool": format!("pool-{}", workload % 20)},
        "containers": [{
            "name": "main", "image": format!("registry.example.com/platform/service-{workload}:2023.03.1"), "env": variables,
            "ports": [{"name": "http", "containerPort": 8080}], "readinessProbe": probe, "livenessProbe": probe,
            "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        }],
    })
}

pub fn deployment(index: usize) -> Value {
    let metadata = metadata(format!("service-{index}"), index);
    let template = json!({"metadata": {"labels": metadata["labels"]}, "spec": pod_spec(index)});
    let spec = json!({"replicas": 8, "selector": {"matchLabels": metadata["labels"]}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
}

fn owner(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": &digest(0)[..36], "controller": true}])
}

pub fn pod(index: usize, workload: usize, node: usize) -> Value {
    let (mut metadata, mut spec) = (metadata(format!("service-{workload}-{index}"), workload), pod_spec(workload));
    (metadata["ownerReferences"], spec["nodeName"]) =
        (owner("ReplicaSet", &format!("service-{workload}")), node_name(node).into());
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

pub fn calico_pod(node: usize) -> Value {
    let metadata = json!({
        "name": format!("{SYNTHETIC_CALICO_POD}{node}"), "namespace": "kube-system", "labels": {"k8s-app": "calico-node"},
        "ownerReferences": owner("DaemonSet", "calico-node"),
    });
    let mut container = pod_spec(0)["containers"][0].take();
    (container["name"], container["image"]) = ("calico-node".into(), "calico/node:v3.25.0".into());
    let spec = json!({"nodeName": node_name(node), "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

pub fn running() -> Value {
    let container = json!({
        "name": "calico-node", "image": "calico/node:v3.25.0", "imageID": "", "ready": true, "restartCount": 0,
        "state": {"running": {"startedAt": now()}},
    });
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now()});
    json!({"status": {"phase": "Running", "conditions": [ready], "containerStatuses": [container]}})
}
