use super::*;
use crate::analysis::upgrade::KUBEADM;

rule! {
    /// A configuration file has an API version that its program no longer reads, so that program does not start.
    ///
    /// It is critical. It covers audit policies, KMS providers, the scheduler's configuration and kubeadm's.
    ///
    /// What to do: move the file to the API version that the finding names.
    code: "config-api-removed",
    also_reads: [WORKLOADS],
    runs: [check, check_upgrade],
}

fn check(cx: &Context) -> Vec<Finding> {
    Upgrade::staying(cx, check_upgrade)
}

fn check_upgrade(upgrade: &Upgrade) -> Vec<Finding> {
    let (route, minors) = (upgrade.route, &upgrade.route.up_to_target());
    let judge = |(object, feature, pointer): (&Object, &Feature, &str)| {
        let Feature::ConfigApi(api) = feature else { return None };
        let (minor, removal) = data().config_removal(api, minors)?;
        let brings_it_back = |it: &Feature| matches!(it, Feature::Gate { name, is_on: true, .. } if Some(name) == removal.unless_gate.as_ref());
        (!upgrade.features().any(|(_, other, _)| brings_it_back(other))).then_some(())?;
        // Each upgrade stores it again, in that kubeadm's newest version.
        (!is_kubeadm_config(object) || route.from.is_none_or(|from| minor <= from.minor + 1)).then_some(())?;
        let later = std::iter::successors(Some(removal), |it| Some(data().config_removal(&it.replacement, minors)?.1));
        let (program, wanted) = (&removal.program, &later.last()?.replacement);
        let fix = match program.as_str() {
            KUBEADM => {
                format!("Use {wanted}. `kubeadm config migrate` converts it, with a kubeadm from before 1.{minor}.")
            }
            _ => format!("Use {wanted}."),
        };
        let summary = format!("{program} 1.{minor} cannot read {api}, which {} uses", object.id);
        Some(upgrade.removed_in(minor, object, object.finding(pointer, CODE, Critical, summary).part(api).fix(fix)))
    };
    upgrade.features().filter_map(judge).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let uses = |name, api: &str| {
        let features = vec![(Feature::ConfigApi(api.into()), String::new())];
        move |world: &mut World| world.add_object(Object { features, ..object("ConfigMap", name) })
    };
    test.propose_upgrade("1.24");
    test.fires(Critical, "kube-apiserver 1.24 cannot read audit.k8s.io/v1beta1", uses("audit", "audit.k8s.io/v1beta1"));
    test.quiet("it is the current version", uses("audit", "audit.k8s.io/v1"));
    test.propose_upgrade("1.37");
    test.fires(Critical, "kube-apiserver 1.29 cannot read KMS v1", uses("keys", "KMS v1"));
    test.quiet("a gate brings it back", |world| {
        uses("keys", "KMS v1")(world);
        world.add_feature("Pod", Feature::Gate { program: "kube-apiserver".into(), name: "KMSv1".into(), is_on: true });
    });
    let found = test.fires(Critical, "kubeadm 1.27", uses("file", "kubeadm.k8s.io/v1beta2"));
    assert!(found.fix.starts_with("Use kubeadm.k8s.io/v1beta4."), "{}", found.fix);
    test.quiet("the upgrades before 1.27 convert it", uses("kubeadm-config", "kubeadm.k8s.io/v1beta2"));
}
