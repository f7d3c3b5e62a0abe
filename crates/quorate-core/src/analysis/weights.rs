//! From a percentage to whole weights and back, and the order in which to write them.

use crate::model::{Edge, Instance, Route, Weights, sides};

/// A side's weights add up to no more than this. Finer steps gain nothing.
const MAX_TOTAL: u32 = 4_096;

/// How far the share that weights give may lie from the one asked for, in points.
pub fn tolerance(asked: f64) -> f64 {
    (asked / 4.0).min(1.0)
}

/// The highest share that still counts as the one asked for.
pub fn ceiling(asked: f64) -> f64 {
    asked + tolerance(asked) + 1e-9
}

pub fn is_near(real: f64, asked: f64) -> bool {
    (real - asked).abs() <= ceiling(asked) - asked
}

/// The live side's, counting only the servers that pass `counts`. Those that the route does not name take theirs too.
fn share_among(route: &Route, instance: &Instance, weights: &Weights, counts: impl Fn(&str) -> bool) -> Option<f64> {
    let weight = |name: &String| {
        weights.get(name).or(instance.servers.get(name).map(|it| &it.weight)).map_or(0.0, |it| f64::from(*it))
    };
    let total: f64 = instance.servers.keys().filter(|name| counts(name)).map(weight).sum();
    let live: f64 = route.live.iter().filter(|name| counts(name)).map(weight).sum();
    (total > 0.0).then(|| 100.0 * live.abs() / total)
}

/// If every server were up.
pub fn nominal_share(route: &Route, instance: &Instance, weights: &Weights) -> Option<f64> {
    share_among(route, instance, weights, |_| true)
}

/// Why these weights may not give the share that they add up to.
pub fn share_doubt<'a>(route: &Route, instance: &'a Instance, weights: &Weights) -> Option<&'a String> {
    instance.unconfirmed.as_ref().or(why_inexact(route, instance, weights))
}

pub fn why_inexact<'a>(route: &Route, instance: &'a Instance, weights: &Weights) -> Option<&'a String> {
    let is_split = share_by_weight(route, instance, weights).is_some_and(|share| share > 0.0 && share < 100.0);
    instance.inexact.as_ref().filter(|_| is_split)
}

/// What the live side really gets. `None` if that is not known, or if nothing would take traffic.
pub fn real_share(route: &Route, instance: &Instance, weights: &Weights) -> Option<f64> {
    share_by_weight(route, instance, weights).filter(|_| share_doubt(route, instance, weights).is_none())
}

/// With the servers' present health. `None` if nothing would take traffic.
pub fn share_by_weight(route: &Route, instance: &Instance, weights: &Weights) -> Option<f64> {
    share_among(route, instance, weights, |name| !(instance.fails_over && instance.is_down(name)))
}

/// Whether going to `weights` sends the live side nothing more, both now and once every server is up.
pub fn is_downward(route: &Route, instance: &Instance, weights: &Weights) -> bool {
    let present = instance.weights(route);
    [nominal_share, share_by_weight].iter().all(|share| {
        let [before, after] = [&present, weights].map(|weights| share(route, instance, weights).unwrap_or(0.0));
        after <= before + 1e-9
    })
}

/// Servers and their sizes, which are their configured weights where all of a side have one.
fn sizes<'a>(names: &'a [String], instance: &Instance, skip_down: bool) -> Vec<(&'a String, u32)> {
    let is_any_up = names.iter().any(|name| !instance.is_down(name));
    let used = names.iter().filter(|name| !(skip_down && is_any_up && instance.is_down(name)));
    let size = |name: &String| instance.servers.get(name).map_or(0, |it| it.configured.unwrap_or(it.weight));
    let is_sized = used.clone().all(|name| size(name) > 0);
    used.map(|name| (name, if is_sized { size(name) } else { 1 })).collect()
}

/// Shares `total` out by size, none above `most`. Also returns the part of it that lands on the wrong server.
fn spread(total: u32, sizes: &[(&String, u32)], most: u32) -> Option<(Vec<u32>, f64)> {
    let sum: f64 = sizes.iter().map(|(_, size)| f64::from(*size)).sum();
    let exact: Vec<_> = sizes.iter().map(|(_, size)| f64::from(total) * f64::from(*size) / sum).collect();
    let mut weights: Vec<_> = exact.iter().map(|exact| (*exact as u32).min(most)).collect();
    for _ in weights.iter().sum()..total {
        let lack = |i: &usize| exact[*i] - f64::from(weights[*i]);
        let shortest =
            (0..weights.len()).rev().filter(|i| weights[*i] < most).max_by(|a, b| lack(a).total_cmp(&lack(b)))?;
        weights[shortest] += 1;
    }
    let astray: f64 = weights.iter().zip(&exact).map(|(weight, exact)| (f64::from(*weight) - exact).abs()).sum();
    Some((weights, astray / f64::from(total.max(1)) / 2.0))
}

/// The smallest weights that come closest, with each side's load spread as evenly as that allows.
///
/// A live server that is down gets 0 below 100%, so that its return cannot raise the share. A standby that is down
/// gets its part on top, since its return only lowers it.
pub fn choose(route: &Route, instance: &Instance, percent: f64) -> Weights {
    if route.edge.knows_only_percent() {
        return sides(percent);
    }
    let most: u32 = if matches!(route.edge, Edge::Haproxy { .. }) { 256 } else { 1_000_000 };
    let is_whole = percent <= 0.0 || percent >= 100.0;
    let [live, standby] =
        [&route.live, &route.standby].map(|side| sizes(side, instance, instance.fails_over && !is_whole));
    let mut weights: Weights = route.servers().map(|name| (name.clone(), 0)).collect();
    if is_whole {
        let side = if percent > 0.0 { live } else { standby };
        // HAProxy's static algorithms refuse every weight but 0 and the configured one.
        let is_plain = instance.inexact.is_none() && side.iter().all(|(_, size)| *size == 1);
        weights.extend(side.into_iter().map(|(name, size)| (name.clone(), if is_plain { 100 } else { size })));
        return weights;
    }
    let room = |side: &[_]| MAX_TOTAL.min(most.saturating_mul(side.len() as u32)).max(1);
    let mut best = (f64::INFINITY, Vec::new(), Vec::new());
    for live_total in 1..=room(&live) {
        let wanted = f64::from(live_total) * (100.0 - percent) / percent;
        let standby_total = (wanted.round() as u32).clamp(1, most.saturating_mul(standby.len() as u32).max(1));
        let error =
            (100.0 * f64::from(live_total) / (f64::from(live_total) + f64::from(standby_total)) - percent).abs();
        let miss = 4.0 * error / tolerance(percent);
        if miss < best.0
            && let Some(((ours, a), (theirs, b))) =
                spread(live_total, &live, most).zip(spread(standby_total, &standby, most))
            && miss + a + b < best.0 - 0.005
        {
            best = (miss + a + b, ours, theirs);
        }
    }
    let typical = best.2.iter().copied().max().unwrap_or(0);
    weights.extend(route.standby.iter().map(|name| (name.clone(), typical)));
    for (side, chosen) in [(live, best.1), (standby, best.2)] {
        weights.extend(side.into_iter().map(|(name, _)| name.clone()).zip(chosen));
    }
    weights
}

/// Written one by one in this order, the share never passes the higher of its two ends, and some weight is never 0.
///
/// Raising the standby and lowering the live side come first, which can only lower the share. The rest only raises it.
pub fn order(route: &Route, before: &Weights, after: &Weights) -> Vec<(String, u32)> {
    let has_standby = route.standby.iter().any(|name| [before, after].iter().any(|it| it.get(name) > Some(&0)));
    let mut writes: Vec<_> =
        after.clone().into_iter().filter(|(name, weight)| before.get(name) != Some(weight)).collect();
    writes.sort_by_key(|(name, weight)| match (route.live.contains(name), Some(weight) > before.get(name)) {
        (false, true) => 0,
        (true, false) if has_standby => 1,
        (true, true) => 2,
        (_, false) => 3,
    });
    writes
}
