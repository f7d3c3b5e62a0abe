use super::*;
use crate::rules::routes::routes_missing;
use crate::rules::sessions::node_isolated;
use crate::rules::{links, network_outage};

rule! {
    /// The Service `kube-dns` has no ready endpoint, so pods cannot resolve names.
    ///
    /// It is critical. It follows from a network outage if its pods are on nodes that are cut off, and it was not dead
    /// earlier.
    ///
    /// What to do: check the DNS pods with `kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide`.
    code: "dns-down",
    needs: [DNS_AND_WEBHOOKS],
    caused_by: [routes_missing, node_isolated] + links::STOPS_PODS if follows,
}

fn dead_service<'a>(cx: &Context<'a>) -> Option<&'a Backend> {
    cx.world.vitals.as_ref()?.dns.as_ref().filter(|backend| backend.ready == 0)
}

fn check(cx: &Context) -> Option<Finding> {
    let backend = dead_service(cx)?;
    let summary = "Cluster DNS has no ready endpoint";
    let finding = Finding::new(CODE, Critical, format!("Service/{}", backend.service), summary)
        .evidence([backend.describe()])
        .evidence(links::state_of_pods(cx, &backend.service))
        .fix(
            links::fix_of_service(cx, &backend.service)
                .unwrap_or("Check the DNS pods: kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide".into()),
        );
    Some(finding)
}

fn follows(cx: &Context, _: &Finding, cause: &Finding) -> bool {
    dead_service(cx).is_some_and(|backend| match cause.code {
        routes_missing::CODE | node_isolated::CODE => network_outage::explains(cx, cause, backend),
        _ => links::stops_service(cx, cause, &backend.service),
    })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    use crate::rules::controllers::system_rbac_missing;

    let ready =
        |ready| move |world: &mut World| world.edit_vitals(|it| it.dns = Some(backend("kube-system/kube-dns", ready)));
    test.fires(Critical, "Cluster DNS has no ready endpoint", ready(0));
    test.follows(routes_missing::CODE, |world| {
        world.remove_the_label();
        ready(0)(world);
    });
    test.follows(system_rbac_missing::CODE, |world| {
        system_rbac_missing::keep_all_but(world, "system:controller:replicaset-controller");
        world.keep::<crate::sources::suspect_pods::SuspectPod>([]);
        ready(0)(world);
    });
    test.quiet("one ready endpoint is enough", ready(1));
}
