//! All that a step is judged by.

use std::collections::{BTreeMap, BTreeSet};

use quorate_core::analysis::Analysis;
use quorate_core::analysis::planes::needed_routes_missing;
use quorate_core::analysis::quorum::MemberState;
use quorate_core::analysis::sessions::NodeRow;
use quorate_core::model::text::{count, names, number};
use quorate_core::model::{Finding, Node, Severity, Time, World};

use super::evidence::Evidence;
use super::progress::Baseline;

const MAX_UNREADY_PERCENT: usize = 5;

pub struct StepContext<'a> {
    pub world: &'a World,
    pub analysis: &'a Analysis,
    pub evidence: &'a Evidence,
    /// First samples are still being taken.
    pub is_busy: bool,
    pub now: Time,
}

impl StepContext<'_> {
    pub fn is_loading(&self) -> bool {
        self.is_busy || !self.analysis.pending.is_empty()
    }

    pub(super) fn nodes_where(&self, holds: impl Fn(&Node) -> bool) -> BTreeSet<String> {
        self.world.nodes.iter().filter(|node| holds(node)).map(|node| node.name.clone()).collect()
    }

    /// A few workers are always coming or going. A control-plane node is not.
    pub(super) fn too_many_unready(&self, unready: &BTreeSet<String>) -> Option<String> {
        let nodes = &self.world.nodes;
        let all = nodes.iter().count();
        let has_control_plane = unready.iter().filter_map(|name| nodes.get(name)).any(|it| it.is_control_plane());
        (has_control_plane || unready.len() > (all * MAX_UNREADY_PERCENT / 100).max(1)).then(|| {
            let (verb, listed) = (if unready.len() == 1 { "is" } else { "are" }, names(unready, 4));
            format!("{} of {} {verb} NotReady ({listed})", number(unready.len()), count(all, "node"))
        })
    }

    /// Not those that are merely unseen, or in an election.
    pub(super) fn members_down(&self) -> BTreeSet<String> {
        let members = self.analysis.etcd.iter().flat_map(|cluster| &cluster.members);
        members.filter(|it| it.state == MemberState::Down).map(|it| it.name.clone()).collect()
    }

    pub(super) fn reflectors(&self) -> impl Iterator<Item = &NodeRow> {
        self.analysis.sessions.rows.iter().filter(|row| row.reflector)
    }

    pub(super) fn reflectors_seen_since(&self, since: Time) -> bool {
        self.reflectors().all(|row| row.latest().is_some_and(|sighting| sighting.at >= since))
    }

    pub(super) fn reflectors_down(&self) -> BTreeSet<String> {
        let is_down = |row: &&NodeRow| row.bird_is_dead() || (row.is_seen() && row.up == 0 && row.expected > 0);
        self.reflectors().filter(is_down).map(|row| row.name.clone()).collect()
    }

    pub(super) fn isolated(&self) -> impl Iterator<Item = &String> {
        let mut down: BTreeMap<&String, usize> = BTreeMap::new();
        let ends = self.analysis.sessions.down.iter().flat_map(|it| [Some(&it.node), it.row.peer_node.as_ref()]);
        ends.flatten().for_each(|end| *down.entry(end).or_default() += 1);
        let rows = self.analysis.sessions.rows.iter();
        rows.filter(move |row| down.get(&row.name).is_some_and(|down| *down >= row.expected)).map(|row| &row.name)
    }

    pub(super) fn causes(&self, at_least: Severity) -> impl Iterator<Item = &Finding> {
        self.analysis.findings.iter().filter(move |it| it.severity <= at_least && it.caused_by.is_none())
    }

    pub(super) fn matches(&self) -> BTreeMap<String, (usize, usize)> {
        let (all, peerings) =
            (self.world.nodes.count(), self.analysis.network.selectors.iter().filter(|it| it.is_peering()));
        peerings.filter_map(|it| Some((it.key(), (it.matches?, all.saturating_sub(it.matches?))))).collect()
    }

    pub(super) fn baseline(&self) -> Baseline {
        let findings = self.analysis.findings.iter().filter(|it| it.severity < Severity::Info);
        Baseline {
            at: self.now,
            unready_nodes: self.nodes_where(|node| !node.ready),
            cordoned_nodes: self.nodes_where(|node| node.cordoned),
            members_down: self.members_down(),
            reflectors_down: self.reflectors_down(),
            missing_routes: needed_routes_missing(&self.analysis.network.planes),
            matches: self.matches(),
            findings: findings.map(|it| it.id.clone()).collect(),
        }
    }
}
