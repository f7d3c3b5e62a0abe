//! A small Kubernetes client. It talks to the API server directly, past the load balancer and its faults.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http_body_util::BodyExt;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{Method, Request, Response, body::Incoming};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::http;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// The stand-ins ignore objects with this label.
pub const SYNTHETIC_LABEL: &str = "lab/crowd";
const RELIST_DELAY: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub struct Api {
    pub client: http::Client,
    pub token: String,
}

impl Api {
    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.call(Method::GET, path, "application/json", None).await?)?)
    }

    pub async fn page(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8(self.call(Method::GET, path, "application/json", None).await?)?)
    }

    /// For a service account.
    pub async fn token_for(&self, namespace: &str, name: &str) -> Result<String> {
        let (path, request) = (
            format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"),
            json!({"spec": {"expirationSeconds": 604_800}}),
        );
        let answer =
            serde_json::from_slice(&self.call(Method::POST, &path, "application/json", Some(&request)).await?)?;
        Ok(text(&answer, "/status/token").to_owned())
    }

    pub async fn ready(&self) -> Result<()> {
        self.call(Method::GET, "/readyz", "application/json", None).await.map(drop)
    }

    /// Server-side apply: safe to repeat, and avoids the 2 s that a create waits when its CRD is new.
    pub async fn apply(&self, object: &Value) -> Result<()> {
        let path = format!("{}?fieldManager=quorate-lab&force=true", path_of(object));
        self.call(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await.map(drop)
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<()> {
        self.call(Method::PATCH, path, "application/merge-patch+json", Some(patch)).await.map(drop)
    }

    pub async fn merge_strategically(&self, path: &str, patch: &Value) -> Result<()> {
        self.call(Method::PATCH, path, "application/strategic-merge-patch+json", Some(patch)).await.map(drop)
    }

    pub async fn replace_status(&self, path: &str, status: &Value) -> Result<()> {
        let patch = json!([{"op": "add", "path": "/status", "value": status}]);
        self.edit(&format!("{path}/status"), &patch).await
    }

    pub async fn edit(&self, path: &str, operations: &Value) -> Result<()> {
        self.call(Method::PATCH, path, "application/json-patch+json", Some(operations)).await.map(drop)
    }

    pub async fn post(&self, path: &str, object: &Value) -> Result<()> {
        self.call(Method::POST, path, "application/json", Some(object)).await.map(drop)
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<()> {
        self.call(Method::DELETE, path, "application/json", Some(options)).await.map(drop)
    }

    async fn call(&self, method: Method, path: &str, media: &str, content: Option<&Value>) -> Result<Vec<u8>> {
        let exchange = async { http::success(self.send(method.clone(), path, media, content).await?).await };
        let answer = timeout(REQUEST_TIMEOUT, exchange).await.context("the API server does not answer");
        Ok(answer.flatten().with_context(|| format!("{method} {path}"))?.into())
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        media: &str,
        content: Option<&Value>,
    ) -> Result<Response<Incoming>> {
        self.client.send(self.request(method, path, media, content)?).await
    }

    fn request(&self, method: Method, path: &str, media: &str, content: Option<&Value>) -> Result<Request<http::Body>> {
        Ok(Request::builder()
            .header(HOST, self.client.address.to_string())
            .method(method)
            .uri(path)
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
            .header(USER_AGENT, "quorate-lab")
            .header(CONTENT_TYPE, media)
            .body(http::body(content.map(Value::to_string).unwrap_or_default()))?)
    }
}

/// For bulk writes, where a handshake for each would be slow.
pub struct Connection(Api, http::Sender);

impl Connection {
    pub async fn open(api: &Api) -> Result<Self> {
        Ok(Self(api.clone(), api.client.open().await?))
    }

    /// A patch is sent as a strategic merge patch.
    pub async fn send(&mut self, method: Method, path: &str, content: &Value) -> Result<()> {
        let media = if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
        self.1.ready().await?;
        let response = self.1.send_request(self.0.request(method, path, media, Some(content))?).await?;
        http::success(response).await.map(drop).with_context(|| path.to_owned())
    }
}

/// The string at a JSON pointer; empty when there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn uid_of(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// Sorts oldest first. Timestamps have whole seconds, so the revision breaks ties.
pub fn creation_order(object: &Value) -> (String, Option<u64>) {
    (text(object, "/metadata/creationTimestamp").to_owned(), text(object, "/metadata/resourceVersion").parse().ok())
}

pub fn path_of(object: &Value) -> String {
    let version = text(object, "/apiVersion");
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = match text(object, "/metadata/namespace") {
        "" => String::new(),
        namespace => format!("/namespaces/{namespace}"),
    };
    format!("/{root}/{version}{scope}/{}/{}", plural(text(object, "/kind")), name_of(object))
}

pub fn plural(kind: &str) -> String {
    match kind.strip_suffix('y') {
        Some(stem) => stem.to_lowercase() + "ies",
        None => kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" },
    }
}

/// A copy of one collection whose names are unique. It keeps its last content while the API server is down.
#[derive(Default)]
pub struct Mirror {
    objects: RefCell<BTreeMap<String, Rc<Value>>>,
    watching: Cell<bool>,
}

impl Mirror {
    pub fn objects(&self) -> Vec<Value> {
        self.objects.borrow().values().map(|object| Value::clone(object)).collect()
    }

    pub fn matching(&self, wanted: impl Fn(&Value) -> bool) -> Vec<Rc<Value>> {
        self.objects.borrow().values().filter(|object| wanted(object)).cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<Rc<Value>> {
        self.objects.borrow().get(name).cloned()
    }

    pub fn is_watching(&self) -> bool {
        self.watching.get()
    }

    pub async fn follow(self: Rc<Self>, api: Api, path: String, changed: Rc<Notify>) {
        loop {
            // Failures are expected in a lab, and listing again fixes all of them.
            let _ = self.list_and_watch(&api, &path, &changed).await;
            self.watching.set(false);
            sleep(RELIST_DELAY).await;
        }
    }

    async fn list_and_watch(&self, api: &Api, path: &str, changed: &Notify) -> Result<()> {
        let path = &format!("{path}?labelSelector=!{}", SYNTHETIC_LABEL);
        let list = api.get(path).await?;
        let items = list["items"].as_array().context("not a list")?;
        self.objects.replace(items.iter().map(|item| (name_of(item).to_owned(), Rc::new(item.clone()))).collect());
        let watch = format!("{path}&watch=true&resourceVersion={}", text(&list, "/metadata/resourceVersion"));
        let response = api.send(Method::GET, &watch, "application/json", None).await?;
        self.watching.set(response.status().is_success());
        changed.notify_one();

        let mut body = response.into_body();
        let mut pending = Vec::new();
        while let Some(frame) = body.frame().await {
            pending.extend(frame?.into_data().unwrap_or_default());
            while let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
                self.apply_event(&serde_json::from_slice(pending.drain(..=end).as_slice())?)?;
                changed.notify_one();
            }
        }
        Ok(())
    }

    fn apply_event(&self, event: &Value) -> Result<()> {
        let object = &event["object"];
        match text(event, "/type") {
            "ADDED" | "MODIFIED" => {
                self.objects.borrow_mut().insert(name_of(object).to_owned(), Rc::new(object.clone()))
            }
            "DELETED" => self.objects.borrow_mut().remove(name_of(object)),
            _ => bail!("the watch ended: {event}"),
        };
        Ok(())
    }
}
