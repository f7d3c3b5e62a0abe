//! What happens on any healthy cluster, and must raise no alarm.

use anyhow::Result;
use serde_json::json;

use super::incident::Incident;
use super::nodes;
use crate::journal::note;
use crate::pki;
use crate::standin::nodes::Health;

/// One round. It leaves a crashing pod, an unschedulable pod and a failed Job behind.
pub async fn be_untidy(it: &Incident<'_>) -> Result<()> {
    let (kubelets, model, round) = (&it.plane.kubelets, it.cluster.network.shop_node(), fastrand::u16(..));
    note("untidy: application pods that fail");
    it.deploy("shop/broken", 1, "", "command: [sh, -c, 'echo no database; exit 1']").await?;
    it.deploy("shop/huge", 1, "", "resources: {requests: {cpu: '64'}}").await?;
    it.create(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: import-{round}, namespace: shop}}, spec: {{backoffLimit: 0,
  template: {{spec: {{restartPolicy: Never, containers: [{{name: import, image: import, command: [sh, -c, 'exit 2']}}]}}}}}}}}"
    ))
    .await?;

    note("untidy: rolling restarts");
    for workload in ["daemonset/cni", "deployment/coredns", "deployment/metrics-server"] {
        it.kubectl(&format!("-n kube-system rollout restart {workload}")).await?;
        it.kubectl(&format!("-n kube-system rollout status {workload}")).await?;
    }

    note("untidy: nodes join, and a spot node is lost");
    let [joined, spot] = ["extra", "spot"].map(|pool| format!("{pool}-{round}"));
    kubelets.join(&joined, model).await?;
    let lost = kubelets.join(&spot, model).await?;
    it.until_nodes(11, "True").await?;
    // Or the only pod of a webhook might go there, which would be a real outage.
    it.kubectl(&format!("taint node {spot} spot:NoSchedule")).await?;
    lost.health.set(Health::Silent);
    nodes::request_certificate(it, "worker-2").await?;

    note("untidy: a cordon and a drain");
    it.kubectl("cordon worker-3").await?;
    it.kubectl(&format!("drain worker-{} --ignore-daemonsets", [2, 4, 5, 6][fastrand::usize(..4)])).await?;

    note("untidy: a namespace is deleted");
    let namespace = format!("trial-{round}");
    it.create_namespace(&namespace).await?;
    it.plane.wait_until_available(&it.deploy(&format!("{namespace}/server"), 2, "", "").await?).await?;
    it.api.delete(&format!("/api/v1/namespaces/{namespace}"), &json!({})).await?;

    note("untidy: each scheduler is killed in turn, so that the other takes over");
    for scheduler in &it.plane.schedulers {
        let path = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler";
        scheduler.daemon.kill().await?;
        let before = it.api.get(path).await?;
        it.until(path, |lease| lease["spec"]["renewTime"] != before["spec"]["renewTime"]).await?;
        scheduler.daemon.ensure_running()?;
    }

    note("untidy: nodes leave");
    it.until_nodes(1, "Unknown").await?;
    kubelets.remove(&spot).await?;
    it.kubectl(&format!("drain {joined} --ignore-daemonsets")).await?;
    kubelets.remove(&joined).await?;
    it.kubectl("uncordon worker-2 worker-3 worker-4 worker-5 worker-6").await?;

    note("untidy: the API server restarts, with a certificate for one day");
    pki::renew_api_server(&it.cluster.dir, &it.cluster.network, 0..1)?;
    it.restart_api_server().await?;
    it.kubernetes.server.wait_until_ready().await
}
