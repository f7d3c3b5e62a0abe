use super::prelude::*;

pub static ETCD: Source = Source {
    name: "etcd",
    reads: "The status of each member of the control plane's etcd, and a linearizable read. Every second, or every 2 s while all serve.",
    status,
    doctor: Some(doctor),
    time_out: |world, late| Vec::from_iter(world.etcd.fail_if_loading(late).map(Event::Etcd)),
    ..Source::DEFAULT
};

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    status.gap("etcd", world.etcd.failure.clone());
    status.loading("etcd", world.etcd.is_loading());
    status.require(world.etcd.value.is_some(), "etcd has not answered");
}

fn doctor(&Facts { world, .. }: &Facts) -> Vec<Row> {
    let (Some(round), None) = (&world.etcd.value, &world.etcd.failure) else {
        return Vec::from_iter(world.etcd.failure.clone().map(|failure| Row::new("etcd", Err(failure))));
    };
    let row = |report: &EndpointReport| {
        let is_learner = report.status.as_ref().is_ok_and(|status| status.learner);
        let state = if is_learner { Ok("a learner") } else { report.read.clone().map(|_| "serves reads") };
        Row::new("etcd", state.map(|state| format!("{} {state} (found through {})", report.url, round.origin)))
    };
    round.endpoints.iter().map(row).collect()
}
