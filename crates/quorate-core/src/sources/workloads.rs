use super::prelude::*;

pub static WORKLOADS: Source = Source {
    name: "workloads",
    reads: "Each kind in `assets/selectors.toml`, for its selectors. Every 5 min. Pods, volumes and `/metrics` are read \
            only for a what-if. An upgrade check also reads the ConfigMaps of kubeadm, the kubelet, kube-proxy and \
            CoreDNS, the settings on each node in `--ssh`, and Helm's release Secrets if it may list them.",
    via: Via::ApiServerOrEtcd,
    permissions: &[
        "{apiGroups: [''], resources: [pods, namespaces, services, persistentvolumes], verbs: [get, list, watch]}",
        "{apiGroups: [''], resources: [configmaps], resourceNames: [kubeadm-config], verbs: [get, list, watch]}",
        "{apiGroups: [''], resources: [configmaps], verbs: [get], resourceNames: [kube-proxy, kubelet-config, \
         kubelet-config-1.20, kubelet-config-1.21, kubelet-config-1.22, kubelet-config-1.23]}",
        "{apiGroups: [''], resources: [replicationcontrollers], verbs: [list]}",
        "{apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}",
        "{apiGroups: [argoproj.io], resources: [applications, applicationsets, rollouts], verbs: [list]}",
        "{apiGroups: [helm.toolkit.fluxcd.io, helm.fluxcd.io], resources: [helmreleases], verbs: [list]}",
        "{apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list]}",
        "{apiGroups: [helm.cattle.io], resources: [helmcharts, helmchartconfigs], verbs: [list]}",
        "{apiGroups: [upgrade.cattle.io], resources: [plans], verbs: [list]}",
        "{apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [list]}",
        "{apiGroups: [crd.projectcalico.org], resources: [ipamconfigs], verbs: [list]}",
        "{apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [get, list, watch]}",
        "{apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch]}",
        "{apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}",
        "{apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}",
        "{apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}",
        "{apiGroups: [crd.projectcalico.org, projectcalico.org], verbs: [get, list, watch], resources: [hostendpoints, \
         kubecontrollersconfigurations, globalnetworkpolicies, networkpolicies]}",
        "{apiGroups: [operator.tigera.io], resources: [installations, apiservers], verbs: [get, list, watch]}",
        "{apiGroups: [cilium.io], verbs: [get, list, watch], resources: [ciliumbgpclusterconfigs, \
         ciliumbgppeeringpolicies, ciliuml2announcementpolicies]}",
        "{apiGroups: [metallb.io], resources: [bgppeers, bgpadvertisements, l2advertisements], verbs: [get, list, watch]}",
        "{nonResourceURLs: [/metrics], verbs: [get]}",
    ],
    status,
    doctor: Some(doctor),
    time_out: |world, late| Vec::from_iter(world.inventory.fail_if_loading(late).map(Event::Inventory)),
    ..Source::DEFAULT
};

pub const LABEL: &str = "Workloads";

fn unread(world: &World) -> impl Iterator<Item = (&str, &Failure)> {
    world.inventory.value.iter().flat_map(|inventory| &inventory.unread).map(|(kind, why)| (kind.as_str(), why))
}

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    status.gap(LABEL, world.inventory.failure.clone());
    status.add(Unchecked::grouped(unread(world), 3));
    status.require(world.inventory.value.is_some(), "the workloads were not read");
}

fn doctor(&Facts { world, .. }: &Facts) -> Vec<Row> {
    let read = world.inventory.value.iter().map(|it| Ok(format!("{} read", count(it.objects.len(), "object"))));
    let whole = world.inventory.failure.clone().map(Err).into_iter().chain(read).map(|it| Row::new(LABEL, it));
    let kinds = unread(world).map(|(kind, why)| Row::new(kind, Err(why.clone())).needs("list it in all namespaces"));
    whole.chain(kinds).collect()
}
