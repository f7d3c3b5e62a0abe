//! What a kubelet reports about its node.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use super::kubelets::Kubelets;
use super::machine::{Health, Machine};
use crate::api::{condition, text, uid_of};
use crate::objects::{cluster, seconds};

/// Half of a real kubelet's.
const RENEW_EVERY: Duration = Duration::from_secs(5);

impl Machine {
    pub(super) async fn report(&self, kubelets: &Kubelets) -> Result<()> {
        let (name, now) = (&self.node.name, Timestamp::now() + self.clock_offset.get());
        kubelets.server.set_reachable(name, self.health.get() != Health::Silent);
        if self.health.get() == Health::Silent {
            return Ok(());
        }
        let stored = kubelets.nodes.get(name);
        if self.renewed.get().is_none_or(|at| at.elapsed() > RENEW_EVERY) {
            self.renewed.set(Some(Instant::now()));
            let owners =
                stored.iter().map(|it| json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid_of(it)}));
            let lease = json!({
                "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": {"name": name, "namespace": "kube-node-lease", "ownerReferences": Vec::from_iter(owners)},
                "spec": {"holderIdentity": name, "leaseDurationSeconds": 20, "renewTime": format!("{now:.6}")},
            });
            kubelets.api.apply(&lease).await?;
        }
        let Some(stored) = stored else { return Ok(()) };
        let (holds, reason, message) = match self.health.get() {
            Health::RuntimeStalled => (
                "False",
                "KubeletNotReady",
                "PLEG is not healthy: pleg was last seen active 3m2s ago; threshold is 3m0s",
            ),
            _ if self.lacks_network.get() || text(&stored, "/spec/podCIDR").is_empty() => (
                "False",
                "KubeletNotReady",
                "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady \
                 message:Network plugin returns error: cni plugin not initialized",
            ),
            _ => ("True", "KubeletReady", "kubelet is posting ready status"),
        };
        let mut status = cluster::node_status(&self.node, kubelets.port, self.kubelet_version.get());
        status["nodeInfo"]["kernelVersion"] = self.kernel.get().into();
        status["nodeInfo"]["containerRuntimeVersion"] = "containerd://1.7.24".into();
        status["conditions"] = json!([{
            "type": "Ready", "status": holds, "reason": reason, "message": message,
            "lastHeartbeatTime": seconds(now), "lastTransitionTime": seconds(now),
        }]);
        let is_same = |field| stored["status"]["nodeInfo"][field] == status["nodeInfo"][field];
        let is_reported = condition(&stored, "Ready").is_some_and(|ready| ready["message"] == message);
        if !(is_reported && is_same("kubeletVersion") && is_same("kernelVersion")) {
            kubelets.api.replace_status(&format!("/api/v1/nodes/{name}"), &status).await?;
        }
        Ok(())
    }
}
