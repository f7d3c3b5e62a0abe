//! As much of KubeStash as an on-demand backup and a restore need.

use serde_json::{Value, json};

use super::etcd_pods::metadata;
use super::kubedb::{definition, open};
use crate::data::cluster::{EtcdCluster, NAMESPACE};

pub const CONFIGURATIONS: &str = "/apis/core.kubestash.com/v1alpha1/namespaces/data/backupconfigurations";
pub const SESSIONS: &str = "/apis/core.kubestash.com/v1alpha1/namespaces/data/backupsessions";
pub const REPOSITORIES: &str = "/apis/storage.kubestash.com/v1alpha1/namespaces/data/repositories";
pub const SNAPSHOTS: &str = "/apis/storage.kubestash.com/v1alpha1/namespaces/data/snapshots";
pub const REPOSITORY_LABEL: &str = "kubestash.com/repo-name";
pub const FULL_BACKUP: &str = "full-backup";
const ENCRYPTION_SECRET: &str = "encrypt-secret";

pub fn definitions() -> [Value; 4] {
    [("core", "BackupConfiguration"), ("core", "BackupSession"), ("storage", "Repository"), ("storage", "Snapshot")]
        .map(|(group, kind)| definition(&format!("{group}.kubestash.com"), "v1alpha1", kind, &[], open(json!({}))))
}

pub fn configuration_name(cluster: &EtcdCluster) -> String {
    format!("{}-archiver", cluster.name)
}

pub fn repository_name(cluster: &EtcdCluster) -> String {
    format!("{}-full", cluster.name)
}

fn target(cluster: &EtcdCluster) -> Value {
    json!({"apiGroup": "kubedb.com", "kind": "Etcd", "name": cluster.name, "namespace": NAMESPACE})
}

pub fn configuration(cluster: &EtcdCluster) -> Value {
    json!({
        "apiVersion": "core.kubestash.com/v1alpha1", "kind": "BackupConfiguration",
        "metadata": metadata(cluster, "-archiver"),
        "spec": {
            "target": target(cluster),
            "sessions": [{"name": FULL_BACKUP, "repositories": [{"name": repository_name(cluster)}]}],
        },
    })
}

pub fn repository(cluster: &EtcdCluster) -> Value {
    json!({
        "apiVersion": "storage.kubestash.com/v1alpha1", "kind": "Repository", "metadata": metadata(cluster, "-full"),
        "spec": {"appRef": target(cluster), "encryptionSecret": {"name": ENCRYPTION_SECRET, "namespace": NAMESPACE}},
    })
}

pub fn snapshot(cluster: &EtcdCluster, name: &str, session: &str) -> Value {
    let repository = repository_name(cluster);
    json!({
        "apiVersion": "storage.kubestash.com/v1alpha1", "kind": "Snapshot",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": {REPOSITORY_LABEL: repository}},
        "spec": {
            "type": "FullBackup", "appRef": target(cluster), "repository": repository,
            "session": FULL_BACKUP, "backupSession": session,
        },
    })
}
