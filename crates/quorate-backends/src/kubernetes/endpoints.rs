//! The endpoints of a Service.

use quorate_core::model::text::clean;
use quorate_core::model::{Backend, Failure};
use serde_json::Value;

use super::{Api, encode};
use crate::json::items;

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
    if !items(&slices["items"]).is_empty() {
        items(&slices["items"])
            .iter()
            .flat_map(|slice| items(&slice["endpoints"]))
            .for_each(|e| count(e["conditions"]["ready"] != false, e));
        return Ok(Some(backend));
    }
    let service = api.json(&format!("/api/v1/namespaces/{namespace}/services/{name}")).await?.unwrap_or_default();
    if !service.is_null() {
        let endpoints =
            api.json(&format!("/api/v1/namespaces/{namespace}/endpoints/{name}")).await?.unwrap_or_default();
        for (ready, list) in [(true, "addresses"), (false, "notReadyAddresses")] {
            items(&endpoints["subsets"])
                .iter()
                .flat_map(|subset| items(&subset[list]))
                .for_each(|address| count(ready, address));
        }
    }
    Ok((service["spec"]["type"] != "ExternalName").then_some(Backend { exists: !service.is_null(), ..backend }))
}
