//! What a route's edge shows now, against what the journal says we left there.

use std::sync::Arc;

use super::weights::real_share;
use crate::model::text::{clock, names, percent};
use crate::model::{
    About, EdgeReading, Finding, Instance, Job, Offer, Outcome, Reading, Route, RunRecord, Severity, Split, Time,
    Unchecked, Weights, World, seconds_between,
};

/// After that, whoever changes the weights has moved on from the incident.
const REMEMBERED_SECONDS: f64 = 86_400.0;

/// `app1=2 app2=2 sorry=16`.
pub fn spelled(weights: &Weights) -> String {
    weights.iter().map(|(name, weight)| format!("{name}={weight}")).collect::<Vec<_>>().join(" ")
}

pub fn share_text(route: &Route, instance: &Instance) -> String {
    real_share(route, instance, &instance.weights(route)).map_or("no share (no server takes traffic)".into(), percent)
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
    format!("{place} {how}: {}, which is {}", spelled(&instance.weights(route)), share_text(route, instance))
}

/// The last run that wrote to this edge.
pub fn last_run<'a>(runs: impl Iterator<Item = &'a RunRecord>, route: &Route) -> Option<&'a RunRecord> {
    let is_same =
        |other: &Route| other.edge == route.edge && (other.name == route.name || !route.edge.knows_only_percent());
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
    let was_written = |split: &&Split| {
        let mut spellings = split.weights.iter().map(spelled).chain(split.percent.map(percent));
        spellings.any(|what| last_write.ends_with(&format!(" to {what}")))
    };
    let is_orderly = run.ended.as_ref().is_some_and(|(_, outcome, _)| *outcome != Outcome::Interrupted);
    all.iter().copied().find(was_written).filter(|_| is_orderly).map_or(all, |only| vec![only])
}

pub fn drift(world: &World, route: &Route, reading: &EdgeReading, read_at: Time) -> Option<Finding> {
    let run = last_run(world.runs(), route).filter(|run| !run.live)?;
    let ended = run.ended.as_ref().map(|(at, ..)| *at).or(run.writes.last().map(|(at, _)| *at))?;
    let (splits, since) = (meant_by(run), seconds_between(ended, read_at));
    let asked = splits.first()?.percent.filter(|asked| *asked < 100.0 && (0.0..REMEMBERED_SECONDS).contains(&since))?;
    let instances = reading.iter().enumerate().filter_map(|(i, instance)| Some((i, instance.as_ref().ok()?)));
    let changed: Vec<_> = instances.filter(|(i, it)| !is_among(route, *i, it, &splits)).collect();
    let (index, instance) = changed.first()?;
    let summary =
        format!("Traffic {} was set to {}, but {}", route.name, percent(asked), how_changed(route, *index, instance));
    let words = ["traffic", "set", &route.name, percent(asked).trim_end_matches('%')].map(str::to_owned);
    let offer = Offer::new(format!("Set {} back to {}", route.name, percent(asked)), words);
    let places = route.edge.instances();
    let finding = Finding::new("traffic-changed", Severity::Warning, route.subject(), summary)
        .evidence([format!("{} set it at {}, in run {}.", run.who, clock(ended, read_at), run.id)])
        .evidence([format!(
            "It differs on {}.",
            names(&changed.iter().map(|(i, _)| &places[*i]).collect::<Vec<_>>(), 6)
        )])
        .fix(format!("Unless that was meant: quorate {}", offer.words()));
    Some(finding.offer([offer]))
}

fn unserved(route: &Route, reading: &EdgeReading) -> Option<Finding> {
    let takes_none = |it: &Instance| it.servers.values().all(|server| server.weight == 0 || server.up == Some(false));
    let places = route.edge.instances().into_iter().zip(reading);
    let (place, instance) =
        places.filter_map(|(place, it)| Some((place, it.as_ref().ok()?))).find(|(_, it)| takes_none(it))?;
    let down: Vec<_> = route.servers().filter(|name| instance.is_down(name)).collect();
    let summary = format!("Traffic {}: on {place}, no server that has a weight is up", route.name);
    let finding = Finding::new("traffic-unserved", Severity::Critical, route.subject(), summary)
        .evidence([format!("The weights are {}.", spelled(&instance.weights(route)))])
        .evidence((!down.is_empty()).then(|| format!("Down: {}.", names(&down, 8))));
    Some(finding.fix(format!(
        "Bring a server back, or give the weight to a side that is up: quorate traffic set {} PERCENT",
        route.name
    )))
}

pub fn findings(world: &World) -> impl Iterator<Item = Finding> {
    let read = world.traffic.values().filter_map(|(route, it)| Some((route, it.value.as_ref()?, it.at?)));
    read.flat_map(|(route, reading, at)| [unserved(route, reading), drift(world, route, reading, at)]).flatten()
}

pub fn gaps(world: &World) -> Vec<Unchecked> {
    let unread = |(route, reading): &(Route, Reading<Arc<EdgeReading>>)| {
        let failure = reading.value.as_ref()?.iter().find_map(|instance| instance.as_ref().err())?;
        Some(Unchecked::new(About::Traffic, format!("Traffic {}", route.name), failure))
    };
    world.traffic.values().filter_map(unread).collect()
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
                    let note = if down.is_empty() { String::new() } else { format!("down: {}", names(&down, 4)) };
                    (Some(share_text(route, it)), spelled(&it.weights(route)), note)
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
