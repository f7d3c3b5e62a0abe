//! What a route's edge shows now, against what the journal says we left there.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::weights::{share_by_weight, share_doubt};
use crate::model::text::{clock, names, percent, shell_word};
use crate::model::{
    About, EdgeReading, Failure, Finding, Instance, Job, Offer, Outcome, Problem, Reading, Route, RunRecord, Severity,
    Split, Time, Unchecked, Weights, World, seconds_between,
};

/// After that, whoever changes the weights has moved on from the incident.
const REMEMBERED_SECONDS: f64 = 86_400.0;

/// `app1=2 app2=2 sorry=16`.
pub fn spelled(weights: &Weights) -> String {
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
    format!("{place} {how}: {}, which is {}", spelled(&instance.weights(route)), share_text(route, instance))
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
    // Someone may have stepped down on purpose, and then the way back is not to be recommended.
    let is_higher = |it: &Instance| share_by_weight(route, it, &it.weights(route)) >= Some(asked);
    Some(finding.offer(changed.iter().all(|(_, it)| is_higher(it)).then_some(offer)))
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

fn reduced_finding(route: &Route, summary: String) -> Finding {
    Finding::new("traffic-reduced", Severity::Warning, route.subject(), summary)
}

/// It offers no action, since the route may have been stepped down on purpose.
fn with_ramp(finding: Finding, world: &World, route: &Route) -> Finding {
    finding.fix(match last_run(world.runs(), route).filter(|run| run.live) {
        Some(run) => format!("Wait for the run {}: {}.", run.id, run.recipe.title),
        None => format!("When the live side is healthy: quorate traffic ramp {}", shell_word(&route.name)),
    })
}

fn reduced(world: &World, route: &Route, reading: &EdgeReading) -> Option<Finding> {
    let uses_standby = |it: &Instance| {
        let weights = it.weights(route);
        route.standby.iter().any(|name| weights.get(name) > Some(&0) && !(it.fails_over && it.is_down(name)))
    };
    let places = route.edge.instances().into_iter().zip(reading);
    let reduced: Vec<_> =
        places.filter_map(|(place, it)| Some((place, it.as_ref().ok().filter(|it| uses_standby(it))?))).collect();
    let share = |it: &Instance| share_by_weight(route, it, &it.weights(route)).unwrap_or(0.0);
    let (_, lowest) = reduced.iter().min_by(|a, b| share(a.1).total_cmp(&share(b.1)))?;
    let summary = format!("Traffic {} is at {}; the rest goes to its standby", route.name, share_text(route, lowest));
    let weights =
        reduced.iter().map(|(place, it)| format!("On {place} the weights are {}.", spelled(&it.weights(route))));
    Some(with_ramp(reduced_finding(route, summary).evidence(weights), world, route))
}

/// The routes that we do not read: their edge cannot be read, or they were given only as flags.
fn reduced_by_journal(world: &World) -> Vec<Finding> {
    let is_read = |route: &Route| {
        let mut known = world.traffic.values().map(|(known, _)| known).filter(|known| known.edge.can_be_read());
        known.any(|known| known.name == route.name || (known.edge == route.edge && !route.edge.knows_only_percent()))
    };
    let mut seen = BTreeSet::new();
    let written = world.runs().rev().filter(|run| !run.writes.is_empty());
    let routes = written.filter_map(|run| Some(&run.recipe.job.traffic()?.route));
    let finding = |route: &Route| {
        let run = last_run(world.runs(), route).filter(|run| !run.is_unfinished())?;
        let share = meant_by(run).first()?.percent.filter(|share| *share < 100.0)?;
        let finding =
            reduced_finding(route, format!("Traffic {} was last set to {}", route.name, percent(share))).evidence([
                format!("{} set it in run {}. This is from the journal; the edge is not read.", run.who, run.id),
            ]);
        let finding = Finding { inferred: true, ..finding };
        Some(match world.traffic.contains_key(&route.name) {
            true => with_ramp(finding, world, route),
            false => finding.fix(format!(
                "Run `quorate traffic ramp {0}` with the options of that run, or `quorate traffic set {0} 100` if it is back already.",
                route.name
            )),
        })
    };
    routes.filter(|route| seen.insert(route.name.clone()) && !is_read(route)).filter_map(finding).collect()
}

pub fn findings(world: &World) -> impl Iterator<Item = Finding> {
    let read = world.traffic.values().filter_map(|(route, it)| Some((route, it.value.as_ref()?, it.at?)));
    let of_edges = read.flat_map(|(route, reading, at)| {
        let (unserved, changed) = (unserved(route, reading), drift(world, route, reading, at));
        let reduced = reduced(world, route, reading).filter(|_| unserved.is_none());
        [unserved, changed, reduced]
    });
    of_edges.flatten().chain(reduced_by_journal(world))
}

pub fn gaps(world: &World) -> Vec<Unchecked> {
    let why = |outcome: &Result<Instance, Failure>| match outcome {
        Err(failure) => Some(failure.clone()),
        Ok(Instance { unconfirmed: Some(why), .. }) => {
            Some(Failure::new(Problem::NoData, why, "Check the HTTPRoute's status and the gateway's controller."))
        }
        Ok(Instance { health_unread: Some(why), .. }) => {
            Some(Failure::new(Problem::NoData, why, "Without that, the health of its servers is not known."))
        }
        Ok(_) => None,
    };
    let unread = |(route, reading): &(Route, Reading<Arc<EdgeReading>>)| {
        let failure = match route.edge.can_be_read() {
            true => reading.value.as_ref()?.iter().find_map(why)?,
            false => Failure::new(Problem::NotConfigured, "its edge cannot be read", "Check its share by hand."),
        };
        Some(Unchecked::new(About::Traffic, format!("Traffic {}", route.name), &failure))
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
                    let down = (!down.is_empty()).then(|| format!("down: {}", names(&down, 4)));
                    let doubt = share_doubt(route, it, &it.weights(route)).cloned();
                    let note = down.into_iter().chain(doubt).collect::<Vec<_>>().join("; ");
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
