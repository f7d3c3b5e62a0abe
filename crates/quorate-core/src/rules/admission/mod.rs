//! Admission webhooks, policies and quotas, and the writes that wait for them.

use jiff::SignedDuration;

use super::links;
use super::network_outage::{self, CLOCK_SLACK_SECONDS};
use super::prelude::*;
use crate::analysis::cause;
#[cfg(test)]
use crate::sources::api_metrics::Calls;
use crate::sources::api_metrics::{ApiMetrics, WebhookCalls};
use crate::sources::events;

area! {
    "Admission":
    admission_blocks_leases,
    system_pods_refused,
    policy_refuses_pods,
    webhook_dead,
    webhook_slow,
    webhook_skipped,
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

/// When its backend came back, or our own change ended a bypass. Failures from before then are over.
fn restored_at(hook: &Webhook) -> Option<Time> {
    let own = hook.changed.as_ref().filter(|change| change.by.as_deref() == Some(OWN_MANAGER));
    // That time is in whole seconds.
    let own = own.map(|change| change.at + SignedDuration::from_secs(1));
    own.max(hook.backend.as_ref().and_then(|backend| backend.back_since))
}

/// The recent calls in the counters may be from this long ago.
const COUNTED_SECONDS: f64 = 30.0;

fn calls_of<'a>(cx: &Context<'a>, hook: &Webhook) -> Option<&'a WebhookCalls> {
    restored_at(hook).is_none_or(|at| cx.seconds_since(at) > COUNTED_SECONDS).then_some(())?;
    cx.world.all::<ApiMetrics>().flat_map(|metrics| &metrics.webhooks).find(|calls| calls.name == hook.name)
}

/// By the API server's counters: most recent calls failed, or there was none and no call has ever passed.
fn is_failing(cx: &Context, hook: &Webhook) -> bool {
    calls_of(cx, hook).is_some_and(|WebhookCalls { recent, since_start, .. }| match recent.count {
        0 => since_start.failed > 0 && since_start.failed >= since_start.count,
        calls => recent.failed * 2 > calls,
    })
}

fn facts_about(cx: &Context, hook: &Webhook) -> impl Iterator<Item = String> {
    let counted = calls_of(cx, hook).map(|calls| calls.since_start).map(|calls| {
        let all = count(calls.count, "call");
        format!(
            "Of {all} since the API server started, {} failed. They took {:.1} s on average.",
            number(calls.failed),
            calls.mean_seconds()
        )
    });
    let expired = hook.ca_expired.map(|at| format!("Its caBundle expired at {}.", clock(at, cx.now)));
    let changed =
        hook.changed.as_ref().map(|change| format!("Its configuration was last changed {}.", change.describe(cx.now)));
    [expired, counted, changed].into_iter().flatten()
}

fn is_same_webhook(_: &Context, symptom: &Finding, cause: &Finding) -> bool {
    (&symptom.subject, &symptom.parts) == (&cause.subject, &cause.parts) && cause.severity < Info
}
