use super::prelude::*;

/// No rule reads it, so its gaps are shown only where logs are.
pub static LOGS: Source = Source {
    name: "logs",
    reads: "The logs of the control plane, of calico-node and of the pods that you choose, and Events. Followed.",
    permissions: &["{apiGroups: [''], resources: [pods, pods/log, events], verbs: [get, list, watch]}"],
    doctor: Some(doctor),
    time_out,
    ..Source::DEFAULT
};

const LIST_PODS: Option<&str> = Some("list, watch pods in that namespace");

/// Each gap with the permission that it requires. Logs that fail alike are one gap.
fn with_permissions(world: &World) -> Vec<(Unchecked, Option<&'static str>)> {
    let listings = world.pods.iter().filter_map(|(query, pods)| {
        let failure = pods.failure.as_ref().filter(|failure| failure.problem != Problem::Throttled)?;
        Some((LIST_PODS, format!("pods {} in {}", query.selector, query.namespace), failure))
    });
    let permission = |name: &str| match name {
        EVENT_LOGS => Some("list, watch events"),
        _ if [FILE_LOGS, HOST_LOGS].iter().any(|start| name.starts_with(start)) => None,
        _ => Some("get pods/log"),
    };
    let streams = world.log_sources.iter().filter_map(|(name, state)| match state {
        LogSourceState::Failed(failure) => Some((permission(name), name.clone(), failure)),
        _ => None,
    });
    let mut alike: Vec<(_, Vec<String>, &Failure)> = Vec::new();
    for (needs, source, failure) in listings.chain(streams) {
        match alike.iter_mut().find(|(.., known)| *known == failure) {
            Some((_, sources, _)) => sources.push(source),
            None => alike.push((needs, vec![source], failure)),
        }
    }
    let matches_nothing = |pods: &Watched<Pod>| pods.value.as_ref().is_some_and(|pods| pods.is_empty());
    let empty = world.pods.iter().filter(|(query, pods)| query.role == PodRole::Chosen && matches_nothing(pods));
    let empty = empty.map(|(query, _)| {
        let detail = format!("no pod in {} matches", query.namespace);
        let why = Failure::new(Problem::NotInstalled, detail, "Check the selector and the namespace.");
        (Unchecked::new(text::clean(&query.selector), &why), LIST_PODS)
    });
    let failed = alike.into_iter().map(|(needs, all, why)| (Unchecked::new(text::clean(&names(&all, 1)), why), needs));
    failed.chain(empty).collect()
}

/// With the API server down every pod's log fails too, so then only the gaps of files and hosts are given.
pub fn gaps(world: &World, api_answers: bool) -> Vec<Unchecked> {
    let shown = with_permissions(world).into_iter().filter(|(_, needs)| api_answers || needs.is_none());
    shown.map(|(gap, _)| gap).collect()
}

fn doctor(facts: &Facts) -> Vec<Row> {
    let finished = facts.world.log_sources.values().filter(|state| **state == LogSourceState::Finished).count();
    let mut rows =
        Vec::from_iter((finished > 0).then(|| Row::new("Logs", Ok(format!("{} readable", count(finished, "source"))))));
    for (gap, needs) in with_permissions(facts.world) {
        match needs {
            None => rows.push(Row::of_gap("Logs", &gap)),
            Some(_) if facts.api_server_failed => {}
            Some(permission) => rows.push(Row::of_gap("Logs", &gap).needs(permission)),
        }
    }
    rows
}

fn time_out(world: &World, late: &Failure) -> Vec<Event> {
    let pods = world.pods.iter().filter_map(|(query, pods)| Some(Event::Pods(query.clone(), pods.time_out(late)?)));
    let streams = world.log_sources.iter().filter(|(_, state)| state.is_unfinished());
    pods.chain(streams.map(|(name, _)| Event::LogSource(name.clone(), LogSourceState::Failed(late.clone())))).collect()
}
