//! The Kubernetes API server: connecting, probing and watching.

mod api;
pub(super) mod calico;
pub(super) mod decode;
pub mod inventory;
mod kubeconfig;
mod login;
mod probe;
pub mod vitals;
mod watch;

pub use api::{Api, encode};
pub use kubeconfig::Target;
pub use probe::probe;
pub use watch::{Resource, watch};

use super::Sink;
use crate::model::{Event, Failure, ObjectRef, PodQuery, Problem, text};

/// The storage group comes first: the aggregated v3 server may sit on the pod network that just failed.
fn calico_paths(plural: &str) -> Vec<String> {
    ["crd.projectcalico.org/v1", "projectcalico.org/v3"].map(|group| format!("/apis/{group}/{plural}")).into()
}

fn calico_resource(plural: &str) -> Resource {
    let absent = Failure::new(
        Problem::NotInstalled,
        format!("the API server has no Calico {plural}"),
        "If this cluster should run Calico, check --context.",
    );
    Resource { paths: calico_paths(plural), absent: Some(absent), ..Resource::default() }
}

pub async fn watch_nodes(api: Api, sink: Sink) {
    watch(&api, Resource::at("/api/v1/nodes"), decode::node, |update| sink.send(Event::Nodes(update))).await;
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
        ..Resource::at(format!("/api/v1/namespaces/{}/pods", encode(&query.namespace)))
    };
    watch(&api, pods, decode::pod, |update| sink.send(Event::Pods(query.clone(), update))).await;
}

/// The object as the API server has it now, less `managedFields` and what may be secret.
pub async fn fetch_yaml(api: &Api, object: &ObjectRef) -> Result<String, Failure> {
    let root = if object.group().is_empty() { "api" } else { "apis" };
    let version: Vec<_> = object.api_version.split('/').map(encode).collect();
    let namespace =
        object.namespace.as_ref().map(|namespace| format!("namespaces/{}/", encode(namespace))).unwrap_or_default();
    let body = api
        .get(&format!("/{root}/{}/{namespace}{}/{}", version.join("/"), encode(&object.plural), encode(&object.name)))
        .await?;
    let mut value: serde_json::Value = serde_json::from_slice(&body).map_err(api::unreadable)?;
    super::objects::hide_secrets(&mut value);
    let yaml = serde_saphyr::to_string(&value).map_err(api::unreadable)?;
    Ok(yaml.lines().map(text::clean).collect::<Vec<_>>().join("\n"))
}
