//! What could not be checked. None of it may pass for fine.

use super::Analysis;
use super::install::Programmer;
use super::network::Network;
use super::quorum::{EtcdCluster, Quorum};
use super::sessions::Sessions;
use crate::model::text::{clean, count, date_time, names, number};
use crate::model::{
    About, EVENT_LOGS, FILE_LOGS, Failure, Freshness, HOST_LOGS, LogSourceState, MAX_DATABASES, PodRole, Problem, Time,
    Unchecked, Watched, World,
};

pub fn pending(world: &World, now: Time) -> Vec<&'static str> {
    let loading = |freshness| freshness == Freshness::Loading;
    let calico = [
        world.freshness(&world.bgp_peers, now),
        world.freshness(&world.bgp_configs, now),
        world.freshness(&world.ip_pools, now),
    ];
    [
        ("Nodes", loading(world.freshness(&world.nodes, now))),
        ("Calico", calico.into_iter().any(loading)),
        ("ssh", world.hosts_loading()),
        ("etcd", world.etcd.is_loading()),
        ("load balancers", world.balancers_loading(now)),
        ("KubeDB", world.kubedb.is_installed() && world.kubedb.is_loading() && world.api.freshness(now).is_current()),
    ]
    .into_iter()
    .filter_map(|(source, waiting)| waiting.then_some(source))
    .collect()
}

pub fn all(world: &World, analysis: &Analysis, now: Time) -> Vec<Unchecked> {
    let Analysis { network, sessions, etcd, .. } = analysis;
    let mut unchecked = Vec::new();
    let mut add = |about, source: &str, failure: Option<Failure>| {
        unchecked.extend(failure.map(|f| Unchecked::new(about, source, &f)))
    };
    let api = failure_of(world.api.freshness(now));
    let has_objects = api.is_none() || world.detour.value.is_some();
    for (host, failure) in host_gaps(world) {
        add(About::Hosts, &format!("Host {host}"), Some(failure.clone()));
    }
    add(About::Hosts, "The ssh hosts", foreign_hosts(world));
    add(About::Hosts, "The other API servers", unseen_api_servers(world, now));
    add(About::Other, "Objects in etcd", detour_gap(world));
    if has_objects && world.detour.failure.is_none() || api.is_none() {
        add(About::Nodes, "Nodes", unread(world, &world.nodes, now));
        if world.bgp_peers.problem() == Some(Problem::NotInstalled) {
            add(About::Calico, "Calico", calico_absence(world));
        } else {
            add(About::Calico, "BGPPeers", unread(world, &world.bgp_peers, now));
            add(About::Calico, "BGPConfigurations", unread(world, &world.bgp_configs, now));
            add(About::Calico, "IPPools", unread(world, &world.ip_pools, now));
            add(
                About::Reach,
                "Route reach",
                reach(network).or_else(|| {
                    network.peers_may_be_elsewhere(world).then(|| {
                        Failure::new(
                            Problem::NotConfigured,
                            "the files hold no BGPPeer or BGPConfiguration",
                            "Add them.",
                        )
                    })
                }),
            );
        }
    }
    add(
        About::Sessions,
        "BGP sessions",
        observation(world, network, sessions, now).filter(|_| has_objects || !world.birds.is_empty()),
    );
    add(
        About::Calico,
        "Calico's etcd",
        world.calico_store.failure.clone().filter(|failure| !failure.problem.is_absence()),
    );
    if has_objects {
        add(About::Other, "Workloads", world.inventory.failure.clone());
        for (source, failure) in other_objects(world) {
            add(About::Other, &source, Some(failure));
        }
    }
    add(About::Etcd, "etcd", world.etcd.failure.clone());
    for cluster in etcd.iter().filter(|cluster| cluster.quorum == Quorum::Unknown) {
        add(About::Quorum, "etcd quorum", Some(unknown_quorum(cluster)));
    }
    add(About::Journal, "A run in the journal", world.journal_unread.clone());
    unchecked.extend(kubedb(world, analysis, now).into_iter().filter(|_| api.is_none()));
    unchecked.extend(super::balancers::gaps(world, api.is_none()));
    unchecked.extend(super::traffic::gaps(world));
    unchecked.splice(
        ..0,
        api.map(|mut failure| {
            failure.detail.extend(world.server.iter().map(|server| format!(" ({server})")));
            if let Some(detour) = world.detour.value.as_ref().filter(|_| world.detour.failure.is_none()) {
                let member = etcd.iter().flat_map(|it| &it.members).find(|it| it.url.as_ref() == Some(&detour.url));
                let name = member.map_or(&detour.url, |member| &member.name);
                failure.detail += &format!("; objects are read from etcd on {name}, without DNS and webhook checks");
            } else if world.hosts.is_empty() && failure.problem.is_transient() {
                failure.next_step += " --ssh HOST reads the cluster from a control-plane node.";
            }
            Unchecked::new(About::ApiServer, "API server", &failure)
        }),
    );
    unchecked
}

pub fn foreign_hosts(world: &World) -> Option<Failure> {
    let detail = "they belong to another cluster than the kubeconfig, and their logs are mixed in";
    world.hosts_are_foreign().then(|| Failure::new(Problem::NoData, detail, "Check --ssh and --context."))
}

/// Every API server that was looked at is down, and there may be others.
pub fn unseen_api_servers(world: &World, now: Time) -> Option<Failure> {
    let asked = || world.reached_hosts().filter(|(_, facts)| facts.api_server_listens.is_some());
    let all_down = asked().next().is_some() && asked().all(|(_, facts)| facts.api_server_listens == Some(false));
    (all_down && !world.api.freshness(now).is_current()).then_some(())?;
    let with_a_pod = world.pods_of(PodRole::ControlPlane).filter(|pod| pod.app == "kube-apiserver");
    let mut others: Vec<_> = with_a_pod.filter_map(|pod| pod.node.as_ref()).collect();
    if others.is_empty() {
        others.extend(world.nodes.iter().filter(|node| node.is_control_plane()).map(|node| &node.name));
    }
    others.retain(|node| !asked().any(|(_, facts)| facts.is_node(node)));
    let members = world.etcd_memory.values().map(|known| known.members.len()).max();
    let detail = match world.nodes.value {
        Some(_) if others.is_empty() => return None,
        Some(_) => format!("it is not known whether kube-apiserver runs on {}", names(&others, 3)),
        None if members.is_none() => "it is not known how many control-plane nodes there are".into(),
        None if members <= Some(asked().count()) => return None,
        None => "etcd has more members than --ssh has control-plane nodes".into(),
    };
    Some(Failure::new(Problem::NoData, detail, "Pass every control-plane node in --ssh."))
}

pub fn host_gaps(world: &World) -> impl Iterator<Item = (&String, &Failure)> {
    world.hosts.iter().filter_map(|(name, host)| {
        Some((name, host.failure.as_ref().or_else(|| host.value.as_ref()?.denied.as_ref())?))
    })
}

fn detour_gap(world: &World) -> Option<Failure> {
    let doubt = |detail, next_step| Some(Failure::new(Problem::NoData, detail, next_step));
    match (&world.detour.value, &world.detour.failure) {
        (None, _) if world.etcd_is_foreign() && world.kube_system_uid.is_none() && world.hosts.is_empty() => {
            doubt("that etcd holds another cluster than the kubeconfig did", "Check --etcd-endpoints and --context.")
        }
        (None, Some(failure)) if failure.problem.is_absence() => None,
        (_, Some(failure)) => Some(failure.clone()),
        (Some(detour), _) if detour.unconfirmed => {
            doubt("nothing shows that this etcd holds the kubeconfig's cluster", "Check the node names, and --context.")
        }
        _ if world.detour_may_lag() => doubt(
            "the member that they come from has no quorum, so it may lack the last writes",
            "Look at the etcd pane.",
        ),
        _ => None,
    }
}

/// Like etcd without credentials, a KubeDB that this role may not read is listed, but counts as not configured.
fn kubedb(world: &World, analysis: &Analysis, now: Time) -> Vec<Unchecked> {
    let state = &world.kubedb;
    let objects = unread(world, &state.requests, now).or_else(|| unread(world, &state.databases, now));
    let mut gaps = Vec::from_iter(
        objects
            .filter(|why| state.is_installed() && !why.problem.is_absence())
            .map(|why| (About::KubeDb, "KubeDB".into(), why)),
    );
    gaps.extend(state.clusters.iter().filter_map(|(key, etcd)| {
        Some((About::Database(key.clone()), format!("etcd {key}"), etcd.reading.failure.clone()?))
    }));
    gaps.extend(
        analysis
            .hosted
            .iter()
            .filter(|it| it.quorum == Quorum::Unknown)
            .map(|it| (About::Database(it.database.clone().unwrap_or_default()), it.title(), unknown_quorum(it))),
    );
    if state.databases.iter().filter(|database| !database.halted).count() > MAX_DATABASES {
        let detail = format!("only the first {MAX_DATABASES} of KubeDB's databases are asked");
        gaps.push((
            About::KubeDb,
            "etcd in KubeDB".into(),
            Failure::new(Problem::NotConfigured, detail, "A plan for any other still checks it."),
        ));
    }
    let gap = |(about, source, why): (About, String, Failure)| {
        let problem = if why.problem == Problem::Forbidden { Problem::NotConfigured } else { why.problem };
        Unchecked::new(about, source, &Failure { problem, ..why })
    };
    gaps.into_iter().map(gap).collect()
}

/// Kinds beyond Nodes and Calico's that could not be read, and what files leave open.
fn other_objects(world: &World) -> Vec<(String, Failure)> {
    let kinds =
        world.inventory.value.iter().flat_map(|inventory| &inventory.unread).map(|(kind, why)| (kind.as_str(), why));
    let mut unread: Vec<_> =
        kinds.chain(world.vitals.iter().flat_map(|vitals| &vitals.unread).map(|(what, why)| (*what, why))).collect();
    unread.sort_by_key(|(_, failure)| failure.problem.label());
    let alike = unread.chunk_by(|a, b| a.1.problem == b.1.problem);
    let mut gaps: Vec<_> = alike
        .map(|group| (names(&group.iter().map(|(kind, _)| kind).collect::<Vec<_>>(), 3), group[0].1.clone()))
        .collect();
    if world.is_from_files() {
        let partial = |detail: String| Failure::new(Problem::NotConfigured, detail, "Check the live cluster too.");
        let has_peers = world.bgp_peers.iter().next().is_some();
        let assumed = [
            (
                world.bgp_configs.get("default").is_none(),
                "with no BGPConfiguration, the mesh is assumed on and the AS 64512",
            ),
            (world.ip_pools.iter().next().is_none(), "with no IPPool, BIRD is assumed to carry pod routes"),
        ];
        let assumed: String =
            assumed.iter().filter(|(absent, _)| *absent && has_peers).map(|(_, text)| format!("; {text}")).collect();
        gaps.push(("The rest of the cluster".into(), partial(format!("files may hold only part of it{assumed}"))));
        gaps.extend((!world.file_notes.is_empty()).then(|| ("Skipped".into(), partial(names(&world.file_notes, 3)))));
    }
    if let Some(snapshot) = &world.snapshot {
        let taken = snapshot.as_of.map(|at| format!(", as of {}", date_time(at))).unwrap_or_default();
        let unproven = if snapshot.proven { "" } else { ", and its integrity is unproven" };
        let unproven = if snapshot.possibly_stale { ", saved without quorum and possibly stale" } else { unproven };
        let detail = format!("this is a snapshot at revision {}{taken}{unproven}", number(snapshot.revision as usize));
        gaps.push((
            "The live cluster".into(),
            Failure::new(Problem::NotConfigured, detail, "`quorate diff` compares the two."),
        ));
    }
    gaps
}

fn failure_of(freshness: Freshness) -> Option<Failure> {
    match freshness {
        Freshness::Failed(why) | Freshness::Stale { why, .. } => Some(why),
        _ => None,
    }
}

fn unread<T>(world: &World, kind: &Watched<T>, now: Time) -> Option<Failure> {
    failure_of(world.freshness(kind, now))
}

/// Without Calico's CRDs, Calico may still be there, keeping its resources in etcd.
pub fn calico_absence(world: &World) -> Option<Failure> {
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

pub fn reach(network: &Network) -> Option<Failure> {
    let routing = network.routing.as_ref()?;
    let beyond_us = |detail: String, next_step| Some(Failure::new(Problem::NotConfigured, detail, next_step));
    for pool in routing.pools.values().filter(|pool| pool.for_workloads) {
        if let Programmer::Unknown(why) = routing.programmer(pool) {
            return Some(why);
        }
    }
    if !routing.install.runs_bird() {
        return Some(Failure::new(Problem::NotConfigured, "Calico runs without BGP here", "Nothing to do."));
    }
    if network.planes.is_empty() {
        return beyond_us(
            "no node has a Calico BGP address".into(),
            "If Calico should use BGP, check the calico-node pods.",
        );
    }
    let reaches: Option<Vec<_>> = network.planes.iter().map(|plane| plane.reach.as_ref()).collect();
    let Some(reaches) = reaches else {
        let detail = "the nodes peer in too many different ways to work out their routes";
        return Some(Failure::new(Problem::Unreadable, detail, "Go by the observed sessions."));
    };
    let unknowable: usize = reaches.iter().map(|reach| reach.unknowable).sum();
    if unknowable > 0 {
        return beyond_us(
            format!("routes for {} node pairs depend on routers outside the cluster", number(unknowable)),
            "Go by the observed sessions and route counts.",
        );
    }
    let filtered = routing.peers.values().filter(|peer| peer.has_filters).count();
    (filtered > 0).then_some(())?;
    beyond_us(
        format!("BGPFilters on {} may hold routes back", count(filtered, "BGPPeer")),
        "Go by the observed route counts.",
    )
}

/// Why no daemon is being observed, or why some attempts fail.
pub fn observation(world: &World, network: &Network, sessions: &Sessions, now: Time) -> Option<Failure> {
    let failed = sessions.rows.observed().filter(|row| !row.bird_is_dead() && !row.is_seen());
    // A node that is down cannot be exec'd into, and that is no gap in what we know.
    let worth_asking = |name: &str| world.nodes.get(name).is_none_or(|node| node.ready);
    let failed: Vec<_> = failed
        .filter(|row| worth_asking(&row.name))
        .filter_map(|row| Some((&row.name, row.failure.as_ref()?)))
        .collect();
    if let Some((_, failure)) = failed.first() {
        let nodes = names(&failed.iter().map(|(name, _)| name).collect::<Vec<_>>(), 3);
        let detail = if failure.problem == Problem::Forbidden {
            failure.detail.clone()
        } else {
            format!("on {nodes}, {}", failure.detail)
        };
        return Some(Failure { detail, ..(*failure).clone() });
    }
    if sessions.nodes_seen > 0 || network.planes.is_empty() || world.is_offline() || world.hosts_loading() {
        return None;
    }
    let other_ways = "or pass --ssh with a node.";
    if world.detour.value.is_some() && !world.api.freshness(now).is_current() {
        let is_on_its_way = world.reached_hosts().any(|(_, facts)| !facts.birds.is_empty());
        let why = Failure::new(
            Problem::NotConfigured,
            "no BIRD can be asked without the API server",
            "Pass --ssh with a reflector.",
        );
        return (!is_on_its_way).then_some(why);
    }
    if world.exec_disabled {
        return Some(Failure::new(
            Problem::NotConfigured,
            "exec into calico-node is turned off",
            format!("Leave out --no-exec, {other_ways}"),
        ));
    }
    if world.pods_loading(PodRole::Calico) || world.pods_of(PodRole::Calico).any(|pod| pod.running) {
        return None;
    }
    let mut watches = world.pods.iter().filter(|(query, _)| query.role == PodRole::Calico).peekable();
    watches.peek()?;
    watches.find_map(|(_, pods)| pods.failure.clone()).or_else(|| {
        let detail = "no calico-node pod runs in kube-system or calico-system";
        Some(Failure::new(Problem::NotInstalled, detail, format!("Check the calico-node DaemonSet, {other_ways}")))
    })
}

fn unknown_quorum(cluster: &EtcdCluster) -> Failure {
    let states: Vec<_> = cluster
        .members
        .iter()
        .filter(|member| member.id.is_some())
        .map(|member| format!("{}: {}", member.name, member.state_word()))
        .collect();
    let states = if states.is_empty() { vec!["no member has answered".into()] } else { states };
    let failures = || cluster.members.iter().flat_map(|member| &member.failure);
    match failures().find(|failure| !failure.problem.is_transient()).or_else(|| failures().next()) {
        Some(why) => Failure {
            detail: format!("quorum is unknown, which does not mean lost ({}); {}", names(&states, 5), why.detail),
            ..why.clone()
        },
        None => Failure::new(
            Problem::Unreadable,
            "quorum is unknown: no voting member answers",
            "Pass a voter's URL in --etcd-endpoints.",
        ),
    }
}

/// With the API server away every pod's log fails too, so only a file's or a host's gap is worth telling.
pub fn is_news(log_gap: &Unchecked, api_answers: bool) -> bool {
    api_answers || log_gap.about == About::DirectLogs
}

/// The log sources that cannot be read. Those that fail alike are told once.
pub fn log_gaps(world: &World) -> Vec<Unchecked> {
    let listings = world.pods.iter().filter_map(|(query, pods)| {
        let failure = pods.failure.as_ref().filter(|failure| failure.problem != Problem::Throttled)?;
        Some((About::LoggedPods, format!("pods {} in {}", query.selector, query.namespace), failure))
    });
    let about = |name: &str| match name {
        EVENT_LOGS => About::Events,
        _ if [FILE_LOGS, HOST_LOGS].iter().any(|start| name.starts_with(start)) => About::DirectLogs,
        _ => About::PodLogs,
    };
    let streams = world.log_sources.iter().filter_map(|(name, state)| match state {
        LogSourceState::Failed(failure) => Some((about(name), name.clone(), failure)),
        _ => None,
    });
    let mut alike: Vec<(About, Vec<String>, &Failure)> = Vec::new();
    for (about, source, failure) in listings.chain(streams) {
        match alike.iter_mut().find(|(.., known)| *known == failure) {
            Some((_, sources, _)) => sources.push(source),
            None => alike.push((about, vec![source], failure)),
        }
    }
    let mut gaps: Vec<_> = alike
        .into_iter()
        .map(|(about, sources, failure)| Unchecked::new(about, clean(&names(&sources, 1)), failure))
        .collect();
    for (query, _) in world.pods.iter().filter(|(query, pods)| {
        query.role == PodRole::Chosen && pods.value.as_ref().is_some_and(|pods| pods.is_empty())
    }) {
        let detail = format!("no pod in {} matches", query.namespace);
        gaps.push(Unchecked::new(
            About::LoggedPods,
            clean(&query.selector),
            &Failure::new(Problem::NotInstalled, detail, "Check the selector and the namespace."),
        ));
    }
    gaps
}
