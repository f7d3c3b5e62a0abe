use super::*;
use crate::rules::api_server::kubelets_unreachable;
use crate::rules::routes::routes_missing;
use crate::rules::sessions::node_isolated;
use crate::sources::events::What;
use crate::sources::stuck_objects;

rule! {
    /// An admission webhook that fails closed has no ready backend or a bad certificate, or its calls fail.
    ///
    /// It is critical if a workload cannot create its pods because of it, or if it covers pods or nodes and surely
    /// fails. Otherwise it is a warning. It is info while a new pod starts, and once the failures stop.
    ///
    /// It follows from a network outage if its Service exists, its pods are on nodes that are cut off, and it was not
    /// dead earlier. Its failed calls must have timed out, and only since the outage began.
    ///
    /// What to do: bring its backend back, or correct its certificate or caBundle. Until then, `quorate webhook bypass`
    /// lets writes through.
    code: "webhook-dead",
    needs: [DNS_AND_WEBHOOKS],
    also_reads: [EVENTS, STUCK_OBJECTS, API_METRICS],
    caused_by: [routes_missing, node_isolated, admission_blocks_leases, kubelets_unreachable] + links::STOPS_PODS if follows,
}

/// A webhook that has not failed for this long may be working again.
const QUIET_SECONDS: f64 = 15.0;
const START_SECONDS: f64 = 45.0;

pub fn webhooks<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a Webhook> {
    cx.world.vitals.iter().flat_map(|vitals| &vitals.webhooks)
}

fn failed_calls(cx: &Context, hook: &Webhook, has_outage: impl Fn() -> bool) -> Vec<FailedCall> {
    let all = events::failed_calls(cx.world);
    let mut calls: Vec<_> = all.filter(|call| call.webhook == hook.name).collect();
    if !calls.is_empty() {
        let from = evidence_from(cx, has_outage()).max(restored_at(hook).unwrap_or(Time::MIN));
        calls.retain(|call| call.at > from);
    }
    calls.sort_by_key(|call| call.at);
    calls
}

pub(super) fn has_no_backend(hook: &Webhook) -> bool {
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

/// The workloads that still lack pods because of it. An Event from before its last change or its return is out of date.
fn blocked<'a>(cx: &Context<'a>, hook: &Webhook) -> Vec<(&'a String, &'a events::Notice, CallFailure)> {
    let back = hook.backend.as_ref().and_then(|backend| backend.back_since);
    let is_current = |at| Some(at) >= hook.changed.as_ref().map(|change| change.at).max(back);
    let own = stuck_objects::with_reasons(cx).filter_map(|(stuck, notice)| match &notice.what {
        What::WebhookFailed { webhook, how } if *webhook == hook.name && is_current(notice.last) => {
            Some((&stuck.owner, notice, *how))
        }
        _ => None,
    });
    own.collect()
}

/// As when the node of its only pod is drained.
fn is_being_replaced(cx: &Context, hook: &Webhook) -> bool {
    hook.backend.iter().any(|it| it.ready == 0 && links::has_starting_pod(cx, &it.service, START_SECONDS))
}

fn judge(cx: &Context, hook: &Webhook) -> Option<Finding> {
    let has_outage = || network_outage::find(cx).is_some();
    let (calls, blocked) = (failed_calls(cx, hook, has_outage), blocked(cx, hook));
    let longest_pause = calls.windows(2).map(|pair| seconds_between(pair[0].at, pair[1].at)).fold(0.0, f64::max);
    let last = calls.last().map(|call| call.at);
    let has_bad_certificate = hook.ca_expired.is_some()
        || calls.last().is_some_and(|call| call.bad_certificate)
        || blocked.iter().any(|(.., how)| *how == CallFailure::BadCertificate);
    let covers_pods = hook.covers_pods && !hook.selects_no_namespace;
    let surely = if hook.covers_nodes || covers_pods || !blocked.is_empty() { Critical } else { Warning };
    let how = if has_bad_certificate {
        "has a certificate that the API server does not trust"
    } else {
        "has failed when called"
    };
    let (severity, what) = match last {
        _ if blocked.is_empty() && is_being_replaced(cx, hook) => {
            (Info, "has no ready backend while its new pod starts".into())
        }
        _ if has_no_backend(hook) && hook.selects_no_namespace && surely == Warning => {
            (Warning, "has no ready backend, though its namespaceSelector matches no namespace now".into())
        }
        _ if has_no_backend(hook) => (surely, "has no ready backend, so the writes it covers are refused".into()),
        _ if !blocked.is_empty() || is_failing(cx, hook) || hook.ca_expired.is_some() => {
            (surely, format!("{how}, so the writes it covers are refused"))
        }
        None => return None,
        // Only its failures are logged, so it is not known to be back.
        Some(at) if !has_outage() && seconds_between(at, cx.now) > QUIET_SECONDS + longest_pause => {
            (Info, format!("failed when called, but not since {}", clock(at, cx.now)))
        }
        Some(_) => (Warning, format!("{how}, so the writes it covers may be refused")),
    };
    let dead_service = hook.backend.iter().filter(|backend| backend.ready == 0);
    let finding = Finding::new(CODE, severity, &hook.subject, format!("Admission webhook {} {what}", hook.name))
        .part(&hook.name)
        .evidence(hook.backend.iter().map(Backend::describe))
        .evidence(dead_service.flat_map(|backend| links::state_of_pods(cx, &backend.service)))
        .evidence(last.map(|at| format!("{} failed, the last at {}.", count(calls.len(), "call"), clock(at, cx.now))))
        .evidence(
            (!blocked.is_empty())
                .then(|| format!("{} cannot create pods.", names(blocked.iter().map(|it| spoken(it.0)), 3))),
        )
        .evidence(facts_about(cx, hook))
        .log(blocked.first().map(|(_, notice, _)| notice.message.clone()))
        .since(blocked.iter().map(|(_, notice, _)| notice.first).min().or(hook.ca_expired));
    if severity == Info {
        return Some(finding.fix("To be sure that it works again, try a write that it covers with --dry-run=server."));
    }
    let first_step = if has_bad_certificate {
        "Set its caBundle to the CA that signed its certificate, and renew that certificate if it has expired".into()
    } else {
        let of_service = hook.backend.as_ref().and_then(|it| links::fix_of_service(cx, &it.service));
        of_service.unwrap_or_else(|| "Bring its backend back".to_owned())
    };
    let fix = format!(
        "{first_step}. Until then, this turns its check off (set Fail again afterwards): {}",
        set_policy_command(hook, "Ignore")
    );
    Some(finding.fix(fix).offer([Offer::bypass([(hook.subject.as_str(), hook.name.as_str())])]))
}

fn follows(cx: &Context, symptom: &Finding, cause: &Finding) -> bool {
    webhooks(cx).filter(|hook| hook.subject == symptom.subject && symptom.parts == [&*hook.name]).any(
        |hook| match cause.code {
            routes_missing::CODE | node_isolated::CODE => is_cut_off(cx, hook, cause),
            admission_blocks_leases::CODE => is_same_webhook(cx, symptom, cause),
            kubelets_unreachable::CODE => failed_calls(cx, hook, || true).iter().any(|call| call.no_tunnel),
            _ => hook.backend.as_ref().is_some_and(|it| it.ready == 0 && links::stops_service(cx, cause, &it.service)),
        },
    )
}

/// Calls that went unanswered, and only once the routes were gone, point at the network.
fn is_cut_off(cx: &Context, hook: &Webhook, outage: &Finding) -> bool {
    failed_calls(cx, hook, || true).iter().all(|call| call.unanswered && !network_outage::began_after(outage, call.at))
        && match &hook.backend {
            Some(backend) => network_outage::explains(cx, outage, backend),
            None => network_outage::is_total(cx) && outage.since.is_some(),
        }
}

#[cfg(test)]
pub(crate) fn kill(world: &mut World) {
    world.edit_vitals(|vitals| vitals.webhooks[0].backend = Some(backend("opa/opa", 0)));
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    use crate::sources::suspect_pods::SuspectPod;

    let failed_at = |second| {
        let call = FailedCall::new("opa.example".into(), CallFailure::Unanswered, at(second));
        move |world: &mut World| world.edit_vitals(|vitals| vitals.failed_calls.push(call))
    };
    test.fires(Critical, "opa.example has no ready backend", kill);
    test.fires(Info, "while its new pod starts", |world| {
        kill(world);
        let services = world
            .vitals
            .iter()
            .flat_map(|it| &it.webhooks)
            .flat_map(|it| &it.backend)
            .map(|it| it.service.clone())
            .collect();
        world.keep([SuspectPod {
            services,
            created: Some(at(-3)),
            is_ready: false,
            ..suspect_pod("Deployment/opa", "worker-1")
        }]);
    });
    test.fires(Warning, "its namespaceSelector matches no namespace", |world| {
        kill(world);
        world.edit_vitals(|it| {
            it.webhooks[0] =
                Webhook { covers_nodes: false, covers_pods: true, selects_no_namespace: true, ..it.webhooks[0].clone() }
        });
    });
    let missed = test.fires(Critical, "has no ready backend", |world| {
        kill(world);
        let missed_by = Some(("opa/opa".into(), "app=opa".into()));
        world.keep([SuspectPod { missed_by, ..suspect_pod("Deployment/opa", "worker-1") }]);
    });
    assert!(
        missed.fix.starts_with("Its pods are ready, so check that the Service's selector is app=opa"),
        "{}",
        missed.fix
    );
    test.fires(Warning, "has failed when called", failed_at(-5));
    assert_eq!(test.fires(Info, "but not since", failed_at(-30)).actions, []);
    test.follows(routes_missing::CODE, |world| {
        world.remove_the_label();
        kill(world);
    });
    test.fires(Critical, "a certificate that the API server does not trust", |world| {
        world.report(
            "ReplicaSet/shop/web",
            "FailedCreate",
            r#"failed calling webhook "opa.example": x509: unknown authority"#,
        );
    });
    test.fires(Critical, "has failed when called", |world| {
        webhook_slow::measure(world, Calls { count: 2, failed: 2, ..Calls::default() })
    });
    test.quiet("it denies a request", |world| {
        webhook_slow::measure(world, Calls { count: 2, denied: 2, ..Calls::default() })
    });
    test.quiet("a call that failed before its bypass was ended", |world| {
        failed_at(-5)(world);
        webhook_slow::measure(world, Calls { count: 2, failed: 2, ..Calls::default() });
        world.edit_vitals(|it| it.webhooks[0].changed = Some(LastChange { at: at(-3), by: Some(OWN_MANAGER.into()) }));
    });
    test.quiet("its backend has come back since the last failure", |world| {
        failed_at(-5)(world);
        world.report("ReplicaSet/shop/web", "FailedCreate", r#"failed calling webhook "opa.example": no endpoints"#);
        let mut vitals = world.vitals.clone().unwrap();
        for (second, ready) in [(-4, 0), (0, 1), (1, 1)] {
            vitals.webhooks[0].backend = Some(backend("opa/opa", ready));
            world.apply(Event::Vitals(vitals.clone()), at(second));
        }
    });
    test.quiet("a call that failed long ago", failed_at(-90));
}
