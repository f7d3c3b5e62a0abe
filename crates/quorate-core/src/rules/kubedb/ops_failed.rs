use super::*;

rule! {
    /// A KubeDB request failed within the last hour, and none of its type has succeeded since.
    ///
    /// It is a warning.
    ///
    /// What to do: run `kubectl describe etcdopsrequest` on it, fix the cause, and submit a new one.
    code: "ops-failed",
    needs: [KUBEDB],
}

fn check(cx: &Context) -> Vec<Finding> {
    let succeeded_later = |failed: &OpsRequest| {
        let mut alike = cx.requests.iter().map(|it| &it.request).filter(|it| it.database == failed.database);
        alike.any(|it| it.kind == failed.kind && it.created > failed.created && it.has_succeeded())
    };
    let failed = recent(cx).filter(|report| report.request.phase == "Failed" && !succeeded_later(&report.request));
    failed.map(|it| about(it, CODE, &format!("it failed: {}", it.detail)).fix(describe_command(it))).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let submit = |world: &mut World, phase, second| {
        world.put(Event::OpsRequests(Update::Put(OpsRequest { created: Some(at(second)), ..request(phase, &[]) })));
    };
    test.fires(Warning, "it failed", |world| submit(world, "Failed", -60));
    test.quiet("a later one succeeded", |world| {
        submit(world, "Failed", -60);
        submit(world, "Successful", -30);
    });
}
