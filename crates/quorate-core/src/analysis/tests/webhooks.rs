//! What is made of the API server's log lines about webhooks.

use super::*;

/// Two webhooks that are called by URL. Three writes waited for `slow`, and all of it was logged at second 10.
fn after_slow_writes(slow: &str) -> World {
    let hook = |name: &str| Webhook { subject: format!("Hook/{name}"), name: name.into(), ..Webhook::default() };
    let call = |webhook: &str, unanswered| FailedCall {
        unanswered,
        ..FailedCall::new(webhook.into(), CallFailure::Other, at(10))
    };
    let vitals = Vitals {
        webhooks: vec![hook("first"), hook("second")],
        failed_calls: vec![call("first", false), call(slow, true)],
        slow_writes: vec![(at(10), 10.0); 3],
        ..Vitals::default()
    };
    let mut world = connected();
    world.apply(Event::Vitals(vitals), at(10));
    world
}

#[test]
fn slow_writes_are_put_down_to_the_webhook_that_they_waited_for() {
    let blamed = |slow| {
        let finding =
            analyse(&after_slow_writes(slow), 12).findings.into_iter().find(|it| it.code.as_str() == "api-writes-slow");
        finding.map(|it| (it.caused_by, it.fix.contains(slow))).unwrap()
    };
    assert_eq!(blamed("second"), (Some("webhook-dead:Hook/second:second".into()), true));
    assert_eq!(blamed("fails-open"), (None, true));
}

#[test]
fn a_webhook_that_has_stopped_failing_is_not_to_be_switched_off() {
    let advised = |second| {
        let findings = analyse(&after_slow_writes("second"), second).findings;
        let worst = findings.iter().map(|it| it.severity).min().unwrap();
        (worst, findings.iter().any(|it| it.fix.contains("Ignore") || !it.actions.is_empty()))
    };
    assert_eq!([advised(15), advised(63)], [(Severity::Warning, true), (Severity::Info, false)]);
}
