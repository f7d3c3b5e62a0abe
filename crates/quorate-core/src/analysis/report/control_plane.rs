//! The parts of the control plane, each with its state.

use serde::Serialize;

use crate::analysis::{Analysis, Facts};
use crate::model::program::{CONTROLLER_MANAGER, SCHEDULER};
use crate::model::text::{age, count, names, number};
use crate::model::{Code, Finding, Freshness, Problem, Severity, Vitals};
use crate::rules::api_server::{
    api_certificate_expiring, api_service_unavailable, conversion_webhook_failing, front_proxy_rejected,
};
use crate::rules::controllers::{controller_manager_leaderless, scheduler_leaderless};
use crate::rules::{admission, api_server, controllers, deletions, dns, network, upgrade};
use crate::sources::api_servers::{self, CertificateRole, Route};
use crate::sources::api_services::ApiService;
use crate::sources::leader_leases;
use crate::sources::system_workloads::Workload;
use crate::sources::*;

use crate::rules::leftovers::webhook_bypassed;

pub const COLUMNS: [&str; 2] = ["PART", "STATE"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Critical,
    Warning,
    Unknown,
    Loading,
    Ok,
    /// The cluster hides it, or does not have it.
    NotVisible,
}

#[derive(Serialize)]
pub struct Part<'a> {
    pub name: &'static str,
    pub health: Health,
    pub detail: String,
    /// The worst finding about it.
    #[serde(skip)]
    pub finding: Option<&'a Finding>,
}

impl Health {
    pub fn word(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
            Self::Unknown => "unknown",
            Self::Loading => "loading",
            Self::Ok => "ok",
            Self::NotVisible => "not visible",
        }
    }
}

/// The part that a finding is about, if it is about the control plane.
pub fn part_of(finding: &Finding) -> Option<&'static str> {
    let is_about = |component: &str, code: Code| {
        finding.code == code || (controllers::AREA.has(finding.code) && finding.subject.contains(component))
    };
    let is_one_of = |codes: &[Code]| codes.contains(&finding.code);
    Some(match () {
        () if is_about(SCHEDULER, scheduler_leaderless::CODE) => "Scheduler",
        () if is_about("controller", controller_manager_leaderless::CODE) => "Controllers",
        () if is_one_of(&[api_certificate_expiring::CODE]) => "Certificates",
        () if is_one_of(&[
            api_service_unavailable::CODE,
            front_proxy_rejected::CODE,
            conversion_webhook_failing::CODE,
        ]) =>
        {
            "Other APIs"
        }
        () if api_server::AREA.has(finding.code)
            || controllers::AREA.has(finding.code)
            || is_one_of(&[upgrade::version_skew::CODE]) =>
        {
            "API server"
        }
        () if admission::AREA.has(finding.code) || is_one_of(&[webhook_bypassed::CODE]) => "Admission",
        () if dns::AREA.has(finding.code) => "DNS",
        () if network::AREA.has(finding.code) => "System pods",
        () if deletions::AREA.has(finding.code) => "Deletions",
        () => return None,
    })
}

/// What each says of itself while it is well, or `None` if it cannot be seen.
fn states(facts: &Facts) -> [(&'static str, &'static Source, Option<String>); 9] {
    let world = facts.world;
    let leader = |component| {
        let lease = leader_leases::of(world, component)?;
        let holder = lease.holder.as_deref().and_then(|holder| holder.split('_').next()).unwrap_or("nobody");
        Some(if lease.late_since.is_some() {
            "its leader is changing".into()
        } else {
            format!("the leader is on {holder}")
        })
    };
    let direct = api_servers::direct_routes(world).filter(|route| route.answers());
    let api = api_servers::kubeconfig_route(world).map(|front| match direct.clone().count() {
        0 | 1 => front.describe().trim_start_matches("is ").into(),
        all => format!("{} of {all} ready", direct.clone().filter(|route| route.is_ready()).count()),
    });
    let certificates =
        world.all::<Route>().flat_map(|route| &route.certificates).filter(|it| it.role != CertificateRole::Client);
    let workloads = || world.all::<Workload>().filter(|it| it.is_system);
    let (ready, wanted) =
        workloads().fold((0, 0), |(ready, wanted), it| (ready + it.available.min(it.wanted), wanted + it.wanted));
    let webhooks = world.vitals.iter().flat_map(Vitals::all_webhooks).count();
    [
        ("API server", &API_SERVERS, api),
        ("Scheduler", &LEADER_LEASES, leader(SCHEDULER)),
        ("Controllers", &LEADER_LEASES, leader(CONTROLLER_MANAGER)),
        ("Admission", &DNS_AND_WEBHOOKS, Some(count(webhooks, "webhook"))),
        (
            "DNS",
            &DNS_AND_WEBHOOKS,
            world
                .vitals
                .iter()
                .find_map(|it| it.dns.as_ref())
                .map(|it| format!("{} of {} ready", it.ready, it.ready + it.unready)),
        ),
        (
            "System pods",
            &SYSTEM_WORKLOADS,
            (wanted > 0).then(|| format!("{} of {} ready", number(ready), number(wanted))),
        ),
        ("Other APIs", &API_SERVICES, Some(format!("{} aggregated", world.all::<ApiService>().count()))),
        (
            "Certificates",
            &API_SERVERS,
            certificates.map(|it| it.until).min().map(|until| format!("valid for {}", age(facts.now, until))),
        ),
        ("Deletions", &NAMESPACES, Some("no mass deletion seen".into())),
    ]
}

/// The worst first, and a cause before its symptoms.
pub fn parts<'a>(facts: &Facts, analysis: &'a Analysis) -> Vec<Part<'a>> {
    let analysis = analysis.unsilenced();
    let part = |(name, source, state): (_, &Source, Option<String>)| {
        let own = analysis.findings.iter().filter(|it| it.severity < Severity::Info && part_of(it) == Some(name));
        let (finding, status) =
            (own.min_by_key(|it| it.severity), analysis.sources.get(source).cloned().unwrap_or_default());
        let gap = status.gaps.iter().find(|gap| gap.problem != Problem::NotConfigured);
        let (health, detail) = match (finding, gap, state) {
            (Some(it), ..) => {
                (if it.severity == Severity::Critical { Health::Critical } else { Health::Warning }, it.summary.clone())
            }
            _ if facts.api_server_failed => (Health::Unknown, "not known without the API server".into()),
            _ if name == "API server" && matches!(facts.world.api.freshness(facts.now), Freshness::Slow { .. }) => {
                (Health::Warning, "slow or throttled".into())
            }
            (_, Some(gap), _) => (Health::Unknown, format!("not checked: {}", gap.problem.label())),
            _ if status.loading.is_some() => (Health::Loading, "loading".into()),
            _ if status.is_empty => (Health::NotVisible, "not read".into()),
            (.., Some(state)) => (Health::Ok, state),
            (.., None) => (Health::NotVisible, "not visible here".into()),
        };
        Part { name, health, detail, finding }
    };
    let mut all: Vec<_> = states(facts).into_iter().map(part).collect();
    all.sort_by_key(|part| (part.health, part.finding.is_some_and(|it| it.caused_by.is_some())));
    all
}

/// The worst health, and the parts that have it.
pub fn headline(parts: &[Part]) -> (Health, String) {
    let is_read = parts.iter().any(|part| part.name == "API server" && part.health != Health::NotVisible);
    let worst = parts
        .first()
        .map(|part| part.health)
        .filter(|worst| is_read || *worst < Health::Ok)
        .unwrap_or(Health::NotVisible);
    let with = |health| parts.iter().filter(move |part| part.health == health).map(|part| part.name);
    let hidden =
        with(Health::NotVisible).filter(|name| ["Scheduler", "Controllers"].contains(name)).collect::<Vec<_>>();
    let text = match worst {
        Health::Critical | Health::Warning => names(with(Health::Critical).chain(with(Health::Warning)), 4),
        Health::Unknown => format!("not checked: {}", names(with(worst), 3)),
        Health::Ok if hidden.is_empty() => "API server, scheduler and controllers work".into(),
        Health::Ok => format!("API works; {} not visible", hidden.join(" and ").to_lowercase()),
        Health::Loading => "loading".into(),
        Health::NotVisible => "not read".into(),
    };
    (worst, text)
}

/// What the top line may call free of problems.
pub fn checked_parts(facts: &Facts, sources: &Statuses) -> Vec<&'static str> {
    let is_read = |source| sources.get(source).is_some_and(|status| status.why_incomplete.is_none());
    let has_leaders = is_read(&LEADER_LEASES)
        && [SCHEDULER, CONTROLLER_MANAGER].iter().all(|it| leader_leases::of(facts.world, it).is_some());
    let answers = api_servers::kubeconfig_route(facts.world).is_some_and(Route::answers);
    let is_whole = has_leaders && facts.world.vitals.is_some();
    let api =
        (is_read(&API_SERVERS) && answers).then_some(if is_whole { "the control plane" } else { "the API server" });
    let has_nodes = is_read(&NODES) && is_read(&NODE_LEASES) && facts.world.nodes.iter().next().is_some();
    api.into_iter().chain(has_nodes.then_some("nodes")).collect()
}

#[test]
fn the_control_plane_is_not_called_fine_before_dns_and_admission_are_read() {
    use crate::fixtures::{at, healthy};

    let mut world = healthy();
    assert_eq!(Analysis::of(&world, at(0), None).checked_parts[0], "the control plane");
    world.vitals = None;
    assert_eq!(Analysis::of(&world, at(0), None).checked_parts[0], "the API server");
}
