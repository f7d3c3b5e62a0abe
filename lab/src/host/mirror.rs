//! Brings the API server up to date after a static pod has changed or etcd has come back, perhaps with older objects.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use crate::cluster::{Cluster, Kubernetes};
use crate::objects::MASTER_LABEL;

const TICK: Duration = Duration::from_millis(200);

pub async fn follow(cluster: Rc<Cluster>) {
    let Some(kubernetes) = &cluster.kubernetes else { return };
    let static_pods = || kubernetes.kubelet.pods.iter().filter(|pod| pod.is_static());
    let mut done = Vec::new();
    loop {
        // A changed manifest shows as a restart.
        let now: Vec<_> = static_pods().map(|pod| (pod.container.restarts.get(), pod.is_withdrawn())).collect();
        if now != done && catch_up(&cluster, kubernetes).await.is_ok() {
            done = now;
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn catch_up(cluster: &Cluster, kubernetes: &Kubernetes) -> Result<()> {
    let Kubernetes { api, kubelet, webhook, .. } = kubernetes;
    api.ready().await?;
    // The mark is set only once a label is gone, so a full set of labels has come back with a snapshot.
    if kubernetes.pi_day.get() && labels_are_back(cluster, kubernetes).await? {
        webhook.set_needs_routes(false);
        kubernetes.pi_day.set(false);
    }
    for pod in &kubelet.pods {
        pod.forget_report().await;
    }
    for pod in kubelet.pods.iter().filter(|pod| pod.is_static()) {
        pod.mirror(api).await?;
    }
    Ok(())
}

async fn labels_are_back(cluster: &Cluster, kubernetes: &Kubernetes) -> Result<bool> {
    let list = kubernetes.api.get(&format!("/api/v1/nodes?labelSelector={MASTER_LABEL}")).await?;
    Ok(list["items"].as_array().is_some_and(|nodes| nodes.len() == cluster.network.control_planes().len()))
}
