use super::*;
use crate::sources::api_metrics::ApiMetrics;
use crate::sources::definitions::Definition;

rule! {
    /// etcd holds an object that the API server cannot decode.
    ///
    /// It is critical. One such object fails every list of its kind, so the API server's cache of that kind stops, and
    /// the controllers with it. From Kubernetes 1.31, clients get 429, which looks like throttling. It is read from the
    /// metric `apiserver_storage_decode_errors_total`, which older API servers, such as 1.24, lack.
    ///
    /// What to do: list them one at a time, which shows the error and stops just before the object. If its version was
    /// removed, serve that version again. If it is damaged, save a snapshot, and delete its key from etcd.
    code: "objects-undecodable",
    needs: [API_METRICS],
    also_reads: [DEFINITIONS],
}

fn check(cx: &Context) -> Vec<Finding> {
    // A failed conversion counts as a failed decoding, but those objects are whole.
    let is_converted = |name: &str| cx.world.all::<Definition>().any(|it| it.name == name && it.has_conversion_webhook);
    let finding = |resource: &String| {
        let summary = format!("The API server cannot list {resource}: etcd holds one that it cannot decode");
        Finding::new(CODE, Critical, format!("Resource/{resource}"), summary)
            .evidence([
                format!("Its counter of decoding errors for {resource} is rising."),
                "The object is damaged, or stored in a version that the API server no longer knows.".into(),
            ])
            .affects((resource == "leases.coordination.k8s.io").then_some(ALL_LEASES))
            .fix(format!(
                "If its version was removed, serve that again. If it is damaged, save a snapshot and delete its key \
                 with etcdctl. This shows the error, and stops just before the object: \
                 kubectl get {} -A -o name --chunk-size=1",
                shell_word(resource)
            ))
    };
    cx.world.all::<ApiMetrics>().flat_map(|it| &it.undecodable).filter(|it| !is_converted(it)).map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let fails = |has_conversion_webhook| {
        move |world: &mut World| {
            world.keep([Definition { name: "a.b.io".into(), has_conversion_webhook, ..Definition::default() }]);
            world.keep([ApiMetrics { undecodable: vec!["a.b.io".into()], ..ApiMetrics::default() }]);
        }
    };
    test.fires(Critical, "cannot list a.b.io: etcd holds one that it cannot decode", fails(false));
    test.quiet("its conversion webhook may be what fails", fails(true));
}
