use super::*;
use crate::sources::service_ranges::ServiceRange;

rule! {
    /// The range of Service IP addresses is full, or nine tenths of it are in use.
    ///
    /// It is critical once no new Service can be created, and before that a warning. Before Kubernetes 1.33, the
    /// range is known only from the API server's pod. IPv6 is not checked.
    ///
    /// What to do: delete unused Services. From Kubernetes 1.33, add a ServiceCIDR.
    code: "service-range-exhausted",
    needs: [SERVICE_RANGES],
}

fn check(cx: &Context) -> Option<Finding> {
    let range = cx.world.all::<ServiceRange>().find(|range| range.is_nearly_full())?;
    let (used, all) = (number(range.used), range.ranges.join(", "));
    let (severity, summary) = match range.used >= range.size {
        true => (
            Critical,
            format!("Service IP addresses have run out: all {used} in {all} are taken, so no Service can be created"),
        ),
        false => (
            Warning,
            format!("Service IP addresses are running out: {used} of {} in {all} are taken", number(range.size)),
        ),
    };
    let finding =
        Finding::new(CODE, severity, format!("ServiceCIDR/{}", range.name.as_deref().unwrap_or("kubernetes")), summary)
            .evidence(
                range.busiest.iter().map(|(namespace, services)| {
                    format!("The namespace {namespace} has the most: {}.", number(*services))
                }),
            )
            .fix(if range.name.is_some() {
                "Delete unused Services, or add a ServiceCIDR."
            } else {
                "Delete unused Services."
            });
    Some(finding.since(range.newest.filter(|_| severity == Critical)))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let take = |used| {
        move |world: &mut World| {
            world.keep([ServiceRange { ranges: vec!["10.96.0.0/24".into()], size: 254, used, ..Default::default() }])
        }
    };
    test.fires(Critical, "all 254 in 10.96.0.0/24 are taken", take(254));
    test.fires(Warning, "230 of 254", take(230));
    test.quiet("there is room", take(200));
}
