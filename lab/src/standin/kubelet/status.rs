//! The status of an etcd pod.

use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::{Value, json};

use crate::api::{Api, name_of, uid_of};
use crate::container::Container;
use crate::data::cluster::NAMESPACE;
use crate::data::member::Instance;
use crate::objects::{now, seconds};

const OWN_CONDITIONS: [&str; 4] = ["Initialized", "Ready", "ContainersReady", "PodResizePending"];

pub struct Status {
    pub running: bool,
    /// The applied ones, which may lag behind the spec.
    pub resources: Value,
    /// The reason and the message.
    pub resize_pending: Option<(&'static str, String)>,
    last_state: Value,
    host: Ipv4Addr,
    address: Ipv4Addr,
    started: String,
    resizable: bool,
    /// The status that the API server has.
    reported: Value,
}

impl Status {
    pub fn new(pod: &Value, host: Ipv4Addr, address: Ipv4Addr, resizable: bool) -> Self {
        let resources = pod["spec"]["containers"][0]["resources"].clone();
        let (last_state, started, reported) = (json!({}), now(), Value::Null);
        Self {
            running: false,
            resources,
            resize_pending: None,
            last_state,
            host,
            address,
            started,
            resizable,
            reported,
        }
    }

    pub fn exited(&mut self, instance: &Instance) {
        let (run, code) = (instance.daemon.container.current(), instance.daemon.exit_code());
        self.running = false;
        self.last_state = json!({"terminated": {
            "containerID": run.id, "exitCode": code, "reason": if code == Some(0) { "Completed" } else { "Error" },
            "startedAt": seconds(run.started), "finishedAt": now(),
        }});
    }

    pub fn mark_oom_killed(&mut self) {
        self.last_state["terminated"]["reason"] = "OOMKilled".into();
        self.last_state["terminated"]["exitCode"] = 137.into();
    }

    /// Sends the status, unless the API server has it already.
    pub async fn report(
        &mut self,
        api: &Api,
        path: &str,
        pod: &Value,
        container: &Container,
        ready: bool,
    ) -> Result<()> {
        let mut status = json!({
            "phase": "Running", "qosClass": pod["status"]["qosClass"], "startTime": self.started,
            "hostIP": self.host, "podIP": self.address, "podIPs": [{"ip": self.address}],
            "conditions": self.conditions(pod, ready), "containerStatuses": [self.container(pod, container, ready)],
        });
        if self.resizable {
            status["observedGeneration"] = pod["metadata"]["generation"].clone();
        }
        if status != self.reported {
            // The name may belong to the pod's successor by now.
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": uid_of(pod)},
                {"op": "add", "path": "/status", "value": status},
            ]);
            api.edit(&format!("{path}/status"), &patch).await?;
            self.reported = status;
        }
        Ok(())
    }

    fn conditions(&self, pod: &Value, ready: bool) -> Vec<Value> {
        let condition = |kind: &str, holds: bool, cause: Option<(&str, &str)>| {
            let status = if holds { "True" } else { "False" };
            let mut before = self.reported["conditions"].as_array().into_iter().flatten();
            let same = before.find(|it| it["type"] == kind && it["status"] == status);
            let since = same.map_or_else(|| now().into(), |it| it["lastTransitionTime"].clone());
            let mut condition = json!({"type": kind, "status": status, "lastTransitionTime": since});
            if let Some((reason, message)) = cause {
                (condition["reason"], condition["message"]) = (reason.into(), message.into());
            }
            if self.resizable {
                condition["observedGeneration"] = pod["metadata"]["generation"].clone();
            }
            condition
        };
        let unready = (!ready).then_some(("ContainersNotReady", "containers with unready status: [etcd]"));
        let mut conditions = vec![
            condition("Initialized", true, None),
            condition("Ready", ready, unready),
            condition("ContainersReady", ready, unready),
        ];
        let pending = self.resize_pending.as_ref();
        conditions
            .extend(pending.map(|(reason, message)| condition("PodResizePending", true, Some((reason, message)))));
        let present = pod["status"]["conditions"].as_array().into_iter().flatten();
        conditions.extend(present.filter(|it| !OWN_CONDITIONS.iter().any(|own| it["type"] == *own)).cloned());
        conditions
    }

    fn container(&self, pod: &Value, container: &Container, ready: bool) -> Value {
        let (spec, run) = (&pod["spec"]["containers"][0], container.current());
        let state = if self.running {
            json!({"running": {"startedAt": seconds(run.started)}})
        } else {
            let message = format!("back-off restarting failed container=etcd pod={}_{NAMESPACE}", name_of(pod));
            json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
        };
        let mut status = json!({
            "name": spec["name"], "image": spec["image"], "imageID": "", "containerID": run.id,
            "restartCount": container.restarts.get(), "ready": ready, "started": self.running,
            "state": state, "lastState": self.last_state,
        });
        if self.resizable {
            status["resources"] = self.resources.clone();
            status["allocatedResources"] = self.resources["requests"].clone();
        }
        status
    }
}
