//! A pod of one container, and the status that a kubelet would report for it.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::api::{self, Api};
use crate::container::Container;
use crate::network::Node;
use crate::objects::{MIRROR, seconds};

pub struct Pod {
    pub node: Node,
    /// The node's, unless the pod has its own.
    pub address: Ipv4Addr,
    pub container: Rc<Container>,
    manifest: RefCell<Value>,
    /// The API server's, once the pod is published.
    uid: RefCell<String>,
    created: Timestamp,
    /// A static pod without a manifest.
    withdrawn: Cell<bool>,
    /// The status that the API server has. Locked during a report, so that an older one cannot arrive last.
    reported: Mutex<Value>,
}

impl Pod {
    pub fn new(manifest: Value, node: &Node, container: Rc<Container>) -> Self {
        let (manifest, created) = (RefCell::new(manifest), container.current().started);
        let uid = RefCell::new(format!("{:032x}", fastrand::u128(..)));
        Self {
            node: node.clone(),
            address: node.address,
            container,
            manifest,
            uid,
            created,
            withdrawn: Cell::new(false),
            reported: Mutex::default(),
        }
    }

    fn field(&self, pointer: &str) -> String {
        api::text(&self.manifest.borrow(), pointer).to_owned()
    }

    pub fn name(&self) -> String {
        self.field("/metadata/name")
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.field("/metadata/namespace"), self.name())
    }

    pub fn container_name(&self) -> String {
        self.field("/spec/containers/0/name")
    }

    /// Where a kubelet keeps the container's logs, under `/var/log/pods`.
    pub fn log_folder(&self) -> String {
        format!("{}_{}/{}", self.id().replace('/', "_"), self.uid.borrow(), self.container_name())
    }

    pub fn manifest(&self) -> Value {
        self.manifest.borrow().clone()
    }

    pub fn set_image(&self, image: String) {
        self.manifest.borrow_mut()["spec"]["containers"][0]["image"] = image.into();
    }

    pub async fn publish(&self, api: &Api) -> Result<()> {
        let manifest = self.manifest();
        api.apply(&manifest).await?;
        let stored = api.get(&api::path_of(&manifest)).await?;
        self.uid.replace(api::text(&stored, "/metadata/uid").to_owned());
        self.report(api).await
    }

    pub fn is_static(&self) -> bool {
        self.field("/metadata/annotations/kubernetes.io~1config.source") == "file"
    }

    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.get()
    }

    /// Takes over what a mirror pod shows of a static pod's manifest, which is `Null` when there is none.
    pub fn follow(&self, file: &Value) {
        self.withdrawn.set(file.is_null());
        let Some(container) = file.pointer("/spec/containers/0") else { return };
        let mut manifest = self.manifest.borrow_mut();
        for key in ["image", "command", "resources"] {
            manifest["spec"]["containers"][0][key] = container[key].clone();
        }
        let mut annotations = file["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert("kubernetes.io/config.source".into(), "file".into());
        annotations.insert(MIRROR.into(), "lab".into());
        manifest["metadata"]["annotations"] = annotations.into();
    }

    /// Makes the API server's copy match. It writes only if it must, because the webhook may be cut off.
    pub async fn mirror(&self, api: &Api) -> Result<()> {
        let manifest = self.manifest();
        let path = api::path_of(&manifest);
        if let Ok(stored) = api.get(&path).await {
            let same = |pointer| stored.pointer(pointer) == manifest.pointer(pointer);
            let immutable = ["/spec/containers/0/command", "/spec/containers/0/resources"];
            if self.is_withdrawn() || !immutable.into_iter().all(same) {
                api.delete(&path, &json!({"gracePeriodSeconds": 0})).await?;
                self.forget_report().await;
            } else if same("/spec/containers/0/image") && same("/metadata/annotations") {
                return Ok(());
            }
        }
        if self.is_withdrawn() { Ok(()) } else { self.publish(api).await }
    }

    /// For when the API server may have lost the status.
    pub async fn forget_report(&self) {
        self.reported.lock().await.take();
    }

    /// Sends the status, unless the API server has it already.
    pub async fn report(&self, api: &Api) -> Result<()> {
        let mut reported = self.reported.lock().await;
        let status = self.status();
        if *reported != status && !self.is_withdrawn() {
            let path = api::path_of(&self.manifest.borrow());
            api.replace_status(&path, &status).await?;
            *reported = status;
        }
        Ok(())
    }

    fn status(&self) -> Value {
        let (run, ready) = (self.container.current(), self.container.ready.get());
        let condition = |kind: &str, holds: bool, since: Timestamp| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "lastTransitionTime": seconds(since)})
        };
        let last_state = self.container.previous().map_or(json!({}), |ended| {
            json!({"terminated": {
                "containerID": ended.id, "exitCode": 137, "reason": "Error",
                "startedAt": seconds(ended.started), "finishedAt": ended.finished.get().map(seconds),
            }})
        });
        let address = self.node.address;
        json!({
            "phase": "Running", "qosClass": "Burstable", "startTime": seconds(self.created),
            "hostIP": address, "podIP": address, "podIPs": [{"ip": address}],
            "conditions": [
                condition("Initialized", true, self.created),
                condition("Ready", ready, run.started),
                condition("ContainersReady", ready, run.started),
                condition("PodScheduled", true, self.created),
            ],
            "containerStatuses": [{
                "name": self.container_name(), "image": self.field("/spec/containers/0/image"), "imageID": "",
                "containerID": run.id, "restartCount": self.container.restarts.get(), "ready": ready, "started": true,
                "state": {"running": {"startedAt": seconds(run.started)}}, "lastState": last_state,
            }],
        })
    }
}
