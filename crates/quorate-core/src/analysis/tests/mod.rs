mod depth;
mod diagnosis;
mod etcd;
mod hosts;
mod pairwise;
mod requests;
mod routes;
mod webhooks;
mod weights;

use super::Analysis;
use crate::fixtures::*;
use crate::model::*;
use crate::rules::selectors::label_leaves_next_upgrade;
use crate::sources::{BGP_SESSIONS, HOSTS};

fn analyse(world: &World, second: i64) -> Analysis {
    let mut world = world.clone();
    probe(&mut world, second);
    Analysis::of(&world, at(second), None)
}

/// The code and severity of each finding that is nobody's symptom, less the standing note about the next upgrade.
fn causes(world: &World, second: i64) -> Vec<(&'static str, Severity)> {
    analyse(world, second)
        .findings
        .iter()
        .filter(|f| f.caused_by.is_none() && f.code != label_leaves_next_upgrade::CODE)
        .map(|f| (f.code.as_str(), f.severity))
        .collect()
}
