//! The pods. Those of the control plane show the real flags and the real output of their process.

use serde_json::{Value, json};

use super::MIRROR;
use crate::container::Container;
use crate::daemon::Daemon;
use crate::network::{Network, Node};
use crate::real::{bird::Bird, etcd::Member};
use crate::standin::kubelet::pod::Pod;

const API_SERVER_ENDPOINT: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";

pub fn calico_node(bird: &Bird) -> Pod {
    let letters = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix: String = (0..5).map(|_| char::from(letters[fastrand::usize(..letters.len())])).collect();
    let metadata = json!({
        "name": format!("calico-node-{suffix}"), "generateName": "calico-node-", "namespace": "kube-system",
        "labels": {"k8s-app": "calico-node"},
    });
    let container = json!({
        "name": "calico-node", "image": "calico/node:v3.25.0", "securityContext": {"privileged": true},
        "env": [
            {"name": "DATASTORE_TYPE", "value": "kubernetes"},
            {
                "name": "CALICO_NETWORKING_BACKEND",
                "valueFrom": {"configMapKeyRef": {"name": "calico-config", "key": "calico_backend"}},
            },
        ],
        "readinessProbe": {"exec": {"command": ["/bin/calico-node", "-felix-ready", "-bird-ready"]}},
    });
    Pod::new(manifest(metadata, container, &bird.node), &bird.node, bird.daemon.container.clone())
}

pub fn etcd(member: &Member, version: &str) -> Pod {
    let annotations = json!({"kubeadm.kubernetes.io/etcd.advertise-client-urls": member.client_url()});
    static_pod("etcd", format!("etcd:{version}"), annotations, &member.daemon, &member.node)
}

/// Its image is set once the server has reported its release.
pub fn api_server(daemon: &Daemon, network: &Network) -> Pod {
    let annotations = json!({API_SERVER_ENDPOINT: network.api()});
    static_pod("kube-apiserver", String::new(), annotations, daemon, network.api_node())
}

/// The mirror pod of a component that `--controllers` adds.
pub fn component(name: &str, daemon: &Daemon, node: &Node, network: &Network) -> Value {
    let mut annotations = json!({});
    if name == "kube-apiserver" {
        annotations[API_SERVER_ENDPOINT] = node.at(network.ports.api).to_string().into();
    }
    static_pod(name, format!("{name}:v1.34.3"), annotations, daemon, node).manifest()
}

pub fn api_server_image(release: &str) -> String {
    format!("kube-apiserver:{release}")
}

pub fn web(node: &Node) -> Pod {
    let metadata = json!({"name": "web-1", "namespace": "shop", "labels": {"app": "web"}});
    let container = Container::new();
    container.log("level=info msg=\"shop is open\"");
    let web = json!({"name": "web", "image": "shop/web:1.0", "ports": [{"name": "http", "containerPort": 8080}]});
    let mut pod = manifest(metadata, web, node);
    // Nothing would finish its eviction.
    pod["spec"]["terminationGracePeriodSeconds"] = 0.into();
    Pod::new(pod, node, container)
}

fn static_pod(component: &str, image: String, mut annotations: Value, daemon: &Daemon, node: &Node) -> Pod {
    annotations["kubernetes.io/config.source"] = "file".into();
    annotations[MIRROR] = "lab".into();
    let metadata = json!({
        "name": format!("{component}-{}", node.name), "namespace": "kube-system",
        "labels": {"component": component, "tier": "control-plane"}, "annotations": annotations,
    });
    let mut command = vec![component.to_owned()];
    command.extend_from_slice(&daemon.launch.borrow().arguments);
    // The process sees the machine's files, and the manifest says so.
    let mounts = json!([{"name": "machine", "mountPath": "/"}]);
    let container = json!({"name": component, "image": image, "command": command, "volumeMounts": mounts});
    let mut pod = manifest(metadata, container, node);
    pod["spec"]["volumes"] = json!([{"name": "machine", "hostPath": {"path": "/"}}]);
    Pod::new(pod, node, daemon.container.clone())
}

fn manifest(metadata: Value, mut container: Value, node: &Node) -> Value {
    container["resources"] = json!({"requests": {"cpu": "100m", "memory": "100Mi"}});
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": metadata,
        "spec": {"nodeName": node.name, "hostNetwork": true, "containers": [container]},
    })
}
