//! Outages of the API servers, and of what they depend on.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde_json::json;

use super::admission::webhook;
use super::incident::Incident;
use crate::api::{Api, condition, text};
use crate::control_plane::write_encryption_key;
use crate::{http, pki, wait};

const METRICS_API: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io";

pub async fn certificate_expiring(it: &Incident<'_>) -> Result<()> {
    pki::renew_api_server(&it.cluster.dir, &it.cluster.network, -362..3)?;
    it.restart_api_server().await?;
    it.kubernetes.server.wait_until_ready().await
}

pub async fn certificate_expired(it: &Incident<'_>) -> Result<()> {
    pki::renew_api_server(&it.cluster.dir, &it.cluster.network, -366..-1)?;
    it.restart_api_server().await?;
    wait::until("the API server", async || http::connect(it.api.client.address).await.map(drop)).await
}

pub async fn list_storm(it: &Incident<'_>) -> Result<()> {
    let client = it.client("telemetry", "agent").await?;
    for number in 0..10 {
        let metadata = json!({"name": format!("dashboards-{number}"), "namespace": "telemetry"});
        let data = json!({"json": "x".repeat(200 << 10)});
        it.api.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})).await?;
    }
    for _ in 0..200 {
        let client = client.clone();
        it.repeat(Duration::from_millis(10), async move || client.page("/api/v1/configmaps").await.map(drop));
    }
    wait::until("a queue", async || {
        let requests = it.api.page("/debug/api_priority_and_fairness/dump_requests").await?;
        ensure!(requests.matches("workload-low").count() > 20, "it is still short");
        Ok(())
    })
    .await
}

/// Returns a client whose priority level has no seats.
async fn starve(it: &Incident<'_>) -> Result<Api> {
    let client = it.client("operators", "autoscaler").await?;
    it.create(
        "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: restricted}
spec: {type: Limited, limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: operators}
spec:
  priorityLevelConfiguration: {name: restricted}
  matchingPrecedence: 500
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: operators, name: autoscaler}}]
      resourceRules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*'], clusterScope: true, namespaces: ['*']}]",
    )
    .await?;
    Ok(client)
}

pub async fn starved_client(it: &Incident<'_>) -> Result<()> {
    let client = starve(it).await?;
    for _ in 0..8 {
        let client = client.clone();
        it.repeat(Duration::from_millis(100), async move || client.page("/api/v1/pods").await.map(drop));
    }
    it.until_metric(&["apiserver_flowcontrol_rejected_requests_total", "restricted"]).await
}

pub async fn starved_quiet_client(it: &Incident<'_>) -> Result<()> {
    let (client, rejections) = (starve(it).await?, Rc::new(Cell::new(0)));
    let counted = rejections.clone();
    it.repeat(Duration::from_secs(4), async move || {
        // A level without seats still serves one request at a time.
        let answers = join_all([(); 4].map(|()| client.page("/api/v1/pods"))).await;
        counted.update(|count| count + usize::from(answers.iter().any(Result::is_err)));
        Ok(())
    });
    wait::until("a second rejection", async || (rejections.get() >= 2).then_some(()).context("there was none")).await
}

pub async fn hot_loop(it: &Incident<'_>) -> Result<()> {
    it.create(&webhook("Mutating", "stamper", "/stamp-template", "replicasets", "Fail")).await?;
    it.deploy("shop/search", 0, "", "").await?;
    it.until("/apis/apps/v1/namespaces/shop/deployments/search", |it| it["status"]["collisionCount"].as_u64() > Some(5))
        .await
}

pub async fn rival_controllers(it: &Incident<'_>) -> Result<()> {
    it.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: routes, namespace: shop}, data: {owner: nobody}}")
        .await?;
    for manager in ["gitops", "mesh-operator"] {
        let (api, path) = (it.api.clone(), format!("/api/v1/namespaces/shop/configmaps/routes?fieldManager={manager}"));
        it.repeat(Duration::from_millis(100), async move || {
            api.merge(&path, &json!({"data": {"owner": manager}})).await
        });
    }
    Ok(())
}

pub async fn cut_off(it: &Incident<'_>) -> Result<()> {
    it.plane.start_api_servers(&it.cluster.network, &it.kubernetes.balancer).await?;
    let ((server, link), mut api) = (&it.plane.api_servers[0], it.api.clone());
    link.is_cut.send_replace(true);
    api.client.address = server.node.at(it.cluster.network.ports.api);
    wait::until("its /readyz to fail", async || api.ready().await.err().map(drop).ok_or(anyhow::anyhow!("it passes")))
        .await
}

pub async fn balancer_down(it: &Incident<'_>) -> Result<()> {
    it.kubernetes.balancer.set_down(true);
    Ok(())
}

async fn until_metrics_api_fails(it: &Incident<'_>, part: &str) -> Result<()> {
    it.until(METRICS_API, |api| {
        condition(api, "Available").is_some_and(|it| it["status"] == "False" && text(it, "/message").contains(part))
    })
    .await
}

pub async fn aggregated_api_down(it: &Incident<'_>) -> Result<()> {
    it.kubectl("-n kube-system scale deployment metrics-server --replicas=0").await?;
    until_metrics_api_fails(it, "").await
}

pub async fn conversion_webhook_down(it: &Incident<'_>) -> Result<()> {
    let definition = |storage: &str, conversion: &str| {
        let version = |name| {
            format!(
                "{{name: {name}, served: true, storage: {}, schema: {{openAPIV3Schema: {{type: object}}}}}}",
                name == storage
            )
        };
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: issuers.example.com}},
  spec: {{group: example.com, scope: Cluster, names: {{kind: Issuer, plural: issuers}}, versions: [{}, {}], {conversion}}}}}",
            version("v1"),
            version("v2")
        )
    };
    it.create(&definition("v1", "")).await?;
    it.create("{apiVersion: example.com/v1, kind: Issuer, metadata: {name: main}}").await?;
    let webhook = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], \
                   clientConfig: {caBundle: '$CA', service: {namespace: policy, name: converter}}}}";
    it.create(&definition("v2", webhook)).await?;
    wait::until("a list to fail", async || {
        let list = it.api.get("/apis/example.com/v2/issuers?limit=1").await;
        ensure!(list.is_err_and(|error| format!("{error:#}").contains("conversion webhook")), "it does not");
        Ok(())
    })
    .await
}

pub async fn front_proxy_expired(it: &Incident<'_>) -> Result<()> {
    pki::renew_front_proxy(&it.cluster.dir, -366..-1)?;
    it.restart_api_server().await?;
    until_metrics_api_fails(it, "401").await
}

pub async fn tunnel_down(it: &Incident<'_>) -> Result<()> {
    it.plane.tunnel.set_agents(false);
    Ok(())
}

pub async fn encryption_key_lost(it: &Incident<'_>) -> Result<()> {
    write_encryption_key(&it.cluster.dir, "second")?;
    it.restart_api_server().await?;
    it.until_metric(&["apiserver_storage_transformation_operations_total", "from_storage"]).await
}
