//! What the rules ask of all nodes in every turn. A search of 5,000 for each question was a third of the work at rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::{Node, World};

#[derive(Debug, Default)]
pub struct NodeSummary {
    /// The IDs of the platforms that some node has a mark of.
    pub platforms: BTreeSet<&'static str>,
    pub kubelet_versions: BTreeSet<String>,
    /// Not Ready, or under pressure.
    pub unhealthy: Vec<Arc<Node>>,
    pub cordoned: Vec<Arc<Node>>,
    pub tainted: Vec<Arc<Node>>,
}

type Nodes = BTreeMap<String, Arc<Node>>;

/// While a `Weak` points at the nodes, `Arc::make_mut` moves them. So no edit can leave the summary behind.
#[derive(Clone, Debug, Default)]
pub struct NodeSummaryCache(Arc<Mutex<(Weak<Nodes>, Arc<NodeSummary>)>>);

impl NodeSummary {
    fn of(nodes: &Nodes) -> Self {
        let mut summary = Self::default();
        for node in nodes.values() {
            summary.platforms.extend(node.platform);
            let new_version = node.kubelet.as_ref().filter(|it| !summary.kubelet_versions.contains(*it));
            summary.kubelet_versions.extend(new_version.cloned());
            let lists = [
                (&mut summary.unhealthy, node.health.unready.is_some() || !node.health.pressure.is_empty()),
                (&mut summary.cordoned, node.cordoned),
                (&mut summary.tainted, !node.taints.is_empty()),
            ];
            lists.into_iter().filter(|(_, belongs)| *belongs).for_each(|(list, _)| list.push(node.clone()));
        }
        summary
    }
}

impl World {
    pub fn node_summary(&self) -> Arc<NodeSummary> {
        let Some(nodes) = &self.nodes.value else { return Arc::default() };
        let mut cached = self.node_summary_cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        if cached.0.as_ptr() != Arc::as_ptr(nodes) {
            *cached = (Arc::downgrade(nodes), Arc::new(NodeSummary::of(nodes)));
        }
        cached.1.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::fixtures::*;

    #[test]
    fn it_is_made_once_and_follows_every_edit() {
        let mut world = healthy();
        assert!(Arc::ptr_eq(&world.node_summary(), &world.clone().node_summary()));
        world.edit_node("worker-1", |node| node.cordoned = true);
        assert_eq!(world.node_summary().cordoned.len(), 1);
        let earlier = world.clone();
        world.edit_node("worker-2", |node| node.cordoned = true);
        assert_eq!([&world, &earlier, &world].map(|it| it.node_summary().cordoned.len()), [2, 1, 2]);
    }
}
