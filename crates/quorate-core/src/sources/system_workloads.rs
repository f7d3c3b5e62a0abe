use super::prelude::*;

pub static SYSTEM_WORKLOADS: Source = Source {
    name: "system-workloads",
    reads: "Every DaemonSet, and the Deployments in kube-system. Watched.",
    via: Via::ApiServer,
    watches: &[
        Kind::new("DaemonSets", "daemonsets.apps", |json| keep("DaemonSet", json)),
        Kind {
            namespace: Some("kube-system"),
            ..Kind::new("System Deployments", "deployments.apps", |json| keep("Deployment", json))
        },
    ],
    ..Source::DEFAULT
};

/// Parts of the names of network plugins and of their helpers.
const NETWORK_NAMES: [&str; 12] = [
    "cni",
    "calico-node",
    "canal",
    "cilium",
    "flannel",
    "weave",
    "kube-proxy",
    "aws-node",
    "antrea",
    "kindnet",
    "ovn",
    "kube-router",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// As for `kubectl -l`.
    pub selector: String,
    pub pod_labels: Labels,
    pub node_selector: Labels,
    pub udp_ports: Vec<u16>,
    /// A provider keeps it, whether any node needs it or not.
    pub is_add_on: bool,
    pub wanted: usize,
    pub available: usize,
    pub updated: usize,
    /// What a DaemonSet's newest pods have in their label `pod-template-generation`.
    pub template_generation: Option<String>,
    /// Of its pod template. `None` if it is as it was created, or its edit left no record.
    pub changed: Option<LastChange>,
    /// Its last rollout has ended.
    pub is_rolled_out: bool,
    pub is_network: bool,
    /// An application's DaemonSet matters only for what it does to its nodes.
    pub is_system: bool,
}

impl Kept for Workload {
    const SOURCE: &'static Source = &SYSTEM_WORKLOADS;
}

pub fn is_system_namespace(name: &str) -> bool {
    name.ends_with("-system") || ["kube-", "openshift-", "d8-", "tigera-"].iter().any(|start| name.starts_with(start))
}

fn keep(kind: &str, object: &Value) -> Option<Fields> {
    let (spec, status, pod) = (&object["spec"], &object["status"], &object["spec"]["template"]["spec"]);
    let (namespace, name) = (json::text(&object["metadata"]["namespace"])?, json::text(&object["metadata"]["name"])?);
    let [wanted, available, updated] = match kind {
        "DaemonSet" => {
            [&status["desiredNumberScheduled"], &status["numberAvailable"], &status["updatedNumberScheduled"]]
        }
        _ => [&spec["replicas"], &status["availableReplicas"], &status["updatedReplicas"]],
    }
    .map(json::count);
    let installs_plugin = json::items(&pod["volumes"]).iter().any(|it| it["hostPath"]["path"] == "/etc/cni/net.d");
    let is_critical = pod["priorityClassName"].as_str().is_some_and(|class| class.starts_with("system-"));
    let is_system = is_system_namespace(&namespace) || is_critical || installs_plugin;
    Some(Fields::of(Workload {
        kind: kind.into(),
        selector: json::selector(&spec["selector"]),
        pod_labels: json::labels(&spec["template"]["metadata"]["labels"]),
        node_selector: json::labels(&pod["nodeSelector"]),
        udp_ports: json::items(&pod["containers"]).iter().flat_map(|it| json::udp_ports(it, "containerPort")).collect(),
        is_add_on: object["metadata"]["labels"]["addonmanager.kubernetes.io/mode"].is_string(),
        template_generation: json::text(&object["metadata"]["annotations"]["deprecated.daemonset.template.generation"]),
        changed: LastChange::if_recorded(object, "/f:spec/f:template")
            .filter(|_| object["metadata"]["generation"] != 1),
        is_rolled_out: json::condition(object, "Progressing")
            .map_or(updated >= wanted && kind == "DaemonSet", |it| it["reason"] == "NewReplicaSetAvailable"),
        is_network: kind == "DaemonSet"
            && is_system
            && (installs_plugin || NETWORK_NAMES.iter().any(|it| name.contains(it))),
        namespace,
        name,
        wanted,
        available,
        updated,
        is_system,
    }))
}

impl Workload {
    pub fn subject(&self) -> String {
        format!("{}/{}/{}", self.kind, self.namespace, self.name)
    }

    pub fn is_dns(&self) -> bool {
        self.pod_labels.get("k8s-app") == Some("kube-dns")
    }
}

/// Whether a network plugin with one of those words in its name is installed.
pub fn has_plugin(world: &World, words: &[&str]) -> bool {
    let has_name = |name: &str| words.iter().any(|word| name.contains(word));
    (has_name("calico") && world.has_calico_node())
        || world.all::<Workload>().any(|it| it.kind == "DaemonSet" && has_name(&it.name))
}

#[test]
fn an_edit_that_left_no_record_is_not_put_down_to_the_creator() {
    use crate::fixtures::at;

    let changed = |written| {
        let entry =
            serde_json::json!({"manager": "helm", "time": at(written), "fieldsV1": {"f:spec": {"f:template": {}}}});
        let metadata = serde_json::json!({
            "namespace": "a", "name": "b", "generation": 2, "creationTimestamp": at(-600), "managedFields": [entry]
        });
        let fields = keep("Deployment", &serde_json::json!({"metadata": metadata})).unwrap();
        fields.get::<Workload>().unwrap().changed.as_ref().map(|it| it.at)
    };
    assert_eq!([changed(-600), changed(-60)], [None, Some(at(-60))]);
}
