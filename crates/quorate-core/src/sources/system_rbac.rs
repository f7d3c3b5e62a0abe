use super::prelude::*;

pub static SYSTEM_RBAC: Source = Source {
    name: "system-rbac",
    reads: "Every ClusterRole and ClusterRoleBinding. Watched.",
    via: Via::ApiServer,
    watches: &[Kind::new("ClusterRoles", ROLES, keep_role), Kind::new("ClusterRoleBindings", BINDINGS, keep_binding)],
    ..Source::DEFAULT
};

pub const ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
pub const BINDINGS: &str = "clusterrolebindings.rbac.authorization.k8s.io";

/// What every API server since 1.20 creates as a role and as a binding: the name, who it is for, and a resource that they need.
pub const DEFAULTS: [(&str, &str, &str); 14] = [
    ("system:kube-scheduler", "the scheduler", "leases"),
    ("system:volume-scheduler", "the scheduler", "persistentvolumes"),
    ("system:kube-controller-manager", "the controller manager", "leases"),
    ("system:controller:deployment-controller", "the Deployment controller", "replicasets"),
    ("system:controller:replicaset-controller", "the ReplicaSet controller", "pods"),
    ("system:controller:daemon-set-controller", "the DaemonSet controller", "pods"),
    ("system:controller:statefulset-controller", "the StatefulSet controller", "pods"),
    ("system:controller:job-controller", "the Job controller", "pods"),
    ("system:controller:endpoint-controller", "the Endpoints controller", "endpoints"),
    ("system:controller:endpointslice-controller", "the EndpointSlice controller", "endpointslices"),
    ("system:controller:node-controller", "the node controller", "nodes"),
    ("system:controller:namespace-controller", "the namespace controller", "namespaces"),
    ("system:controller:certificate-controller", "the certificate controller", "certificatesigningrequests"),
    ("system:controller:generic-garbage-collector", "the garbage collector", "*"),
];

/// One of `DEFAULTS`, or a binding by which kubelets get their certificates approved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    pub name: String,
    pub is_binding: bool,
    /// A binding has lost its subject, or a role the resource that it is needed for.
    pub is_emptied: bool,
    pub approves_renewals: bool,
}

impl Kept for Grant {
    const SOURCE: &'static Source = &SYSTEM_RBAC;
}

fn keep_role(object: &Value) -> Option<Fields> {
    let (name, _, needed) = DEFAULTS.iter().find(|(name, ..)| object["metadata"]["name"] == *name)?;
    let mut resources = json::items(&object["rules"]).iter().flat_map(|rule| json::items(&rule["resources"]));
    let is_emptied = !resources.any(|resource| resource == needed || resource == "*");
    Some(Fields::of(Grant { name: (*name).into(), is_emptied, ..Grant::default() }))
}

fn keep_binding(object: &Value) -> Option<Fields> {
    let (name, is_emptied) = (json::key(object), json::items(&object["subjects"]).is_empty());
    let approves_renewals = object["roleRef"]["name"].as_str()?.ends_with(":selfnodeclient") && !is_emptied;
    let is_default = DEFAULTS.iter().any(|(default, ..)| name == *default);
    (is_default || approves_renewals)
        .then(|| Fields::of(Grant { name, is_binding: true, is_emptied, approves_renewals }))
}
