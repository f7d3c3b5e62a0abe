//! Whether an outage of the pod network explains a dead Service.

use super::prelude::*;
use super::routes::routes_missing;
use super::sessions::node_isolated;

/// Our time for a change and a log's time for its effect come from different clocks.
pub const CLOCK_SLACK_SECONDS: f64 = 5.0;

pub fn find<'a>(cx: &'a Context) -> Option<&'a Finding> {
    cx.first_found(&[routes_missing::CODE, node_isolated::CODE])
}

pub fn began_after(outage: &Finding, at: Time) -> bool {
    outage.since.is_some_and(|since| seconds_between(at, since) > CLOCK_SLACK_SECONDS)
}

pub fn is_total(cx: &Context) -> bool {
    cx.sessions.rows.iter().all(|row| row.reach.is_none_or(|(learns, lacks)| lacks > learns))
}

/// A Service that is gone, or was dead before the outage, is not the network's doing.
pub fn explains(cx: &Context, outage: &Finding, backend: &Backend) -> bool {
    let is_cut_off = |node: &String| {
        cx.sessions.row(node).is_some_and(|row| {
            row.reach.is_some_and(|(learns, lacks)| lacks > learns)
                || row.bird_is_dead()
                || (row.down > 0 && row.up == 0)
        })
    };
    let is_unreachable = if backend.nodes.is_empty() { is_total(cx) } else { backend.nodes.iter().all(is_cut_off) };
    backend.exists && is_unreachable && !backend.dead_since.is_some_and(|at| began_after(outage, at))
}
