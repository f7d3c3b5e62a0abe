//! The Kubernetes API server: connecting, probing and watching.

mod api;
pub mod binary;
pub(super) mod calico;
mod client;
pub mod decode;
pub mod endpoints;
pub mod exposure;
mod fence;
mod kubeconfig;
pub mod listing;
mod login;
pub mod marks;
mod probe;
mod shapes;
mod watch;
mod write;

pub use api::{Api, encode};
pub use kubeconfig::{Contexts, Target, fingerprint};
pub use probe::probe;
pub use watch::{Resource, watch};
pub use write::{Rejection, WRITE_WITHIN, Write};

use serde_json::Value;

use super::Sink;
use crate::model::{CALICO_APIS, Event, Failure, ObjectRef, PodQuery, Problem};

/// The storage group comes first: the aggregated v3 server may sit on the pod network that just failed.
fn calico_paths(plural: &str) -> Vec<String> {
    CALICO_APIS.map(|group| format!("/apis/{group}/{plural}")).into()
}

fn calico_resource<T>(plural: &str) -> Resource<T> {
    let absent = Failure::new(
        Problem::NotInstalled,
        format!("the API server has no Calico {plural}"),
        "If this cluster should run Calico, check --context.",
    );
    Resource { absent: Some(absent), ..Resource::among(calico_paths(plural)) }
}

pub async fn watch_nodes(api: Api, sink: Sink) {
    let nodes = Resource { binary: Some(decode::binary_node), ..Resource::at("/api/v1/nodes") };
    watch(&api, nodes, decode::node, |update| sink.send(Event::Nodes(update))).await;
}

pub async fn watch_calico(api: Api, sink: Sink) {
    let settings = Resource {
        filter: "fieldSelector=metadata.name%3Dcalico-config".into(),
        ..Resource::at("/api/v1/namespaces/kube-system/configmaps")
    };
    tokio::join!(
        watch(&api, calico_resource("bgppeers"), calico::bgp_peer, |u| sink.send(Event::BgpPeers(u))),
        watch(&api, calico_resource("bgpconfigurations"), calico::bgp_config, |u| sink.send(Event::BgpConfigs(u))),
        watch(&api, calico_resource("ippools"), calico::ip_pool, |u| sink.send(Event::IpPools(u))),
        watch(&api, calico_resource("caliconodestatuses"), calico::node_status, |u| sink.send(Event::NodeStatuses(u))),
        watch(&api, settings, calico::settings, |u| sink.send(Event::CalicoSettings(u))),
    );
}

pub async fn watch_pods(api: Api, query: PodQuery, sink: Sink) {
    let pods = Resource {
        filter: format!("labelSelector={}", encode(&query.selector)),
        binary: Some(decode::binary_pod),
        ..Resource::at(format!("/api/v1/namespaces/{}/pods", encode(&query.namespace)))
    };
    watch(&api, pods, decode::pod, |update| sink.send(Event::Pods(query.clone(), update))).await;
}

/// `/api/v1`, or `/apis/GROUP/VERSION`.
pub fn api_root(api_version: &str) -> String {
    let parts: Vec<_> = api_version.split('/').map(encode).collect();
    format!("/{}/{}", if parts.len() == 1 { "api" } else { "apis" }, parts.join("/"))
}

fn collection_path(object: &ObjectRef) -> String {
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
        match self.get(path).await {
            Err(failure) if failure.problem == Problem::NotInstalled => Ok(None),
            outcome => serde_json::from_slice(&outcome?).map_err(api::unreadable),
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
        match listing::pages(self, &path, Self::JSON, |object| all.push(object)).await {
            Err(failure) if failure.problem != Problem::NotInstalled => Err(failure),
            _ => Ok(all),
        }
    }
}

pub async fn fetch(api: &Api, object: &ObjectRef) -> Result<Value, Failure> {
    serde_json::from_slice(&api.get(&object_path(object)).await?).map_err(api::unreadable)
}
