//! The sessions and the reach of each address family.

use super::peering::Topology;
use super::reach::Reach;
use super::routing::Routing;
use crate::model::Family;

#[derive(Debug)]
pub struct Plane {
    pub topology: Topology,
    /// `None` when the topology is too intricate to work out.
    pub reach: Option<Reach>,
}

impl Routing {
    pub fn planes(&self) -> Vec<Plane> {
        let topologies = Family::BOTH.into_iter().map(|family| Topology::of(self, family));
        let in_use = topologies.filter(|topology| !topology.nodes.is_empty());
        in_use.map(|topology| Plane { reach: Reach::of(&topology), topology }).collect()
    }
}

impl Plane {
    /// The number of nodes whose routes this one certainly lacks.
    pub fn lacks(&self, node: &str) -> Option<usize> {
        Some(self.reach.as_ref()?.classes[self.topology.class_of[self.topology.index_of(node)?]].lacks)
    }
}

/// Ordered node pairs that certainly lack a route that BIRD must carry, over all families.
pub fn needed_routes_missing(planes: &[Plane]) -> usize {
    planes.iter().filter_map(|plane| plane.reach.as_ref()).map(|reach| reach.needed_missing).sum()
}

/// Some routes depend on what we cannot see, such as a router outside the cluster.
pub fn has_unknowable_routes(planes: &[Plane]) -> bool {
    planes.iter().flat_map(|plane| &plane.reach).any(|reach| reach.unknowable > 0)
}

/// Ordered node pairs that were judged, over all families.
pub fn node_pairs(planes: &[Plane]) -> usize {
    planes.iter().flat_map(|plane| &plane.reach).map(|reach| reach.pairs).sum()
}

/// The nodes that learn no routes in some family, by name.
pub fn cut_off_nodes(planes: &[Plane]) -> Vec<&str> {
    let mut nodes: Vec<_> = planes.iter().flat_map(cut_off_in).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

fn cut_off_in(plane: &Plane) -> impl Iterator<Item = &str> {
    let learns_nothing = |class: usize| {
        let others = plane.topology.nodes.len().saturating_sub(1);
        plane.reach.as_ref().is_some_and(|reach| reach.needed_missing > 0 && reach.classes[class].lacks == others)
    };
    let nodes = plane.topology.nodes.iter().zip(&plane.topology.class_of);
    nodes.filter(move |(_, class)| learns_nothing(**class)).map(|(node, _)| node.name.as_str())
}
