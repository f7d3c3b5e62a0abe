//! A row for every node. Only the few that were looked at change between two changes of the configuration.

use std::sync::Arc;

use super::NodeRow;
use crate::analysis::network::Network;

#[derive(Debug, Default)]
pub struct Configured {
    /// By name.
    rows: Vec<NodeRow>,
    /// Those that lack routes first, then reflectors.
    order: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub(super) configured: Arc<Configured>,
    /// In the order of all rows.
    observed: Vec<NodeRow>,
    /// Into the configured rows, and past their end into the observed ones.
    order: Vec<usize>,
}

impl Configured {
    pub fn of(network: &Network) -> Self {
        let mut rows = Vec::<NodeRow>::new();
        for plane in &network.planes {
            // Both are in the order of their names.
            let mut earlier = std::mem::take(&mut rows).into_iter().peekable();
            rows.reserve(plane.topology.nodes.len());
            for (i, node) in plane.topology.nodes.iter().enumerate() {
                rows.extend(std::iter::from_fn(|| earlier.next_if(|row| row.name < node.name)));
                let known = earlier.next_if(|row| row.name == node.name);
                let mut row = known.unwrap_or_else(|| NodeRow { name: node.name.clone(), ..NodeRow::default() });
                row.reflector = node.cluster_id.is_some();
                row.expected += plane.topology.neighbour_count(i);
                let reach = plane.reach.as_ref().map(|reach| reach.classes[plane.topology.class_of[i]]);
                if let Some(reach) = reach.filter(|reach| row.reach.is_none_or(|(_, lacks)| reach.lacks > lacks)) {
                    row.reach = Some((reach.learns, reach.lacks));
                }
                rows.push(row);
            }
            rows.extend(earlier);
        }
        let mut order: Vec<_> = (0..rows.len()).collect();
        order.sort_by_key(|i| rank(&rows[*i]));
        Self { rows, order }
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.rows.binary_search_by(|row| row.name.as_str().cmp(name)).ok()
    }
}

fn rank(row: &NodeRow) -> [bool; 4] {
    [!row.bird_is_dead(), row.down == 0, !row.lacks_routes(), !row.reflector]
}

impl Rows {
    /// `observed` is by name.
    pub(super) fn new(configured: Arc<Configured>, mut observed: Vec<NodeRow>) -> Self {
        for row in &mut observed {
            if let Some(known) = configured.index_of(&row.name).map(|i| &configured.rows[i]) {
                (row.reflector, row.expected, row.reach) = (known.reflector, known.expected, known.reach);
            }
        }
        observed.sort_by_key(rank);
        let (past, in_trouble) =
            (configured.rows.len(), observed.partition_point(|it| it.bird_is_dead() || it.down > 0));
        let mut all: Vec<_> = (0..past).map(Some).collect();
        let mut unconfigured = Vec::new();
        for (i, row) in observed.iter().enumerate() {
            let place = (i >= in_trouble).then_some(past + i);
            match configured.index_of(&row.name) {
                Some(known) => all[known] = place,
                None => unconfigured.extend(place),
            }
        }
        let calm = configured.order.iter().filter_map(|known| all[*known]);
        let order = (past..past + in_trouble).chain(calm).chain(unconfigured).collect();
        Self { configured, observed, order }
    }

    /// Nodes in trouble first, then reflectors.
    pub fn iter(&self) -> impl Iterator<Item = &NodeRow> {
        let known = &self.configured.rows;
        self.order.iter().map(|i| known.get(*i).unwrap_or_else(|| &self.observed[i - known.len()]))
    }

    /// Only these can have a sighting, a failure or a session that is up or down.
    pub fn observed(&self) -> std::slice::Iter<'_, NodeRow> {
        self.observed.iter()
    }

    pub fn get(&self, name: &str) -> Option<&NodeRow> {
        let configured = || self.configured.index_of(name).map(|i| &self.configured.rows[i]);
        self.observed().find(|row| row.name == name).or_else(configured)
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
