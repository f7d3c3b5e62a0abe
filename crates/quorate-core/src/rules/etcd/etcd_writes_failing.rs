use super::*;

rule! {
    /// Nearly all of the API server's writes to etcd fail at once, while its reads pass.
    ///
    /// It is critical. That is how a full etcd looks without access to it, since `/readyz` stays ok. If etcd can be
    /// read and has no alarm, the finding says that instead.
    ///
    /// What to do: stop what writes the most. With `--ssh` or etcd's certificates, run `quorate etcd reclaim`. On a
    /// managed cluster, call the provider.
    code: "etcd-writes-failing",
    needs: [API_METRICS],
    caused_by: [etcd_alarm, etcd_quorum_lost] if same_etcd,
}

/// The API server's counts cover about this long, so they still hold the writes that an alarm refused.
const COUNTS_LAG_SECONDS: f64 = 30.0;

fn was_just_disarmed(cx: &Context) -> bool {
    let mut alarms = cx.world.episodes.iter().filter(|it| it.finding.code == etcd_alarm::CODE);
    alarms.any(|it| it.until.is_none_or(|until| seconds_between(until, cx.now) < COUNTS_LAG_SECONDS))
}

fn is_known_to_have_no_alarm(cx: &Context) -> bool {
    let mut answering = cx.etcd.iter().filter(|cluster| cluster.database.is_none() && cluster.revision.is_some());
    cx.world.etcd.failure.is_none() && answering.any(|cluster| cluster.alarms().is_empty())
}

fn check(cx: &Context) -> Option<Finding> {
    let metrics = cx.world.all::<ApiMetrics>().next()?;
    let (writes, reads) = (metrics.recent_etcd_writes, metrics.recent_etcd_reads);
    (writes.failed >= 2
        && writes.failed * 10 >= writes.count * 8
        && writes.mean_seconds() < 1.0
        && reads.failed * 2 <= reads.count)
        .then_some(())?;
    let (summary, fix) = if is_known_to_have_no_alarm(cx) {
        (!was_just_disarmed(cx)).then_some(())?;
        (
            "etcd refuses the API server's writes, though it has no alarm".into(),
            "Read the API server's log for etcd's error.",
        )
    } else {
        let size = metrics.database_bytes.map(|size| format!(" at {}", bytes(size))).unwrap_or_default();
        (
            format!("etcd refuses writes but serves reads, so it is probably full{size}{}", what_fills(cx)),
            "Stop what writes the most. Then, with --ssh or etcd's certificates: quorate etcd reclaim",
        )
    };
    let finding = Finding::new(CODE, Critical, "Etcd/etcd", summary)
        .evidence([format!(
            "{} of the API server's last {} to etcd failed.",
            writes.failed,
            count(writes.count, "write")
        )])
        .fix(fix);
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
    test.fires(Critical, "probably full. Most of it is configmaps (3,000 objects)", |world| {
        fail(10)(world);
        world.etcd = Reading::default();
        world.put(Event::Etcd(Err(failure(Problem::NotConfigured))));
    });
    let disarmed = |seconds| {
        move |world: &mut World| {
            fail(10)(world);
            let finding = Finding::new(etcd_alarm::CODE, Critical, "Etcd/etcd", "");
            let alarm = Episode { finding, from: at(-100), until: Some(at(seconds)), end: EpisodeEnd::Cleared };
            world.put(Event::Episodes(vec![alarm]));
        }
    };
    test.fires(Critical, "though it has no alarm", disarmed(-40));
    test.quiet("the alarm was disarmed just now", disarmed(-5));
    test.quiet("a few writes fail", fail(2));
}
