//! Outages of the pod network and of DNS.

use anyhow::Result;
use hyper::Method;
use serde_json::json;

use super::incident::Incident;
use crate::api::Connection;

const DNS_SERVICE: &str = "/api/v1/namespaces/kube-system/services/kube-dns";

pub async fn cni_rollout(it: &Incident<'_>) -> Result<()> {
    let container = json!({"name": "cni", "image": "cni:v4", "command": ["sh", "-c", "echo error: no such interface eth1; exit 1"]});
    let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    it.api
        .merge_strategically("/apis/apps/v1/namespaces/kube-system/daemonsets/cni?fieldManager=gitops", &patch)
        .await?;
    it.until_crashing("k8s-app=cni").await
}

pub async fn cni_on_no_node(it: &Incident<'_>) -> Result<()> {
    let path = "/apis/apps/v1/namespaces/kube-system/daemonsets/cni";
    let patch = json!({"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "Linux"}}}}});
    it.api.merge(&format!("{path}?fieldManager=gitops"), &patch).await?;
    it.until(path, |set| set["status"]["desiredNumberScheduled"] == 0).await
}

pub async fn cni_unschedulable(it: &Incident<'_>) -> Result<()> {
    it.kubectl("-n kube-system set resources daemonset cni --requests=cpu=250").await?;
    it.until_event("FailedScheduling", "Insufficient cpu").await
}

pub async fn cni_token(it: &Incident<'_>) -> Result<()> {
    it.kubectl("-n kube-system delete serviceaccount cni").await?;
    // The API server trusts a token for 10 s after it last checked it.
    crate::wait::until("the token to be refused", async || {
        anyhow::ensure!(it.plane.kubelets.is_plugin_refused().await, "it is still accepted");
        Ok(())
    })
    .await?;
    it.kubectl("-n shop rollout restart deployment checkout").await?;
    it.until_event("FailedCreatePodSandBox", "unauthorized").await
}

pub async fn pod_addresses(it: &Incident<'_>) -> Result<()> {
    it.deploy("shop/workers", 18, "nodeSelector: {kubernetes.io/hostname: worker-4}", "").await?;
    it.until_event("FailedCreatePodSandBox", "no IP addresses").await
}

pub async fn node_ranges(it: &Incident<'_>) -> Result<()> {
    for number in 7..16 {
        it.plane.kubelets.join(&format!("worker-{number}"), it.cluster.network.shop_node()).await?;
    }
    it.until_event("CIDRNotAvailable", "").await
}

pub async fn service_range(it: &Incident<'_>) -> Result<()> {
    it.create_namespace("previews").await?;
    let mut connection = Connection::open(it.api).await?;
    let service = json!({"metadata": {"generateName": "branch-"}, "spec": {"ports": [{"port": 80}]}});
    loop {
        match connection.send(Method::POST, "/api/v1/namespaces/previews/services", &service).await {
            Err(error) if format!("{error:#}").contains("failed to allocate") => return Ok(()),
            outcome => outcome?,
        }
    }
}

/// Both pods are replaced at once, as when their nodes restart.
async fn until_dns_crashes(it: &Incident<'_>) -> Result<()> {
    it.kubectl("-n kube-system delete pods -l k8s-app=kube-dns --wait=false").await?;
    it.until_crashing("k8s-app=kube-dns").await
}

pub async fn dns_out_of_memory(it: &Incident<'_>) -> Result<()> {
    it.kubectl("-n kube-system set resources deployment coredns --limits=memory=10Mi").await?;
    until_dns_crashes(it).await
}

pub async fn dns_limit_range(it: &Incident<'_>) -> Result<()> {
    it.create(
        "{apiVersion: v1, kind: LimitRange, metadata: {name: defaults, namespace: kube-system},
  spec: {limits: [{type: Container, default: {memory: 10Mi}}]}}",
    )
    .await?;
    let patch = json!([{"op": "remove", "path": "/spec/template/spec/containers/0/resources"}]);
    it.kubectl(&format!("-n kube-system patch deployment coredns --type=json -p {patch}")).await?;
    until_dns_crashes(it).await
}

pub async fn dns_loop(it: &Incident<'_>) -> Result<()> {
    let patch = json!({"data": {"Corefile": ".:53 {\n  loop\n  forward . 127.0.0.1\n}\n"}});
    it.api.merge("/api/v1/namespaces/kube-system/configmaps/coredns", &patch).await?;
    until_dns_crashes(it).await
}

pub async fn dns_port(it: &Incident<'_>) -> Result<()> {
    let port = json!({"name": "dns", "port": 53, "protocol": "UDP", "targetPort": 5353});
    it.api.merge(DNS_SERVICE, &json!({"spec": {"ports": [port]}})).await?;
    it.until_endpoints("kube-dns", |slice| slice["ports"][0]["port"] == 5353).await
}

pub async fn dns_selector(it: &Incident<'_>) -> Result<()> {
    it.api.merge(DNS_SERVICE, &json!({"spec": {"selector": {"k8s-app": "coredns"}}})).await?;
    it.until_endpoints("kube-dns", |slice| slice["endpoints"][0].is_null()).await
}

pub async fn policy(it: &Incident<'_>) -> Result<()> {
    let yaml = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: default-deny, namespace: kube-system},
  spec: {podSelector: {}, policyTypes: [Ingress]}}";
    it.create(yaml).await.map(drop)
}
