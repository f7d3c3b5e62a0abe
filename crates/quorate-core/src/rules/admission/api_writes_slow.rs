use super::*;
use crate::sources::api_metrics::MIN_SLOW_WRITES;

rule! {
    /// The API server logged three or more writes of over 2.5 s in the last minute.
    ///
    /// It is a warning. From Kubernetes 1.31, slow writes are logged only with `-v=2`, so a walkthrough cannot rule
    /// this out. It follows from a dead webhook if most of those writes ended when a call to it timed out, or
    /// if its calls are slow too.
    ///
    /// What to do: check the admission webhooks, and etcd's disks.
    code: "api-writes-slow",
    needs: [DNS_AND_WEBHOOKS],
    also_reads: [API_SERVER_LOG],
    caused_by: [webhook_dead] if follows,
}

/// When each ended, and its seconds.
fn slow_writes(cx: &Context) -> Vec<(Time, f64)> {
    let Some(vitals) = cx.world.vitals.as_ref().filter(|it| !it.slow_writes.is_empty()) else { return Vec::new() };
    let from = evidence_from(cx, network_outage::find(cx).is_some());
    vitals.slow_writes.iter().copied().filter(|(at, _)| *at > from).collect()
}

/// The webhook that most of the writes waited for, with their number. A write waited if it ended when a call gave up.
fn waited_for<'a>(cx: &Context<'a>, writes: &[(Time, f64)]) -> Option<(usize, &'a str)> {
    let calls = &cx.world.vitals.as_ref()?.failed_calls;
    let held_by = |name: &str| {
        let own = || calls.iter().filter(|call| call.unanswered && call.webhook == name);
        writes.iter().filter(|(at, _)| own().any(|call| seconds_between(call.at, *at).abs() < 2.0)).count()
    };
    let suspects: std::collections::BTreeSet<_> = calls.iter().map(|call| call.webhook.as_str()).collect();
    suspects.into_iter().map(|name| (held_by(name), name)).max().filter(|(held, _)| held * 2 > writes.len())
}

fn follows(cx: &Context, _: &Finding, cause: &Finding) -> bool {
    waited_for(cx, &slow_writes(cx)).is_some_and(|(_, name)| cause.parts == [name])
        || cx.found(webhook_slow::CODE).iter().any(|slow| slow.severity < Info && is_same_webhook(cx, slow, cause))
}

fn check(cx: &Context) -> Option<Finding> {
    let writes = Some(slow_writes(cx)).filter(|writes| writes.len() >= MIN_SLOW_WRITES)?;
    let longest = writes.iter().map(|(_, seconds)| *seconds).fold(0.0, f64::max);
    let summary = format!("API writes are slow: {} took up to {longest:.0} s", count(writes.len(), "write"));
    let mut finding = Finding::new(CODE, Warning, "APIServer/kube-apiserver", summary)
        .evidence(["The API server traced them in its own log.".into()])
        .fix("Check the admission webhooks, and etcd's disks.");
    if let Some((held, name)) = waited_for(cx, &writes) {
        finding.evidence.push(format!("{held} of them ended when a call to the admission webhook {name} gave up."));
        finding.fix = format!("Check the backend of the admission webhook {name}.");
        // Once that webhook has stopped failing, so has this.
        let webhook = cx.found(webhook_dead::CODE).iter().find(|it| it.parts == [name]);
        finding.severity = webhook.map_or(Warning, |webhook| webhook.severity.max(Warning));
    }
    Some(finding)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let slow = |writes| move |world: &mut World| world.edit_vitals(|it| it.slow_writes = vec![(at(-5), 10.0); writes]);
    test.fires(Warning, "3 writes took up to 10 s", slow(3));
    test.follows(webhook_dead::CODE, |world| {
        slow(3)(world);
        let call = FailedCall::new("opa.example".into(), CallFailure::Unanswered, at(-5));
        world.edit_vitals(|vitals| vitals.failed_calls.push(call));
    });
    test.follows(webhook_dead::CODE, |world| {
        slow(3)(world);
        webhook_slow::measure(world, Calls { count: 3, failed: 3, seconds: 30.0, ..Calls::default() });
    });
    test.quiet("two slow writes happen on any cluster", slow(2));
}
