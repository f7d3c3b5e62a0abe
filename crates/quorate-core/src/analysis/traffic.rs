//! What a route's edge shows now, against what the journal says we left there.

use super::weights::{share_by_weight, share_doubt};
use crate::model::text::{names, percent};
use crate::model::{Instance, Job, Outcome, Route, RunRecord, Split, Weights, World};

/// `app1=2 app2=2 sorry=16`.
pub fn weights_text(weights: &Weights) -> String {
    weights.iter().map(|(name, weight)| format!("{name}={weight}")).collect::<Vec<_>>().join(" ")
}

pub fn share_text(route: &Route, instance: &Instance) -> String {
    let weights = instance.weights(route);
    match share_by_weight(route, instance, &weights).map(percent) {
        None => "no share (no server takes traffic)".into(),
        Some(share) if share_doubt(route, instance, &weights).is_some() => {
            format!("an unknown share ({share} by weight)")
        }
        Some(share) => share,
    }
}

/// A write may have stopped half way, so each server may hold its weight of any of `splits`.
pub fn is_among(route: &Route, index: usize, instance: &Instance, splits: &[&Split]) -> bool {
    let known = || splits.iter().filter_map(|split| split.weights.get(index));
    instance.weights(route).iter().all(|(name, weight)| known().any(|weights| weights.get(name) == Some(weight)))
}

pub fn how_changed(route: &Route, index: usize, instance: &Instance) -> String {
    let how = match instance.has_configured_weights(route) {
        true => "is back at its configured weights, as after a reload",
        false => "has weights that someone else set",
    };
    let place = route.edge.instances().swap_remove(index);
    format!("{place} {how}: {}, which is {}", weights_text(&instance.weights(route)), share_text(route, instance))
}

/// The last run that wrote to this edge.
pub fn last_run<'a>(runs: impl Iterator<Item = &'a RunRecord>, route: &Route) -> Option<&'a RunRecord> {
    let edge = route.edge.redacted();
    let is_same =
        |other: &Route| other.edge.redacted() == edge && (other.name == route.name || !route.edge.knows_only_percent());
    let is_on_it = |run: &&RunRecord| matches!(&run.recipe.job, Job::Traffic(it) if is_same(&it.route));
    runs.filter(is_on_it).filter(|run| !run.writes.is_empty()).max_by_key(|run| run.writes.last().map(|(at, _)| *at))
}

/// The splits that a run may have left, the lowest first.
pub fn left_by(run: &RunRecord) -> Vec<&Split> {
    let Job::Traffic(traffic) = &run.recipe.job else { return Vec::new() };
    match (0..run.recipe.steps.len()).find(|step| !run.finished.contains(step)) {
        Some(step) => run.recipe.splits_around(traffic, step),
        None => run.recipe.steps.last().and_then(|step| step.op.split()).into_iter().collect(),
    }
}

/// Those of them that it meant to leave. A ramp that stepped back did not mean the step that failed.
pub fn meant_by(run: &RunRecord) -> Vec<&Split> {
    let (all, last_write) = (left_by(run), run.writes.last().map_or("", |(_, write)| write));
    // The journal's format keeps a write only as text.
    let was_written = |split: &&Split| {
        let mut texts = split.weights.iter().map(weights_text).chain(split.percent.map(percent));
        texts.any(|what| last_write.ends_with(&format!(" to {what}")))
    };
    let is_orderly = run.ended.as_ref().is_some_and(|(_, outcome, _)| *outcome != Outcome::Interrupted);
    all.iter().copied().find(was_written).filter(|_| is_orderly).map_or(all, |only| vec![only])
}

pub const COLUMNS: [&str; 5] = ["ROUTE", "EDGE", "LIVE SHARE", "WEIGHTS", "NOTE"];

/// One for each instance of each route in the settings, with whether it was read.
pub fn rows(world: &World) -> Vec<(bool, [String; 5])> {
    let mut rows = Vec::new();
    for (route, reading) in world.traffic.values() {
        for (i, place) in route.edge.instances().into_iter().enumerate() {
            let (share, weights, note) = match reading.value.as_ref().map(|all| all.get(i)) {
                Some(Some(Ok(it))) => {
                    let down: Vec<_> = route.servers().filter(|name| it.is_down(name)).collect();
                    let down = (!down.is_empty()).then(|| format!("down: {}", names(&down, 4)));
                    let doubt = share_doubt(route, it, &it.weights(route)).cloned();
                    let note = down.into_iter().chain(doubt).collect::<Vec<_>>().join("; ");
                    (Some(share_text(route, it)), weights_text(&it.weights(route)), note)
                }
                Some(Some(Err(why))) => (None, String::new(), why.detail.clone()),
                Some(None) => (None, String::new(), "this edge cannot be read".into()),
                None => (None, String::new(), "loading".into()),
            };
            let weights = if route.edge.knows_only_percent() { String::new() } else { weights };
            rows.push((share.is_some(), [route.name.clone(), place, share.unwrap_or("?".into()), weights, note]));
        }
    }
    rows
}
