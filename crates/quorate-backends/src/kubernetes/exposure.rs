//! The Services that ask for a load balancer, their endpoints, and the controller that should build one.

use futures::StreamExt;
use quorate_core::model::text::clean;
use quorate_core::model::{
    Controller, Exposure, Failure, ObjectRef, Problem, SelectedPods, Service, ServicePort, Time, seconds_between,
};
use serde_json::Value;

use super::{Api, encode, endpoints};
use crate::json::{items, labels, message, text, time};

const MAX_SERVICES: usize = 100;
const PODS_SAMPLED: usize = 10;
const CONTROLLER_NAMESPACES: [&str; 2] = ["kube-system", "d8-cloud-provider-yandex"];
/// On top of a Lease's own duration, for clocks that disagree.
const LEASE_SLACK_SECONDS: f64 = 45.0;
const ANNOTATIONS: &str = "yandex.cpi.flant.com";

pub async fn read(api: &Api) -> Result<Exposure, Failure> {
    let kind = ObjectRef::of("v1", "Service", None, "");
    // Servers before 1.31 cannot select by type.
    let mut all = match api.list(&kind, Some(("fieldSelector", "spec.type=LoadBalancer"))).await {
        Err(failure) if failure.problem == Problem::Unreadable => api.list(&kind, None).await?,
        outcome => outcome?,
    };
    all.retain(|object| object["spec"]["type"] == "LoadBalancer");
    let mut exposure = Exposure { services: all.iter().map(service).collect(), ..Exposure::default() };
    let mut note = |what: &str, failure: Failure| {
        if exposure.unread.iter().all(|(known, _)| known != what) {
            exposure.unread.push((what.into(), failure));
        }
    };
    if all.len() > MAX_SERVICES {
        let detail = format!("only those of the first {MAX_SERVICES} Services are read");
        note("endpoints", Failure::new(Problem::NoData, detail, "Check the rest with kubectl."));
    }
    let behind: Vec<_> = all.iter().take(MAX_SERVICES).map(|object| behind(api, object)).collect();
    let behind = futures::stream::iter(behind).buffered(4).collect::<Vec<_>>();
    let events = async {
        let (kind, filter) = (ObjectRef::of("v1", "Event", None, ""), ("fieldSelector", "involvedObject.kind=Service"));
        if all.is_empty() { Ok(Vec::new()) } else { api.list(&kind, Some(filter)).await }
    };
    let (behind, events, controller) = tokio::join!(behind, events, controller(api));
    let events = events.map_err(|why| note("the Services' Events", why)).unwrap_or_default();
    for (service, (endpoints, pods)) in exposure.services.iter_mut().zip(behind) {
        service.endpoints = endpoints.map_err(|why| note("endpoints", why)).ok().flatten();
        service.pods = pods.map_err(|why| note("the Services' pods", why)).ok().flatten();
    }
    exposure.services.iter_mut().for_each(|service| service.complaint = complaint(&events, service));
    exposure.controller = controller.map_err(|why| note("the cloud controller", why)).ok().flatten();
    Ok(exposure)
}

fn port(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok().filter(|port| *port > 0)
}

fn selector(map: &Value) -> String {
    labels(map).iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

fn place(object: &Value) -> (&str, &str) {
    let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
    (field("namespace"), field("name"))
}

fn service(object: &Value) -> Service {
    let (metadata, spec, (namespace, name)) = (&object["metadata"], &object["spec"], place(object));
    let annotation = |key: &str| text(&metadata["annotations"][format!("{ANNOTATIONS}/{key}")]);
    let one_port = |it: &Value| {
        let number = port(&it["port"]).unwrap_or_default();
        ServicePort {
            protocol: text(&it["protocol"]).unwrap_or_else(|| "TCP".into()),
            port: number,
            node_port: port(&it["nodePort"]),
            target: text(&it["targetPort"]).unwrap_or_else(|| port(&it["targetPort"]).unwrap_or(number).to_string()),
        }
    };
    let ingress = items(&object["status"]["loadBalancer"]["ingress"]);
    Service {
        key: clean(&format!("{namespace}/{name}")),
        uid: text(&metadata["uid"]).unwrap_or_default(),
        created: time(&metadata["creationTimestamp"]),
        class: text(&spec["loadBalancerClass"]),
        is_local: spec["externalTrafficPolicy"] == "Local",
        health_check_port: port(&spec["healthCheckNodePort"]),
        ports: items(&spec["ports"]).iter().map(one_port).collect(),
        addresses: ingress.iter().filter_map(|it| text(&it["ip"])).collect(),
        group_prefix: annotation("target-group-name-prefix").unwrap_or_default(),
        group_network: annotation("target-group-network-id"),
        ..Service::default()
    }
}

async fn pods(api: &Api, namespace: &str, selector: &str) -> Result<Vec<Value>, Failure> {
    let query = format!("limit={PODS_SAMPLED}&labelSelector={}", encode(selector));
    let running = "fieldSelector=status.phase!%3DFailed,status.phase!%3DSucceeded";
    let page = api.json(&format!("/api/v1/namespaces/{}/pods?{query}&{running}", encode(namespace))).await?;
    Ok(items(&page.unwrap_or_default()["items"]).to_vec())
}

type Read<T> = Result<Option<T>, Failure>;

async fn behind(api: &Api, object: &Value) -> (Read<quorate_core::model::Backend>, Read<SelectedPods>) {
    let ((namespace, name), selector) = (place(object), selector(&object["spec"]["selector"]));
    let endpoints = endpoints::backend(api, namespace, name).await;
    if selector.is_empty() {
        return (endpoints, Ok(None));
    }
    let selected = pods(api, namespace, &selector).await.map(|pods| {
        let specs = pods.iter().map(|pod| &pod["spec"]);
        let containers = specs.flat_map(|spec| items(&spec["containers"]).iter().chain(items(&spec["initContainers"])));
        let declared = containers.flat_map(|container| items(&container["ports"]));
        let both = declared.flat_map(|it| [text(&it["name"]), port(&it["containerPort"]).map(|it| it.to_string())]);
        Some(SelectedPods { count: pods.len(), ports: both.flatten().collect(), selector })
    });
    (endpoints, selected)
}

fn complaint(events: &[Value], service: &Service) -> Option<String> {
    let reason = |event: &Value| text(&event["reason"]).unwrap_or_default();
    // Each retry begins with an Ensuring or a Deleting, which settles nothing.
    let begins = |event: &Value| event["type"] != "Warning" && reason(event).contains("ing");
    let settles = |event: &&Value| reason(event).contains("LoadBalancer") && !begins(event);
    let own = events.iter().filter(|event| event["involvedObject"]["uid"] == service.uid).filter(settles);
    let last = own.max_by_key(|it| (time(&it["lastTimestamp"]).or(time(&it["eventTime"])), it["type"] != "Warning"))?;
    let message = message(&last["message"]).filter(|_| last["type"] == "Warning")?;
    Some(message.chars().take(500).collect())
}

/// By its workload, since its pods may be what is missing.
async fn controller(api: &Api) -> Read<Controller> {
    for (namespace, kind) in CONTROLLER_NAMESPACES.iter().flat_map(|it| [(it, "DaemonSet"), (it, "Deployment")]) {
        for workload in api.list(&ObjectRef::of("apps/v1", kind, Some(namespace), ""), None).await? {
            let containers = items(&workload["spec"]["template"]["spec"]["containers"]);
            let is_it = |container: &&Value| {
                variable(container, "YANDEX_CLUSTER_NAME").is_some()
                    || container["image"].as_str().is_some_and(|image| image.contains("yandex-cloud-controller"))
            };
            if let Some(container) = containers.iter().find(is_it) {
                return describe(api, kind, &workload, container).await.map(Some);
            }
        }
    }
    Ok(None)
}

fn variable<'a>(container: &'a Value, name: &str) -> Option<&'a Value> {
    items(&container["env"]).iter().find(|variable| variable["name"] == name)
}

async fn describe(api: &Api, kind: &str, workload: &Value, container: &Value) -> Result<Controller, Failure> {
    let ((namespace, name), template) = (place(workload), &workload["spec"]["template"]);
    let own = Some(selector(&workload["spec"]["selector"]["matchLabels"])).filter(|it| !it.is_empty());
    let pods = pods(api, namespace, &own.unwrap_or_else(|| selector(&template["metadata"]["labels"]))).await?;
    let mut has_leader = None;
    for home in std::collections::BTreeSet::from([namespace, "kube-system"]) {
        let lease = ObjectRef::of("coordination.k8s.io/v1", "Lease", Some(home), "cloud-controller-manager");
        has_leader = has_leader.max(api.object(&lease).await?.map(|lease| is_held(&lease["spec"])));
    }
    let conditions = || pods.iter().flat_map(|pod| items(&pod["status"]["conditions"]));
    let plain = |name| text(&variable(container, name)?["value"]);
    let secret = variable(container, "YANDEX_CLOUD_FOLDER_ID").map(|it| &it["valueFrom"]["secretKeyRef"]);
    let tag = container["image"].as_str().and_then(|image| image.rsplit_once(':')).map(|(_, tag)| tag);
    Ok(Controller {
        subject: clean(&format!("{kind}/{namespace}/{name}")),
        minor: tag.and_then(|tag| tag.trim_start_matches('v').strip_prefix("0.")?.split('.').next()?.parse().ok()),
        cluster_name: plain("YANDEX_CLUSTER_NAME"),
        folder: plain("YANDEX_CLOUD_FOLDER_ID"),
        folder_secret: secret.and_then(|it| text(&it["name"]).zip(text(&it["key"]))),
        network: plain("YANDEX_CLOUD_DEFAULT_LB_TARGET_GROUP_NETWORK_ID"),
        node_selector: labels(&template["spec"]["nodeSelector"]),
        running: conditions().filter(|it| it["type"] == "Ready" && it["status"] == "True").count(),
        unschedulable: conditions()
            .find(|it| it["type"] == "PodScheduled" && it["status"] == "False")
            .map(|it| message(&it["message"]).unwrap_or_else(|| "no node fits".into())),
        has_leader,
    })
}

fn is_held(lease: &Value) -> bool {
    let lasts = lease["leaseDurationSeconds"].as_f64().unwrap_or(15.0) + LEASE_SLACK_SECONDS;
    text(&lease["holderIdentity"]).is_some()
        && time(&lease["renewTime"]).is_some_and(|renewed| seconds_between(renewed, Time::now()) < lasts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failure_stands_until_a_retry_succeeds() {
        let service = Service { uid: "u".into(), ..Service::default() };
        let event = |second: u8, kind: &str, reason: &str| {
            let at = format!("2026-01-01T00:00:0{second}Z");
            json!({ "involvedObject": { "uid": "u" }, "lastTimestamp": at, "type": kind, "reason": reason, "message": "no quota" })
        };
        for failure in ["SyncLoadBalancerFailed", "CreatingLoadBalancerFailed"] {
            let mut events = vec![event(1, "Warning", failure), event(2, "Normal", "EnsuringLoadBalancer")];
            assert_eq!(complaint(&events, &service).as_deref(), Some("no quota"));
            events.push(event(3, "Normal", "EnsuredLoadBalancer"));
            assert_eq!(complaint(&events, &service), None);
        }
    }
}
