//! Outages through webhooks, policies and quotas.

use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::incident::Incident;

/// A `Mutating` or `Validating` configuration, served by the pods of `policy`.
pub fn webhook(kind: &str, name: &str, path: &str, resource: &str, policy: &str) -> String {
    format!(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: {kind}WebhookConfiguration
metadata: {{name: {name}}}
webhooks:
  - name: {name}.example.com
    clientConfig: {{service: {{namespace: policy, name: policy, path: {path}}}, caBundle: '$CA'}}
    rules: [{{apiGroups: ['*'], apiVersions: ['*'], resources: [{resource}], operations: [{}]}}]
    failurePolicy: {policy}
    sideEffects: None
    admissionReviewVersions: [v1]",
        if resource == "leases" { "UPDATE" } else { "CREATE" }
    )
}

async fn until_a_rollout_fails(it: &Incident<'_>, part: &str) -> Result<()> {
    it.kubectl("-n shop rollout restart deployment checkout").await?;
    it.until_event("FailedCreate", part).await
}

pub async fn webhook_down(it: &Incident<'_>) -> Result<()> {
    it.kubectl("-n policy scale deployment policy --replicas=0").await?;
    it.until("/api/v1/namespaces/policy/pods", |pods| pods["items"] == json!([])).await?;
    until_a_rollout_fails(it, "failed calling webhook").await
}

pub async fn webhook_wrong_ca(it: &Incident<'_>) -> Result<()> {
    let other = BASE64_STANDARD.encode(std::fs::read(it.cluster.dir.pki("etcd/ca.crt"))?);
    let patch = json!([{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": other}]);
    it.api.edit("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/policy", &patch).await?;
    until_a_rollout_fails(it, "x509").await
}

pub async fn webhook_selector(it: &Incident<'_>) -> Result<()> {
    it.kubectl("-n policy set selector service policy app=policy-v2").await?;
    it.until_endpoints("policy", |slice| slice["endpoints"][0].is_null()).await
}

pub async fn webhook_slow(it: &Incident<'_>) -> Result<()> {
    it.create(&webhook("Mutating", "injector", "/slow", "pods", "Ignore")).await?;
    let pod = json!({"metadata": {"generateName": "job-"}, "spec": {"containers": [{"name": "job", "image": "job"}]}});
    for _ in 0..3 {
        let (api, pod) = (it.api.clone(), pod.clone());
        it.repeat(Duration::from_millis(fastrand::u64(100..1_000)), async move || {
            api.post("/api/v1/namespaces/shop/pods?dryRun=All", &pod).await
        });
    }
    it.until_metric(&["apiserver_admission_webhook_admission_duration_seconds_count", "injector"]).await
}

pub async fn webhook_on_leases(it: &Incident<'_>) -> Result<()> {
    it.create(&webhook("Validating", "audit", "/hang", "leases", "Ignore")).await?;
    it.until_lease_is_old("kube-controller-manager", 15).await
}

pub async fn quota(it: &Incident<'_>) -> Result<()> {
    it.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: freeze, namespace: kube-system}, spec: {hard: {pods: '0'}}}").await?;
    it.until("/api/v1/namespaces/kube-system/resourcequotas/freeze", |quota| quota["status"]["used"].is_object())
        .await?;
    it.plane.kubelets.join("worker-7", it.cluster.network.shop_node()).await?;
    it.until_event("FailedCreate", "exceeded quota").await
}

pub async fn policy(it: &Incident<'_>) -> Result<()> {
    it.create(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-host-network}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}
  validations: [{expression: '!has(object.spec.hostNetwork) || !object.spec.hostNetwork'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: everywhere}
spec: {policyName: no-host-network, validationActions: [Deny]}",
    )
    .await?;
    let pod =
        json!({"metadata": {"name": "a"}, "spec": {"hostNetwork": true, "containers": [{"name": "a", "image": "a"}]}});
    let is_refused = async || it.api.post("/api/v1/namespaces/shop/pods?dryRun=All", &pod).await.is_err();
    crate::wait::until("the policy", async || {
        is_refused().await.then_some(()).ok_or(anyhow::anyhow!("it is not in force"))
    })
    .await?;
    it.kubectl("-n kube-system rollout restart daemonset cni").await?;
    it.until_event("FailedCreate", "no-host-network").await
}
