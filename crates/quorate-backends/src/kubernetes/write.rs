//! Writes to the API server, and the two ways of asking beforehand. Only a 429 is retried, since that
//! proves that nothing was written.

use std::time::Duration;

use http::Method;
use quorate_core::model::text::clean;
use quorate_core::model::{Failure, OWN_MANAGER, ObjectRef};
use serde_json::{Value, json};

use super::api::TRIES_WHEN_THROTTLED;
use super::failures::{message, refusal, unreadable};
use super::fence::ACCESS_REVIEWS;
use super::{Api, collection_path, object_path};
use crate::gate::Permit;
use crate::json::items;

/// Longer than the 34 s after which the API server gives a write up.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone, Debug)]
pub struct Write {
    pub object: ObjectRef,
    pub subresource: Option<&'static str>,
    method: Method,
    body: Value,
}

#[derive(Clone, Debug)]
pub enum Rejection {
    /// The server answered. Below 500, nothing was written.
    Refused { code: u16, message: String, by_budget: bool },
    /// No answer came, so the write may or may not have happened.
    Silent(Failure),
}

impl Write {
    /// An RFC 6902 patch that applies only to the version of the object that was read.
    pub fn patch(object: &ObjectRef, read: &Value, mut operations: Vec<Value>) -> Self {
        let version = &read["metadata"]["resourceVersion"];
        operations.push(json!({ "op": "replace", "path": "/metadata/resourceVersion", "value": version }));
        Self { object: object.clone(), subresource: None, method: Method::PATCH, body: operations.into() }
    }

    pub fn through(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    pub fn create(object: &ObjectRef, body: Value) -> Self {
        Self { object: object.clone(), subresource: None, method: Method::POST, body }
    }

    pub fn evict(pod: &ObjectRef, uid: &str) -> Self {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod.name, "namespace": pod.namespace },
            "deleteOptions": { "preconditions": { "uid": uid } },
        });
        Self::create(pod, eviction).through("eviction")
    }

    pub fn delete(object: &ObjectRef, uid: &str) -> Self {
        let body = json!({ "apiVersion": "v1", "kind": "DeleteOptions", "preconditions": { "uid": uid } });
        Self { object: object.clone(), subresource: None, method: Method::DELETE, body }
    }

    /// As RBAC names it, and as admission webhooks do.
    pub fn verb(&self) -> (&'static str, &'static str) {
        match self.method {
            Method::POST => ("create", "CREATE"),
            Method::DELETE => ("delete", "DELETE"),
            _ => ("patch", "UPDATE"),
        }
    }

    /// `pods/eviction`.
    pub fn resource(&self) -> String {
        format!("{}{}", self.object.plural, self.subresource.map(|name| format!("/{name}")).unwrap_or_default())
    }

    fn request(&self, dry_run: bool) -> http::Result<http::Request<Vec<u8>>> {
        let path = match self.subresource {
            Some(name) => format!("{}/{name}", object_path(&self.object)),
            None if self.method == Method::POST => collection_path(&self.object),
            None => object_path(&self.object),
        };
        let mut body = self.body.clone();
        // A DELETE with a body ignores its query, so there the flag alone would delete for real.
        if dry_run && self.method == Method::DELETE {
            body["dryRun"] = json!(["All"]);
        }
        let media = if self.method == Method::PATCH { "application/json-patch+json" } else { "application/json" };
        http::Request::builder()
            .method(self.method.clone())
            .uri(format!("{path}?fieldManager={OWN_MANAGER}{}", if dry_run { "&dryRun=All" } else { "" }))
            .header("content-type", media)
            .body(body.to_string().into_bytes())
    }
}

impl Rejection {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Silent(_) => None,
        }
    }

    pub fn failure(&self) -> Failure {
        match self {
            Self::Refused { code, message, .. } => refusal(*code, message),
            Self::Silent(failure) => failure.clone(),
        }
    }
}

impl Api {
    pub async fn write(&self, _: &Permit, write: &Write, limit: Duration) -> Result<Value, Rejection> {
        self.persist(write, false, limit).await
    }

    /// Authorization, admission and validation all run, but nothing is stored.
    pub async fn dry_run(&self, write: &Write, limit: Duration) -> Result<Value, Rejection> {
        self.persist(write, true, limit).await
    }

    async fn persist(&self, write: &Write, dry_run: bool, limit: Duration) -> Result<Value, Rejection> {
        for _ in 1..TRIES_WHEN_THROTTLED {
            match self.submit(write.request(dry_run), limit).await {
                Err(Rejection::Refused { code: 429, by_budget: false, .. }) => {
                    tokio::time::sleep(Duration::from_secs_f64(1.0 + fastrand::f64() / 2.0)).await;
                }
                outcome => return outcome,
            }
        }
        self.submit(write.request(dry_run), limit).await
    }

    /// Asks whether RBAC allows the write.
    pub async fn may(&self, write: &Write, limit: Duration) -> Result<bool, Failure> {
        let object = &write.object;
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
            "spec": { "resourceAttributes": {
                "verb": write.verb().0, "group": object.group(), "resource": object.plural,
                "subresource": write.subresource, "namespace": object.namespace, "name": object.name,
            }},
        });
        let request = http::Request::post(ACCESS_REVIEWS).header("content-type", "application/json");
        let answer = self.submit(request.body(review.to_string().into_bytes()), limit).await;
        Ok(answer.map_err(|rejection| rejection.failure())?["status"]["allowed"] == true)
    }

    /// The user that the API server takes us for.
    pub async fn own_user(&self, limit: Duration) -> Result<String, Failure> {
        let review = json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview" });
        let request = http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let request = request.header("content-type", "application/json").body(review.to_string().into_bytes());
        let answer = self.submit(request, limit).await.map_err(|rejection| rejection.failure())?;
        crate::json::text(&answer["status"]["userInfo"]["username"]).ok_or_else(|| unreadable("it names no user"))
    }

    async fn submit(&self, request: http::Result<http::Request<Vec<u8>>>, limit: Duration) -> Result<Value, Rejection> {
        let request = request.map_err(|error| Rejection::Silent(unreadable(error)))?;
        let (code, body) = self.exchange(request, limit).await.map_err(Rejection::Silent)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if code.is_success() {
            return Ok(answer);
        }
        let message = clean(&message(&body));
        let by_budget = items(&answer["details"]["causes"]).iter().any(|cause| cause["reason"] == "DisruptionBudget")
            || message.contains("more than one PodDisruptionBudget");
        Err(Rejection::Refused { code: code.as_u16(), message, by_budget })
    }
}
