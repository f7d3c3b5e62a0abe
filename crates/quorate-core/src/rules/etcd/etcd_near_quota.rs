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

/// Until then, little new history has built up.
const RECLAIM_LASTS_SECONDS: f64 = 900.0;

fn was_just_reclaimed(cx: &Context, cluster: &EtcdCluster) -> bool {
    let is_recent = |run: &&RunRecord| run.is_done() && seconds_between(run.began, cx.now) < RECLAIM_LASTS_SECONDS;
    let mut own =
        cx.world.runs().filter(is_recent).filter(|run| run.recipe.job.host().map(Host::key) == cluster.database);
    own.any(|run| {
        let ops = || run.recipe.steps.iter().map(|step| &step.op);
        ops().any(|op| matches!(op, Op::Compact { .. })) && ops().any(|op| matches!(op, Op::Defragment { .. }))
    })
}

fn list_largest(cx: &Context) -> Option<String> {
    // A key in etcd names a custom resource as `group/resource`, which kubectl does not accept.
    let largest = largest(cx).filter(|it| !it.resource.contains('/'))?;
    let place = largest.namespace.as_ref().map_or("-A".into(), |namespace| format!("-n {}", shell_word(namespace)));
    Some(format!(" List them: kubectl get {} {place}", shell_word(&largest.resource)))
}

fn check(cx: &Context) -> Vec<Finding> {
    let percent = |member: &EtcdMember| member.status.as_ref()?.size.saturating_mul(100).checked_div(member.quota?);
    let finding = |cluster: &EtcdCluster| {
        let fullest = cluster.members.iter().filter_map(percent).max().filter(|percent| *percent >= 80)?;
        let filling = if cluster.database.is_none() { what_fills(cx) } else { String::new() };
        let summary = format!("{}'s database is at {fullest}% of its quota{filling}", cluster.title());
        let finding = about(cluster, CODE, Warning, summary).evidence(cluster.members.iter().filter_map(disk_usage));
        Some(match was_just_reclaimed(cx, cluster) {
            true => {
                let list = cluster.database.is_none().then(|| list_largest(cx)).flatten().unwrap_or_default();
                finding.fix(format!("Delete objects that are not needed, or raise etcd's --quota-backend-bytes. To reclaim again would not help.{list}"))
            }
            false => finding
                .fix(
                    "Defragment each member in turn. If the size in use stays high, delete objects or raise the quota.",
                )
                .offer([reclaim(cluster)]),
        })
    };
    clusters(cx).filter(|cluster| !cluster.alarms().contains(NOSPACE)).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let quota = |mib: u64| move |world: &mut World| world.edit_etcd(|round| round.endpoints[0].quota = Some(mib << 20));
    test.fires(Warning, "is at 80% of its quota", quota(375));
    let reclaimed = |resource: &'static str| {
        move |world: &mut World| {
            quota(375)(world);
            let steps =
                [Op::Compact { revision: 9 }, Op::Defragment { member: "1".into() }].map(|op| Step::new("", op));
            let done = run(Recipe { steps: steps.into(), ..plan(Vec::new()).recipe }, Outcome::Done);
            world.put(Event::Journal(vec![RunRecord { began: at(-60), ..done }]));
            world.keep([Largest { resource: resource.into(), namespace: Some("ci".into()), ..Largest::default() }]);
        }
    };
    let built_in = test.fires(Warning, "is at 80% of its quota", reclaimed("configmaps"));
    assert!(built_in.actions.is_empty() && built_in.fix.ends_with("kubectl get configmaps -n ci"), "{built_in:?}");
    let custom = test.fires(Warning, "is at 80% of its quota", reclaimed("example.com/reports"));
    assert!(custom.fix.starts_with("Delete objects") && !custom.fix.contains("kubectl"), "{custom:?}");
    test.quiet("79% is below the limit", quota(376));
}
