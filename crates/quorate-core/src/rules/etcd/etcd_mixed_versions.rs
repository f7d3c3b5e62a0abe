use std::collections::BTreeSet;

use super::*;

rule! {
    /// etcd's members run different versions.
    ///
    /// It is info, because that is normal during an upgrade.
    ///
    /// What to do: finish the upgrade, one member at a time.
    code: "etcd-mixed-versions",
    also_reads: [ETCD, ETCD_QUORUM, KUBEDB_ETCD],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |cluster: &EtcdCluster| {
        let versions: BTreeSet<_> = cluster.members.iter().flat_map(|it| &it.status).map(|it| &it.version).collect();
        (versions.len() > 1).then(|| {
            let summary = format!("{}'s members run {}", cluster.title(), names(versions, 5));
            about(cluster, CODE, Info, summary).fix("Finish the upgrade, one member at a time.")
        })
    };
    clusters(cx).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Info, "run 3.5.16, 3.5.21", |world| {
        world.edit_etcd(|round| round.endpoints[0].status.as_mut().unwrap().version = "3.5.21".into());
    });
    test.quiet("KubeDB's etcd may run another version than the control plane's", |world| world.etcd_runs("3.5.21"));
}
