//! How Calico is installed: its version, its backend, and the API group that it keeps its resources in.

use quorate_core::model::{
    CALICO_APIS, CalicoPart, CalicoSettings, Failure, ObjectRef, Problem, group_of, tag_version,
};
use serde_json::Value;

use super::name;
use crate::json::{items, text};
use crate::kubernetes::Api;

pub const DAEMON_SET: &str = "calico-node";

pub fn daemon_set(object: &Value) -> CalicoSettings {
    let containers = items(&object["spec"]["template"]["spec"]["containers"]);
    let container = containers.iter().find(|it| it["name"] == DAEMON_SET).or(containers.first());
    let variables = container.map_or(&[][..], |it| items(&it["env"]));
    let variable = |name: &str| text(&variables.iter().rfind(|it| it["name"] == name)?["value"]);
    CalicoSettings {
        name: format!("{}/{}", text(&object["metadata"]["namespace"]).unwrap_or_default(), name(object)),
        backend: variable("CALICO_NETWORKING_BACKEND"),
        version: container.and_then(|it| tag_version(&text(&it["image"])?)),
        felix_routes: variable("FELIX_PROGRAMCLUSTERROUTES"),
        uses_v3_crds: variable("CALICO_API_GROUP").is_some_and(|group| group.eq_ignore_ascii_case(CALICO_APIS[1])),
        etcd_datastore: false,
    }
}

/// A ClusterInformation or a FelixConfiguration.
pub fn resource(object: &Value) -> CalicoSettings {
    CalicoSettings {
        name: name(object),
        version: text(&object["spec"]["calicoVersion"]),
        felix_routes: text(&object["spec"]["programClusterRoutes"]),
        ..CalicoSettings::default()
    }
}

/// `None` for an object that is not part of the install.
pub fn part(object: &Value) -> Option<(CalicoPart, CalicoSettings)> {
    let is_calico = CALICO_APIS.map(group_of).contains(&group_of(object["apiVersion"].as_str()?));
    match object["kind"].as_str()? {
        "DaemonSet" if object["metadata"]["name"] == DAEMON_SET => Some((CalicoPart::DaemonSet, daemon_set(object))),
        "ClusterInformation" if is_calico => Some((CalicoPart::ClusterInformation, resource(object))),
        "FelixConfiguration" if is_calico => Some((CalicoPart::FelixConfiguration, resource(object))),
        _ => None,
    }
}

/// A role that may not read the DaemonSet is told so with the other workloads.
pub async fn uses_v3_crds(api: &Api) -> Result<bool, Failure> {
    let (kind, name) = (ObjectRef::of("apps/v1", "DaemonSet", None, ""), format!("metadata.name={DAEMON_SET}"));
    match api.list(&kind, Some(("fieldSelector", &name))).await {
        Err(failure) if failure.problem == Problem::Forbidden => Ok(false),
        all => Ok(all?.iter().any(|object| daemon_set(object).uses_v3_crds)),
    }
}
