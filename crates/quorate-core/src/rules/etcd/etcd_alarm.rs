use super::*;

rule! {
    /// etcd has raised its NOSPACE or CORRUPT alarm, and refuses writes.
    ///
    /// It is critical. An alarm never clears by itself. For NOSPACE, it names the resource that takes most of the room.
    ///
    /// What to do: for NOSPACE, stop what writes that resource, and run `quorate etcd reclaim`. For CORRUPT, replace
    /// the damaged member or restore the cluster, and disarm the alarm last.
    code: "etcd-alarm",
    also_reads: [ETCD, ETCD_QUORUM, KUBEDB_ETCD],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |cluster: &EtcdCluster, alarm: &str| {
        let fix = match alarm {
            NOSPACE => {
                "Compact, defragment each member in turn, then disarm the alarm, as `quorate etcd reclaim` does. It never clears by itself."
            }
            _ => "Replace the damaged member or restore the cluster, and disarm the alarm last.",
        };
        let filling = if alarm == NOSPACE && cluster.database.is_none() { what_fills(cx) } else { String::new() };
        about(
            cluster,
            CODE,
            Critical,
            format!("{} refuses writes: its {alarm} alarm is raised{filling}", cluster.title()),
        )
        .part(alarm)
        .evidence(cluster.members.iter().filter_map(disk_usage))
        .fix(fix)
        .offer((alarm == NOSPACE).then(|| reclaim(cluster)))
    };
    clusters(cx).flat_map(|cluster| cluster.alarms().into_iter().map(move |alarm| finding(cluster, alarm))).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let full = test.fires(Critical, "its NOSPACE alarm is raised", |world| {
        world.edit_etcd(|round| round.endpoints[0].status.as_mut().unwrap().alarms.push(NOSPACE.into()));
    });
    assert_eq!(full.actions[0].words(), "etcd reclaim");
    test.quiet("a nearly full database still takes writes", |world| {
        world.edit_etcd(|round| round.endpoints[0].quota = Some(301 << 20));
    });
}
