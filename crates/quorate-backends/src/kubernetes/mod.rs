//! The Kubernetes API server: connecting, probing and watching.

mod api;
pub mod binary;
pub(super) mod calico;
mod client;
pub mod decode;
mod describe;
mod dial;
mod direct;
pub mod endpoints;
mod event;
pub mod exposure;
mod failures;
mod fence;
mod kubeconfig;
mod kubeconfig_file;
pub mod list;
mod login;
pub mod marks;
mod oidc;
mod oidc_store;
pub mod packed;
mod plugin;
mod probe;
mod proxy;
mod shapes;
mod watch;
pub(crate) mod watch_cache;
mod write;

pub use api::{Api, encode};
pub use calico::watch::watch_calico;
pub use describe::describe;
pub use direct::Direct;
pub use event::EventRow;
pub use kubeconfig::{Contexts, Target, fingerprint};
pub use oidc::wait_for_token_refresh;
pub use probe::probe;
pub use watch::{Resource, watch};
pub use write::{Rejection, WRITE_TIMEOUT, Write};

use quorate_core::model::{Event, Failure, ObjectRef, PodQuery, Problem};
use quorate_core::sources::kept::Kind;
use serde_json::Value;

use super::Sink;

pub async fn watch_nodes(api: Api, sink: Sink) {
    let nodes = Resource { binary: Some(decode::binary_node), ..Resource::at("/api/v1/nodes") };
    watch(&api, nodes, decode::node, |update| sink.send(Event::Nodes(update))).await;
}

pub async fn watch_pods(api: Api, query: PodQuery, sink: Sink) {
    let pods = Resource {
        filter: format!("labelSelector={}", encode(&query.selector)),
        binary: Some(decode::binary_pod),
        ..Resource::at(format!("/api/v1/namespaces/{}/pods", encode(&query.namespace)))
    };
    watch(&api, pods, decode::pod, |update| sink.send(Event::Pods(query.clone(), update))).await;
}

pub async fn watch_kind(api: Api, kind: &'static Kind, sink: Sink) {
    let ((plural, group), namespace) =
        (kind.plural_and_group(), kind.namespace.map(|name| format!("/namespaces/{name}")));
    let root = api_root(format!("{group}/{}", kind.version).trim_start_matches('/'));
    let objects = Resource {
        filter: Some(kind.field_selector)
            .filter(|it| !it.is_empty())
            .map(|it| format!("fieldSelector={}", encode(it)))
            .unwrap_or_default(),
        is_patient: true,
        only_metadata: kind.only_metadata,
        deleted: kind.with_deleted.then(|| Box::new(|json: &str| kind.decode(json, true)) as Box<_>),
        across_namespaces: true,
        ..Resource::at(format!("{root}{}/{plural}", namespace.unwrap_or_default()))
    };
    watch(
        &api,
        objects,
        |json| kind.decode(json, false),
        |update| sink.send(Event::Kind(kind.resource.into(), update.without_empty())),
    )
    .await;
}

/// `/api/v1`, or `/apis/GROUP/VERSION`.
pub fn api_root(api_version: &str) -> String {
    let parts: Vec<_> = api_version.split('/').map(encode).collect();
    format!("/{}/{}", if parts.len() == 1 { "api" } else { "apis" }, parts.join("/"))
}

pub(crate) fn collection_path(object: &ObjectRef) -> String {
    let namespace =
        object.namespace.as_ref().map(|namespace| format!("namespaces/{}/", encode(namespace))).unwrap_or_default();
    format!("{}/{namespace}{}", api_root(&object.api_version), encode(&object.plural))
}

fn object_path(object: &ObjectRef) -> String {
    format!("{}/{}", collection_path(object), encode(&object.name))
}

impl Api {
    /// `None` for what does not exist.
    pub async fn json(&self, path: &str) -> Result<Option<Value>, Failure> {
        match self.get_json(path).await {
            Err(failure) if failure.problem == Problem::NotInstalled => Ok(None),
            outcome => Ok(Some(outcome?).filter(|json| !json.is_null())),
        }
    }

    pub async fn object(&self, object: &ObjectRef) -> Result<Option<Value>, Failure> {
        // An empty name or a dot would ask for the collection, or for what lies above it.
        if object.name.trim_matches('.').is_empty() {
            return Ok(None);
        }
        self.json(&object_path(object)).await
    }

    /// The objects of `kind`'s kind and namespace that pass a `labelSelector` or a `fieldSelector`.
    pub async fn list(&self, kind: &ObjectRef, filter: Option<(&str, &str)>) -> Result<Vec<Value>, Failure> {
        let filter = filter.map(|(name, selector)| format!("&{name}={}", encode(selector))).unwrap_or_default();
        let mut all = Vec::new();
        let path = format!("{}?{filter}", collection_path(kind));
        match list::pages(self, &path, Self::JSON, |object| all.push(object)).await {
            Err(failure) if failure.problem != Problem::NotInstalled => Err(failure),
            _ => Ok(all),
        }
    }
}

pub async fn fetch(api: &Api, object: &ObjectRef) -> Result<Value, Failure> {
    api.get_json(&object_path(object)).await
}
