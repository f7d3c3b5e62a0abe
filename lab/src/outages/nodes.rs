//! Outages of many nodes, and of the pods on them.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::incident::Incident;
use crate::api::text;
use crate::standin::nodes::Health;
use crate::{dir, pki};

const FOUR_WORKERS: &str = "worker-2 worker-3 worker-5 worker-6";

pub async fn zone_lost(it: &Incident<'_>) -> Result<()> {
    for machine in it.plane.kubelets.machines.borrow().iter().filter(|machine| machine.node.zone == "zone-b") {
        machine.health.set(Health::Silent);
    }
    it.until_nodes(3, "Unknown").await
}

pub async fn tainted(it: &Incident<'_>) -> Result<()> {
    it.kubectl(&format!("taint nodes {FOUR_WORKERS} maintenance=true:NoExecute")).await?;
    it.until_event("TaintManagerEviction", "").await
}

pub async fn deleted(it: &Incident<'_>) -> Result<()> {
    it.kubectl(&format!("delete nodes {FOUR_WORKERS}")).await?;
    // The controller manager looks every 5 s, and may report them in two rounds.
    it.until_items("/api/v1/events?fieldSelector=reason=RemovingNode", 4, |_| true).await
}

pub async fn runtime_stalled(it: &Incident<'_>) -> Result<()> {
    for name in ["worker-1", "worker-3", "worker-5"] {
        let machine = it.plane.kubelets.machine(name)?;
        machine.kernel.set("6.1.0-25-amd64");
        machine.health.set(Health::RuntimeStalled);
    }
    it.until_nodes(3, "False").await
}

/// As its kubelet would.
pub async fn request_certificate(it: &Incident<'_>, node: &str) -> Result<()> {
    let (user, file) = (format!("system:node:{node}"), it.cluster.dir.on_node(node, "csr.json"));
    let request = json!({
        "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"generateName": "csr-"},
        "spec": {
            "request": BASE64_STANDARD.encode(pki::signing_request(&user, "system:nodes")?),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["digital signature", "client auth"],
        },
    });
    dir::write(&file, request.to_string())?;
    it.kubectl(&format!("create --validate=false --as {user} --as-group system:nodes -f {file}")).await
}

pub async fn csrs_pending(it: &Incident<'_>) -> Result<()> {
    it.kubectl("delete clusterrolebinding kubeadm:node-autoapprove-certificate-rotation").await?;
    for name in ["worker-1", "worker-2", "worker-6"] {
        request_certificate(it, name).await?;
        it.plane.kubelets.machine(name)?.health.set(Health::Silent);
    }
    it.until_nodes(3, "Unknown").await
}

pub async fn clock_skew(it: &Incident<'_>) -> Result<()> {
    it.plane.kubelets.machine("worker-3")?.clock_offset.set(SignedDuration::from_mins(15));
    let is_ahead = |at: Timestamp| at > Timestamp::now() + SignedDuration::from_mins(1);
    let path = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/worker-3";
    it.until(path, |lease| text(lease, "/spec/renewTime").parse().is_ok_and(is_ahead)).await
}

pub async fn preemption(it: &Incident<'_>) -> Result<()> {
    it.create("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}").await?;
    it.create_namespace("analytics").await?;
    it.deploy("analytics/ingester", 6, "priorityClassName: urgent", "resources: {requests: {cpu: 3500m}}").await?;
    it.until_items("/api/v1/events?fieldSelector=reason=Preempted", 3, |_| true).await
}
