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
pub const AUTOUPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";

/// What every API server since 1.20 creates as a role and as a binding: the name, who it is for, and what they cannot
/// work without, as `verbs resources` between semicolons.
pub const DEFAULTS: [(&str, &str, &str); 14] = [
    (
        "system:kube-scheduler",
        "the scheduler",
        "get,update leases; create pods/binding; list,watch pods,nodes,services,replicasets,poddisruptionbudgets",
    ),
    ("system:volume-scheduler", "the scheduler", "list,watch persistentvolumes,storageclasses"),
    ("system:kube-controller-manager", "the controller manager", "get,update leases; list,watch *"),
    (
        "system:controller:deployment-controller",
        "the Deployment controller",
        "create,update replicasets; update deployments/status",
    ),
    (
        "system:controller:replicaset-controller",
        "the ReplicaSet controller",
        "create,delete pods; update replicasets/status",
    ),
    (
        "system:controller:daemon-set-controller",
        "the DaemonSet controller",
        "create,delete pods; create controllerrevisions",
    ),
    (
        "system:controller:statefulset-controller",
        "the StatefulSet controller",
        "create,delete pods; create controllerrevisions",
    ),
    ("system:controller:job-controller", "the Job controller", "create,patch pods; update jobs/status"),
    ("system:controller:endpoint-controller", "the Endpoints controller", "create,update endpoints"),
    ("system:controller:endpointslice-controller", "the EndpointSlice controller", "create,update endpointslices"),
    ("system:controller:node-controller", "the node controller", "get,patch nodes; update nodes/status"),
    ("system:controller:namespace-controller", "the namespace controller", "update namespaces/finalize; list,delete *"),
    (
        "system:controller:certificate-controller",
        "the certificate controller",
        "update certificatesigningrequests/status",
    ),
    ("system:controller:generic-garbage-collector", "the garbage collector", "get,delete *"),
];

/// One of `DEFAULTS`, or a binding by which kubelets get their certificates approved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    pub name: String,
    pub is_binding: bool,
    /// What is wrong with it, such as `has no subjects`.
    pub fault: Option<String>,
    /// An annotation keeps the API server from repairing it.
    pub is_pinned: bool,
    pub approves_renewals: bool,
}

impl Kept for Grant {
    const SOURCE: &'static Source = &SYSTEM_RBAC;
}

fn is_pinned(object: &Value) -> bool {
    object["metadata"]["annotations"][AUTOUPDATE] == "false"
}

fn keep_role(object: &Value) -> Option<Fields> {
    let (name, _, needed) = DEFAULTS.iter().find(|(name, ..)| object["metadata"]["name"] == *name)?;
    let has = |list: &Value, wanted: &str| json::items(list).iter().any(|it| it == wanted || it == "*");
    let allows = |verb, resource| {
        json::items(&object["rules"]).iter().any(|rule| has(&rule["verbs"], verb) && has(&rule["resources"], resource))
    };
    let mut needs = needed.split("; ").filter_map(|need| need.split_once(' ')).flat_map(|(verbs, resources)| {
        resources.split(',').flat_map(|resource| verbs.split(',').map(move |verb| (verb, resource)))
    });
    let fault = needs.find(|(verb, resource)| !allows(verb, resource));
    let fault = fault.map(|(verb, resource)| format!("no longer allows `{verb} {resource}`"));
    Some(Fields::of(Grant { name: (*name).into(), fault, is_pinned: is_pinned(object), ..Grant::default() }))
}

fn keep_binding(object: &Value) -> Option<Fields> {
    let (name, is_emptied) = (json::key(object), json::items(&object["subjects"]).is_empty());
    let approves_renewals = object["roleRef"]["name"].as_str()?.ends_with(":selfnodeclient") && !is_emptied;
    let is_default = DEFAULTS.iter().any(|(default, ..)| name == *default);
    let (fault, is_pinned) = (is_emptied.then(|| "has no subjects".into()), is_pinned(object));
    (is_default || approves_renewals)
        .then(|| Fields::of(Grant { name, is_binding: true, fault, is_pinned, approves_renewals }))
}

#[test]
fn a_role_needs_the_verb_and_the_resource_in_one_rule() {
    let fault = |rules: Value| {
        let role = serde_json::json!({"metadata": {"name": "system:controller:endpoint-controller"}, "rules": rules});
        keep_role(&role).unwrap().get::<Grant>().unwrap().fault.clone()
    };
    let rule = |verb: &str, resource: &str| serde_json::json!({"verbs": [verb], "resources": [resource]});
    assert_eq!(fault([rule("create", "*"), rule("*", "endpoints")].into()), None);
    let lacking = fault([rule("create", "endpoints"), rule("update", "pods")].into());
    assert_eq!(lacking.unwrap(), "no longer allows `update endpoints`");
}
