use super::*;

rule! {
    /// One API server's metric has seen a call to an API version that the upgrade removes.
    ///
    /// It is a warning. The metric names no caller, and covers one API server since its start.
    ///
    /// What to do: find the caller in the audit log by the annotation `k8s.io/removed-release`.
    code: "api-removed-in-use",
    needs: [WORKLOADS],
    runs: [check_upgrade],
}

fn check_upgrade(&Upgrade { context, route, .. }: &Upgrade) -> Vec<Finding> {
    let finding = |DeprecatedCall { api_version, resource, removed_in }: &DeprecatedCall| {
        let summary = format!("Something has called {api_version} {resource}, which 1.{removed_in} no longer serves");
        Finding::new(CODE, Warning, "APIServer/kube-apiserver", summary)
            .part(&format!("{api_version}/{resource}"))
            .evidence(["The metric apiserver_requested_deprecated_apis names no caller, and covers one API server since its start.".into()])
            .fix("Find the caller in the audit log by the annotation k8s.io/removed-release. It may be the control plane itself.")
            .introduced()
    };
    let calls = context.world.inventory.value.iter().flat_map(|it| &it.deprecated_calls).flatten().flatten();
    calls.filter(|call| route.minors().contains(&call.removed_in)).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let removed_in = |removed_in| {
        let call = DeprecatedCall { api_version: "batch/v1beta1".into(), resource: "cronjobs".into(), removed_in };
        move |world: &mut World| world.edit_inventory(|inventory| inventory.deprecated_calls = Some(Ok(vec![call])))
    };
    test.propose_upgrade("1.25");
    test.fires(Warning, "has called batch/v1beta1 cronjobs", removed_in(25));
    test.quiet("a later release removes it", removed_in(26));
}
