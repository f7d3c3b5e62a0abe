//! A pod of one container, and the status that a kubelet would report for it.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::api::{self, Api};
use crate::container::Container;
use crate::network::Node;
use crate::objects::seconds;

pub struct Pod {
    pub node: Node,
    /// The node's, unless the pod has its own.
    pub address: Ipv4Addr,
    pub container: Rc<Container>,
    manifest: RefCell<Value>,
    /// The API server's, once the pod is published.
    uid: RefCell<String>,
    created: Timestamp,
    /// The status that the API server has. Locked during a report, so that an older one cannot land last.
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

    /// Sends the status, unless the API server has it already.
    pub async fn report(&self, api: &Api) -> Result<()> {
        let mut reported = self.reported.lock().await;
        let status = self.status();
        if *reported != status {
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
