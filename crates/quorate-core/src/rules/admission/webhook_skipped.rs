use super::*;

rule! {
    /// An admission webhook that fails open is failing, so writes pass without it.
    ///
    /// It is info, since nothing is blocked. What it would check or inject is missing from new objects.
    ///
    /// What to do: bring its backend back, or fix its certificate.
    code: "webhook-skipped",
    needs: [DNS_AND_WEBHOOKS],
    also_reads: [API_METRICS],
    caused_by: [admission_blocks_leases, webhook_slow] if is_same_webhook,
}

fn check(cx: &Context) -> Vec<Finding> {
    let judge = |hook: &Webhook| {
        let is_logged =
            events::failed_calls(cx.world).any(|call| call.webhook == hook.name && call.at > evidence_from(cx, false));
        let summary = format!("Admission webhook {} fails open: it is failing, so writes pass without it", hook.name);
        let finding = Finding::new(CODE, Info, &hook.subject, summary).part(&hook.name).evidence(facts_about(cx, hook));
        (is_logged || is_failing(cx, hook) || hook.ca_expired.is_some())
            .then(|| finding.fix("Bring its backend back, or fix its certificate."))
    };
    cx.world.vitals.iter().flat_map(|vitals| &vitals.fail_open).filter_map(judge).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let fail = |failed| {
        move |world: &mut World| {
            world.edit_vitals(|it| it.fail_open = std::mem::take(&mut it.webhooks));
            webhook_slow::measure(world, Calls { count: 9, failed, ..Calls::default() });
        }
    };
    test.fires(Info, "opa.example fails open", fail(9));
    test.quiet("one call in nine failed", fail(1));
}
