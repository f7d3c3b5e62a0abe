//! The objects of an etcd cluster that runs as pods.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::data::cluster::{EtcdCluster, MemberConfig, NAMESPACE};
use crate::data::member::{CLIENT_PORT, PEER_PORT};
use crate::dir::LabDir;

const VOLUME: &str = "/var/lib/etcd";
const TLS_FOLDER: &str = "/var/run/etcd/tls/server";

pub fn namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
}

fn labels(cluster: &EtcdCluster) -> Value {
    let mut labels = json!({"app.kubernetes.io/name": "etcd", "app.kubernetes.io/instance": cluster.name});
    if cluster.shape.kubedb {
        labels["app.kubernetes.io/name"] = "etcds.kubedb.com".into();
        labels["app.kubernetes.io/managed-by"] = "kubedb.com".into();
    }
    labels
}

pub fn metadata(cluster: &EtcdCluster, suffix: &str) -> Value {
    json!({"name": format!("{}{suffix}", cluster.name), "namespace": NAMESPACE, "labels": labels(cluster)})
}

pub fn resources() -> Value {
    json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}})
}

pub fn stateful_set(cluster: &EtcdCluster, release: &str) -> Value {
    let (mut volumes, mut claims) = (Vec::new(), Vec::new());
    if cluster.shape.empty_dir {
        volumes.push(json!({"name": "data", "emptyDir": {}}));
    } else {
        claims.push(json!({"metadata": {"name": "data"}, "spec": storage()}));
    }
    if cluster.shape.tls {
        volumes.push(json!({"name": "tls", "secret": {"secretName": format!("{}-server-cert", cluster.name)}}));
    }
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata(cluster, ""),
        "spec": {
            "replicas": cluster.size.get(), "serviceName": format!("{}-pods", cluster.name),
            "podManagementPolicy": if cluster.shape.ordered { "OrderedReady" } else { "Parallel" },
            "updateStrategy": if cluster.shape.kubedb {
                json!({"type": "OnDelete"})
            } else {
                json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}})
            },
            "selector": {"matchLabels": labels(cluster)},
            "template": {
                "metadata": {"labels": labels(cluster)},
                "spec": {"containers": [container(cluster, release)], "volumes": volumes},
            },
            "volumeClaimTemplates": claims,
        },
    })
}

pub fn storage() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

fn container(cluster: &EtcdCluster, release: &str) -> Value {
    let tls_files = ["ca.crt", "tls.crt", "tls.key"].map(|file| format!("{TLS_FOLDER}/{file}"));
    let config = MemberConfig { name: "$(POD_NAME)", address: "$(POD_IP)", volume: VOLUME, tls_files, joins: false };
    let command = [vec!["etcd".to_owned()], cluster.flags(config)].concat();
    let field = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mut mounts = vec![json!({"name": "data", "mountPath": VOLUME})];
    mounts.extend(cluster.shape.tls.then(|| json!({"name": "tls", "mountPath": TLS_FOLDER, "readOnly": true})));
    json!({
        "name": "etcd", "image": format!("etcd:{release}"), "command": command,
        "env": [field("POD_NAME", "metadata.name"), field("POD_IP", "status.podIP")],
        "ports": [{"name": "client", "containerPort": CLIENT_PORT}, {"name": "peer", "containerPort": PEER_PORT}],
        "resources": resources(), "volumeMounts": mounts,
    })
}

pub fn service(cluster: &EtcdCluster) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata(cluster, "-pods"),
        "spec": {
            "clusterIP": "None", "publishNotReadyAddresses": true, "selector": labels(cluster),
            "ports": [{"name": "client", "port": CLIENT_PORT}, {"name": "peer", "port": PEER_PORT}],
        },
    })
}

pub fn budget(cluster: &EtcdCluster) -> Option<Value> {
    (cluster.size.get() >= 3 || cluster.shape.kubedb).then(|| {
        json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata(cluster, ""),
            "spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels(cluster)}},
        })
    })
}

pub fn certificates(cluster: &EtcdCluster, dir: &LabDir) -> Result<Vec<Value>> {
    let secret = |role: &&str| {
        let [ca, cert, key] =
            cluster.tls_files(dir, role).map(|path| fs::read(path).map(|it| BASE64_STANDARD.encode(it)));
        Ok(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata(cluster, &format!("-{role}-cert")),
            "type": "kubernetes.io/tls", "data": {"ca.crt": ca?, "tls.crt": cert?, "tls.key": key?},
        }))
    };
    ["server", "client"].iter().filter(|_| cluster.shape.tls).map(secret).collect()
}
