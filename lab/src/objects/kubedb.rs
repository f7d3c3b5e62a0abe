//! KubeDB's two CRDs, and the objects of one database.

use serde_json::{Value, json};

use super::etcd_pods::{metadata, resources, storage};
use crate::api::plural;
use crate::data::cluster::EtcdCluster;

pub const DATABASES: &str = "/apis/kubedb.com/v1alpha2/namespaces/data/etcds";
pub const REQUESTS: &str = "/apis/ops.kubedb.com/v1alpha1/namespaces/data/etcdopsrequests";
pub const DEFAULT_TYPES: [&str; 9] = [
    "VerticalScaling",
    "HorizontalScaling",
    "Restart",
    "MoveLeader",
    "Defragment",
    "Compact",
    "Restore",
    "RecoverFromQuorumLoss",
    "UpdateVersion",
];

pub fn definitions(types: &[String]) -> [Value; 2] {
    let mut request = open(json!({
        "type": {"type": "string", "enum": types},
        "verticalScaling": open(json!({"mode": {"type": "string", "enum": ["Restart", "InPlace"]}})),
    }));
    request["required"] = json!(["databaseRef", "type"]);
    [
        definition("kubedb.com", "v1alpha2", "Etcd", &["etcd"], open(json!({}))),
        definition("ops.kubedb.com", "v1alpha1", "EtcdOpsRequest", &["etcdops"], request),
    ]
}

pub fn open(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

pub fn definition(group: &str, version: &str, kind: &str, short_names: &[&str], spec: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", plural(kind))},
        "spec": {
            "group": group, "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural(kind), "shortNames": short_names},
            "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": open(json!({"spec": spec, "status": open(json!({}))}))},
                "additionalPrinterColumns": [{"name": "Status", "type": "string", "jsonPath": ".status.phase"}],
            }],
        },
    })
}

pub fn database(cluster: &EtcdCluster, release: &str) -> Value {
    let name = &cluster.name;
    let mut spec = json!({
        "version": release, "replicas": cluster.size.get(), "storageType": "Durable", "storage": storage(),
        "authSecret": {"name": format!("{name}-auth")}, "deletionPolicy": "Delete",
        "podTemplate": {"spec": {"containers": [{"name": "etcd", "resources": resources()}]}},
    });
    if cluster.shape.tls {
        let issuer = json!({"apiGroup": "cert-manager.io", "kind": "Issuer", "name": format!("{name}-ca")});
        spec["tls"] = json!({"issuerRef": issuer});
    }
    json!({"apiVersion": "kubedb.com/v1alpha2", "kind": "Etcd", "metadata": metadata(cluster, ""), "spec": spec})
}

pub fn owner_references(database: &Value) -> Value {
    json!([{
        "apiVersion": database["apiVersion"], "kind": database["kind"], "controller": true, "blockOwnerDeletion": true,
        "name": database["metadata"]["name"], "uid": database["metadata"]["uid"],
    }])
}

pub fn auth_secret(cluster: &EtcdCluster, password: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata(cluster, "-auth"),
        "type": "kubernetes.io/basic-auth", "stringData": {"username": "root", "password": password},
    })
}
