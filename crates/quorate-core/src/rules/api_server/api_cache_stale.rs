use super::*;
use crate::rules::etcd::etcd_revision_rewound;
use crate::sources::watch_cache::StaleObject;

rule! {
    /// The API server's cache has another version of an object than etcd, and does not catch up.
    ///
    /// It is critical. A restore of etcd without a revision bump does this. Lists and watches then show objects that
    /// no longer exist, and controllers see no change.
    ///
    /// What to do: restart the API servers, and then the controller managers, schedulers and kubelets.
    code: "api-cache-stale",
    needs: [WATCH_CACHE],
    caused_by: [etcd_revision_rewound] if |_, _, cause| cause.database.is_none(),
}

fn check(cx: &Context) -> Option<Finding> {
    let StaleObject { subject, cached_version, stored_version } = cx.world.all().next()?;
    let stored = stored_version.map_or("does not have it".into(), |version| format!("has {version}"));
    let summary = match stored_version.is_none_or(|stored| stored < *cached_version) {
        true => "The API server serves a stale cache: it is ahead of etcd, as after a restore",
        false => "The API server serves a stale cache: it no longer follows etcd",
    };
    let finding = Finding::new(CODE, Critical, SUBJECT, summary)
        .evidence([format!("The cache has {subject} at resourceVersion {cached_version}, and etcd {stored}.")])
        .fix("Restart the API servers, and then the controller managers, schedulers and kubelets.");
    Some(finding.affects([ALL_LEASES]))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let stale = |world: &mut World| {
        world.keep([StaleObject { subject: "Lease/a/b".into(), cached_version: 900, stored_version: Some(20) }])
    };
    test.fires(Critical, "ahead of etcd", stale);
    test.follows(etcd_revision_rewound::CODE, |world| {
        stale(world);
        world.edit_etcd(|round| round.endpoints.iter_mut().for_each(|it| it.read = Ok(20)));
    });
    test.quiet("the API servers were restarted after the restore", |world| {
        world.edit_etcd(|round| round.endpoints.iter_mut().for_each(|it| it.read = Ok(20)));
    });
}
