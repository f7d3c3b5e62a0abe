use super::*;

rule! {
    /// etcd's revision is below one that was seen earlier, in this run or another.
    ///
    /// It is a warning, shown for an hour. A restore without a revision bump does this, and watchers then keep stale
    /// caches.
    ///
    /// What to do: restart the API servers, controller managers, schedulers and kubelets.
    code: "etcd-revision-rewound",
    also_reads: [ETCD, ETCD_QUORUM, KUBEDB_ETCD],
    caused_by: [etcd_split] if same_etcd,
}

const SHOWN_SECONDS: f64 = 3_600.0;

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |cluster: &EtcdCluster| {
        let Rewind { from, to, noticed } =
            cluster.rewind.filter(|it| seconds_between(it.noticed, cx.now) < SHOWN_SECONDS)?;
        let (etcd, when) = (cluster.title(), clock(noticed, cx.now));
        let summary = format!("{etcd}'s revision went back from {from} to {to}, noticed at {when}");
        let finding = about(cluster, CODE, Warning, summary)
            .evidence(["A restore without a revision bump does this, and watchers then keep stale caches.".into()])
            .fix("Restart the API servers, controller managers, schedulers and kubelets.");
        Some(finding.since(Some(noticed)))
    };
    clusters(cx).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let at_revision = |revision| {
        move |world: &mut World| {
            world.edit_etcd(|round| round.endpoints.iter_mut().for_each(|it| it.read = Ok(revision)))
        }
    };
    test.fires(Warning, "went back from 500 to 20", at_revision(20));
    test.quiet("a restore with a revision bump", at_revision(1_000_020));
}
