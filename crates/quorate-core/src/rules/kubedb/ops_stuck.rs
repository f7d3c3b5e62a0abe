use super::*;

rule! {
    /// A KubeDB request has not been started, or has stopped making progress.
    ///
    /// It is a warning. Later requests for that database wait behind it.
    ///
    /// What to do: check KubeDB's ops manager, and run `kubectl describe etcdopsrequest` on the request.
    code: "ops-stuck",
    needs: [KUBEDB],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |report: &RequestReport| {
        about(report, CODE, &report.detail)
            .evidence(["Later requests for this database wait behind it.".into()])
            .fix(format!("Check KubeDB's ops manager, and: {}", describe_command(report)))
    };
    cx.requests.iter().filter(|report| report.standing == Standing::Stuck).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let in_phase = |phase| {
        let request = OpsRequest { created: Some(at(-900)), ..request(phase, &[]) };
        move |world: &mut World| world.put(Event::OpsRequests(Update::Put(request)))
    };
    test.fires(Warning, "Restart of data/kv", in_phase("Progressing"));
    test.quiet("it waits for a person", in_phase("WaitingForApproval"));
}
