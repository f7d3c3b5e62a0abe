use super::*;
use crate::analysis::upgrade::KUBEADM;

rule! {
    /// A program is given a flag, a feature gate or an admission plugin that the release refuses, so it does not start.
    ///
    /// It is critical. It is a warning for a static pod that the upgrade writes again from other settings. What kubeadm
    /// wrote itself, and takes out again on the way, is not reported.
    ///
    /// What to do: remove the setting before the upgrade, in every place that the findings name.
    code: "setting-removed",
    also_reads: [WORKLOADS],
    runs: [check, check_upgrade],
}

fn check(cx: &Context) -> Vec<Finding> {
    Upgrade::staying(cx, check_upgrade)
}

fn check_upgrade(upgrade: &Upgrade) -> Vec<Finding> {
    let route = upgrade.route;
    let stored = upgrade.context.world.objects().find(|object| is_kubeadm_config(object));
    let judge = |(object, feature, pointer): (&Object, &Feature, &str)| {
        let minor = data().releases(&route.up_to_target()).find(|release| release.refuses(feature))?.minor;
        let (program, setting, fix) = describe(feature, minor)?;
        // etcd has versions of its own, so one that runs with the flag shows nothing about the cluster's.
        (program != program::ETCD || route.is_ahead(minor)).then_some(())?;
        let is_pod = object.id.kind == "Pod";
        let is_stored_too = stored.is_some_and(|it| it.features.iter().any(|(own, _)| own == feature));
        if (is_pod && is_stored_too) || is_dropped_by_kubeadm(upgrade, object, feature) {
            return None;
        }
        let doubt = match route.platform {
            _ if !is_pod => None,
            it if !it.uses_kubeadm => Some(format!("{} writes this pod, and may drop the setting by itself.", it.name)),
            _ => stored.map(|it| format!("kubeadm writes this pod again from {}, which lacks the setting.", it.id)),
        };
        let release = if program == program::ETCD { "of Kubernetes 1" } else { "1" };
        let summary = format!("{program} {release}.{minor} does not start with {setting}, which {} sets", object.id);
        let finding = object.finding(pointer, CODE, Critical, summary).part(&format!("{program} {setting}"));
        Some(upgrade.removed_in(minor, object, finding.in_doubt(doubt.as_ref()).fix(fix)))
    };
    upgrade.features().filter_map(judge).collect()
}

fn is_dropped_by_kubeadm(&Upgrade { route, .. }: &Upgrade, object: &Object, feature: &Feature) -> bool {
    let Feature::Flag { name, .. } = feature else { return false };
    let is_written_by_it = object.id.kind == "Pod" || object.id.name.ends_with("kubeadm-flags.env");
    is_written_by_it
        && route.platform.uses_kubeadm
        && route.from.is_some()
        && data().releases(&route.minors()).any(|release| release.kubeadm_drops.contains(name))
}

/// The program, the setting, and what to do.
fn describe(feature: &Feature, minor: u32) -> Option<(&str, String, String)> {
    Some(match feature {
        Feature::Flag { program, name, value: Some(value) } => {
            (program, format!("--{name}={value}"), data().flag_values.get(name)?.clone())
        }
        Feature::Flag { program, name, .. } => {
            (program, format!("--{name}"), format!("Remove --{name}. The release notes say what replaces it."))
        }
        Feature::Gate { program, name, is_on } => {
            let is_locked = program != KUBEADM && !data().releases(&(0..=minor)).any(|it| it.gates.contains(name));
            let why = match is_locked {
                true => {
                    format!("From 1.{minor} it is always {}, so check that nothing relies on the opposite.", !is_on)
                }
                false => format!("1.{minor} no longer knows it."),
            };
            (program, format!("the feature gate {name}={is_on}"), format!("Remove the gate. {why}"))
        }
        Feature::AdmissionPlugin(name) => {
            let fix = "Remove it from the lists of enabled and disabled plugins, and enforce its rules in another way.";
            (program::API_SERVER, format!("the admission plugin {name}"), fix.into())
        }
        _ => return None,
    })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let flag = |program: &str, name: &str| Feature::Flag { program: program.into(), name: name.into(), value: None };
    let gate = |name: &str, is_on| Feature::Gate { program: "kubelet".into(), name: name.into(), is_on };
    let sets = |kind, feature: Feature| move |world: &mut World| world.add_feature(kind, feature);
    let plugin = || Feature::AdmissionPlugin("PodSecurityPolicy".into());
    test.propose_upgrade("1.24");
    test.fires(
        Critical,
        "kubelet 1.24 does not start with --network-plugin",
        sets("File", flag("kubelet", "network-plugin")),
    );
    test.quiet("another program has lost that flag", sets("File", flag("kube-proxy", "network-plugin")));
    test.fires(Critical, "IndexedJob=false", sets("File", gate("IndexedJob", false)));
    test.quiet("it has the value that it is locked to", sets("File", gate("IndexedJob", true)));
    assert!(!test.fires(Critical, "kubelet 1.21", sets("File", gate("BlockVolume", true))).introduced);
    test.quiet("a later release removes it", sets("Pod", plugin()));

    test.propose_upgrade("1.25");
    test.fires(Critical, "the admission plugin PodSecurityPolicy", sets("Pod", plugin()));
    test.fires(Warning, "the admission plugin PodSecurityPolicy", |world| {
        world.add_object(object("ConfigMap", "kubeadm-config"));
        world.add_feature("Pod", plugin());
    });
    test.propose_upgrade("1.24");
    test.fires(Critical, "--port", sets("Pod", flag("kube-scheduler", "port")));
    test.quiet("kubeadm 1.23 takes it out", |world| {
        world.version = Some("v1.22.4".into());
        world.add_feature("Pod", flag("kube-scheduler", "port"));
    });
    test.propose_upgrade("v1.25.3+rke2r1");
    test.fires(Warning, "PodSecurityPolicy", sets("Pod", plugin()));
}
