//! What a network plugin does for a new pod: it asks the API server, and gives out an address of the node's range.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::kubelets::Kubelets;
use super::machine::Machine;
use crate::api::{Api, name_of, path_of, text, uid_of};
use crate::objects::now;

const ADDRESSES_PER_NODE: u32 = 13;

impl Kubelets {
    pub async fn is_plugin_refused(&self) -> bool {
        let plugin = Api { token: self.cni_token.borrow().clone(), ..self.api.clone() };
        plugin.get("/api").await.is_err_and(|error| format!("{error:#}").contains("401 Unauthorized"))
    }

    pub(super) async fn address_for(&self, pod: &Value, machine: &Machine) -> Result<Ipv4Addr> {
        if pod["spec"]["hostNetwork"] == true {
            return Ok(machine.node.address);
        }
        ensure!(
            !self.is_plugin_refused().await,
            r#"plugin type="calico" failed (add): error getting ClusterInformation: connection is unauthorized: Unauthorized"#
        );
        let node = self.nodes.get(&machine.node.name).context("the node is not registered")?;
        let block: Ipv4Addr = text(&node, "/spec/podCIDR").split('/').next().unwrap_or_default().parse()?;
        let [first, last] = [2, ADDRESSES_PER_NODE + 1].map(|offset| Ipv4Addr::from(u32::from(block) + offset));
        let is_free = |address: &Ipv4Addr| self.running.borrow().values().all(|pod| pod.address != *address);
        (first..=last).find(is_free).with_context(|| {
            format!(
                r#"plugin type="bridge" failed (add): failed to allocate for range 0: no IP addresses available in range set: {first}-{last}"#
            )
        })
    }

    pub(super) async fn report_failed_sandbox(&self, pod: &Value, cause: &str) -> Result<()> {
        let (namespace, node) = (text(pod, "/metadata/namespace"), text(pod, "/spec/nodeName"));
        let message = format!(
            "Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox \"{:032x}\": {cause}",
            fastrand::u128(..)
        );
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", name_of(pod), fastrand::u64(..)), "namespace": namespace},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name_of(pod), "uid": uid_of(pod)},
            "type": "Warning", "reason": "FailedCreatePodSandBox", "message": message,
            "source": {"component": "kubelet", "host": node}, "count": 1, "firstTimestamp": now(), "lastTimestamp": now(),
        });
        self.api.post(path_of(&event).rsplit_once('/').unwrap_or_default().0, &event).await
    }
}
