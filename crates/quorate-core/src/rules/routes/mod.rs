//! What Calico's configuration says about pod routes, whatever BIRD shows.

mod mismatches;
pub mod outage;
mod outage_forecast;
mod remedies;

use std::collections::{BTreeMap, BTreeSet};

use super::prelude::*;
use crate::analysis::peering::Topology;
use crate::analysis::planes::needed_routes_missing;
use crate::analysis::what_if::{Doubt, WhatIf};
use mismatches::Mismatch;

area! {
    "Pod routes":
    routes_missing,
    routes_in_doubt,
    ip_pool_missing,
    ip_pool_too_small,
    ip_pool_overlaps,
    peering_as_mismatch,
    peering_duplicate,
    peering_one_sided,
    reflector_clients_differ,
    bgp_address_duplicate,
    reflector_single_point,
    no_bgp_address,
}

pub fn is_outage(code: Code) -> bool {
    [routes_missing::CODE, routes_in_doubt::CODE].contains(&code)
}

/// Checks IPv4 and IPv6. Both usually share a flaw, which is reported once.
fn for_each_family(cx: &Context, check: impl Fn(&Topology) -> Vec<Finding>) -> Vec<Finding> {
    let (all, mut seen) = (cx.network.planes.iter().flat_map(|plane| check(&plane.topology)), BTreeSet::new());
    all.filter(|finding| seen.insert(finding.id.clone())).collect()
}

/// The names of the nodes in those classes.
fn members(topology: &Topology, classes: impl IntoIterator<Item = usize>) -> String {
    let nodes = classes.into_iter().flat_map(|class| &topology.classes[class].members);
    names(BTreeSet::from_iter(nodes.map(|node| &topology.nodes[*node].name)), 3)
}
