//! `quorate status`: the panes, printed once.

mod balancers;
mod control_plane;
mod nodes;
mod ops;

use clap::{Args, Subcommand};
use quorate_core::analysis::quorum::{EtcdCluster, EtcdMember};
use quorate_core::analysis::report;
use quorate_core::analysis::sessions::{NodeRow, SessionRow};
use quorate_core::model::text::{clean, names};
use quorate_core::model::{Time, Unchecked, hex_id};
use quorate_core::{rules, sources};
use quorate_engine::{BalancerOptions, Options, View};
use serde_json::{Value, json};

use super::output::{self, table};
use super::wait::{gather, settle};
use super::{Exit, Stop, refuse};
use crate::setup::Sources;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    pub pane: Option<Pane>,
}

#[derive(Subcommand)]
pub enum Pane {
    /// API servers, controllers, admission, DNS and system pods
    ControlPlane,
    /// The nodes, and what the failing ones have in common
    Nodes,
    /// Sessions and route reach
    Bgp {
        /// List this node's sessions
        #[arg(long, value_name = "NAME")]
        node: Option<String>,
    },
    /// Every selector, and how many nodes it matches
    Selectors {
        /// Also read pods, Jobs, volumes, Services, disruption budgets and webhooks
        #[arg(long)]
        all: bool,
    },
    /// Quorum, leader and members
    Etcd,
    /// KubeDB's EtcdOpsRequests
    Ops,
    /// From each Service to its load balancer, targets, VMs and nodes
    Lb,
    /// The share of each traffic route in the settings
    Traffic,
}

/// One answer in both forms.
struct Answer {
    json: Value,
    text: Vec<String>,
}

pub async fn answer(sources: &Sources, arguments: Arguments) -> Result<output::Answer, Stop> {
    let options = match &arguments.pane {
        None => sources.everything(true).await?,
        // The cause of what these show can be anywhere.
        Some(Pane::ControlPlane | Pane::Nodes) => Options { bird: None, ..sources.everything(true).await? },
        Some(Pane::Bgp { node }) => Options { bird: sources.bird(true, node.clone()), ..sources.calico().await? },
        Some(Pane::Selectors { all }) => {
            let mut options = sources.calico().await?;
            (options.survey.inventory, options.survey.thorough) = (true, *all);
            options
        }
        Some(Pane::Etcd) => Options { etcd: sources.etcd()?, kubedb: true, ..sources.cluster().await? },
        Some(Pane::Lb) => Options { fallback: None, ..sources.with_balancers(sources.calico().await?)? },
        Some(Pane::Traffic) => {
            for (name, route) in &sources.settings.traffic {
                quorate_actions::traffic::route(&Default::default(), name, route)?;
            }
            let routes = sources.routes();
            let rest = if routes.iter().any(|it| it.edge.is_in_cluster()) || sources.global.recording.is_some() {
                sources.cluster().await?
            } else {
                sources.nothing()
            };
            Options { balancers: Some(BalancerOptions { insist: false, routes }), ..rest }
        }
        Some(Pane::Ops) => Options { kubedb: true, ..sources.cluster().await? },
    };
    let view = match &arguments.pane {
        Some(Pane::Traffic) => settle(sources, options, drop).await?.1,
        _ => gather(sources, options).await?,
    };
    let now = view.now();
    let concerns = |gap: &&Unchecked| arguments.pane.as_ref().is_none_or(|pane| concerns(pane, gap));
    let unchecked: Vec<_> = view.analysis.unchecked.iter().filter(concerns).collect();
    let mut answer = match &arguments.pane {
        None => overview(&view, now)?,
        Some(Pane::Bgp { node }) => bgp(&view, node.as_deref(), now)?,
        Some(Pane::Selectors { .. }) => selectors(&view, now),
        Some(Pane::Etcd) => etcd(&view, now),
        Some(Pane::ControlPlane) => control_plane::answer(&view),
        Some(Pane::Nodes) => nodes::answer(&view),
        Some(Pane::Ops) => ops::answer(&view),
        Some(Pane::Lb) => balancers::answer(&view),
        Some(Pane::Traffic) => balancers::routes(&view),
    };
    answer.json["unchecked"] = json!(unchecked);
    answer.json["objects_from"] = json!(view.world.source_name());
    answer.text.extend(output::unchecked_lines(unchecked));
    Ok(output::Answer { json: answer.json, text: answer.text.join("\n"), exit: Exit::Fine })
}

fn concerns(pane: &Pane, gap: &Unchecked) -> bool {
    use sources::*;
    let is_of_etcd = is_from(gap, &[&ETCD, &ETCD_QUORUM, &KUBEDB, &KUBEDB_ETCD]);
    match pane {
        Pane::Bgp { .. } => !is_of_etcd,
        Pane::Selectors { .. } => !is_of_etcd && !is_from(gap, &[&BGP_SESSIONS, &ROUTE_REACH]),
        Pane::Lb => is_from(gap, &[&SERVICES, &YANDEX_CLOUD, &API_SERVER, &NODES]),
        Pane::ControlPlane | Pane::Nodes => {
            !is_of_etcd && !is_from(gap, &[&CALICO, &BGP_SESSIONS, &ROUTE_REACH, &SERVICES, &YANDEX_CLOUD, &TRAFFIC])
        }
        Pane::Traffic => TRAFFIC.owns(gap),
        // KubeDB's clusters are found through the API server.
        Pane::Etcd => is_of_etcd || HOSTS.owns(gap) || (API_SERVER.owns(gap) && !gap.problem.is_absence()),
        Pane::Ops => is_from(gap, &[&KUBEDB, &KUBEDB_ETCD, &API_SERVER]),
    }
}

fn overview(view: &View, now: Time) -> Result<Answer, Stop> {
    let mut whole = Answer { json: json!({ "findings": view.analysis.findings }), text: Vec::new() };
    for (name, part) in [
        ("control_plane", control_plane::answer(view)),
        ("nodes", nodes::answer(view)),
        ("bgp", bgp(view, None, now)?),
        ("selectors", selectors(view, now)),
        ("etcd", etcd(view, now)),
    ] {
        whole.json[name] = part.json;
        whole.text.extend(part.text.into_iter().next());
    }
    let requests = ops::answer(view);
    whole.json["ops"] = requests.json;
    whole.text.extend(requests.text.into_iter().next().filter(|_| view.world.kubedb.is_installed()));
    let bindings = balancers::answer(view);
    (whole.json["lb"], whole.json["traffic"]) = (bindings.json, balancers::routes(view).json);
    whole.text.extend(bindings.text.into_iter().next().filter(|_| view.world.wants_balancers));
    let causes = view.analysis.findings.iter().filter(|finding| finding.caused_by.is_none());
    whole.text.extend(causes.map(output::finding_line));
    Ok(whole)
}

fn bgp(view: &View, node: Option<&str>, now: Time) -> Result<Answer, Stop> {
    let (analysis, network) = (&view.analysis, &view.analysis.network);
    let rows = &analysis.sessions.rows;
    let node_json = |row: &NodeRow| {
        let latest = row.latest();
        json!({
            "name": row.name,
            "reflector": row.reflector,
            "expected": network.routing.as_ref().map(|_| row.expected),
            "established": latest.map(|_| row.up),
            "lacks_routes_of": row.reach.map(|(_, lacks)| lacks),
            "source": latest.map(|sighting| sighting.source),
            "observed_at": latest.map(|sighting| sighting.at),
            "error": row.failure.as_ref().map(|failure| &failure.detail),
        })
    };
    let mut json = json!({
        "missing_routes": network.missing_routes(),
        "sessions_expected": network.routing.as_ref().map(|_| network.expected_sessions()),
        "sessions_established": (analysis.sessions.nodes_seen > 0).then_some(analysis.sessions.established),
        "nodes_observed": analysis.sessions.nodes_seen,
        "nodes": rows.iter().map(node_json).collect::<Vec<_>>(),
    });
    let mut text = vec![if rows.is_empty() {
        "BGP: nothing to show".into()
    } else {
        let parts = [report::reach(analysis), report::sessions(analysis), report::coverage(&analysis.sessions)];
        format!("BGP: {}", parts.join("; "))
    }];
    let Some(name) = node else {
        let cells = rows.iter().map(|row| report::node_cells(analysis, row, now));
        text.extend((!rows.is_empty()).then(|| table(report::NODE_COLUMNS, cells)));
        return Ok(Answer { json, text });
    };
    let row = analysis.sessions.row(name);
    if row.is_none() && view.world.nodes.value.is_some() && view.world.nodes.get(name).is_none() {
        let known: Vec<_> = view.world.nodes.iter().map(|node| &node.name).collect();
        return refuse(format!("there is no node {name}"), format!("The nodes are {}.", names(&known, 12)));
    }
    let sessions = row.map(|row| row.sessions(network)).unwrap_or_default();
    json["sessions"] = sessions.iter().map(session_json).collect();
    text.extend(row.map(|row| table(report::NODE_COLUMNS, [report::node_cells(analysis, row, now)])));
    let cells = sessions.iter().map(|row| report::session_cells(analysis, row, now));
    text.push(match sessions.len() {
        0 => format!("\nNo session of {} is known.", clean(name)),
        _ => format!("\n{}", table(report::SESSION_COLUMNS, cells)),
    });
    Ok(Answer { json, text })
}

fn session_json(row: &SessionRow) -> Value {
    let session = row.session.as_ref();
    json!({
        "peer_ip": row.peer,
        "peer_node": row.peer_node,
        "expected": row.via.is_some(),
        "expected_by": row.via,
        "state": session.map(|session| &session.state),
        "since": session.and_then(|session| session.since),
        "last_error": session.and_then(|session| session.last_error.as_ref()),
        "routes_imported": session.and_then(|session| session.imported),
        "routes_exported": session.and_then(|session| session.exported),
    })
}

fn selectors(view: &View, now: Time) -> Answer {
    let all = &view.analysis.network.selectors;
    let entries = all.iter().map(|usage| {
        json!({
            "subject": usage.object().to_string(),
            "field": usage.dependency.field,
            "selector": usage.text,
            "selects": usage.dependency.selects,
            "effect": usage.dependency.effect,
            "matches": usage.matches,
            "error": usage.parsed.as_ref().err().map(ToString::to_string),
        })
    });
    let unread = all.is_empty() && view.world.bgp_peers.value.is_none();
    let headline = if unread { "nothing to show".into() } else { report::selectors(&view.analysis) };
    let mut text = vec![format!("Selectors: {headline}")];
    let cells = all.iter().map(|usage| report::selector_cells(usage, now)).map(|[a, b, c, d, _changed]| [a, b, c, d]);
    let [columns @ .., _changed] = report::SELECTOR_COLUMNS;
    text.extend((!all.is_empty()).then(|| table(columns, cells)));
    Answer { json: json!({ "selectors": entries.collect::<Vec<_>>() }), text }
}

fn etcd(view: &View, now: Time) -> Answer {
    let clusters: Vec<_> = view.analysis.clusters().collect();
    let mut text = Vec::new();
    for cluster in &clusters {
        let leader = cluster.leader().map(|member| format!("; leader {}", member.name)).unwrap_or_default();
        let alarms: String = cluster.alarms().iter().map(|alarm| format!("; alarm {alarm}")).collect();
        text.push(format!("{}: {}{leader}{alarms}", cluster.name, cluster.standing()));
        let cells = cluster.members.iter().map(|member| report::member_cells(member, now));
        text.push(table(report::MEMBER_COLUMNS, cells));
    }
    if clusters.is_empty() {
        text.push("etcd: nothing to show".into());
    }
    let findings: Vec<_> = view.analysis.findings_of(&rules::etcd::AREA).collect();
    text.extend(findings.iter().copied().map(output::finding_line));
    let origin = view.world.etcd.value.as_ref().map(|round| &round.origin);
    let clusters: Vec<_> = clusters.into_iter().map(cluster_json).collect();
    Answer { json: json!({ "clusters": clusters, "endpoints_from": origin, "findings": findings }), text }
}

fn cluster_json(cluster: &EtcdCluster) -> Value {
    let member_json = |member: &EtcdMember| {
        let status = member.status.as_ref();
        json!({
            "name": member.name,
            "id": member.id.map(hex_id),
            "endpoint": member.url,
            "state": member.state,
            "leader": member.leads,
            "learner": member.learner,
            "term": status.map(|status| status.term),
            "lag": member.lag,
            "db_size": status.map(|status| status.size),
            "db_size_in_use": status.map(|status| status.size_in_use),
            "quota": member.quota,
            "version": status.map(|status| &status.version),
            "certificate_expires": member.certificate_expires,
            "error": member.failure.as_ref().map(|failure| &failure.detail),
        })
    };
    json!({
        "name": cluster.name,
        "database": cluster.database,
        "id": cluster.id.map(hex_id),
        "quorum": cluster.quorum,
        "leader": cluster.leader().map(|member| &member.name),
        "can_lose": cluster.can_lose,
        "revision": cluster.revision,
        "alarms": cluster.alarms(),
        "members": cluster.members.iter().map(member_json).collect::<Vec<_>>(),
    })
}
