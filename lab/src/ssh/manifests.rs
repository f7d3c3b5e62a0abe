//! `/etc/kubernetes/manifests`: the static pods as kubeadm writes them.

use anyhow::Result;
use serde_json::{Value, json};

use super::{files, yaml};
use crate::dir;
use crate::objects::MIRROR;
use crate::standin::kubelet::pod::Pod;

pub fn write(path: &str, manifest: &Value) -> Result<()> {
    dir::write_with_mode(path, yaml::document(manifest), files::ROOT_ONLY)
}

/// The pod without what a kubelet adds when it shows it to the API server.
pub fn before_mirroring(pod: &Pod) -> Value {
    let mut manifest = pod.manifest();
    manifest["metadata"]["name"] = pod.container_name().into();
    manifest["status"] = json!({});
    let annotations = "/metadata/annotations";
    for (parent, key) in [(annotations, "kubernetes.io/config.source"), (annotations, MIRROR), ("/spec", "nodeName")] {
        if let Some(parent) = manifest.pointer_mut(parent).and_then(Value::as_object_mut) {
            parent.remove(key);
        }
    }
    manifest
}
