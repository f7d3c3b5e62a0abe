use std::collections::BTreeSet;

use super::*;
use crate::analysis::traffic::share_text;

rule! {
    /// Part of a route's traffic goes to its standby.
    ///
    /// It is a warning. For an edge that cannot be read, or a route that was given only as flags, it rests on the
    /// journal and is marked as inferred. `quorate traffic set NAME 100` then ends it.
    ///
    /// What to do: when the live side is healthy, run `quorate traffic ramp NAME`.
    code: "traffic-reduced",
    also_reads: [TRAFFIC, JOURNAL],
}

/// It offers no action, since the route may have been stepped down on purpose.
fn check(cx: &Context) -> Vec<Finding> {
    let is_served = |route: &Route| cx.found(traffic_unserved::CODE).iter().all(|it| it.subject != route.subject());
    let read =
        routes(cx).filter(|(route, ..)| is_served(route)).filter_map(|(route, it, _)| by_edge(cx.world, route, it));
    read.chain(by_journal(cx.world)).collect()
}

fn fix(world: &World, route: &Route) -> String {
    let name = &route.name;
    match last_run(world.runs(), route).filter(|run| run.live) {
        _ if !world.traffic.contains_key(name) => format!(
            "Run `quorate traffic ramp {name}` with the options of that run, or `quorate traffic set {name} 100` if it is back already."
        ),
        Some(run) => format!("Wait for the run {}: {}.", run.id, run.recipe.title),
        None => format!("When the live side is healthy: quorate traffic ramp {}", shell_word(name)),
    }
}

fn by_edge(world: &World, route: &Route, reading: &EdgeReading) -> Option<Finding> {
    let uses_standby = |it: &Instance| {
        let weights = it.weights(route);
        route.standby.iter().any(|name| weights.get(name) > Some(&0) && !(it.fails_over && it.is_down(name)))
    };
    let reduced: Vec<_> = instances(route, reading).filter(|(_, it)| uses_standby(it)).collect();
    let share = |it: &Instance| share_by_weight(route, it, &it.weights(route)).unwrap_or(0.0);
    let (_, lowest) = reduced.iter().min_by(|a, b| share(a.1).total_cmp(&share(b.1)))?;
    let summary = format!("Traffic {} is at {}; the rest goes to its standby", route.name, share_text(route, lowest));
    let weights =
        reduced.iter().map(|(place, it)| format!("On {place} the weights are {}.", weights_text(&it.weights(route))));
    Some(Finding::new(CODE, Warning, route.subject(), summary).evidence(weights).fix(fix(world, route)))
}

/// The routes that we do not read: their edge cannot be read, or they were given only as flags.
fn by_journal(world: &World) -> Vec<Finding> {
    let is_read = |route: &Route| {
        let mut known = world.traffic.values().map(|(known, _)| known).filter(|known| known.edge.can_be_read());
        known.any(|known| known.name == route.name || (known.edge == route.edge && !route.edge.knows_only_percent()))
    };
    let finding = |route: &Route| {
        let run = last_run(world.runs(), route).filter(|run| !run.is_unfinished())?;
        let share = percent(meant_by(run).first()?.percent.filter(|share| *share < 100.0)?);
        let summary = format!("Traffic {} was last set to {share}", route.name);
        let origin = format!("{} set it in run {}. This is from the journal; the edge is not read.", run.who, run.id);
        let finding = Finding::new(CODE, Warning, route.subject(), summary).evidence([origin]);
        Some(Finding { inferred: true, ..finding.fix(fix(world, route)) })
    };
    let (written, mut seen) = (world.runs().rev().filter(|run| !run.writes.is_empty()), BTreeSet::new());
    let routes = written.filter_map(|run| Some(&run.recipe.job.traffic()?.route));
    routes.filter(|route| seen.insert(&route.name) && !is_read(route)).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "web is at 20%", |world| world.edge_shows([(20, true), (80, true)]));
    let by_hand = Route { name: "cdn".into(), edge: Edge::Manual, ..route() };
    let last_set = |share| {
        let run = traffic_run(by_hand.clone(), share);
        move |world: &mut World| world.put(Event::Journal(vec![run]))
    };
    assert!(test.fires(Warning, "cdn was last set to 20%", last_set(20)).inferred);
    test.quiet("it was last set to 100%", last_set(100));
}
