//! What the configuration says about routing, worked out once per change.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use super::cause::{self, Cause};
use super::planes::{Plane, has_unknowable_routes, needed_routes_missing};
use super::routing::Routing;
use super::selector_uses::{self, SelectorUse};
use super::{pools, upgrade};
use crate::model::{Code, Family, Finding, World};

#[derive(Debug, Default)]
pub struct Network {
    pub generation: u64,
    pub selectors: Vec<SelectorUse>,
    /// `None` until everything that decides the sessions has been read.
    pub routing: Option<Routing>,
    /// One for each address family in use.
    pub planes: Vec<Plane>,
    pub cause: Option<Cause>,
    /// The picture without outside routers, if some change has left routes to them that did not need them before.
    pub in_doubt: Option<Box<Network>>,
    pub derived: Derived,
}

/// What each turn would otherwise search thousands of nodes or selectors for.
#[derive(Debug, Default)]
pub struct Derived {
    without_address: OnceLock<Vec<String>>,
    in_trouble: OnceLock<Vec<usize>>,
    on_removed_labels: OnceLock<Vec<usize>>,
    has_unrouted_pool: OnceLock<bool>,
    findings: Mutex<BTreeMap<Code, Vec<Finding>>>,
}

impl Network {
    pub fn of(world: &World) -> Self {
        let selectors = selector_uses::all(world);
        let routing = Routing::of(world);
        let planes = routing.as_ref().map(Routing::planes).unwrap_or_default();
        let missing = needed_routes_missing(&planes);
        let cause = routing.as_ref().filter(|_| missing > 0).and_then(|r| cause::find(world, r, &selectors, missing));
        let relies_on_outside = missing == 0 && has_unknowable_routes(&planes);
        let in_doubt = routing.as_ref().filter(|_| relies_on_outside).and_then(|routing| {
            let alone = routing.without_outside_help();
            let planes = alone.planes();
            let cause = Some(cause::find(world, &alone, &selectors, needed_routes_missing(&planes))?);
            let selectors = selectors.clone();
            Some(Box::new(Self { selectors, routing: Some(alone), planes, cause, ..Self::default() }))
        });
        Self { generation: world.routing_generation, selectors, routing, planes, cause, in_doubt, ..Self::default() }
    }

    pub fn peers_like(&self, other: &Self) -> bool {
        self.planes.len() == other.planes.len()
            && self.planes.iter().zip(&other.planes).all(|(a, b)| a.topology.is_like(&b.topology))
    }

    pub fn nodes_without_address(&self) -> &[String] {
        self.derived.without_address.get_or_init(|| {
            let nodes = self.routing.iter().flat_map(|routing| routing.nodes.values());
            nodes.filter(|node| node.ipv4.or(node.ipv6).is_none()).map(|node| node.name.clone()).collect()
        })
    }

    /// Those that do not parse, or match no node.
    pub fn selectors_in_trouble(&self) -> impl ExactSizeIterator<Item = &SelectorUse> {
        self.selectors_where(&self.derived.in_trouble, |usage| usage.parsed.is_err() || usage.is_empty())
    }

    /// Those that read a label which some upgrade removes.
    pub fn selectors_on_removed_labels(&self) -> impl Iterator<Item = &SelectorUse> {
        let reads_removed = |usage: &SelectorUse| upgrade::data().removed_labels().any(|label| usage.reads(label));
        self.selectors_where(&self.derived.on_removed_labels, reads_removed)
    }

    fn selectors_where<'a>(
        &'a self,
        kept: &'a OnceLock<Vec<usize>>,
        holds: impl Fn(&SelectorUse) -> bool,
    ) -> impl ExactSizeIterator<Item = &'a SelectorUse> {
        let found = kept.get_or_init(|| (0..self.selectors.len()).filter(|i| holds(&self.selectors[*i])).collect());
        found.iter().map(|i| &self.selectors[*i])
    }

    /// Files with nodes but none of Calico's BGP objects say nothing about routes that seem to be missing.
    pub fn peers_may_be_elsewhere(&self, world: &World) -> bool {
        let unconfigured =
            self.routing.as_ref().is_some_and(|routing| routing.peers.is_empty() && routing.configs.is_empty());
        world.is_from_files() && unconfigured && needed_routes_missing(&self.planes) > 0
    }

    /// Some pool's routes are programmed by nobody.
    pub fn has_unrouted_pool(&self) -> bool {
        *self.derived.has_unrouted_pool.get_or_init(|| self.routing.iter().any(|it| !pools::unrouted(it).is_empty()))
    }

    /// For a rule that is slow on a large cluster, and reads only the routing and the inventory. It runs once for each change.
    pub fn cached(&self, code: Code, check: impl FnOnce(&Routing) -> Vec<Finding>) -> Vec<Finding> {
        let (Some(routing), Ok(mut known)) = (&self.routing, self.derived.findings.lock()) else { return Vec::new() };
        known.entry(code).or_insert_with(|| check(routing)).clone()
    }

    pub fn plane(&self, family: Family) -> Option<&Plane> {
        self.planes.iter().find(|plane| plane.topology.family == family)
    }

    /// Ordered pairs (a, b) where a does not learn b's IPv4 routes; `None` if configuration cannot tell.
    pub fn missing_routes(&self) -> Option<usize> {
        self.plane(Family::V4)?.reach.as_ref().filter(|reach| reach.unknowable == 0).map(|reach| reach.missing)
    }

    pub fn expected_sessions(&self) -> usize {
        self.planes.iter().map(|plane| plane.topology.session_count()).sum()
    }
}
