//! Pure functions of a World. Time is an input.

pub mod balancers;
pub mod briefing;
pub mod cause;
pub mod diff;
pub mod findings;
mod flaws;
pub mod install;
pub mod network;
pub mod peering;
pub mod planes;
mod pools;
pub mod postmortem;
pub mod quorum;
pub mod reach;
pub mod report;
pub mod requests;
pub mod routing;
pub mod selector;
pub mod selector_uses;
pub mod sessions;
#[cfg(test)]
mod tests;
pub mod timeline;
pub mod traffic;
pub mod unchecked;
pub mod upgrade;
pub mod weights;
pub mod what_if;

use std::sync::Arc;

use crate::model::{About, Finding, Severity, Time, Unchecked, World};
use network::Network;
use quorum::EtcdCluster;
use requests::RequestReport;
use sessions::Sessions;

#[derive(Clone, Debug)]
pub struct Analysis {
    pub network: Arc<Network>,
    pub sessions: Arc<Sessions>,
    /// The control plane's. More than one means a split.
    pub etcd: Vec<EtcdCluster>,
    /// KubeDB's.
    pub hosted: Vec<EtcdCluster>,
    pub requests: Vec<RequestReport>,
    pub balancers: balancers::Bindings,
    /// Worst first, each cause before its symptoms.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// Sources that have not given their first answer.
    pub pending: Vec<&'static str>,
    /// The objects come from etcd, so a silent API server does not leave us blind.
    pub from_etcd: bool,
    /// The settings have traffic routes.
    pub has_routes: bool,
}

impl Analysis {
    /// `earlier` lends the work that depends only on configuration, if that has not changed.
    pub fn of(world: &World, now: Time, earlier: Option<&Self>) -> Self {
        let kept = earlier.map(|it| &it.network).filter(|network| network.generation == world.routing_generation);
        let network = kept.map_or_else(|| Arc::new(Network::of(world)), Arc::clone);
        let earlier = earlier.filter(|earlier| kept.is_some() || network.peers_like(&earlier.network));
        let sessions = Sessions::of(world, &network, now, earlier.map(|earlier| &earlier.sessions));
        let etcd = quorum::clusters(world);
        let (hosted, requests) = (quorum::hosted(world, now), requests::all(world, now));
        let pending = unchecked::pending(world, now);
        let from_etcd = world.detour.value.is_some() && world.detour.failure.is_none();
        let mut analysis = Self {
            network,
            sessions,
            etcd,
            hosted,
            requests,
            balancers: Default::default(),
            findings: Vec::new(),
            unchecked: Vec::new(),
            pending,
            from_etcd,
            has_routes: !world.traffic.is_empty(),
        };
        let mut found = findings::all(world, &analysis, now);
        let outage = found.iter().find(|it| it.code == "routes-missing" && it.severity == Severity::Critical);
        analysis.balancers = balancers::Bindings::of(world, outage, now);
        found.extend(analysis.balancers.findings.iter().cloned().chain(traffic::findings(world)));
        debug_assert_eq!(found.iter().map(|it| it.code).find(|code| !findings::is_code(code)), None);
        analysis.findings = findings::in_order(world, found);
        analysis.unchecked = unchecked::all(world, &analysis, now);
        analysis
    }

    /// The control plane's first.
    pub fn clusters(&self) -> impl Iterator<Item = &EtcdCluster> {
        self.etcd.iter().chain(&self.hosted)
    }

    pub fn database(&self, key: &str) -> Option<&EtcdCluster> {
        self.hosted.iter().find(|cluster| cluster.name == key)
    }

    pub fn gap(&self, about: &About) -> Option<&Unchecked> {
        self.unchecked.iter().find(|gap| gap.about == *about)
    }

    pub fn has_critical(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Critical)
    }
}
