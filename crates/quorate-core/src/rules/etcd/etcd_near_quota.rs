use super::*;

rule! {
    /// A member's database is at 80% or more of the quota that etcd reports.
    ///
    /// It is a warning. At the quota, etcd refuses writes.
    ///
    /// What to do: run `quorate etcd reclaim`. If the size in use stays high, delete objects or raise the quota.
    code: "etcd-near-quota",
    also_reads: [ETCD, ETCD_QUORUM, KUBEDB_ETCD],
}

fn check(cx: &Context) -> Vec<Finding> {
    let percent = |member: &EtcdMember| member.status.as_ref()?.size.saturating_mul(100).checked_div(member.quota?);
    let finding = |cluster: &EtcdCluster| {
        let fullest = cluster.members.iter().filter_map(percent).max().filter(|percent| *percent >= 80)?;
        let filling = if cluster.database.is_none() { what_fills(cx) } else { String::new() };
        let summary = format!("{}'s database is at {fullest}% of its quota{filling}", cluster.title());
        let finding = about(cluster, CODE, Warning, summary)
            .evidence(cluster.members.iter().filter_map(disk_usage))
            .fix("Defragment each member in turn. If the size in use stays high, delete objects or raise the quota.");
        Some(finding.offer([reclaim(cluster)]))
    };
    clusters(cx).filter(|cluster| !cluster.alarms().contains(NOSPACE)).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let quota = |mib: u64| move |world: &mut World| world.edit_etcd(|round| round.endpoints[0].quota = Some(mib << 20));
    test.fires(Warning, "is at 80% of its quota", quota(375));
    test.quiet("79% is below the limit", quota(376));
}
