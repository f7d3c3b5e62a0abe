//! The nodes that are in trouble, in groups with one reason each.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Facts;
use super::common_factor::{self, Factor};
use crate::model::{Node, Time, seconds_between};
use crate::sources::node_leases::NodeLease;

/// What a new node may take to become Ready.
const JOIN_SECONDS: f64 = 180.0;
/// What a kubelet may take to become Ready after a restart.
const RESTART_SECONDS: f64 = 60.0;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeState {
    /// Its kubelet is silent.
    Lost,
    RuntimeDown,
    NetworkNotReady,
    NotReady,
    /// With a condition such as `DiskPressure`.
    Pressure(String),
    Starting,
    /// It is not Ready, but was cordoned or is being removed.
    Retired,
}

impl NodeState {
    /// If no Lease can be written, every node would be called lost, though kubectl shows each as Ready.
    pub fn word_for(&self, node: &Node) -> &str {
        if *self == Self::Lost && node.ready { "LeaseExpired" } else { self.word() }
    }

    pub fn word(&self) -> &str {
        match self {
            Self::Lost => "Lost",
            Self::RuntimeDown => "RuntimeDown",
            Self::NetworkNotReady => "NetworkPluginNotReady",
            Self::NotReady => "NotReady",
            Self::Pressure(condition) => condition,
            Self::Starting => "Starting",
            Self::Retired => "Retired",
        }
    }
}

#[derive(Clone, Debug)]
pub struct NodeGroup {
    pub state: NodeState,
    pub nodes: Vec<Arc<Node>>,
    /// Of the middle one, so that a node which failed long before does not date the rest.
    pub since: Option<Time>,
    pub factor: Option<Factor>,
}

impl NodeGroup {
    pub fn word(&self) -> &str {
        self.state.word_for(self.nodes.iter().find(|node| !node.ready).unwrap_or(&self.nodes[0]))
    }
}

/// `lease_expired` is its last renewal.
fn state(facts: &Facts, node: &Node, lease_expired: Option<Time>) -> Option<(NodeState, Option<Time>)> {
    let is_retired = node.cordoned || node.cloud.leaving;
    let Some(unready) = node.health.unready.as_ref().filter(|it| it.is_unknown || lease_expired.is_none()) else {
        let lost = lease_expired.map(|at| (if is_retired { NodeState::Retired } else { NodeState::Lost }, Some(at)));
        return lost.or_else(|| Some((NodeState::Pressure(node.health.pressure.first()?.clone()), None)));
    };
    let says = |signs: &[&str]| signs.iter().any(|sign| unready.message.contains(sign));
    let is_within = |seconds| unready.since.is_some_and(|since| facts.seconds_since(since) < seconds);
    let was_never_ready =
        node.health.created.zip(unready.since).is_some_and(|(created, since)| seconds_between(created, since) < 3.0);
    let is_booting =
        says(&["has yet to be successful", "may not have completed yet", "CSINode is not yet initialized"]);
    let state = match () {
        () if is_retired => NodeState::Retired,
        () if unready.is_unknown => NodeState::Lost,
        () if is_booting && is_within(RESTART_SECONDS) => NodeState::Starting,
        () if says(&["PLEG is not healthy", "container runtime is down", "container runtime not ready"]) => {
            NodeState::RuntimeDown
        }
        () if was_never_ready && is_within(JOIN_SECONDS) => NodeState::Starting,
        () if says(&["NetworkPluginNotReady", "network not ready"]) => NodeState::NetworkNotReady,
        () => NodeState::NotReady,
    };
    Some((state, unready.since))
}

/// The worst first. Files and snapshots have none, since they tell nothing about now.
pub fn groups(facts: &Facts) -> Vec<NodeGroup> {
    let world = facts.world;
    // The node controller notices a silent kubelet too, unless it is down itself.
    let leases = world.all::<NodeLease>().filter(|_| !facts.has_api_just_returned());
    let expired: BTreeMap<_, _> = leases.filter_map(|lease| Some((&lease.node, lease.expired_since?))).collect();
    let mut all: BTreeMap<NodeState, Vec<_>> = BTreeMap::new();
    let summary = world.node_summary();
    let suspects = summary.unhealthy.iter().chain(expired.keys().filter_map(|name| world.nodes.get(name)));
    let suspects: BTreeMap<_, _> = suspects.map(|node| (&node.name, node)).collect();
    for node in suspects.into_values().filter(|_| !world.is_offline()) {
        if let Some((state, since)) = state(facts, node, expired.get(&node.name).copied()) {
            all.entry(state).or_default().push((since, node.clone()));
        }
    }
    let group = |(state, members): (NodeState, Vec<_>)| {
        let (mut times, nodes): (Vec<Option<Time>>, Vec<_>) = members.into_iter().unzip();
        times.sort();
        let failing: Vec<_> = nodes.iter().map(Arc::as_ref).collect();
        let factor = (state < NodeState::Starting).then(|| common_factor::of_nodes(world, &failing)).flatten();
        NodeGroup { state, since: times[(times.len() - 1) / 2], nodes, factor }
    };
    all.into_iter().map(group).collect()
}
