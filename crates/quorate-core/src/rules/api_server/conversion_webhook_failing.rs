use super::*;
use crate::sources::conversions::Conversion;

rule! {
    /// The conversion webhook of a CRD fails, so its objects cannot be listed.
    ///
    /// It is critical, since garbage collection can then stop for the whole cluster. From Kubernetes 1.31, clients
    /// get 429, which looks like throttling. If the objects may not be listed and the webhook's Service has no ready
    /// endpoint, it is a warning.
    ///
    /// What to do: bring the webhook back. Do not delete the CRD or set its conversion to `None`: both can lose data.
    code: "conversion-webhook-failing",
    needs: [CONVERSIONS],
    also_reads: [DEFINITIONS],
    caused_by: [kubelets_unreachable] if |cx, _, _| cx.world.all::<Conversion>().flat_map(|it| &it.error).any(|it| it.contains(NO_TUNNEL)),
}

fn check(cx: &Context) -> Vec<Finding> {
    let mut all: Vec<_> = cx.world.all::<Conversion>().collect();
    all.sort_by_key(|it| (&it.service, it.error.is_none()));
    let finding = |alike: &[&Conversion]| {
        let (first, definitions) = (alike[0], alike.iter().map(|it| &it.definition));
        let place = first.service.as_ref().map(|service| format!(" (Service {service})")).unwrap_or_default();
        let (severity, what) = if first.error.is_some() {
            (Critical, "fails, so its objects cannot be listed")
        } else {
            (Warning, "has no ready backend")
        };
        let summary = format!("The conversion webhook{place} of the CRD {} {what}", names(definitions.clone(), 2));
        Finding::new(CODE, severity, format!("CustomResourceDefinition/{}", first.definition), summary)
            .also_about("CustomResourceDefinition", definitions)
            .evidence(first.error.iter().map(|error| format!("A list fails: {error}.")))
            .evidence(
                first
                    .changed
                    .iter()
                    .map(|change| format!("Its conversion was last changed {}.", change.describe(cx.now))),
            )
            .fix(format!(
                "Do not delete the CRD or set its conversion to None: both can lose data. Bring the webhook back{}",
                first
                    .service
                    .as_ref()
                    .map_or(".".into(), |it| format!(": {}", kubectl("describe", &format!("Service/{it}"))))
            ))
    };
    all.chunk_by(|a, b| a.service == b.service).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let failing =
        |name: &str| Conversion { definition: name.into(), error: Some("refused".into()), ..Conversion::default() };
    test.fires(Critical, "of the CRD a.io, b.io fails", |world| world.keep([failing("a.io"), failing("b.io")]));
    test.quiet("its objects can be listed", |world| world.keep::<Conversion>([]));
}
