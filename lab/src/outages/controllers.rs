//! Outages of the scheduler and the controller manager.

use anyhow::Result;
use futures::future::try_join_all;

use super::incident::Incident;
use crate::api::text;

/// It was removed in Kubernetes 1.24.
pub const REMOVED_FLAG: &str = "--port=0";

pub async fn scheduler_frozen(it: &Incident<'_>) -> Result<()> {
    try_join_all(it.plane.schedulers.iter().map(|scheduler| scheduler.daemon.freeze())).await?;
    it.until_lease_is_old("kube-scheduler", 15).await
}

pub async fn scheduler_lease_held(it: &Incident<'_>) -> Result<()> {
    it.create(&format!(
        "{{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {{name: kube-scheduler, namespace: kube-system}},
  spec: {{holderIdentity: old-cp_1, leaseDurationSeconds: 86400, renewTime: '{:.6}'}}}}",
        jiff::Timestamp::now()
    ))
    .await?;
    // Some distributions renew it only every 26 s.
    it.until_lease_is_old("kube-scheduler", 45).await
}

pub async fn controller_manager_frozen(it: &Incident<'_>) -> Result<()> {
    it.plane.controller_manager.daemon.freeze().await?;
    it.until_lease_is_old("kube-controller-manager", 15).await
}

pub async fn bad_flag(it: &Incident<'_>) -> Result<()> {
    for scheduler in &it.plane.schedulers {
        scheduler.daemon.launch.borrow_mut().arguments.push(REMOVED_FLAG.into());
        it.plane.run(scheduler, &it.cluster.network).await?;
    }
    it.until_crashing("component=kube-scheduler").await
}

pub async fn out_of_memory(it: &Incident<'_>) -> Result<()> {
    it.plane.controller_manager.process.borrow().iter().for_each(|process| process.memory_limit.set(Some(20e6)));
    it.until_crashing("component=kube-controller-manager").await
}

pub async fn rbac_deleted(it: &Incident<'_>) -> Result<()> {
    // The scheduler keeps its Lease, which a Role in kube-system grants too.
    it.kubectl("delete clusterrolebinding system:kube-scheduler").await.map(drop)
}

pub async fn rbac_trimmed(it: &Incident<'_>) -> Result<()> {
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:kube-scheduler";
    let role = it.api.get(path).await?;
    let rules =
        role["rules"].as_array().into_iter().flatten().filter(|rule| !rule.to_string().contains("pods/binding"));
    it.api.merge(path, &serde_json::json!({"rules": Vec::from_iter(rules)})).await.map(drop)
}

pub async fn kubelets_too_new(it: &Incident<'_>) -> Result<()> {
    const RELEASE: &str = "v1.35.1";
    for name in ["worker-2", "worker-4"] {
        it.plane.kubelets.machine(name)?.kubelet_version.set(RELEASE);
    }
    it.until_items("/api/v1/nodes", 2, |node| text(node, "/status/nodeInfo/kubeletVersion") == RELEASE).await
}
