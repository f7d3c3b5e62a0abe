//! The policies of Kubernetes, Calico and Cilium, in one form: an ordered list of what is allowed and denied.

use super::prelude::*;

const fn custom(
    label: &'static str,
    resource: &'static str,
    version: &'static str,
    keep: fn(&Value) -> Option<Fields>,
) -> Kind {
    Kind { is_custom: true, version, ..Kind::new(label, resource, keep) }
}

const fn in_kube_system(kind: Kind) -> Kind {
    Kind { namespace: Some("kube-system"), ..kind }
}

pub static NETWORK_POLICIES: Source = Source {
    name: "network-policies",
    reads: "The network policies of Kubernetes, Calico and Cilium that are in kube-system or for the whole cluster. Watched.",
    via: Via::ApiServerOrEtcd,
    watches: &[
        in_kube_system(Kind::new("NetworkPolicies", "networkpolicies.networking.k8s.io", of_kubernetes)),
        in_kube_system(custom("Calico policies", "networkpolicies.crd.projectcalico.org", "v1", |it| {
            of_calico("NetworkPolicy.projectcalico.org", it)
        })),
        custom("Calico global policies", "globalnetworkpolicies.crd.projectcalico.org", "v1", |it| {
            of_calico("GlobalNetworkPolicy", it)
        }),
        in_kube_system(custom("Cilium policies", "ciliumnetworkpolicies.cilium.io", "v2", |it| {
            of_cilium("CiliumNetworkPolicy", it)
        })),
        custom("Cilium global policies", "ciliumclusterwidenetworkpolicies.cilium.io", "v2", |it| {
            of_cilium("CiliumClusterwideNetworkPolicy", it)
        }),
    ],
    ..Source::DEFAULT
};

/// Where Calico puts the policies of Kubernetes among its own.
const KUBERNETES_ORDER: f64 = 1_000.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub subject: String,
    pub changed: Option<LastChange>,
    /// Its CRD shows that something enforces it.
    pub is_custom: bool,
    /// A label selector, or Calico's as a string.
    pub pods: Value,
    /// Calico's selector of namespaces.
    pub namespaces: Option<String>,
    /// It selects nodes instead of pods.
    pub is_for_hosts: bool,
    /// `None` for a direction that it leaves alone.
    pub ingress: Option<Vec<PolicyRule>>,
    pub egress: Option<Vec<PolicyRule>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyRule {
    /// The lowest decides.
    pub order: f64,
    pub allows: bool,
    /// Ranges. Empty for all.
    pub ports: Vec<(u16, u16)>,
}

impl Kept for Policy {
    const SOURCE: &'static Source = &NETWORK_POLICIES;
}

fn policy(kind: &str, object: &Value) -> Policy {
    Policy {
        subject: format!("{kind}/{}", json::key(object)),
        changed: LastChange::of(object, "/f:spec"),
        ..Policy::default()
    }
}

/// A number, `FROM:TO`, or an object with `port` and `endPort`. A named port may be any, so it counts only for a rule that allows.
fn range(port: &Value, allows: bool) -> (u16, u16) {
    let number =
        |value: &Value| value.as_u64().and_then(|it| u16::try_from(it).ok()).or_else(|| value.as_str()?.parse().ok());
    let (first, last) = match port.as_str().and_then(|text| text.split_once(':')) {
        Some((first, last)) => (first.parse().ok(), last.parse().ok()),
        None if port.is_object() => (number(&port["port"]).filter(|it| *it > 0), number(&port["endPort"])),
        None => (number(port), None),
    };
    first.map_or((0, if allows { u16::MAX } else { 0 }), |first| (first, last.unwrap_or(first)))
}

fn rule<'a>(order: f64, allows: bool, ports: impl IntoIterator<Item = &'a Value>) -> PolicyRule {
    PolicyRule { order, allows, ports: ports.into_iter().map(|port| range(port, allows)).collect() }
}

fn of_kubernetes(object: &Value) -> Option<Fields> {
    let spec = &object["spec"];
    let rules = |direction: &str, field: &str, peers: &str| {
        // A peer with only a podSelector is in kube-system itself, which neither the applications nor the API server are.
        let reaches_out = |it: &&Value| {
            let peers = json::items(&it[peers]);
            peers.is_empty()
                || peers.iter().any(|peer| peer["ipBlock"].is_object() || peer["namespaceSelector"].is_object())
        };
        let allowed = json::items(&spec[field])
            .iter()
            .filter(reaches_out)
            .map(|it| rule(KUBERNETES_ORDER, true, json::items(&it["ports"])));
        json::items(&spec["policyTypes"]).iter().any(|it| it == direction).then(|| allowed.collect())
    };
    let (ingress, egress) = (rules("Ingress", "ingress", "from"), rules("Egress", "egress", "to"));
    Some(Fields::of(Policy {
        pods: text::clean_json(&spec["podSelector"]),
        ingress,
        egress,
        ..policy("NetworkPolicy", object)
    }))
}

fn of_calico(kind: &str, object: &Value) -> Option<Fields> {
    let spec = &object["spec"];
    (spec["preDNAT"] != true && spec["doNotTrack"] != true && spec["serviceAccountSelector"].is_null()).then_some(())?;
    let rules = |direction: &str, field: &str| {
        let read = |it: &Value| {
            let is_for_all = |side: &str| {
                it[side]
                    .as_object()
                    .is_none_or(|fields| fields.keys().all(|key| key == "ports" && side == "destination"))
            };
            let allows = it["action"] == "Allow" || it["action"] == "Pass";
            let denies =
                it["action"] == "Deny" && is_for_all("source") && is_for_all("destination") && it["protocol"] != "ICMP";
            (allows || denies).then(|| {
                rule(spec["order"].as_f64().unwrap_or(f64::MAX), allows, json::items(&it["destination"]["ports"]))
            })
        };
        let applies = match json::items(&spec["types"]) {
            [] => spec[field].is_array() || (direction == "Ingress" && spec["egress"].is_null()),
            types => types.iter().any(|it| it == direction),
        };
        applies.then(|| json::items(&spec[field]).iter().filter_map(read).collect())
    };
    Some(Fields::of(Policy {
        pods: json::text(&spec["selector"]).unwrap_or("all()".into()).into(),
        namespaces: json::text(&spec["namespaceSelector"]),
        ingress: rules("Ingress", "ingress"),
        egress: rules("Egress", "egress"),
        is_custom: true,
        ..policy(kind, object)
    }))
}

fn of_cilium(kind: &str, object: &Value) -> Option<Fields> {
    let spec = &object["spec"];
    let rules = |field: &str, peers: &str| {
        let ports = |it: &Value| {
            json::items(&it["toPorts"]).iter().flat_map(|to| json::items(&to["ports"])).cloned().collect::<Vec<_>>()
        };
        let is_for_all =
            |it: &&Value| json::items(&it[peers]).iter().any(|entity| entity == "all" || entity == "cluster");
        let denied = json::items(&spec[format!("{field}Deny")])
            .iter()
            .filter(is_for_all)
            .map(|it| rule(f64::MIN, false, &ports(it)));
        // An empty rule allows nothing. It is how a policy asks for the rest to be denied.
        let allowed = json::items(&spec[field]).iter().filter(|it| it.as_object().is_some_and(|it| !it.is_empty()));
        let mut all: Vec<_> = denied.chain(allowed.map(|it| rule(KUBERNETES_ORDER, true, &ports(it)))).collect();
        all.extend((spec["enableDefaultDeny"][field] == false).then(|| rule(f64::MAX, true, [])));
        (spec[field].is_array() || spec[format!("{field}Deny")].is_array()).then_some(all)
    };
    let is_for_hosts = spec["nodeSelector"].is_object();
    let selector = spec[if is_for_hosts { "nodeSelector" } else { "endpointSelector" }]
        .to_string()
        .replace("\"k8s:", "\"")
        .replace("\"any:", "\"");
    Some(Fields::of(Policy {
        pods: text::clean_json(&selector.parse().ok().filter(Value::is_object)?),
        ingress: rules("ingress", "fromEntities"),
        egress: rules("egress", "toEntities"),
        is_custom: true,
        is_for_hosts,
        ..policy(kind, object)
    }))
}
