//! `/etc/kubernetes/manifests`: the static pods as kubeadm writes them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::{files, yaml};
use crate::dir;
use crate::lab::Lab;
use crate::objects::pods;
use crate::standin::kubelet::pod::Pod;

#[derive(Default)]
pub struct Manifests {
    /// By path. A file's time should tell when its pod last changed, and its mode forbids reading it back.
    written: RefCell<BTreeMap<String, String>>,
}

impl Manifests {
    pub fn write(&self, lab: &Lab) -> Result<()> {
        // Made afresh, because a split changes a member's flags.
        let etcd: Vec<_> = lab.etcd.members.iter().map(|member| pods::etcd(member, &lab.etcd.version)).collect();
        let mut written = self.written.borrow_mut();
        for pod in etcd.iter().chain(lab.kubernetes.iter().map(|kubernetes| kubernetes.api_server_pod())) {
            let root = files::root(&lab.dir, &pod.node.name);
            let path = format!("{root}/etc/kubernetes/manifests/{}.yaml", pod.container_name());
            let content = yaml::document(&before_mirroring(pod));
            if written.get(&path) != Some(&content) {
                dir::write_with_mode(&path, &content, files::ROOT_ONLY)?;
                written.insert(path, content);
            }
        }
        Ok(())
    }
}

/// The pod without what a kubelet adds when it shows it to the API server.
fn before_mirroring(pod: &Pod) -> Value {
    let mut manifest = pod.manifest();
    manifest["metadata"]["name"] = pod.container_name().into();
    manifest["status"] = json!({});
    for (parent, key) in [("/metadata/annotations", "kubernetes.io/config.source"), ("/spec", "nodeName")] {
        if let Some(parent) = manifest.pointer_mut(parent).and_then(Value::as_object_mut) {
            parent.remove(key);
        }
    }
    manifest
}
