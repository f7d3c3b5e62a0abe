//! Whether the cloud controller can work at all.

use std::fmt;

use super::LbState;
use crate::model::{Controller, Labels, Node};

pub enum ControllerFault<'a> {
    /// With its nodeSelector.
    NoNodeFits(&'a Labels),
    /// With what the scheduler says.
    Unschedulable(&'a str),
    NoReadyPod,
    NoLeader,
}

impl<'a> LbState<'a> {
    pub fn controller_fault(&self) -> Option<ControllerFault<'a>> {
        let Controller { node_selector, unschedulable, running, has_leader, .. } = self.exposure.controller.as_ref()?;
        let fits = |node: &Node| node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value));
        let nodes = self.fleet.nodes;
        match (unschedulable, running, has_leader) {
            _ if !nodes.is_empty() && !nodes.values().any(|node| fits(node)) => {
                Some(ControllerFault::NoNodeFits(node_selector))
            }
            (Some(why), 0, _) => Some(ControllerFault::Unschedulable(why)),
            // A current Lease outweighs a pod's status, which lags.
            (.., Some(true)) => None,
            (_, 0, _) => Some(ControllerFault::NoReadyPod),
            (.., Some(false)) => Some(ControllerFault::NoLeader),
            (.., None) => None,
        }
    }
}

impl fmt::Display for ControllerFault<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("The cloud controller ")?;
        match self {
            Self::NoNodeFits(selector) => {
                let labels: Vec<_> = selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
                write!(f, "cannot be scheduled: no node has {}", labels.join(","))
            }
            Self::Unschedulable(why) => write!(f, "cannot be scheduled: {why}"),
            Self::NoReadyPod => f.write_str("has no ready pod"),
            Self::NoLeader => f.write_str("has no leader: its Lease is not renewed"),
        }
    }
}
