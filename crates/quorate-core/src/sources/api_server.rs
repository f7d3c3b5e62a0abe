use super::prelude::*;

pub static API_SERVER: Source = Source {
    name: "api-server",
    reads: "Its version, and a consistent read that proves that it answers. Every 1.5 s.",
    permissions: &[
        "{apiGroups: [''], resources: [namespaces], verbs: [get, list, watch]}",
        "{nonResourceURLs: [/version, /api, /api/*, /apis, /apis/*], verbs: [get]}",
    ],
    status,
    doctor: Some(doctor),
    ..Source::DEFAULT
};

pub(super) fn failure(facts: &Facts) -> Option<Failure> {
    let mut failure = facts.world.api.freshness(facts.now).failure()?;
    failure.detail.extend(facts.world.server.iter().map(|server| format!(" ({server})")));
    Some(failure)
}

fn status(facts: &Facts, status: &mut Status) {
    let (world, Some(mut failure)) = (facts.world, failure(facts)) else { return };
    if let Some(fallback) = world.fallback.value.as_ref().filter(|_| world.reads_from_etcd()) {
        let member = facts.etcd.iter().flat_map(|it| &it.members).find(|it| it.url.as_ref() == Some(&fallback.url));
        let name = member.map_or(&fallback.url, |member| &member.name);
        failure.detail += &format!("; objects are read from etcd on {name}, without DNS and webhook checks");
    } else if world.hosts.is_empty() && failure.problem.is_transient() {
        failure.next_step += " --ssh HOST reads the cluster from a control-plane node.";
    }
    status.gap("API server", Some(failure));
}

fn doctor(facts: &Facts) -> Vec<Row> {
    let world = facts.world;
    let names: Vec<_> = [&world.context, &world.server, &world.version].into_iter().flatten().cloned().collect();
    let (state, latency) = (world.api.freshness(facts.now).word(), world.api.probe.value.unwrap_or_default());
    let answer = format!("{}, {state} ({} ms)", names.join(" "), latency.as_millis());
    vec![Row::new("API server", failure(facts).map_or(Ok(answer), Err))]
}
