use super::*;

rule! {
    /// An admission webhook takes 2 s or more for a call, on average.
    ///
    /// It is a warning, also for one that fails open: each write that it covers waits for it. It is critical from
    /// 8 s if it covers pods or nodes.
    ///
    /// What to do: check its backend. Until then, lower its `timeoutSeconds`, or narrow its rules.
    code: "webhook-slow",
    needs: [DNS_AND_WEBHOOKS],
    also_reads: [API_METRICS],
    caused_by: [admission_blocks_leases, webhook_dead] if is_same_webhook,
}

const SLOW_SECONDS: f64 = 2.0;

fn check(cx: &Context) -> Vec<Finding> {
    let judge = |hook: &Webhook| {
        let all = calls_of(cx, hook)?;
        let calls = Some(if all.recent.count > 0 { all.recent } else { all.since_start })
            .filter(|it| it.mean_seconds() >= SLOW_SECONDS)?;
        // Without a recent call, it may have been fixed since, unless it has hardly ever answered.
        let is_current = all.recent.count > 0 || calls.failed == 0 || calls.failed * 10 >= calls.count * 9;
        let severity =
            if calls.mean_seconds() >= 8.0 && (hook.covers_pods || hook.covers_nodes) { Critical } else { Warning };
        let summary = format!(
            "Admission webhook {} is slow: each write that it covers waits {:.0} s",
            hook.name,
            calls.mean_seconds()
        );
        let finding = Finding::new(CODE, if is_current { severity } else { Info }, &hook.subject, summary)
            .part(&hook.name)
            .evidence(facts_about(cx, hook));
        Some(finding.fix(format!(
            "Check its backend. Until then, lower its timeoutSeconds: {}",
            kubectl("edit", &hook.subject)
        )))
    };
    cx.world.vitals.iter().flat_map(Vitals::all_webhooks).filter_map(judge).collect()
}

#[cfg(test)]
pub(super) fn measure(world: &mut World, recent: Calls) {
    let webhooks = vec![WebhookCalls { name: "opa.example".into(), since_start: recent, recent }];
    world.keep([ApiMetrics { webhooks, ..ApiMetrics::default() }]);
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let take = |seconds| move |world: &mut World| measure(world, Calls { count: 4, seconds, ..Calls::default() });
    test.fires(Warning, "each write that it covers waits 4 s", take(16.0));
    test.fires(Critical, "waits 10 s", take(40.0));
    test.quiet("half a second is bearable", take(2.0));
}
