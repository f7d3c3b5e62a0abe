//! Watches Calico's resources in the API group that calico-node reads.

use std::collections::BTreeMap;

use quorate_core::model::{CALICO_APIS, CalicoPart, CalicoSettings, Event, Failure, Problem, Update};
use tokio::sync::watch::Sender;

use super::{bgp_config, bgp_peer, install, ip_pool, node_status, settings};
use crate::Sink;
use crate::kubernetes::decode::parsed;
use crate::kubernetes::{Api, Resource, watch};

pub async fn watch_calico(api: Api, sink: Sink) {
    // `None` until the DaemonSet has been read.
    let uses_v3_crds = Sender::new(None);
    let in_the_right_group = async {
        let (mut assumed, mut known) = (false, uses_v3_crds.subscribe());
        loop {
            let other = Some(!assumed);
            tokio::select! {
                () = watch_group(&api, &sink, assumed, &uses_v3_crds) => {}
                () = async { drop(known.wait_for(|known| *known == other).await) } => {}
            }
            assumed = !assumed;
        }
    };
    tokio::join!(watch_daemon_set(&api, &sink, &uses_v3_crds), in_the_right_group);
}

/// A failure that may pass is not an answer yet.
fn is_answer<T>(update: &Update<T>) -> bool {
    !matches!(update, Update::Failed(why) if why.problem.is_transient())
}

async fn watch_daemon_set(api: &Api, sink: &Sink, uses_v3_crds: &Sender<Option<bool>>) {
    let resource = Resource {
        filter: format!("fieldSelector=metadata.name%3D{}", install::DAEMON_SET),
        across_namespaces: true,
        ..Resource::at("/apis/apps/v1/daemonsets")
    };
    let mut by_name = BTreeMap::new();
    let emit = |update: Update<CalicoSettings>| {
        match &update {
            Update::Listed(all) => by_name = all.iter().map(|it| (it.name.clone(), it.uses_v3_crds)).collect(),
            Update::Put(it) => drop(by_name.insert(it.name.clone(), it.uses_v3_crds)),
            // A deleted DaemonSet does not bring the old copy back to life.
            _ => {}
        }
        let answer = is_answer(&update).then(|| by_name.values().any(|uses| *uses));
        async move {
            sink.send(Event::CalicoPart(CalicoPart::DaemonSet, update)).await;
            uses_v3_crds.send_modify(|known| *known = answer.or(*known));
        }
    };
    watch(api, resource, parsed(install::daemon_set), emit).await;
}

fn resource<T>(plural: &str, v3_only: bool) -> Resource<T> {
    let absent = Failure::new(
        Problem::NotInstalled,
        format!("the API server has no Calico {plural}"),
        "If this cluster should run Calico, check --context.",
    );
    // Otherwise the storage group comes first: the aggregated v3 server may sit on the pod network that just failed.
    let paths = CALICO_APIS[usize::from(v3_only)..].iter().map(|group| format!("/apis/{group}/{plural}"));
    Resource { absent: Some(absent), ..Resource::among(paths.collect()) }
}

/// Everything is asked for at once, but objects are held back until what they must be judged by is known.
async fn watch_group(api: &Api, sink: &Sink, v3_only: bool, uses_v3_crds: &Sender<Option<bool>>) {
    let send = async |event: Event| {
        if !event.is_failed_update() {
            drop(uses_v3_crds.subscribe().wait_for(|known| *known == Some(v3_only)).await);
        }
        sink.send(event).await;
    };
    let answered = &Sender::new([false; 3]);
    let send_setting = async |slot: usize, update, event: fn(Update<CalicoSettings>) -> Event| {
        let is_answer = is_answer(&update);
        send(event(update)).await;
        answered.send_modify(|all| all[slot] |= is_answer);
    };
    let send_pools = async |update| {
        if !matches!(update, Update::Failed(_)) {
            drop(answered.subscribe().wait_for(|all| *all == [true; 3]).await);
        }
        send(Event::IpPools(update)).await;
    };
    let config_map = Resource {
        filter: "fieldSelector=metadata.name%3Dcalico-config".into(),
        ..Resource::at("/api/v1/namespaces/kube-system/configmaps")
    };
    let version = |update| Event::CalicoPart(CalicoPart::ClusterInformation, update);
    let felix = |update| Event::CalicoPart(CalicoPart::FelixConfiguration, update);
    let install = parsed(install::resource);
    tokio::join!(
        watch(api, resource("bgppeers", v3_only), parsed(bgp_peer), |it| send(Event::BgpPeers(it))),
        watch(api, resource("bgpconfigurations", v3_only), parsed(bgp_config), |it| send(Event::BgpConfigs(it))),
        watch(api, resource("caliconodestatuses", v3_only), parsed(node_status), |it| send(Event::NodeStatuses(it))),
        watch(api, resource("ippools", v3_only), parsed(ip_pool), &send_pools),
        watch(api, config_map, parsed(settings), |it| send_setting(0, it, Event::CalicoSettings)),
        watch(api, resource("clusterinformations", v3_only), &install, |it| send_setting(1, it, version)),
        watch(api, resource("felixconfigurations", v3_only), &install, |it| send_setting(2, it, felix)),
    );
}
