//! What a step means for BGP sessions and pod routes.

use std::sync::Arc;

use super::WhatIf;
use crate::analysis::planes::{Plane, needed_routes_missing};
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
        let doubts = [
            plain
                .after
                .iter()
                .flat_map(|plane| &plane.reach)
                .any(|reach| reach.unknowable > 0)
                .then_some(Doubt::OutsideRouters),
            (what_if.world.is_from_files() && !routing.configs.contains_key("default")).then_some(Doubt::DefaultMesh),
        ];
        let mut doubted = doubts
            .into_iter()
            .flatten()
            .filter(|_| !plain.loses_routes())
            .map(|doubt| Self::of(what_if, routing, Some(doubt)));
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
        needed_routes_missing(&self.after) > 0
            && self.after.iter().any(|plane| {
                let earlier = self.before.iter().find(|other| other.topology.family == plane.topology.family);
                plane
                    .topology
                    .nodes
                    .iter()
                    .any(|node| plane.lacks(&node.name) > earlier.and_then(|other| other.lacks(&node.name)).or(Some(0)))
            })
    }

    pub fn sessions(&self) -> [usize; 2] {
        [&self.before, &self.after].map(|planes| planes.iter().map(|plane| plane.topology.session_count()).sum())
    }
}
