use super::prelude::*;

pub static CALICO_ETCD: Source = Source {
    name: "calico-etcd",
    reads: "Calico's resources, where it keeps them in an etcd of its own. Every 2 s.",
    status: |facts, status| {
        let failure = facts.world.calico_store.failure.clone();
        status.gap("Calico's etcd", failure.filter(|failure| !failure.problem.is_absence()));
    },
    doctor: Some(|_| Vec::new()),
    time_out: |world, late| Vec::from_iter(world.calico_store.fail_if_loading(late).map(Event::CalicoStore)),
    ..Source::DEFAULT
};
