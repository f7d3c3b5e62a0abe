//! What a route's edge shows now, against what the journal says we left there.

use super::prelude::*;
use crate::analysis::traffic::{last_run, meant_by, weights_text};
use crate::analysis::weights::share_by_weight;
use crate::model::text::percent;

area! {
    "Traffic":
    traffic_unserved,
    traffic_changed,
    traffic_reduced,
}

/// Each route that has been read, with when.
fn routes<'a>(cx: &Context<'a>) -> impl Iterator<Item = (&'a Route, &'a EdgeReading, Time)> {
    cx.world.traffic.values().filter_map(|(route, it)| Some((route, it.value.as_deref()?, it.at?)))
}

/// The instances of its edge that answered, each with its address.
fn instances<'a>(route: &Route, reading: &'a EdgeReading) -> impl Iterator<Item = (String, &'a Instance)> {
    route.edge.instances().into_iter().zip(reading).filter_map(|(place, it)| Some((place, it.as_ref().ok()?)))
}
