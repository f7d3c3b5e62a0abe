//! Admission webhooks, and the writes that wait for them.

use jiff::SignedDuration;

use super::network_outage::{self, CLOCK_SLACK_SECONDS};
use super::prelude::*;
use crate::analysis::cause;

area! {
    "Admission":
    webhook_dead,
    api_writes_slow,
}

const RECENT: SignedDuration = SignedDuration::from_secs(60);

/// What the API server logged before this time is over, or was fixed.
fn evidence_from(cx: &Context, has_outage: bool) -> Time {
    if has_outage {
        return cx.now - RECENT * 10;
    }
    let (recent, changes) = (cx.now - RECENT, cx.world.changes.iter().rev());
    let mut changes = changes.take_while(|change| seconds_between(change.at, recent) < CLOCK_SLACK_SECONDS);
    let fixed = changes.find(|change| cause::may_fix(&change.what, &cx.network.selectors));
    fixed.map_or(recent, |change| recent.max(change.at + SignedDuration::from_secs_f64(CLOCK_SLACK_SECONDS)))
}
