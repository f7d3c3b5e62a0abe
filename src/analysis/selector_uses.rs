//! Every selector in the cluster's objects, with what it matches and how that last changed.

use std::collections::HashMap;
use std::sync::Arc;

use super::selector::{Selector, SelectorError};
use crate::model::{Changed, Node, ObjectRef, Time, World};

#[derive(Clone, Debug)]
pub struct SelectorUse {
    pub object: ObjectRef,
    pub field: &'static str,
    pub text: String,
    pub parsed: Result<Selector, SelectorError>,
    /// `nodes`, `pods` or `namespaces`.
    pub selects: &'static str,
    /// `None` unless it selects nodes and they have been read.
    pub matches: Option<usize>,
    pub change: Option<CountChange>,
    /// False for a disabled pool.
    pub in_force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CountChange {
    pub from: usize,
    pub at: Time,
}

impl SelectorUse {
    pub fn key(&self) -> String {
        format!("{} {}", self.object, self.field)
    }

    /// It parses, and matches no node though it was meant to.
    pub fn is_empty(&self) -> bool {
        self.in_force && self.matches == Some(0) && self.parsed.as_ref().is_ok_and(|selector| !selector.is_never())
    }
}

pub fn all(world: &World) -> Vec<SelectorUse> {
    let mut counted = HashMap::new();
    let mut uses = Vec::new();
    let mut add = |object: &ObjectRef, field, text: Option<&str>, selects, in_force| {
        let Some(text) = text else { return };
        let parsed = Selector::calico(text);
        let (matches, change) = match &parsed {
            _ if selects != "nodes" || world.nodes.value.is_none() => (None, None),
            Err(_) => (Some(0), None),
            Ok(selector) => *counted.entry(text.to_owned()).or_insert_with(|| {
                let matches = world.nodes.iter().filter(|node| selector.selects(node)).count();
                (Some(matches), last_change(world, selector, matches))
            }),
        };
        uses.push(SelectorUse {
            object: object.clone(),
            field,
            text: text.into(),
            parsed,
            selects,
            matches,
            change,
            in_force,
        });
    };
    for peer in world.bgp_peers.iter() {
        let object = ObjectRef::BgpPeer(peer.name.clone());
        add(&object, "nodeSelector", peer.node_selector.as_deref(), "nodes", true);
        add(&object, "peerSelector", peer.peer_selector.as_deref(), "nodes", true);
        add(&object, "localWorkloadSelector", peer.workload_selector.as_deref(), "pods", true);
    }
    for pool in world.ip_pools.iter() {
        let object = ObjectRef::IpPool(pool.name.clone());
        add(&object, "nodeSelector", pool.node_selector.as_deref().or(Some("all()")), "nodes", !pool.disabled);
        add(&object, "namespaceSelector", pool.namespace_selector.as_deref(), "namespaces", !pool.disabled);
    }
    uses.sort_by_key(|usage| (usage.parsed.is_ok(), !usage.is_empty()));
    uses
}

/// The count before its latest run of moves in one direction, so three removals read as 3→0.
fn last_change(world: &World, selector: &Selector, matches: usize) -> Option<CountChange> {
    let counts = |node: &Option<Arc<Node>>| isize::from(node.as_ref().is_some_and(|node| selector.selects(node)));
    let mut moves = world.changes.iter().rev().filter_map(|change| match &change.what {
        Changed::Node(edit) => {
            Some((counts(&edit.after) - counts(&edit.before), change.at)).filter(|(step, _)| *step != 0)
        }
        _ => None,
    });
    let (direction, at) = moves.next()?;
    let run = 1 + moves.take_while(|(step, _)| *step == direction).count();
    Some(CountChange { from: if direction < 0 { matches + run } else { matches.saturating_sub(run) }, at })
}
