//! What must hold before the live side gets more. On the way down it is only reported.

use quorate_backends::traffic::{httproute, probe, prometheus};
use quorate_core::analysis::weights::{is_near, order, share_by_weight, why_inexact};
use quorate_core::model::text::{names, percent};
use quorate_core::model::{
    Edge, EdgeReading, Failure, Finding, Gates, Guard, Instance, Problem, Route, Split, Time, Traffic, public_url,
};
use quorate_core::rules::traffic::traffic_changed::drift;

use super::recipe::goes_down;
use super::{answering, asked, secrets, unchanged};
use crate::admission;
use crate::work::{Assessment, Work};

pub async fn assess(work: &Work<'_>, traffic: &Traffic, finished: &[bool], whole: bool) -> Result<Assessment, Failure> {
    let traffic = &secrets::unredacted(work.env, traffic)?;
    let (env, route, mut found) = (work.env, &traffic.route, Assessment::default());
    let Some(step) = finished.iter().position(|done| !done) else { return Ok(found) };
    let due = work.recipe.steps[step..].iter().take(if whole { usize::MAX } else { 1 });
    let due: Vec<_> = due.filter_map(|step| step.op.split()).collect();
    let Some(next) = due.first() else { return Ok(found) };
    let reading = env.edges().read(route).await;
    let (edge, standby) = (edge(route, &reading), standby(route, &reading).await);
    found.warnings.extend(drift(&env.world(), route, &reading, Time::now()).map(|it| format!("{}.", it.summary)));
    let critical =
        super::gates::critical_findings(env).unwrap_or_default().into_iter().filter(|it| it.caused_by.is_none());
    let warning = |it: Finding| format!("Critical already, so no gate will stop for it: {}.", it.summary);
    found.warnings.extend(critical.take(3).map(warning));
    found.warnings.extend(cautions(route, &reading, next));

    if traffic.is_retreat && goes_down(route, &reading, next) {
        found.guards.push(Guard::pass("share", "It steps down, which nothing blocks."));
        found.warnings.extend((!edge.passes()).then_some(edge.detail));
        match standby.passes() {
            true => found.guards.push(standby),
            false => found.warnings.push(standby.detail),
        }
        return Ok(found);
    }
    // A step down that has since become a step up was never confirmed as one.
    let splits = if traffic.is_retreat { Vec::new() } else { work.recipe.splits_around(traffic, step) };
    found.guards.extend([edge, standby]);
    // The `edge` guard blocks on an instance that does not answer.
    if !reading.is_empty() && reading.iter().all(Result::is_ok) {
        found.guards.extend([unchanged(route, &reading, &splits), share(route, &reading, &due)]);
    }
    if let Some(gates) = traffic.gates.as_ref().filter(|_| whole) {
        // Its ramp may be this one's, under a mistyped name.
        let partial = env.routes.iter().filter(|(name, it)| **name != route.name && it.route(name).is_err());
        found.warnings.extend(partial.map(|(name, _)| {
            format!("[traffic.{name}] in the settings is not a complete route, and is not used here.")
        }));
        found.guards.extend(query(gates, &mut found.warnings).await);
    }
    if let (Edge::Httproute { .. }, [Ok(instance)], [after]) = (&route.edge, &reading[..], &next.weights[..]) {
        let (api, before) = (env.api()?, instance.weights(route));
        let write = httproute::patch(api, route, &before, &order(route, &before, after)).await?;
        let admission = admission::judge(env, api, vec![write]).await;
        found.guards.extend([admission.dry_run, admission.rbac]);
        found.first = admission.first;
    }
    Ok(found)
}

/// The servers that take traffic, and that the route does not name.
pub fn unlisted_servers<'a>(route: &Route, instance: &'a Instance) -> Vec<&'a String> {
    let others =
        instance.servers.iter().filter(|(name, it)| it.weight > 0 && route.servers().all(|ours| ours != *name));
    others.map(|(name, _)| name).filter(|name| !instance.is_down(name)).collect()
}

fn edge(route: &Route, reading: &EdgeReading) -> Guard {
    for (place, outcome) in route.edge.instances().iter().zip(reading) {
        let instance = match outcome {
            Ok(instance) => instance,
            Err(failure) => return Guard::unread("edge", failure).absolute(),
        };
        let unlisted_servers = unlisted_servers(route, instance);
        if let Some(flaw) = instance.flaws.first() {
            return Guard::fail("edge", format!("On {place}, {flaw}."));
        } else if !unlisted_servers.is_empty() {
            let who = names(&unlisted_servers, 6);
            let detail = format!("On {place}, traffic also goes to {who}. Add each to `live` or `standby`.");
            return Guard::fail("edge", detail);
        } else if let Some(why) = &instance.unconfirmed {
            return Guard::unknown("edge", format!("On {place}, {why}."));
        } else if let Some(why) = &instance.health_unread {
            return Guard::unknown("edge", format!("On {place}, the servers' health cannot be read: {why}."));
        }
    }
    match reading.is_empty() {
        true => Guard::pass("edge", "It cannot be read, so it is not checked."),
        false => Guard::pass("edge", "It answers, and accepts weights."),
    }
}

pub async fn standby(route: &Route, reading: &EdgeReading) -> Guard {
    let (name, all) = ("standby", names(&route.standby, 6));
    let instances =
        || route.edge.instances().into_iter().zip(reading).filter_map(|(place, it)| Some((place, it.as_ref().ok()?)));
    if route.rejects {
        return Guard::pass(name, "The edge rejects the rest itself.");
    } else if let Some((place, it)) = instances().find(|(_, it)| route.standby.iter().all(|name| it.is_down(name))) {
        let effect =
            if it.fails_over { "a live side with any weight gets everything" } else { "its share gets errors" };
        return Guard::fail(name, format!("The standby ({all}) is down on {place}, so {effect}."));
    }
    let is_seen_up = |it: &Instance| route.standby.iter().any(|name| it.servers[name].up == Some(true));
    match &route.standby_probe {
        // A maintenance page rightly answers 503.
        Some(url) => match probe(url).await {
            Ok(status @ (..400 | 503)) => Guard::pass(name, format!("{} answers {status}.", public_url(url))),
            Ok(status) => Guard::fail(name, format!("The standby's {} answers {status}.", public_url(url))),
            Err(failure) => Guard::fail(name, format!("The standby is not seen alive: {}.", failure.detail)),
        },
        None if instances().count() > 0 && instances().all(|(_, it)| is_seen_up(it)) => {
            Guard::pass(name, format!("It is up: {all}."))
        }
        None => {
            let other = match route.edge {
                Edge::Haproxy { .. } => ", or give its servers a `check`",
                Edge::YandexAlb { load_balancer: None, .. } => ", or --load-balancer",
                Edge::Command { .. } | Edge::Manual => ", or --rejects if the edge rejects the rest itself",
                _ => "",
            };
            Guard::unknown(name, format!("Nothing shows that the standby is up. Pass --standby-probe URL{other}."))
        }
    }
}

fn share(route: &Route, reading: &EdgeReading, due: &[&Split]) -> Guard {
    for (i, instance) in answering(reading) {
        if route.live.iter().all(|name| instance.is_down(name)) {
            return Guard::fail("share", format!("The live side ({}) is down.", names(&route.live, 6)));
        }
        // The `standby` guard reports that.
        let has_standby = route.standby.iter().any(|name| !instance.is_down(name));
        for split in due.iter().filter(|_| has_standby) {
            let Some(weights) = split.weights.get(i) else { continue };
            let asked = asked(split);
            if let Some(why) = why_inexact(route, instance, weights) {
                let advice = "Use `balance roundrobin` and an admin socket.";
                return Guard::unknown("share", format!("{asked} cannot be promised: {why}. {advice}"));
            }
            let real = share_by_weight(route, instance, weights).unwrap_or(0.0);
            if !is_near(real, split.percent.unwrap_or(0.0)) {
                let advice = "Plan again if a server has come or gone; finer shares need more standby servers.";
                return Guard::fail("share", format!("The weights for {asked} give {}. {advice}", percent(real)));
            }
        }
    }
    Guard::pass("share", "The weights give the share that is asked for.")
}

fn cautions(route: &Route, reading: &EdgeReading, next: &Split) -> Vec<String> {
    let mut all = Vec::new();
    for (instance, weights) in reading.iter().zip(&next.weights).filter_map(|(it, to)| Some((it.as_ref().ok()?, to))) {
        let reasons = instance.cautions.iter().chain(why_inexact(route, instance, weights));
        all.extend(reasons.map(|why| format!("Note that {why}.")));
        let down: Vec<_> = route.live.iter().filter(|name| instance.is_down(name)).collect();
        if !down.is_empty() && next.percent > Some(0.0) {
            let effect = if instance.fails_over { "Below 100% each keeps weight 0" } else { "Their part gets errors" };
            all.push(format!("Down on the live side: {}. {effect}.", names(&down, 6)));
        }
    }
    all.sort();
    all.dedup();
    all
}

/// A query that Prometheus refuses would hold the first step for ever. An empty one may only be waiting for traffic.
async fn query(gates: &Gates, warnings: &mut Vec<String>) -> Option<Guard> {
    let source = gates.prometheus.as_ref()?;
    for query in [&source.query].into_iter().chain(&source.requests_query).chain(&source.share_query) {
        match prometheus::value(source, query).await {
            Err(why) if why.problem == Problem::NoData => warnings.push(format!("For now {}: {query}", why.detail)),
            Err(why) => return Some(Guard::unread("gates", &why)),
            Ok(_) => {}
        }
    }
    Some(Guard::pass("gates", "Prometheus takes the queries."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caution_of_the_edge_is_a_sentence() {
        let (name, edge) = ("web".into(), Edge::Manual);
        let route = Route { name, edge, live: Vec::new(), standby: Vec::new(), standby_probe: None, rejects: false };
        let instance = Instance { cautions: vec!["session affinity is off".into()], ..Instance::default() };
        let next = Split { percent: Some(0.0), weights: vec![Default::default()] };
        assert_eq!(cautions(&route, &vec![Ok(instance)], &next), ["Note that session affinity is off."]);
    }
}
