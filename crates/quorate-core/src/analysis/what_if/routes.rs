//! What a step means for BGP sessions and pod routes.

use std::sync::Arc;

use super::WhatIf;
use crate::analysis::planes::{Plane, has_unknowable_routes, needed_routes_missing};
use crate::analysis::routing::Routing;
use crate::model::BgpConfig;

pub struct Outcome {
    pub before: Vec<Plane>,
    pub after: Vec<Plane>,
    pub doubt: Option<Doubt>,
}

/// What might carry the routes after all, but is not taken on trust.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// The files do not say whether it is on.
    DefaultMesh,
    OutsideRouters,
}

impl Outcome {
    /// An assumption never clears a risk, so each is also tried the other way.
    pub fn worst(what_if: &WhatIf, routing: &Routing) -> Self {
        let plain = Self::of(what_if, routing, None);
        if plain.loses_routes() {
            return plain;
        }
        let doubts = [
            has_unknowable_routes(&plain.after).then_some(Doubt::OutsideRouters),
            (what_if.world.is_from_files() && !routing.configs.contains_key("default")).then_some(Doubt::DefaultMesh),
        ];
        let mut doubted = doubts.into_iter().flatten().map(|doubt| Self::of(what_if, routing, Some(doubt)));
        doubted.find(Self::loses_routes).unwrap_or(plain)
    }

    fn of(what_if: &WhatIf, routing: &Routing, doubt: Option<Doubt>) -> Self {
        let mut before = routing.with_nodes(what_if.before.values().cloned());
        if doubt.is_some() {
            before = before.without_outside_help();
        }
        if doubt == Some(Doubt::DefaultMesh) {
            let config = BgpConfig { name: "default".into(), mesh: Some(false), ..BgpConfig::default() };
            Arc::make_mut(&mut before.configs).insert(config.name.clone(), Arc::new(config));
        }
        Self { after: before.with_nodes(what_if.after.values().cloned()).planes(), before: before.planes(), doubt }
    }

    /// Counted by node, so that fixing some routes cannot hide the loss of others.
    pub fn loses_routes(&self) -> bool {
        let is_worse = |plane: &Plane| {
            let earlier = self.before.iter().find(|other| other.topology.family == plane.topology.family);
            let lacked = |node: &str| earlier.and_then(|other| other.lacks(node)).unwrap_or(0);
            plane.topology.nodes.iter().any(|node| plane.lacks(&node.name) > Some(lacked(&node.name)))
        };
        needed_routes_missing(&self.after) > 0 && self.after.iter().any(is_worse)
    }

    pub fn sessions(&self) -> [usize; 2] {
        [&self.before, &self.after].map(|planes| planes.iter().map(|plane| plane.topology.session_count()).sum())
    }
}
