use super::prelude::*;

pub static SERVICES: Source = Source {
    name: "services",
    reads: "Services of type LoadBalancer with their endpoints, pods and Events, and the cloud controller. Every 20 s.",
    via: Via::ApiServer,
    permissions: &[
        "{apiGroups: [''], resources: [services, endpoints, pods, events], verbs: [get, list, watch]}",
        "{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}",
    ],
    status,
    doctor: Some(doctor),
    time_out: |world, late| {
        Vec::from_iter(world.exposure.fail_if_loading(late).filter(|_| world.wants_balancers).map(Event::Exposure))
    },
    ..Source::DEFAULT
};

fn status(&Facts { world, now, .. }: &Facts, status: &mut Status) {
    status.gap("Services with balancers", world.exposure.failure.clone());
    for (what, why) in world.exposure.value.iter().flat_map(|it| &it.unread) {
        status.gap(format!("Balancers: {what}"), Some(why.clone()));
    }
    let is_loading = world.wants_balancers && world.exposure.is_loading() && world.api.freshness(now).is_current();
    status.loading("load balancers", is_loading);
    status.require(world.exposure.value.is_some(), "the Services were not read");
}

fn doctor(facts: &Facts) -> Vec<Row> {
    let read = facts.world.exposure.value.iter().map(|it| format!("{} of type LoadBalancer", it.services.len()));
    read.map(|detail| Row::new("Services", Ok(detail))).chain(SERVICES.gap_rows(facts)).collect()
}
