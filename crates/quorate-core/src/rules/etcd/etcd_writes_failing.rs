use super::*;

rule! {
    /// Nearly all of the API server's writes to etcd fail at once, while its reads pass.
    ///
    /// It is critical. That is how a full etcd looks without access to it, since `/readyz` stays ok.
    ///
    /// What to do: stop what writes the most. With `--ssh` or etcd's certificates, run `quorate etcd reclaim`. On a
    /// managed cluster, call the provider.
    code: "etcd-writes-failing",
    needs: [API_METRICS],
    caused_by: [etcd_alarm, etcd_quorum_lost] if same_etcd,
}

fn check(cx: &Context) -> Option<Finding> {
    let metrics = cx.world.all::<ApiMetrics>().next()?;
    let (writes, reads) = (metrics.recent_etcd_writes, metrics.recent_etcd_reads);
    (writes.failed >= 2
        && writes.failed * 10 >= writes.count * 8
        && writes.mean_seconds() < 1.0
        && reads.failed * 2 <= reads.count)
        .then_some(())?;
    let size = metrics.database_bytes.map(|size| format!(" at {}", bytes(size))).unwrap_or_default();
    let summary = format!("etcd refuses writes but serves reads, so it is probably full{size}{}", what_fills(cx));
    let finding = Finding::new(CODE, Critical, "Etcd/etcd", summary)
        .evidence([format!(
            "{} of the API server's last {} to etcd failed.",
            writes.failed,
            count(writes.count, "write")
        )])
        .fix("Stop what writes the most. Then, with --ssh or etcd's certificates: quorate etcd reclaim");
    Some(Finding { inferred: true, ..finding.affects([ALL_LEASES]) })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    use crate::sources::api_metrics::Calls;
    let fail = |failed| {
        let largest = Some(Largest { resource: "configmaps".into(), objects: Some(3_000), ..Largest::default() });
        let recent_etcd_writes = Calls { count: 10, failed, ..Calls::default() };
        move |world: &mut World| world.keep([ApiMetrics { recent_etcd_writes, largest, ..ApiMetrics::default() }])
    };
    test.fires(Critical, "probably full. Most of it is configmaps (3,000 objects)", fail(10));
    test.quiet("a few writes fail", fail(2));
}
