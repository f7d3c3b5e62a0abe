//! The endpoints of a Service.

use quorate_core::model::text::clean;
use quorate_core::model::{Backend, Failure};
use serde_json::Value;

use super::{Api, encode};
use crate::json::{items, udp_ports};

/// `None` for a Service that only names an outside host.
pub async fn backend(api: &Api, namespace: &str, name: &str) -> Result<Option<Backend>, Failure> {
    let mut backend = Backend { service: clean(&format!("{namespace}/{name}")), exists: true, ..Backend::default() };
    let mut count = |ready: bool, endpoint: &Value| {
        *(if ready { &mut backend.ready } else { &mut backend.unready }) += 1;
        let node = endpoint["nodeName"].as_str().map(clean);
        backend.ready_nodes.extend(node.clone().filter(|_| ready));
        backend.nodes.extend(node);
    };
    let (namespace, name) = (encode(namespace), encode(name));
    let slices = format!(
        "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices?labelSelector=kubernetes.io%2Fservice-name%3D{name}"
    );
    let slices = api.json(&slices).await?.unwrap_or_default();
    let slices = items(&slices["items"]);
    if !slices.is_empty() {
        for endpoint in slices.iter().flat_map(|slice| items(&slice["endpoints"])) {
            count(endpoint["conditions"]["ready"] != false, endpoint);
        }
        backend.udp_port = slices.iter().find_map(|slice| udp_ports(slice, "port").next());
        return Ok(Some(backend));
    }
    let path = |plural: &str| format!("/api/v1/namespaces/{namespace}/{plural}/{name}");
    let Some(service) = api.json(&path("services")).await? else {
        return Ok(Some(Backend { exists: false, ..backend }));
    };
    let endpoints = api.json(&path("endpoints")).await?.unwrap_or_default();
    for (ready, list) in [(true, "addresses"), (false, "notReadyAddresses")] {
        let addresses = items(&endpoints["subsets"]).iter().flat_map(|subset| items(&subset[list]));
        addresses.for_each(|address| count(ready, address));
    }
    Ok((service["spec"]["type"] != "ExternalName").then_some(backend))
}
