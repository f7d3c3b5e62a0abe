//! Undoes the outages.

use anyhow::Result;
use serde_json::json;

use super::etcd;
use super::incident::Incident;
use super::kind::Outage;
use crate::cluster::Cluster;
use crate::control_plane::write_encryption_key;
use crate::{objects, pki};

impl Incident<'_> {
    /// Ends the faults that are not in objects, so that the API server can work again.
    pub async fn heal_processes(&self) -> Result<()> {
        let Cluster { dir, network, .. } = self.cluster;
        self.damage.clients.take().abort_all();
        self.kubernetes.balancer.set_down(false);
        self.plane.tunnel.set_agents(true);
        self.plane.api_servers.iter().for_each(|(_, link)| link.is_cut.send_modify(|is_cut| *is_cut = false));
        self.plane.kubelets.machines.borrow().iter().for_each(|machine| machine.repair());
        etcd::heal(self).await?;
        let needs_restart = [Outage::RbacDeleted, Outage::RbacTrimmed, Outage::EtcdRestored, Outage::EtcdFull];
        if self.damage.has_replaced_keys.get()
            || self.damage.outages.borrow().iter().any(|it| needs_restart.contains(it))
        {
            pki::renew_api_server(dir, network, pki::YEAR)?;
            pki::renew_front_proxy(dir, pki::YEAR)?;
            write_encryption_key(dir, "first")?;
            self.restart_api_server().await?;
            self.damage.has_replaced_keys.set(false);
        }
        Ok(())
    }

    pub async fn heal_objects(&self) -> Result<()> {
        let (network, outages) = (&self.cluster.network, self.damage.outages.take());
        for path in self.damage.created.take().iter().rev() {
            // It may be gone already.
            let _ = self.api.delete(path, &json!({})).await;
        }
        let machines = self.plane.kubelets.machines.borrow().clone();
        for node in machines.iter().map(|machine| &machine.node) {
            if network.nodes.iter().any(|own| own.name == node.name) {
                self.api.apply(&objects::cluster::node(node, false)).await?;
                self.api.merge(&format!("/api/v1/nodes/{}", node.name), &json!({"spec": {"taints": null}})).await?;
            } else {
                self.plane.kubelets.remove(&node.name).await?;
            }
        }
        if outages.iter().any(|it| [Outage::BadFlag, Outage::OutOfMemory, Outage::EtcdRestored].contains(it)) {
            for component in self.plane.components() {
                component.daemon.launch.borrow_mut().arguments.retain(|flag| flag != super::controllers::REMOVED_FLAG);
                self.plane.run(component, network).await?;
            }
        }
        let restored = self.plane.restore_objects(network);
        if outages.contains(&Outage::DnsLoop) {
            // A pod reads its Corefile only when it starts.
            let restart = async {
                self.until("/api/v1/namespaces/kube-system/configmaps/coredns", |it| {
                    !it["data"].to_string().contains("forward")
                })
                .await?;
                self.kubectl("-n kube-system delete pods -l k8s-app=kube-dns --wait=false").await
            };
            return tokio::try_join!(restored, restart).map(drop);
        }
        restored.await
    }
}
