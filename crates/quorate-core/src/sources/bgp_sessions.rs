use super::prelude::*;
use crate::analysis::report;

pub static BGP_SESSIONS: Source = Source {
    name: "bgp-sessions",
    reads: "BIRD's sessions, by exec, socket or ssh. A few nodes are sampled at a time.",
    permissions: &["{apiGroups: [''], resources: [pods], verbs: [get, list, watch]}"],
    status,
    doctor: Some(doctor),
    ..Source::DEFAULT
};

pub const LABEL: &str = "BGP sessions";

fn status(facts: &Facts, status: &mut Status) {
    let world = facts.world;
    let has_objects = !facts.api_server_failed || world.fallback.value.is_some();
    status.gap(LABEL, failure(facts).filter(|_| has_objects || !world.birds.is_empty()));
    let is_observed = facts.network.planes.is_empty() || facts.sessions.rows.observed().next().is_some();
    status.incomplete_unless(is_observed, "no BIRD has answered");
}

/// Why no daemon is being observed, or why some attempts fail.
pub fn failure(&Facts { world, now, network, sessions, .. }: &Facts) -> Option<Failure> {
    let failed = sessions.rows.observed().filter(|row| !row.bird_is_dead() && !row.is_seen());
    // A node that is down cannot be exec'd into, and that is not a gap in what we know.
    let worth_asking = |name: &str| world.nodes.get(name).is_none_or(|node| node.ready);
    let failed = failed.filter(|row| worth_asking(&row.name));
    let failed: Vec<_> = failed.filter_map(|row| Some((&row.name, row.failure.as_ref()?))).collect();
    if let Some((_, failure)) = failed.first() {
        let nodes = names(failed.iter().map(|(name, _)| name), 3);
        let place = if failure.problem == Problem::Forbidden { String::new() } else { format!("on {nodes}, ") };
        return Some(Failure { detail: place + &failure.detail, ..(*failure).clone() });
    }
    if sessions.nodes_seen > 0 || network.planes.is_empty() || world.is_offline() || world.hosts_loading() {
        return None;
    }
    let not_configured = |detail, next_step| Some(Failure::new(Problem::NotConfigured, detail, next_step));
    if world.fallback.value.is_some() && !world.api.freshness(now).is_current() {
        let is_on_its_way = world.reached_hosts().any(|(_, facts)| !facts.birds.is_empty());
        return not_configured("no BIRD can be asked without the API server", "Pass --ssh with a reflector.")
            .filter(|_| !is_on_its_way);
    }
    if world.exec_disabled {
        return not_configured(
            "exec into calico-node is turned off",
            "Leave out --no-exec, or pass --ssh with a node.",
        );
    }
    if world.pods_loading(PodRole::Calico) || world.pods_of(PodRole::Calico).any(|pod| pod.running) {
        return None;
    }
    let mut watches = world.pods.iter().filter(|(query, _)| query.role == PodRole::Calico).peekable();
    watches.peek()?;
    watches.find_map(|(_, pods)| pods.failure.clone()).or_else(|| {
        let detail = "no calico-node pod runs in kube-system or calico-system";
        Some(Failure::new(Problem::NotInstalled, detail, "Check the calico-node DaemonSet, or pass --ssh with a node."))
    })
}

fn doctor(facts: &Facts) -> Vec<Row> {
    let seen = (facts.sessions.nodes_seen > 0).then(|| Ok(report::coverage(facts.sessions)));
    let row = |outcome| Row::new("BIRD", outcome).needs("get, create pods/exec in calico-node's namespace");
    Vec::from_iter(failure(facts).map(Err).or(seen).map(row))
}
