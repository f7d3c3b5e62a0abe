use super::*;

rule! {
    /// A kubelet is told to give its node a label that kubelets may not set, so it does not start.
    ///
    /// It is critical. Under `kubernetes.io` and `k8s.io`, `--node-labels` accepts only a few labels, and no node role.
    ///
    /// What to do: remove the label from `--node-labels`, and set it with `kubectl label node`.
    code: "kubelet-label-refused",
    also_reads: [WORKLOADS],
}

const ALLOWED: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

fn is_refused(label: &str) -> bool {
    let prefix = label.split_once('/').map_or("", |(prefix, _)| prefix);
    let is_under = |domain: &str| prefix.strip_suffix(domain).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    ["kubernetes.io", "k8s.io"].into_iter().any(is_under)
        && !["kubelet.kubernetes.io", "node.kubernetes.io"].into_iter().any(is_under)
        && !ALLOWED.contains(&label)
}

fn check(cx: &Context) -> Vec<Finding> {
    let judge = |object: &Object, (feature, pointer): &(Feature, String)| {
        let Feature::Flag { name, value: Some(labels), .. } = feature else { return None };
        let mut keys = labels.split(',').filter_map(|pair| pair.trim().split('=').next());
        let label = keys.find(|key| name == "node-labels" && is_refused(key))?;
        let summary = format!("The kubelet does not start with --node-labels={label}, which {} sets", object.id);
        let finding = object.finding(pointer, CODE, Critical, summary).part(label).in_doubt(object.doubt.as_ref());
        Some(finding.fix(data().flag_values.get(name)?))
    };
    cx.world.objects().flat_map(|object| object.features.iter().filter_map(|it| judge(object, it))).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let sets = |labels: &str| {
        let flag = Feature::Flag { program: "kubelet".into(), name: "node-labels".into(), value: Some(labels.into()) };
        move |world: &mut World| world.add_feature("File", flag)
    };
    test.fires(Critical, "--node-labels=node-role.kubernetes.io/worker", sets("a=b,node-role.kubernetes.io/worker="));
    test.quiet("a kubelet may set these", sets("node.kubernetes.io/role=a,topology.kubernetes.io/zone=a,x-k8s.io/a=b"));
}
