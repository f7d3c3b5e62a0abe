use super::prelude::*;

pub static CALICO: Source = Source {
    name: "calico",
    reads: "Calico's BGPPeers, BGPConfigurations, IPPools and settings. Watched.",
    via: Via::ApiServerOrEtcd,
    permissions: &[
        "{apiGroups: [crd.projectcalico.org, projectcalico.org], verbs: [get, list, watch], resources: [bgppeers, \
         bgpconfigurations, bgpfilters, ippools, caliconodestatuses, clusterinformations, felixconfigurations]}",
        "{apiGroups: [''], resources: [configmaps], resourceNames: [calico-config], verbs: [get, list, watch]}",
    ],
    status,
    doctor: Some(doctor),
    time_out,
    ..Source::DEFAULT
};

fn status(facts: &Facts, status: &mut Status) {
    let World { bgp_peers, bgp_configs, ip_pools, .. } = facts.world;
    if bgp_peers.problem() == Some(Problem::NotInstalled) {
        status.gap("Calico", absence(facts.world));
    } else {
        status.gap("BGPPeers", facts.failure_of(bgp_peers));
        status.gap("BGPConfigurations", facts.failure_of(bgp_configs));
        status.gap("IPPools", facts.failure_of(ip_pools));
    }
    status
        .loading("Calico", facts.is_loading(bgp_peers) || facts.is_loading(bgp_configs) || facts.is_loading(ip_pools));
    status.require(bgp_peers.is_answered(), "Calico's resources were not read");
}

/// Without Calico's CRDs, Calico may still be there, keeping its resources in etcd.
pub fn absence(world: &World) -> Option<Failure> {
    let in_etcd = world.calico_settings.iter().any(|settings| settings.etcd_datastore);
    if in_etcd || world.pods_of(PodRole::Calico).next().is_some() {
        return Some(Failure::new(
            Problem::Unreadable,
            "Calico runs here, but its resources are not in the API server; it may use the etcd datastore",
            "Pass that etcd in --etcd-endpoints, or in [calico.etcd] in the settings.",
        ));
    }
    world.bgp_peers.failure.clone()
}

fn doctor(&Facts { world, .. }: &Facts) -> Vec<Row> {
    if let Some(store) = &world.calico_store.value {
        let found = format!("{} in its etcd datastore", count(store.peers.len(), "BGPPeer"));
        return vec![Row::new("Calico", world.calico_store.failure.clone().map_or(Ok(found), Err))];
    }
    if world.bgp_peers.problem() == Some(Problem::NotInstalled) {
        return Vec::from_iter(absence(world).map(|failure| Row::new("Calico", Err(failure))));
    }
    let mut rows = vec![
        Row::of_kind("BGPPeers", &world.bgp_peers).needs("list, watch bgppeers.crd.projectcalico.org"),
        Row::of_kind("BGPConfigurations", &world.bgp_configs)
            .needs("list, watch bgpconfigurations.crd.projectcalico.org"),
        Row::of_kind("IPPools", &world.ip_pools).needs("list, watch ippools.crd.projectcalico.org"),
    ];
    if world.fallback.value.is_none() {
        let statuses = Row::of_kind("CalicoNodeStatuses", &world.node_statuses);
        rows.push(statuses.needs("list, watch caliconodestatuses.crd.projectcalico.org"));
    }
    if let pods @ 1.. = world.pods_of(PodRole::Calico).count() {
        rows.push(Row::new("calico-node pods", Ok(format!("{pods} read"))).needs("list, watch pods in its namespace"));
    }
    rows
}

fn time_out(world: &World, late: &Failure) -> Vec<Event> {
    let peers = world.bgp_peers.time_out(late).map(Event::BgpPeers);
    let configs = world.bgp_configs.time_out(late).map(Event::BgpConfigs);
    peers.into_iter().chain(configs).chain(world.ip_pools.time_out(late).map(Event::IpPools)).collect()
}
