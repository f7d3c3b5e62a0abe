use super::prelude::*;

pub static ETCD_OBJECTS: Source = Source {
    name: "etcd-objects",
    reads: "The objects that etcd stores, while the API server is down. Watched.",
    status: |facts, status| status.gap("Objects in etcd", gap(facts.world)),
    doctor: Some(doctor),
    time_out: |_, late| vec![Event::Fallback(Err(late.clone()))],
    ..Source::DEFAULT
};

fn gap(world: &World) -> Option<Failure> {
    let doubt = |detail, next_step| Some(Failure::new(Problem::NoData, detail, next_step));
    match (&world.fallback.value, &world.fallback.failure) {
        (None, _) if world.etcd_is_foreign() && world.kube_system_uid.is_none() && world.hosts.is_empty() => {
            doubt("that etcd holds another cluster than the kubeconfig did", "Check --etcd-endpoints and --context.")
        }
        (None, Some(failure)) if failure.problem.is_absence() => None,
        (_, Some(failure)) => Some(failure.clone()),
        (Some(fallback), _) if fallback.unconfirmed => {
            doubt("nothing shows that this etcd holds the kubeconfig's cluster", "Check the node names, and --context.")
        }
        _ if world.fallback_may_lag() => doubt(
            "the member that they come from has no quorum, so it may lack the last writes",
            "Look at the etcd pane.",
        ),
        _ => None,
    }
}

fn doctor(&Facts { world, .. }: &Facts) -> Vec<Row> {
    let read = world.fallback.value.as_ref().map(|fallback| Ok(format!("read from etcd at {}", fallback.url)));
    Vec::from_iter(world.fallback.failure.clone().map(Err).or(read).map(|outcome| Row::new("Objects", outcome)))
}
