//! Objects of any kind, reduced to what they depend on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Code, Detail, Failure, Feature, Finding, Labels, Severity, Taint};

pub const CALICO_STORAGE: &str = "crd.projectcalico.org/v1";
/// The second is an aggregated server's, or where Calico stores it natively.
pub const CALICO_APIS: [&str; 2] = [CALICO_STORAGE, "projectcalico.org/v3"];

/// The journal stores it, so its field names are fixed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: Option<String>,
    pub name: String,
    /// `path:line`, if it came from a file.
    #[serde(skip)]
    pub file: Option<String>,
}

impl ObjectRef {
    pub fn of(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural_of(kind),
            namespace: namespace.map(Into::into),
            name: name.into(),
            file: None,
        }
    }

    /// To delete one of these again could take data, or newer objects, with it.
    pub fn outlasts_undo(&self) -> bool {
        ["Namespace", "CustomResourceDefinition", "PersistentVolumeClaim", "PersistentVolume", "Node"]
            .contains(&self.kind.as_str())
    }

    pub fn node(name: &str) -> Self {
        Self::of("v1", "Node", None, name)
    }

    /// The object that a finding's subject names, if its kind is one of those that rules name.
    pub fn of_subject(subject: &str) -> Option<Self> {
        let (kind, key) = subject.split_once('/')?;
        let api_version = match kind {
            "Node" | "Pod" | "Service" | "Namespace" | "ConfigMap" | "ResourceQuota" | "ServiceAccount" => "v1",
            "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet" => "apps/v1",
            "Job" => "batch/v1",
            "Lease" => "coordination.k8s.io/v1",
            "APIService" => "apiregistration.k8s.io/v1",
            "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
            "CertificateSigningRequest" => "certificates.k8s.io/v1",
            "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
            "NetworkPolicy" | "ServiceCIDR" => "networking.k8s.io/v1",
            "FlowSchema" | "PriorityLevelConfiguration" => "flowcontrol.apiserver.k8s.io/v1",
            "GlobalNetworkPolicy" => CALICO_STORAGE,
            "CiliumNetworkPolicy" | "CiliumClusterwideNetworkPolicy" => "cilium.io/v2",
            "ValidatingAdmissionPolicy"
            | "ValidatingAdmissionPolicyBinding"
            | "ValidatingWebhookConfiguration"
            | "MutatingWebhookConfiguration" => "admissionregistration.k8s.io/v1",
            _ => return None,
        };
        let (namespace, name) = key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace), name));
        Some(Self::of(api_version, kind, namespace, name))
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The resource name that Kubernetes gives a kind, unless its CRD says otherwise.
pub fn plural_of(kind: &str) -> String {
    match kind.to_lowercase() {
        word if word.ends_with('s') => format!("{word}es"),
        word if word.ends_with('y') && !word.ends_with("ay") => format!("{}ies", word.trim_end_matches('y')),
        word => format!("{word}s"),
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{}/{namespace}{}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    pub id: ObjectRef,
    pub labels: Labels,
    pub dependencies: Vec<Arc<Dependency>>,
    /// Each API version that it was written through, and by what.
    pub written_as: Vec<(String, String)>,
    /// The GitOps tool, Helm release or operator that would put it back.
    pub owner: Option<String>,
    /// `Kind/name` of its controller.
    pub controller: Option<String>,
    /// The node of a pod or of a host endpoint.
    pub node: Option<String>,
    /// Scaled to zero, suspended, finished or disabled.
    pub idle: bool,
    pub immutable: bool,
    pub network: bool,
    /// It tells Calico to make a host endpoint for every node.
    pub makes_host_endpoints: bool,
    /// Each with the JSON pointer of the field that asks for it.
    pub features: Vec<(Feature, String)>,
    pub detail: Option<Arc<Detail>>,
    /// In a file, the `path:line` of each pointer that a finding may be about.
    pub places: Vec<(String, String)>,
    /// Why what is deployed may have another API version or other features. A sentence.
    pub doubt: Option<String>,
}

impl Object {
    pub fn place(&self, pointer: &str) -> Option<&str> {
        let exact = self.places.iter().find(|(own, _)| own == pointer).map(|(_, place)| place);
        exact.or(self.id.file.as_ref()).map(String::as_str)
    }

    /// A finding about the field at that pointer.
    pub fn finding(&self, pointer: &str, code: Code, severity: Severity, summary: String) -> Finding {
        let place = self.place(pointer);
        let finding = Finding::new(code, severity, self.id.to_string(), summary);
        finding.at(place).evidence(place.map(|place| format!("It is in {place}.")))
    }
}

/// One way in which an object depends on labels or taints.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependency {
    pub field: String,
    pub selects: Selects,
    pub effect: Effect,
    /// All of them must hold.
    pub terms: Vec<Term>,
    pub placement: Option<Placement>,
    /// It is inside a string, where no JSON patch reaches.
    pub is_in_text: bool,
    /// Set if a program applies it though nobody wrote it: what to do instead of changing it.
    pub implied_fix: Option<String>,
    /// Why what is deployed may differ. A sentence.
    pub doubt: Option<String>,
}

impl Dependency {
    /// The field that a finding points at.
    pub fn pointer(&self) -> String {
        let tolerations = || self.placement.as_ref().map(|placement| format!("{}/tolerations", placement.pointer));
        self.terms.first().map(|term| term.pointer.clone()).or_else(tolerations).unwrap_or_default()
    }
}

/// A selector as it was written, and where.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub pointer: String,
    pub syntax: Syntax,
    pub raw: Value,
}

/// What else decides where a pod may run.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// Of the pod spec.
    pub pointer: String,
    pub tolerations: Vec<Toleration>,
    pub node_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Toleration {
    /// Empty for any key, and likewise the effect.
    pub key: String,
    /// `None` for any value.
    pub value: Option<String>,
    pub effect: String,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Syntax {
    Calico,
    Kubernetes,
    LabelMap,
    LabelSelector,
    /// A list, of which any may hold.
    LabelSelectors,
    NodeSelector,
    NodeSelectorTerm,
    TopologyTerms,
    TopologyKey,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Selects {
    #[default]
    Nodes,
    /// Calico's automatic ones copy their node's labels.
    HostEndpoints,
    Namespaces,
    Pods,
}

impl Selects {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Nodes | Self::HostEndpoints => "node",
            Self::Namespaces => "namespace",
            Self::Pods => "pod",
        }
    }
}

/// What happens on a node that stops matching.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    #[serde(skip_deserializing)]
    Peering,
    Pool,
    Announce,
    Policy,
    Daemon,
    Schedule,
    Storage,
    Pod,
    #[default]
    Config,
    Preference,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    pub objects: Vec<Arc<Object>>,
    /// Kinds that exist but could not be read whole.
    pub unread: Vec<(String, Failure)>,
    /// The kinds that are read only on demand are in it.
    pub thorough: bool,
    /// What the API server's own metric says; `None` if it was not asked.
    pub deprecated_calls: Option<Result<Vec<DeprecatedCall>, Failure>>,
    pub mentions: Vec<Mention>,
    /// What could hide a finding and was not read: files, or what only an upgrade check asks a cluster for.
    pub left_out: Vec<(String, Failure)>,
    /// The folders of kustomizations and charts, each with the program that rendered it.
    pub rendered: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeprecatedCall {
    pub api_version: String,
    pub resource: String,
    pub removed_in: u32,
}

/// A label's name, found in a kind whose meaning we do not know.
#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    pub label: String,
    pub object: ObjectRef,
    pub pointer: String,
}
