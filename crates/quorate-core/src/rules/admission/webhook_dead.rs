use super::*;
use crate::rules::routes::routes_missing;
use crate::rules::sessions::node_isolated;

rule! {
    /// An admission webhook that fails closed has no ready backend, or its calls fail.
    ///
    /// It is critical if it has no backend and covers pods or nodes, and otherwise a warning. It is info once its calls
    /// have not failed for 15 s more than they ever paused.
    ///
    /// It follows from a network outage if its Service exists, its pods are on nodes that are cut off, and it was not
    /// dead earlier. Its failed calls must have timed out, and only since the outage began.
    ///
    /// What to do: bring its backend back. Until then, `quorate webhook bypass` lets writes through.
    code: "webhook-dead",
    needs: [DNS_AND_WEBHOOKS],
    caused_by: [routes_missing, node_isolated] if follows,
}

/// A webhook that has not failed for this long may be working again.
const QUIET_SECONDS: f64 = 15.0;

pub fn webhooks<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a Webhook> {
    cx.world.vitals.iter().flat_map(|vitals| &vitals.webhooks)
}

fn failed_calls<'a>(cx: &Context<'a>, hook: &Webhook, has_outage: impl Fn() -> bool) -> Vec<&'a FailedCall> {
    let all = cx.world.vitals.iter().flat_map(|vitals| &vitals.failed_calls);
    let mut calls: Vec<_> = all.filter(|call| call.webhook == hook.name).collect();
    if !calls.is_empty() {
        let from = evidence_from(cx, has_outage());
        calls.retain(|call| call.at > from);
    }
    calls.sort_by_key(|call| call.at);
    calls
}

fn has_no_backend(hook: &Webhook) -> bool {
    hook.backend.as_ref().is_some_and(|backend| backend.ready == 0)
}

/// For the rule of that outage, which cannot ask for this rule's findings.
pub fn fails_in_an_outage(cx: &Context, hook: &Webhook) -> bool {
    has_no_backend(hook) || !failed_calls(cx, hook, || true).is_empty()
}

pub fn set_policy_command(hook: &Webhook, policy: &str) -> String {
    let (kind, name) = hook.subject.split_once('/').unwrap_or_default();
    let path = format!("/webhooks/{}/failurePolicy", hook.index);
    let patch = serde_json::json!([{ "op": "replace", "path": path, "value": policy }]).to_string();
    format!("kubectl patch {} {} --type=json -p {}", kind.to_lowercase(), shell_word(name), shell_word(&patch))
}

fn check(cx: &Context) -> Vec<Finding> {
    webhooks(cx).filter_map(|hook| judge(cx, hook)).collect()
}

fn judge(cx: &Context, hook: &Webhook) -> Option<Finding> {
    let has_outage = || network_outage::find(cx).is_some();
    let calls = failed_calls(cx, hook, has_outage);
    let longest_pause = calls.windows(2).map(|pair| seconds_between(pair[0].at, pair[1].at)).fold(0.0, f64::max);
    let last = calls.last().map(|call| call.at);
    let (severity, what) = match last {
        _ if has_no_backend(hook) => (
            if hook.covers_nodes || hook.covers_pods { Critical } else { Warning },
            "has no ready backend, so the writes it covers are refused".into(),
        ),
        None => return None,
        // Only its failures are logged, so it is not known to be back.
        Some(at) if !has_outage() && seconds_between(at, cx.now) > QUIET_SECONDS + longest_pause => {
            (Info, format!("failed when called, but not since {}", clock(at, cx.now)))
        }
        Some(_) => (Warning, "has failed when called, so the writes it covers may be refused".into()),
    };
    let finding = Finding::new(CODE, severity, &hook.subject, format!("Admission webhook {} {what}", hook.name))
        .part(&hook.name)
        .evidence(hook.backend.iter().map(Backend::describe))
        .evidence(last.map(|at| format!("{} failed, the last at {}.", count(calls.len(), "call"), clock(at, cx.now))));
    if severity == Info {
        return Some(finding.fix("To be sure that it works again, try a write that it covers with --dry-run=server."));
    }
    let fix =
        format!("Bring its backend back. Until then, this lets writes past it: {}", set_policy_command(hook, "Ignore"));
    Some(finding.fix(fix).offer([Offer::bypass([(hook.subject.as_str(), hook.name.as_str())])]))
}

fn follows(cx: &Context, symptom: &Finding, outage: &Finding) -> bool {
    webhooks(cx).filter(|hook| hook.subject == symptom.subject && symptom.parts == [&*hook.name]).any(|hook| {
        // Calls that went unanswered, and only once the routes were gone, point at the network.
        let calls = failed_calls(cx, hook, || true);
        calls.iter().all(|call| call.unanswered && !network_outage::began_after(outage, call.at))
            && match &hook.backend {
                Some(backend) => network_outage::explains(cx, outage, backend),
                None => network_outage::is_total(cx) && outage.since.is_some(),
            }
    })
}

#[cfg(test)]
pub(crate) fn kill(world: &mut World) {
    world.edit_vitals(|vitals| vitals.webhooks[0].backend = Some(backend("opa/opa", 0)));
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let failed_at = |second| {
        let call = FailedCall { webhook: "opa.example".into(), at: at(second), unanswered: true };
        move |world: &mut World| world.edit_vitals(|vitals| vitals.failed_calls.push(call))
    };
    test.fires(Critical, "opa.example has no ready backend", kill);
    test.fires(Warning, "has failed when called", failed_at(-5));
    assert_eq!(test.fires(Info, "but not since", failed_at(-30)).actions, []);
    test.follows(routes_missing::CODE, |world| {
        world.remove_the_label();
        kill(world);
    });
    test.quiet("a call that failed long ago", failed_at(-90));
}
