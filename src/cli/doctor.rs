//! `quorate doctor`: tries each source, and says what to set or grant.

use quorate_core::analysis::quorum::Quorum;
use quorate_core::analysis::{balancers, report, traffic, unchecked};
use quorate_core::model::text::count;
use quorate_core::model::{
    About, Failure, Freshness, HostFacts, LogSourceState, PodRole, Problem, Time, Watched, World,
};
use quorate_engine::{Extent, Options, View};
use serde::Serialize;
use serde_json::json;

use super::wait::gather_with;
use super::{Exit, Stop, output};
use crate::setup::Sources;

#[derive(Serialize)]
struct Row {
    source: String,
    /// `None` when all is well.
    problem: Option<Problem>,
    detail: String,
    fix: Option<String>,
    /// The RBAC permission that it takes.
    needs: Option<&'static str>,
}

impl Row {
    fn new(source: &str, needs: Option<&'static str>, outcome: Result<String, Failure>) -> Self {
        let source = source.to_owned();
        match outcome {
            Ok(detail) => Self { source, problem: None, detail, fix: None, needs },
            Err(Failure { problem, detail, next_step }) => {
                let grant = needs.filter(|_| problem == Problem::Forbidden).map(|needs| format!("Grant: {needs}."));
                Self { source, problem: Some(problem), detail, fix: grant.or(Some(next_step)), needs }
            }
        }
    }
}

pub async fn run(sources: &Sources) -> Result<Exit, Stop> {
    if sources.reads_files() {
        return Err(
            super::bad_input("doctor tries a live cluster", "Use `quorate check` for files and snapshots.").into()
        );
    }
    let logs = sources.logs(Extent { tail: 1, follow: false, previous: false, rate_limit: None })?;
    let options = sources.for_actions(Options { logs: Some(logs), ..sources.everything(true).await? });
    let mode = options.read_only.as_ref().map_or("on".into(), |why| format!("read-only: {why}"));
    let options = Options { read_only: Some(mode.clone()), ..options };
    let view = gather_with(sources, options, drop).await?;
    let rows = rows(&view, view.now());
    #[cfg(feature = "tui")]
    for mistake in super::ui_flags::Flags::default().config(&sources.settings).errors {
        output::notify(format!("the console will use its default instead of {mistake}"));
    }
    let contexts = sources.contexts();
    for name in sources.settings.idle_tables(&contexts.iter().map(|[name, ..]| name.as_str()).collect::<Vec<_>>()) {
        output::notify(format!("[context.{name:?}] in the settings matches no context of the kubeconfig"));
    }
    if sources.wants_json() {
        output::print_json(&json!({ "sources": rows, "actions": mode }))?;
    } else {
        let describe = |row: &Row| {
            let fix = row.fix.as_ref().map(|fix| format!("\n{:36}{fix}", "")).unwrap_or_default();
            format!("{:<19} {:<16}{}{fix}", row.source, row.problem.map_or("ok", Problem::label), row.detail)
        };
        output::print(format!("{}\n\nActions are {mode}.", rows.iter().map(describe).collect::<Vec<_>>().join("\n")))?;
    }
    let unread = rows.iter().filter_map(|row| row.problem).any(|problem| !problem.is_absence());
    Ok(if unread || rows.iter().all(|row| row.problem.is_some()) { Exit::Unread } else { Exit::Fine })
}

fn rows(view: &View, now: Time) -> Vec<Row> {
    let (world, analysis) = (&view.world, &view.analysis);
    let api = match world.api.freshness(now) {
        Freshness::Failed(mut why) | Freshness::Stale { mut why, .. } => {
            why.detail.extend(world.server.iter().map(|server| format!(" ({server})")));
            Err(why)
        }
        freshness => {
            let facts =
                [&world.context, &world.server, &world.version].into_iter().flatten().cloned().collect::<Vec<_>>();
            let latency = world.api.probe.value.unwrap_or_default().as_millis();
            Ok(format!("{}, {} ({latency} ms)", facts.join(" "), freshness.word()))
        }
    };
    let reachable = api.is_ok();
    let mut rows = vec![Row::new("API server", None, api)];
    rows.extend(host_rows(world));
    let from_etcd = world.detour.value.as_ref().map(|detour| Ok(format!("read from etcd at {}", detour.url)));
    rows.extend(world.detour.failure.clone().map(Err).or(from_etcd).map(|outcome| Row::new("Objects", None, outcome)));
    if reachable || analysis.from_etcd {
        rows.extend(kubernetes_rows(world));
    }
    rows.extend(balancer_rows(world));
    match unchecked::observation(world, &analysis.network, &analysis.sessions, now) {
        None if analysis.sessions.nodes_seen == 0 => {}
        gap => rows.push(Row::new(
            "BIRD",
            Some("get, create pods/exec in calico-node's namespace"),
            gap.map_or_else(|| Ok(report::coverage(analysis)), Err),
        )),
    }
    rows.extend(world.etcd.failure.clone().map(|failure| Row::new("etcd", None, Err(failure))));
    for round in world.etcd.value.iter().filter(|_| world.etcd.failure.is_none()) {
        rows.extend(round.endpoints.iter().map(|report| {
            let learner = report.status.as_ref().is_ok_and(|status| status.learner);
            let outcome = if learner { Ok("a learner") } else { report.read.clone().map(|_| "serves reads") };
            Row::new(
                "etcd",
                None,
                outcome.map(|state| format!("{} {state} (found through {})", report.url, round.origin)),
            )
        }));
    }
    rows.extend(
        analysis
            .hosted
            .iter()
            .filter(|it| it.quorum == Quorum::Held)
            .map(|it| Row::new("KubeDB", None, Ok(format!("{}: {}", it.name, it.standing())))),
    );
    for gap in analysis.unchecked.iter().filter(|gap| gap.about.is_kubedb()) {
        rows.push(Row::new(
            "KubeDB",
            None,
            Err(Failure::new(gap.problem, format!("{}: {}", gap.source, gap.reason), &gap.fix)),
        ));
    }
    let finished = world.log_sources.values().filter(|state| **state == LogSourceState::Finished).count();
    rows.extend((finished > 0).then(|| Row::new("Logs", None, Ok(format!("{} readable", count(finished, "source"))))));
    for gap in unchecked::log_gaps(world).into_iter().filter(|gap| unchecked::is_news(gap, reachable)) {
        let needs = match gap.about {
            About::DirectLogs => None,
            About::LoggedPods => Some("list, watch pods in that namespace"),
            About::Events => Some("list, watch events"),
            _ => Some("get pods/log"),
        };
        rows.push(Row::new(
            "Logs",
            needs,
            Err(Failure::new(gap.problem, format!("{}: {}", gap.source, gap.reason), gap.fix)),
        ));
    }
    rows
}

fn host_rows(world: &World) -> Vec<Row> {
    let describe = |name: &str, facts: &HostFacts| {
        let has = [
            (facts.manifests.join(", "), !facts.manifests.is_empty()),
            ("etcd's certificates".into(), facts.has_etcd_certificates),
            ("BIRD".into(), !facts.birds.is_empty()),
            ("pod logs".into(), facts.has_logs),
        ];
        let has: Vec<_> = has.into_iter().filter_map(|(what, is_there)| is_there.then_some(what)).collect();
        if has.is_empty() {
            let detail = format!("{name} has no kubeadm files, BIRD socket or pod logs");
            return Err(Failure::new(Problem::NotInstalled, detail, "Check that it is a node of the cluster."));
        }
        Ok(format!("{name}: {}{}", has.join(", "), if facts.uses_sudo { " (with sudo)" } else { "" }))
    };
    let reached = world.reached_hosts().filter(|(_, facts)| facts.denied.is_none());
    let mut outcomes: Vec<_> = reached.map(|(name, facts)| describe(name, facts)).collect();
    outcomes.extend(unchecked::host_gaps(world).map(|(_, failure)| Err(failure.clone())));
    let foreign = unchecked::foreign_hosts(world);
    outcomes.extend(foreign.map(|why| Err(Failure { detail: format!("the hosts: {}", why.detail), ..why })));
    if world.hosts.is_empty() && (world.api.probe.failure.is_some() || world.etcd.failure.is_some()) {
        let next_step = "Pass --ssh with a control-plane node: it needs no API server, certificates or settings.";
        outcomes.push(Err(Failure::new(Problem::NotConfigured, "no host was given", next_step)));
    }
    outcomes.into_iter().map(|outcome| Row::new("ssh", None, outcome)).collect()
}

fn kubernetes_rows(world: &World) -> Vec<Row> {
    fn row<T>(source: &str, needs: &'static str, kind: &Watched<T>) -> Row {
        Row::new(
            source,
            Some(needs),
            kind.failure.clone().map_or_else(|| Ok(format!("{} read", kind.iter().count())), Err),
        )
    }
    let mut rows = vec![row("Nodes", "list, watch nodes", &world.nodes)];
    rows.extend(world.inventory.failure.clone().map(|failure| Row::new("Workloads", None, Err(failure))));
    rows.extend(world.inventory.value.iter().map(|inventory| {
        Row::new("Workloads", None, Ok(format!("{} read", count(inventory.objects.len(), "object"))))
    }));
    let kinds = world
        .inventory
        .value
        .iter()
        .flat_map(|inventory| &inventory.unread)
        .map(|(kind, why)| (kind.as_str(), "list it in all namespaces", why));
    let vitals =
        world.vitals.iter().flat_map(|vitals| &vitals.unread).map(|(what, why)| {
            (*what, "list webhook configurations and endpointslices; get services and endpoints", why)
        });
    rows.extend(kinds.chain(vitals).map(|(source, needs, why)| Row::new(source, Some(needs), Err(why.clone()))));
    if let Some(store) = &world.calico_store.value {
        let found = format!("{} in its etcd datastore", count(store.peers.len(), "BGPPeer"));
        rows.push(Row::new("Calico", None, world.calico_store.failure.clone().map_or(Ok(found), Err)));
        return rows;
    }
    if world.bgp_peers.problem() == Some(Problem::NotInstalled) {
        rows.extend(unchecked::calico_absence(world).map(|failure| Row::new("Calico", None, Err(failure))));
        return rows;
    }
    rows.extend([
        row("BGPPeers", "list, watch bgppeers.crd.projectcalico.org", &world.bgp_peers),
        row("BGPConfigurations", "list, watch bgpconfigurations.crd.projectcalico.org", &world.bgp_configs),
        row("IPPools", "list, watch ippools.crd.projectcalico.org", &world.ip_pools),
    ]);
    let statuses =
        row("CalicoNodeStatuses", "list, watch caliconodestatuses.crd.projectcalico.org", &world.node_statuses);
    rows.extend(world.detour.value.is_none().then_some(statuses));
    let pods = world.pods_of(PodRole::Calico).count();
    rows.extend(
        (pods > 0).then(|| {
            Row::new("calico-node pods", Some("list, watch pods in its namespace"), Ok(format!("{pods} read")))
        }),
    );
    rows
}

fn balancer_rows(world: &World) -> Vec<Row> {
    let mut rows = Vec::new();
    if let Some(it) = &world.exposure.value {
        rows.push(Row::new("Services", None, Ok(format!("{} of type LoadBalancer", it.services.len()))));
    }
    if let Some(it) = &world.cloud.value {
        rows.push(Row::new(
            balancers::CLOUD,
            None,
            Ok(format!("{} in {}", count(it.balancers.len(), "balancer"), it.folder)),
        ));
    }
    let gaps = balancers::gaps(world, true).into_iter().chain(traffic::gaps(world));
    rows.extend(gaps.map(|gap| Row::new(&gap.source, None, Err(Failure::new(gap.problem, gap.reason, gap.fix)))));
    let read = traffic::rows(world).into_iter().filter(|(is_read, _)| *is_read);
    rows.extend(read.map(|(_, [name, place, share, ..])| {
        Row::new(&format!("Traffic {name}"), None, Ok(format!("{share} on {place}")))
    }));
    rows
}
