//! What outages are made with.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::task::JoinSet;

use super::kind::Outage;
use crate::api::{self, Api, condition, text};
use crate::cluster::{Cluster, Kubernetes};
use crate::control_plane::ControlPlane;
use crate::wait;

/// What the outages have left behind.
#[derive(Default)]
pub struct Damage {
    pub outages: RefCell<Vec<Outage>>,
    /// The paths of the objects that they created.
    pub(super) created: RefCell<Vec<String>>,
    pub(super) clients: RefCell<JoinSet<()>>,
    /// The API server's certificates or its encryption key were replaced.
    pub(super) has_replaced_keys: Cell<bool>,
}

pub struct Incident<'a> {
    pub cluster: &'a Cluster,
    pub kubernetes: &'a Kubernetes,
    pub plane: &'a ControlPlane,
    pub api: &'a Api,
    pub damage: &'a Damage,
}

impl<'a> Incident<'a> {
    pub fn new(cluster: &'a Cluster, damage: &'a Damage) -> Result<Self> {
        let (kubernetes, plane) = (cluster.kubernetes()?, cluster.control_plane()?);
        Ok(Self { cluster, kubernetes, plane, api: &kubernetes.api, damage })
    }

    /// Creates the objects of a YAML text, which `heal` deletes again.
    pub async fn create(&self, yaml: &str) -> Result<Vec<Value>> {
        let objects = self.plane.objects(yaml)?;
        for object in &objects {
            // A new CRD takes a moment to be served.
            wait::within(Duration::from_secs(20), api::name_of(object), async || self.api.apply(object).await).await?;
            self.damage.created.borrow_mut().push(api::path_of(object));
        }
        Ok(objects)
    }

    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        self.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}")).await.map(drop)
    }

    /// `more` and `container` are further fields of its pods, in YAML.
    pub async fn deploy(&self, key: &str, replicas: u32, more: &str, container: &str) -> Result<Value> {
        let (namespace, name) = key.split_once('/').context("no namespace")?;
        let labels = format!("{{app: {name}}}");
        let pod = format!("{{containers: [{{name: main, image: '{name}:1.0', {container}}}], {more}}}");
        let spec = format!(
            "{{replicas: {replicas}, selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}, spec: {pod}}}}}"
        );
        let yaml = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, namespace: {namespace}}}, spec: {spec}}}"
        );
        self.create(&yaml).await?.pop().context("no object")
    }

    /// A client with a service account of its own, which may read everything but Secrets.
    pub async fn client(&self, namespace: &str, name: &str) -> Result<Api> {
        self.create_namespace(namespace).await?;
        self.create(&format!(
            "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, namespace: {namespace}}}}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: {name}}},
  roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}},
  subjects: [{{kind: ServiceAccount, name: {name}, namespace: {namespace}}}]}}"
        ))
        .await?;
        Ok(Api { token: self.api.token_for(namespace, name).await?, ..self.api.clone() })
    }

    /// Repeats something until `heal`, whether it fails or not.
    pub fn repeat(&self, pause: Duration, mut act: impl AsyncFnMut() -> Result<()> + 'static) {
        self.damage.clients.borrow_mut().spawn_local(async move {
            loop {
                let _ = act().await;
                tokio::time::sleep(pause).await;
            }
        });
    }

    pub async fn kubectl(&self, words: &str) -> Result<()> {
        self.plane.kubectl(words).await.map(drop)
    }

    /// Waits until the answer to a GET passes.
    pub async fn until(&self, path: &str, passes: impl Fn(&Value) -> bool) -> Result<()> {
        wait::until(path, async || {
            if !passes(&self.api.get(path).await?) {
                tokio::time::sleep(Duration::from_millis(200)).await;
                anyhow::bail!("it does not show the outage");
            }
            Ok(())
        })
        .await
    }

    /// Waits until at least that many items of a list pass.
    pub async fn until_items(&self, path: &str, count: usize, passes: impl Fn(&Value) -> bool) -> Result<()> {
        self.until(path, |list| list["items"].as_array().into_iter().flatten().filter(|it| passes(it)).count() >= count)
            .await
    }

    pub async fn until_event(&self, reason: &str, part: &str) -> Result<()> {
        self.until_items(&format!("/api/v1/events?fieldSelector=reason={reason}"), 1, |it| {
            text(it, "/message").contains(part)
        })
        .await
    }

    pub async fn until_endpoints(&self, service: &str, passes: impl Fn(&Value) -> bool) -> Result<()> {
        let path =
            format!("/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name={service}");
        self.until_items(&path, 1, passes).await
    }

    pub async fn until_nodes(&self, count: usize, ready: &str) -> Result<()> {
        self.until_items("/api/v1/nodes", count, |node| {
            condition(node, "Ready").is_some_and(|it| it["status"] == ready)
        })
        .await
    }

    /// Until a system pod with that label has been restarted twice.
    pub async fn until_crashing(&self, label: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/kube-system/pods?labelSelector={label}");
        self.until_items(&path, 1, |pod| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() >= Some(2))
            .await
    }

    pub async fn until_lease_is_old(&self, name: &str, seconds: i64) -> Result<()> {
        let is_old = |at: Timestamp| Timestamp::now().duration_since(at) > SignedDuration::from_secs(seconds);
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}");
        self.until(&path, |lease| text(lease, "/spec/renewTime").parse().is_ok_and(is_old)).await
    }

    /// Until a line of the API server's metrics has all those parts, and is above zero.
    pub async fn until_metric(&self, parts: &[&str]) -> Result<()> {
        wait::until("the API server's metrics", async || {
            let is_it = |line: &str| parts.iter().all(|part| line.contains(part)) && !line.ends_with(" 0");
            let shows = self.api.page("/metrics").await?.lines().any(is_it);
            tokio::time::sleep(Duration::from_millis(if shows { 0 } else { 1_000 })).await;
            ensure!(shows, "they lack {parts:?}");
            Ok(())
        })
        .await
    }

    /// With whatever certificates and key are now in its files.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.damage.has_replaced_keys.set(true);
        self.kubernetes.server.daemon.kill().await?;
        self.kubernetes.server.daemon.ensure_running()
    }
}
