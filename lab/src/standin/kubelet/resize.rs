//! How a kubelet handles a change to a running pod's resources.

use serde_json::Value;

use crate::standin::quantity::shortage;

/// Forces the reason of a refusal, since the lab's nodes are never too full.
const ANNOTATION: &str = "lab/resize";

pub enum Decision {
    Unchanged,
    Pending { reason: &'static str, message: String },
    Apply { restart: bool },
}

pub fn decide(pod: &Value, current: &Value, allocatable: &Value) -> Decision {
    let container = &pod["spec"]["containers"][0];
    let wanted = &container["resources"];
    if wanted == current {
        return Decision::Unchanged;
    }
    if let Some(resource) = shortage(pod, allocatable) {
        let [requested, capacity] = [&wanted["requests"], allocatable].map(|it| it[resource].as_str().unwrap_or("0"));
        let message =
            format!("Node didn't have enough capacity: {resource}, requested: {requested}, capacity: {capacity}");
        return Decision::Pending { reason: "Infeasible", message };
    }
    let forced = &pod["metadata"]["annotations"][ANNOTATION];
    if let Some(reason) = ["Infeasible", "Deferred"].into_iter().find(|reason| forced == reason) {
        return Decision::Pending { reason, message: format!("The pod has the annotation {ANNOTATION}: {reason}") };
    }
    let changed =
        |resource: &str| ["requests", "limits"].iter().any(|it| wanted[it][resource] != current[it][resource]);
    let restart = container["resizePolicy"].as_array().into_iter().flatten().any(|policy| {
        policy["restartPolicy"] == "RestartContainer" && policy["resourceName"].as_str().is_some_and(changed)
    });
    Decision::Apply { restart }
}
