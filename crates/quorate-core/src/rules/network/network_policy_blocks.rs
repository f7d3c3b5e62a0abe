use super::*;
use crate::analysis::selector::Selector;
use crate::sources::network_policies::{Policy, PolicyRule};

rule! {
    /// A network policy of the last 24 hours cuts pods off from DNS, DNS from the API server, or nodes from port 6443.
    ///
    /// It is worked out from the policies of Kubernetes, Calico and Cilium, not from traffic. It is critical if a
    /// plugin that enforces policies is installed, info with only flannel, and otherwise a warning. So it is for a
    /// Cilium host policy. A rule that may allow the traffic is taken to allow it.
    ///
    /// What to do: save the policy and delete it, or add one that allows that traffic.
    code: "network-policy-blocks",
    needs: [NETWORK_POLICIES, NODES],
}

const RECENT_SECONDS: f64 = 86_400.0;
const ENFORCERS: [&str; 8] = ["calico", "canal", "cilium", "antrea", "weave", "kube-router", "ovn", "anetd"];

type Direction = fn(&Policy) -> Option<&Vec<PolicyRule>>;

fn selects(policy: &Policy, labels: &Labels) -> bool {
    let namespace =
        |key: &str| ["kubernetes.io/metadata.name", "projectcalico.org/name"].contains(&key).then_some("kube-system");
    let own = |key: &str| match key {
        "projectcalico.org/namespace" | "io.kubernetes.pod.namespace" => Some("kube-system"),
        "projectcalico.org/orchestrator" => Some("k8s"),
        _ => labels.get(key).or_else(|| namespace(key.strip_prefix("io.cilium.k8s.namespace.labels.")?)),
    };
    let syntax = if policy.pods.is_string() { Syntax::Calico } else { Syntax::LabelSelector };
    let pods = Selector::of_terms(&[Term { pointer: String::new(), syntax, raw: policy.pods.clone() }]);
    pods.is_ok_and(|it| it.matches(own))
        && policy.namespaces.as_ref().is_none_or(|text| Selector::calico(text).is_ok_and(|it| it.matches(namespace)))
}

/// The policy that denies all those ports, or else the newest that leaves them to be denied by default.
fn blocker<'a>(policies: &[&'a Policy], direction: Direction, ports: &[u16]) -> Option<&'a Policy> {
    let rules =
        || policies.iter().flat_map(|policy| direction(policy).into_iter().flatten().map(move |rule| (*policy, rule)));
    let covers = |rule: &PolicyRule, port| {
        rule.ports.is_empty() || rule.ports.iter().any(|(first, last)| (first..=last).contains(&port))
    };
    let decide =
        |port| rules().filter(|(_, rule)| covers(rule, port)).min_by(|(_, a), (_, b)| a.order.total_cmp(&b.order));
    let decisions: Vec<_> = ports.iter().filter_map(decide).collect();
    let newest = policies
        .iter()
        .copied()
        .filter(|policy| direction(policy).is_some())
        .max_by_key(|policy| policy.changed.as_ref().map(|it| it.at));
    decisions.iter().all(|(_, rule)| !rule.allows).then(|| decisions.first().map(|(policy, _)| *policy).or(newest))?
}

fn check(cx: &Context) -> Vec<Finding> {
    let dns = cx.world.all::<Workload>().find(|it| it.is_dns());
    let labels = dns.map_or_else(|| Labels::from_iter([("k8s-app", "kube-dns")]), |it| it.pod_labels.clone());
    let of_dns: Vec<_> = cx.world.all::<Policy>().filter(|it| !it.is_for_hosts && selects(it, &labels)).collect();
    let is_of_api = |policy: &&Policy| {
        policy.is_for_hosts
            && cx.world.nodes.iter().any(|node| node.is_control_plane() && selects(policy, &node.labels))
    };
    let of_hosts: Vec<_> = cx.world.all::<Policy>().filter(is_of_api).collect();
    let (ingress, egress): (Direction, Direction) = (|it| it.ingress.as_ref(), |it| it.egress.as_ref());
    let cuts = [
        (blocker(&of_dns, ingress, &[53, 1053, 5353]), "pods off from cluster DNS (port 53)"),
        (blocker(&of_dns, egress, &[443, 6443]), "cluster DNS off from the API server (ports 443 and 6443)"),
        (blocker(&of_hosts, ingress, &[443, 6443]), "nodes off from the API server (port 6443)"),
    ];
    let mut found: Vec<Finding> = Vec::new();
    for (policy, what) in cuts.into_iter().filter_map(|(policy, what)| Some((policy?, what))) {
        let Some(change) = policy.changed.as_ref().filter(|it| cx.seconds_since(it.at) < RECENT_SECONDS) else {
            continue;
        };
        let (severity, doubt) = match () {
            () if policy.is_for_hosts => (Warning, Some("That holds only if Cilium's host firewall is on.")),
            () if policy.is_custom || system_workloads::has_plugin(cx.world, &ENFORCERS) => (Critical, None),
            () if system_workloads::has_plugin(cx.world, &["flannel"]) => {
                (Info, Some("flannel does not enforce policies, so it may have no effect."))
            }
            () => (Warning, Some("It is not known whether this cluster's network plugin enforces policies.")),
        };
        let finding = Finding::new(CODE, severity, &policy.subject, format!("{} cuts {what}. It was changed {}", spoken(&policy.subject), change.describe(cx.now)))
            .evidence(["It selects them, and no policy allows that traffic. That follows from the policies; no traffic was tested."].into_iter().chain(doubt).map(Into::into))
            .fix(format!("Allow that traffic, or save the policy and delete it: {}", kubectl("delete", &policy.subject)))
            .affects(dns.map(Workload::subject))
            .since(Some(change.at));
        found.extend(found.iter().all(|it| it.id != finding.id).then_some(Finding { inferred: true, ..finding }));
    }
    found
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    use serde_json::{Value, json};
    let put = |resource: &'static str, age: i64, specs: Vec<Value>| {
        move |world: &mut World| {
            for (n, spec) in specs.into_iter().enumerate() {
                world.put_object(
                    resource,
                    json!({"metadata": {"name": format!("p{n}"), "creationTimestamp": at(-age)}, "spec": spec}),
                );
            }
        }
    };
    let (own, deny) = ("networkpolicies.networking", || json!({"podSelector": {}, "policyTypes": ["Ingress"]}));
    let allow = |peer| json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"from": [peer], "ports": [{"port": 53}]}]});
    test.fires(Critical, "NetworkPolicy p0 cuts pods off from cluster DNS", put(own, 60, vec![deny()]));
    test.fires(Critical, "cuts pods off", put(own, 60, vec![allow(json!({"podSelector": {}}))]));
    let calico = |order| json!({"order": order, "types": ["Egress"], "egress": [{"action": "Deny"}]});
    let opened = json!({"order": 20, "egress": [{"action": "Allow", "destination": {"ports": ["6000:7000"]}}]});
    test.fires(
        Critical,
        "GlobalNetworkPolicy p0 cuts cluster DNS off from the API server",
        put("global", 60, vec![calico(10), opened.clone()]),
    );
    test.fires(
        Critical,
        "cuts pods off",
        put("ciliumclusterwide", 60, vec![json!({"endpointSelector": {}, "ingress": [{}]})]),
    );
    test.fires(
        Warning,
        "cuts nodes off",
        put(
            "ciliumclusterwide",
            60,
            vec![json!({"nodeSelector": {}, "ingress": [{"toPorts": [{"ports": [{"port": "22"}]}]}]})],
        ),
    );
    test.quiet("an earlier policy allows it", put("global", 60, vec![calico(30), opened]));
    test.quiet(
        "it leaves kube-system out",
        put("global", 60, vec![json!({"namespaceSelector": "kubernetes.io/metadata.name != 'kube-system'"})]),
    );
    test.quiet(
        "default-deny with a rule that allows DNS",
        put(own, 60, vec![deny(), allow(json!({"namespaceSelector": {}}))]),
    );
    test.quiet("the cluster has worked with it for a month", put(own, 2_600_000, vec![deny()]));
}
