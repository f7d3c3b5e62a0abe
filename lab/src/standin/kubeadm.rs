//! Stands in for kubeadm and a node's packages during the upgrade from 1.23 to 1.24. The restarts are real.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::api::{self, Api};
use crate::cli::Kubeadm;
use crate::faults;
use crate::lab::Lab;
use crate::network::Node;
use crate::objects::{MIRROR, cluster};

const CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
/// Long enough for a console to see a process down.
const DOWN_FOR: Duration = Duration::from_secs(2);

pub async fn execute(lab: &Lab, command: &Kubeadm) -> Result<()> {
    let api = &lab.cluster.writable()?.api;
    if !matches!(command, Kubeadm::Init) {
        api.get(CONFIG).await.context("run `quorate-lab kubeadm init` first")?;
    }
    let find = |name: &String| {
        let node = lab.cluster.network.nodes.iter().find(|node| node.name == *name);
        node.with_context(|| format!("there is no node {name}"))
    };
    match command {
        Kubeadm::Upgrade { node } => upgrade(lab, api, find(node)?).await,
        Kubeadm::Kubelet { nodes } => kubelets(lab, api, &nodes.iter().map(find).collect::<Result<Vec<_>>>()?).await,
        Kubeadm::Init => init(lab, api).await,
    }
}

/// It has no process. It shows the version of a node that has no API server here.
fn scheduler(node: &Node, release: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": format!("kube-scheduler-{}", node.name), "namespace": "kube-system",
            "labels": {"component": "kube-scheduler"}, "annotations": {MIRROR: "lab"},
        },
        "spec": {"nodeName": node.name, "containers": [{"name": "kube-scheduler", "image": format!("kube-scheduler:{release}")}]},
    })
}

fn config(lab: &Lab, release: &str) -> Result<Value> {
    let flags = |words: &[String]| -> Value {
        words.iter().filter_map(|word| word.strip_prefix("--")?.split_once('=')).collect()
    };
    let text = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta3", "kind": "ClusterConfiguration", "kubernetesVersion": release,
        "apiServer": {
            "extraArgs": flags(&lab.cluster.kubernetes()?.server.daemon.launch.borrow().arguments),
            "extraVolumes": [{"name": "machine"}],
        },
    });
    Ok(json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kubeadm-config", "namespace": "kube-system"},
        "data": {"ClusterConfiguration": text.to_string()},
    }))
}

/// Adds what kubeadm would have left, and the owners that a drain checks.
async fn init(lab: &Lab, api: &Api) -> Result<()> {
    let kubernetes = lab.cluster.kubernetes()?;
    let release = kubernetes.server.release().await?;
    api.apply(&config(lab, &release)?).await?;
    for pod in lab.cluster.network.control_planes().iter().map(|node| scheduler(node, &release)) {
        api.apply(&pod).await?;
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        api.replace_status(&api::path_of(&pod), &status).await?;
    }
    let labels = json!({"k8s-app": "calico-node"});
    let pod = json!({"tolerations": [{"operator": "Exists"}], "containers": [{"name": "calico-node", "image": "calico/node:v3.25.0"}]});
    api.apply(&json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "calico-node", "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }))
    .await?;
    for pod in kubernetes.kubelet.pods.iter().filter(|pod| !pod.is_static()) {
        let name = pod.container_name();
        let kind = if name == "calico-node" { "DaemonSet" } else { "ReplicaSet" };
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
        api.merge(&api::path_of(&pod.manifest()), &json!({"metadata": {"ownerReferences": [owner]}})).await?;
    }
    Ok(())
}

async fn restart(lab: &Lab, names: &[String]) -> Result<()> {
    let targets = faults::targets(lab, names)?;
    faults::kill(lab, &targets).await?;
    tokio::time::sleep(DOWN_FOR).await;
    faults::revive(lab, &targets).await
}

/// In kubeadm's order: etcd, the other static pods, the stored version, and last the labels.
async fn upgrade(lab: &Lab, api: &Api, node: &Node) -> Result<()> {
    ensure!(node.control_plane, "{} is a worker; use `kubeadm kubelet`", node.name);
    let server = &lab.cluster.kubernetes()?.server;
    let is_first = server.minor_version() == "1.23";
    ensure!(
        !is_first || node.name == lab.cluster.network.api_node().name,
        "begin with the node that runs the API server"
    );
    restart(lab, &[format!("etcd/{}", node.name)]).await?;
    faults::upgrade_api_server(lab).await?;
    let release = server.release().await?;
    crate::wait::until("the scheduler's pod", async || api.apply(&scheduler(node, &release)).await).await?;
    if is_first {
        api.apply(&config(lab, &release)?).await?;
        faults::pi_day(lab).await?;
    }
    Ok(())
}

/// The node's BIRD restarts too, as it would with a reboot.
async fn kubelets(lab: &Lab, api: &Api, nodes: &[&Node]) -> Result<()> {
    let release = lab.cluster.kubernetes()?.server.release().await?;
    let report = async |ready: &str| {
        for node in nodes {
            let mut status = cluster::node_status(node, lab.cluster.network.ports.kubelet, &release);
            status["conditions"][0]["status"] = ready.into();
            api.replace_status(&format!("/api/v1/nodes/{}", node.name), &status).await?;
        }
        anyhow::Ok(())
    };
    report("False").await?;
    let birds: Vec<_> =
        nodes.iter().filter(|_| lab.cluster.confd.is_some()).map(|node| format!("bird/{}", node.name)).collect();
    restart(lab, &birds).await?;
    report("True").await
}
