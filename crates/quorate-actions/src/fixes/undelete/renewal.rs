//! An object that once existed, as a request to create it.

use quorate_backends::json::items;
use quorate_backends::kubernetes::Rejection;
use quorate_backends::objects::unescaped;
use quorate_core::model::ObjectRef;
use serde_json::Value;

const SET_BY_THE_SERVER: [&str; 10] = [
    "/status",
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/creationTimestamp",
    "/metadata/deletionTimestamp",
    "/metadata/deletionGracePeriodSeconds",
    "/metadata/managedFields",
    "/metadata/selfLink",
    // A later step sets them, once the owners have their new UIDs.
    "/metadata/ownerReferences",
];
const TOKEN: &str = "kubernetes.io/service-account-token";

/// What ties an object of that kind to the UID, the node or the volume that it had.
fn ties(object: &Value) -> &'static [&'static str] {
    match object["kind"].as_str().unwrap_or_default() {
        "PersistentVolumeClaim" => &[
            "/metadata/annotations/pv.kubernetes.io~1bind-completed",
            "/metadata/annotations/pv.kubernetes.io~1bound-by-controller",
            "/metadata/annotations/volume.kubernetes.io~1selected-node",
        ],
        "PersistentVolume" => &["/spec/claimRef/uid", "/spec/claimRef/resourceVersion"],
        "Pod" => &["/spec/nodeName", "/spec/ephemeralContainers"],
        "Job" if object["spec"]["manualSelector"] != true => &[
            "/spec/selector",
            "/metadata/labels/controller-uid",
            "/metadata/labels/batch.kubernetes.io~1controller-uid",
            "/spec/template/metadata/labels/controller-uid",
            "/spec/template/metadata/labels/batch.kubernetes.io~1controller-uid",
        ],
        "Secret" if object["type"] == TOKEN => &["/data", "/metadata/annotations/kubernetes.io~1service-account.uid"],
        _ => &[],
    }
}

fn remove(object: &mut Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
    object.pointer_mut(parent).and_then(Value::as_object_mut).map(|map| map.remove(&unescaped(key)));
}

pub fn as_new(mut object: Value, without: &[String]) -> Value {
    let pointers = SET_BY_THE_SERVER.iter().chain(ties(&object)).copied().chain(without.iter().map(String::as_str));
    pointers.for_each(|pointer| remove(&mut object, pointer));
    object
}

pub fn is_address_taken(rejection: &Rejection) -> bool {
    matches!(rejection, Rejection::Refused { message, .. } if message.contains("already allocated"))
}

/// A Service gets its addresses and ports back, unless another has taken them. Then this is what to create instead.
pub fn without_taken_addresses(service: &Value, rejection: &Rejection) -> Option<Value> {
    (service["kind"] == "Service" && is_address_taken(rejection)).then_some(())?;
    let ports = (0..items(&service["spec"]["ports"]).len()).map(|i| format!("/spec/ports/{i}/nodePort"));
    let taken: Vec<String> = match rejection.failure().detail.contains("provided port") {
        true => ports.chain(["/spec/healthCheckNodePort".into()]).collect(),
        false => vec!["/spec/clusterIP".into(), "/spec/clusterIPs".into()],
    };
    Some(as_new(service.clone(), &taken)).filter(|other| other != service)
}

pub fn what_stays_lost(object: &ObjectRef, value: &Value) -> Option<String> {
    Some(match (object.kind.as_str(), object.name.as_str()) {
        ("Service", _) if value["spec"]["type"] == "LoadBalancer" => {
            format!("{object} gets a new load balancer, perhaps with another address.")
        }
        ("Secret", _) if value["type"] == TOKEN => format!("{object} gets a new token. The old one stays invalid."),
        ("ServiceAccount", "default") => {
            format!("The cluster may create {object} first. Then set its pull secrets and annotations again.")
        }
        ("ServiceAccount", _) => {
            "The tokens of the old ServiceAccounts stay invalid. Restart pods that still use one.".into()
        }
        ("PersistentVolume", _) => {
            format!("{object} is only the record. If its disk was deleted, the data cannot return.")
        }
        _ => return None,
    })
}
