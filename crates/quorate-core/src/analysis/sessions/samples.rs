//! Which node each sample of a BIRD belongs to, and whether it still counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{NODE_STATUS, NodeRow, Sighting};
use crate::analysis::network::Network;
use crate::model::{BirdId, BirdSample, Time, World, seconds_between};

/// Older samples are shown with their age, but no longer counted.
const CURRENT_SECONDS: f64 = 60.0;

fn row_for<'a>(rows: &'a mut BTreeMap<String, NodeRow>, name: &str) -> &'a mut NodeRow {
    rows.entry(name.to_owned()).or_insert_with(|| NodeRow { name: name.to_owned(), ..NodeRow::default() })
}

/// A row for each node that was sampled, with nothing counted yet.
pub fn by_node(world: &World, network: &Network, now: Time) -> BTreeMap<String, NodeRow> {
    let mut rows = BTreeMap::new();
    let api_current = world.api.freshness(now).is_current();
    for (id, reading) in &world.birds {
        let router = reading.value.as_ref().and_then(|sample| sample.router_id);
        let by_router = || world.nodes.iter().find(|node| router.is_some() && node.ipv4 == router);
        let (name, source, reachable) = match id {
            BirdId::Pod { node, .. } if world.nodes.value.is_some() && world.nodes.get(node).is_none() => continue,
            BirdId::Pod { node, .. } => (node, "exec", api_current),
            BirdId::Host { .. } if world.hosts_are_foreign() => continue,
            BirdId::Host { host, .. } => {
                let is_reached = world.reached_hosts().any(|(name, _)| name == host);
                (world.node_of_host(host).or_else(by_router).map_or(host, |node| &node.name), "ssh", is_reached)
            }
            BirdId::Socket(path) => (by_router().map_or(path, |node| &node.name), "socket", true),
        };
        let Some(at) = reading.at else { continue };
        let recent = seconds_between(at, now) < CURRENT_SECONDS;
        let row = row_for(&mut rows, name);
        let failed_at = world.birds_failed.get(id).copied().unwrap_or(at);
        if reading.failure.is_some() && seconds_between(failed_at, now) < CURRENT_SECONDS && !row.bird_is_dead() {
            row.failure.clone_from(&reading.failure);
        }
        let current = recent && reachable && reading.failure.is_none();
        row.sightings.extend(reading.value.clone().map(|sample| Sighting { source, at, current, sample }));
    }
    for status in world.node_statuses.iter().filter(|status| !status.families.is_empty()) {
        let takes_part = network.planes.iter().any(|plane| plane.topology.index_of(&status.node).is_some());
        // The stamp moves only when the content does, so an old one cannot tell a quiet node from a dead reporter.
        let recent = status.updated.filter(|at| seconds_between(*at, now).abs() < CURRENT_SECONDS);
        let Some(at) = recent.filter(|_| takes_part || rows.contains_key(&status.node)) else { continue };
        let row = row_for(&mut rows, &status.node);
        if !row.is_seen() && !row.bird_is_dead() {
            let sample =
                BirdSample { router_id: None, families: status.families.clone(), sessions: status.sessions.clone() };
            let current = status.refreshing && world.freshness(&world.node_statuses, now).is_current();
            row.sightings.push(Sighting { source: NODE_STATUS, at, current, sample: Arc::new(sample) });
        }
    }
    rows
}
