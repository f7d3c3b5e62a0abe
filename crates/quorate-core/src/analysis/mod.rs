//! The computations that rules, panes and actions share. Each is a pure function of a World and a time.

pub mod balancers;
pub mod briefing;
pub mod cause;
pub mod certificates;
pub mod changes;
pub mod common_factor;
pub mod diff;
pub mod episodes;
pub mod handover;
pub mod install;
pub mod network;
pub mod node_states;
pub mod peering;
pub mod planes;
pub mod pools;
pub mod postmortem;
pub mod quorum;
pub mod reach;
pub mod report;
pub mod requests;
pub mod routing;
pub mod selector;
pub mod selector_uses;
pub mod sessions;
pub mod silences;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod traffic;
pub mod upgrade;
pub mod weights;
pub mod what_if;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Failure, Finding, Freshness, Severity, Silence, Time, Unchecked, Watched, World, seconds_between};
use crate::rules::{self, Area, Context, Rule};
use crate::sources::api_metrics::ApiMetrics;
use crate::sources::{Source, Statuses, api_servers, kept};
use network::Network;
use node_states::NodeGroup;
use quorum::EtcdCluster;
use requests::RequestReport;
use sessions::Sessions;

#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub network: Arc<Network>,
    pub sessions: Arc<Sessions>,
    /// The control plane's. More than one means a split.
    pub etcd: Vec<EtcdCluster>,
    /// KubeDB's.
    pub hosted: Vec<EtcdCluster>,
    pub requests: Vec<RequestReport>,
    /// The nodes that are in trouble.
    pub node_groups: Vec<NodeGroup>,
    pub balancers: balancers::Bindings,
    /// Worst first, each cause before its symptoms.
    pub findings: Vec<Finding>,
    pub sources: Statuses,
    pub unchecked: Vec<Unchecked>,
    /// Sources that have not given their first answer.
    pub pending: Vec<&'static str>,
    /// The objects come from etcd, so a silent API server does not leave us blind.
    pub from_etcd: bool,
    /// The settings have traffic routes.
    pub has_routes: bool,
    /// Of the control plane and the nodes, those that were read whole.
    pub checked_parts: Vec<&'static str>,
    /// Those in force, even if their finding is not there now.
    pub silences: Vec<Silence>,
    /// By the finding's ID.
    pub silenced: BTreeMap<String, Silence>,
    /// Read it through `unsilenced`.
    pub before_silences: Option<Arc<Self>>,
}

/// What sources and rules judge: a World, a time, and what was worked out from them.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub world: &'a World,
    pub now: Time,
    /// It refuses us, or has been silent for too long.
    pub api_server_failed: bool,
    pub network: &'a Network,
    pub sessions: &'a Sessions,
    pub etcd: &'a [EtcdCluster],
    pub hosted: &'a [EtcdCluster],
    pub requests: &'a [RequestReport],
    pub node_groups: &'a [NodeGroup],
    /// Empty while the rules run.
    pub findings: &'a [Finding],
}

/// What a leader may take to start again and get its Lease back, once the API server answers.
const RECOVERY_SECONDS: f64 = 35.0;

impl Facts<'_> {
    /// By the API server's clock, which dates the objects. Ours may be wrong.
    pub fn cluster_time(&self) -> Time {
        let offset = api_servers::kubeconfig_route(self.world).map_or(0, |route| route.clock_offset);
        self.now.checked_add(jiff::SignedDuration::from_secs(offset)).unwrap_or(self.now)
    }

    /// `at` is a time in an object.
    pub fn seconds_since(&self, at: Time) -> f64 {
        seconds_between(at, self.cluster_time())
    }

    /// No Lease could be renewed while it was away, so one that is late now says nothing about its holder.
    pub fn has_api_just_returned(&self) -> bool {
        self.seconds_since_api_returned().is_some()
    }

    /// `None` unless that was just now.
    pub fn seconds_since_api_returned(&self) -> Option<f64> {
        let started = self.world.all::<ApiMetrics>().filter_map(|it| it.started).map(|at| self.seconds_since(at));
        let failed = self.world.api.failed_at.map(|at| seconds_between(at, self.now));
        started.chain(failed).filter(|seconds| *seconds < RECOVERY_SECONDS).min_by(f64::total_cmp)
    }

    pub fn failure_of<T>(&self, kind: &Watched<T>) -> Option<Failure> {
        self.world.freshness(kind, self.now).failure()
    }

    pub fn is_loading<T>(&self, kind: &Watched<T>) -> bool {
        self.world.freshness(kind, self.now) == Freshness::Loading
    }
}

impl Analysis {
    /// `earlier` lends the work that depends only on configuration, if that has not changed.
    pub fn of(world: &World, now: Time, earlier: Option<&Self>) -> Self {
        let kept = earlier.map(|it| &it.network).filter(|network| network.generation == world.routing_generation);
        let network = kept.map_or_else(|| Arc::new(Network::of(world)), Arc::clone);
        let earlier = earlier.filter(|earlier| kept.is_some() || network.peers_like(&earlier.network));
        let shared = Self {
            sessions: Sessions::of(world, &network, now, earlier.map(|earlier| &earlier.sessions)),
            network,
            etcd: quorum::clusters(world),
            hosted: quorum::hosted(world, now),
            requests: requests::all(world, now),
            from_etcd: world.reads_from_etcd(),
            has_routes: !world.traffic.is_empty(),
            ..Self::default()
        };
        let shared = Self { node_groups: node_states::groups(&shared.facts(world, now)), ..shared };
        let sources = Statuses::of(&shared.facts(world, now));
        let context = Context::new(shared.facts(world, now), &sources);
        let (findings, balancers) = (rules::order(world, context.check(|_| true)), context.into_bindings());
        let mut unchecked = kept::join_unrecorded(sources.iter().flat_map(|status| status.gaps.clone()));
        unchecked.extend(world.silences_unread.iter().map(|why| Unchecked::new("Silences", why)));
        let mut pending: Vec<_> = sources.iter().filter_map(|status| status.loading).collect();
        pending.dedup();
        let shared = Self { checked_parts: report::checked_parts(&shared.facts(world, now), &sources), ..shared };
        silences::apply(Self { findings, balancers, sources, unchecked, pending, ..shared }, world, now)
    }

    pub fn facts<'a>(&'a self, world: &'a World, now: Time) -> Facts<'a> {
        let Self { network, sessions, etcd, hosted, requests, node_groups, findings, .. } = self.unsilenced();
        let api_server_failed = world.api.freshness(now).failure().is_some();
        Facts { world, now, api_server_failed, network, sessions, etcd, hosted, requests, node_groups, findings }
    }

    /// Why the absence of that rule's finding proves nothing. `None` if everything that it rests on was read.
    pub fn why_unchecked(&self, rule: &Rule) -> Option<&str> {
        rule.sources().find_map(|source| self.sources.get(source)?.why_incomplete.as_deref())
    }

    /// The control plane's first.
    pub fn clusters(&self) -> impl Iterator<Item = &EtcdCluster> {
        self.etcd.iter().chain(&self.hosted)
    }

    pub fn database(&self, key: &str) -> Option<&EtcdCluster> {
        self.hosted.iter().find(|cluster| cluster.name == key)
    }

    pub fn gap(&self, source: &Source) -> Option<&Unchecked> {
        self.unchecked.iter().find(|gap| source.owns(gap))
    }

    /// Those that are wanted, and what they follow from.
    pub fn findings_and_causes(&self, is_wanted: impl Fn(&Finding) -> bool) -> impl Iterator<Item = &Finding> {
        let causes: Vec<_> =
            self.findings.iter().filter(|it| is_wanted(it)).filter_map(|it| it.caused_by.as_ref()).collect();
        self.findings.iter().filter(move |it| is_wanted(it) || causes.contains(&&it.id))
    }

    /// That finding, and the warnings and critical findings that follow from it.
    pub fn chain<'a>(&'a self, cause: &'a Finding) -> Vec<&'a Finding> {
        let mut chain = vec![cause];
        for finding in self.findings.iter().filter(|it| it.severity < Severity::Info) {
            if chain.iter().any(|cause| finding.caused_by.as_ref() == Some(&cause.id)) {
                chain.push(finding);
            }
        }
        chain
    }

    pub fn findings_of(&self, area: &Area) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| area.has(finding.code))
    }

    /// Silenced or not.
    pub fn has_critical(&self) -> bool {
        self.unsilenced().findings.iter().any(|finding| finding.severity == Severity::Critical)
    }
}
