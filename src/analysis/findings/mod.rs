//! Turns what analysis found into findings that a tired person can act on.

mod etcd;
mod routes;
mod selectors;
mod sessions;

use super::network::Network;
use super::quorum::EtcdCluster;
use super::sessions::Sessions;
use crate::model::{Finding, Time, World};

pub fn all(world: &World, network: &Network, observed: &Sessions, clusters: &[EtcdCluster], now: Time) -> Vec<Finding> {
    // Among equally severe causes, etcd goes first: nothing else can be mended without it.
    let mut findings = etcd::all(world, clusters, now);
    let routes = routes::missing(world, network, now);
    let blamed = routes::blamed_selectors(network);
    findings.extend(selectors::all(network, now, |usage| {
        routes
            .as_ref()
            .filter(|_| blamed.iter().any(|other| other.object == usage.object))
            .map(|cause| cause.id.clone())
    }));
    findings.extend(routes);
    findings.extend(routes::nodes_without_address(network));
    findings.extend(sessions::all(world, network, observed, now));
    causes_first(findings)
}

fn causes_first(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut causes, symptoms): (Vec<_>, Vec<_>) = findings.into_iter().partition(|f| f.caused_by.is_none());
    causes.sort_by_key(|finding| finding.severity);
    let mut ordered = Vec::new();
    for cause in causes {
        let id = Some(cause.id.clone());
        ordered.push(cause);
        ordered.extend(symptoms.iter().filter(|symptom| symptom.caused_by == id).cloned());
    }
    ordered
}
