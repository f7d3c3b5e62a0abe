use super::*;
use crate::sources::api_services::{ApiService, GAP_SECONDS, Unavailable};
use crate::sources::namespaces::Namespace;

rule! {
    /// An aggregated API is not available.
    ///
    /// It is critical, since no namespace can then be deleted, and discovery fails in part. It is raised after 5 s,
    /// or after 2 minutes while a new pod of its Service is starting.
    ///
    /// What to do: bring its backend back. If that was removed on purpose, run `quorate apiservice remove`. Leave
    /// the finalizers of namespaces alone.
    code: "api-service-unavailable",
    needs: [API_SERVICES],
    caused_by: [front_proxy_rejected, kubelets_unreachable] + links::STOPS_PODS if follows,
}

const START_SECONDS: f64 = 120.0;

fn check(cx: &Context) -> Vec<Finding> {
    cx.world.all::<ApiService>().filter_map(|api| judge(cx, api, api.unavailable.as_ref()?)).collect()
}

fn judge(cx: &Context, api: &ApiService, state: &Unavailable) -> Option<Finding> {
    let grace = if links::has_starting_pod(cx, &api.service, START_SECONDS) { START_SECONDS } else { GAP_SECONDS };
    let is_certain = state.reason == "ServiceNotFound" || front_proxy_rejected::is_rejected(api);
    (is_certain || state.since.is_none_or(|at| cx.seconds_since(at) >= grace)).then_some(())?;
    let (why, fix) = match state.reason.as_str() {
        "ServiceNotFound" => (
            "does not exist",
            format!(
                "Create the Service again. If it is gone for good, run: quorate apiservice remove {}",
                shell_word(&api.name)
            ),
        ),
        "MissingEndpoints" | "EndpointsNotFound" => (
            "has no ready pod",
            links::fix_of_service(cx, &api.service).unwrap_or_else(|| {
                format!("Find why it has no ready pod: {}", kubectl("describe", &format!("Service/{}", api.service)))
            }),
        ),
        _ => ("does not answer as it should", "Check its pods, and that the API server can reach them.".into()),
    };
    let stuck: Vec<_> =
        cx.world.all::<Namespace>().filter(|it| it.waits_for_an_api && !it.is_gone).map(|it| &it.name).collect();
    let summary = format!("The aggregated API {} is unavailable: its Service {} {why}", api.name, api.service);
    let finding = Finding::new(CODE, Critical, format!("APIService/{}", api.name), summary)
        .evidence([format!("{}: {}.", state.reason, state.message)])
        .evidence(links::state_of_pods(cx, &api.service))
        .evidence(
            (!stuck.is_empty())
                .then(|| format!("These namespaces cannot be deleted because of it: {}.", names(&stuck, 5))),
        );
    // Removing it would only hide that its backend is fine, and cannot be reached.
    let is_dead = matches!(state.reason.as_str(), "ServiceNotFound" | "MissingEndpoints" | "EndpointsNotFound");
    let remove = Offer::new(format!("Remove the dead APIService {}", api.name), ["apiservice", "remove", &api.name]);
    Some(finding.since(state.since).fix(fix).offer(is_dead.then_some(remove)))
}

fn follows(cx: &Context, symptom: &Finding, cause: &Finding) -> bool {
    let api = cx.world.all::<ApiService>().find(|api| symptom.subject.strip_prefix("APIService/") == Some(&api.name));
    api.is_some_and(|api| match cause.code {
        front_proxy_rejected::CODE => cause.affects.contains(&symptom.subject),
        kubelets_unreachable::CODE => api.unavailable.as_ref().is_some_and(|it| it.reason == "FailedDiscoveryCheck"),
        _ => links::stops_service(cx, cause, &api.service),
    })
}

#[cfg(test)]
pub(super) fn api(reason: &str, message: &str, since: i64) -> ApiService {
    let unavailable = Some(Unavailable { reason: reason.into(), message: message.into(), since: Some(at(since)) });
    ApiService { name: "v1beta1.metrics.k8s.io".into(), service: "kube-system/metrics".into(), unavailable }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    use crate::sources::suspect_pods::SuspectPod;

    let with_pod = |fault: Option<ContainerFault>| {
        move |world: &mut World| {
            let (services, created) = (vec!["kube-system/metrics".into()], Some(at(-40)));
            world.keep([SuspectPod {
                services,
                created,
                fault,
                is_ready: false,
                ..suspect_pod("Deployment/metrics", "worker-1")
            }]);
            world.keep([api("MissingEndpoints", "", -40)]);
        }
    };
    test.fires(Critical, "its Service kube-system/metrics does not exist", |world| {
        world.keep([api("ServiceNotFound", "", 0)])
    });
    test.fires(Critical, "has no ready pod", |world| world.keep([api("MissingEndpoints", "", -10)]));
    test.follows(crate::rules::network::system_workload_failing::CODE, with_pod(Some(crashing("Error"))));
    test.follows(front_proxy_rejected::CODE, |world| {
        world.keep([api("FailedDiscoveryCheck", "bad status from x: 401", -1)])
    });
    let unselected = test.fires(Critical, "has no ready pod", |world| {
        let missed_by = Some(("kube-system/metrics".into(), "app=metrics".into()));
        world.keep([SuspectPod { missed_by, ..suspect_pod("Deployment/metrics", "worker-1") }]);
        world.keep([api("MissingEndpoints", "", -10)]);
    });
    assert!(unselected.fix.contains("selector is app=metrics"));
    let stopped = test.fires(Critical, "has no ready pod", |world| {
        let (kind, namespace, name) = ("Deployment".into(), "kube-system".into(), "metrics".into());
        world.keep([crate::sources::system_workloads::Workload { kind, namespace, name, ..Default::default() }]);
        world.keep([api("MissingEndpoints", "", -10)]);
    });
    assert!(stopped.fix.ends_with("scale deployment/metrics --replicas=1"));
    test.quiet("its new pod is starting", with_pod(None));
}
