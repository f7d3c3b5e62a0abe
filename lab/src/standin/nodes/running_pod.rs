//! A pod that has been started, and its status.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::machine::{Health, Machine};
use super::restarting::Restarting;
use crate::objects::seconds;

pub struct RunningPod {
    pub address: Ipv4Addr,
    pub id: String,
    pub process: Rc<Restarting>,
    pub machine: Rc<Machine>,
    pub began: Timestamp,
    /// Whether it is Ready, and since when.
    pub readiness: Cell<(bool, Timestamp)>,
    pub reported: RefCell<Value>,
}

impl RunningPod {
    pub fn answers(&self) -> bool {
        self.process.is_ready() && self.machine.health.get() != Health::Silent
    }

    pub fn status(&self, pod: &Value) -> Value {
        let is_ready = self.process.is_ready();
        self.readiness.update(|before| if before.0 == is_ready { before } else { (is_ready, Timestamp::now()) });
        let condition = |kind, (holds, since)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": seconds(since)});
        json!({
            "phase": self.process.phase(), "startTime": seconds(self.began),
            "podIP": self.address, "podIPs": [{"ip": self.address}],
            "conditions": [condition("Ready", self.readiness.get()), condition("PodScheduled", (true, self.began))],
            "containerStatuses": [self.process.status(&pod["spec"]["containers"][0])],
        })
    }
}
