use super::*;

rule! {
    /// etcd's endpoints answer as separate clusters.
    ///
    /// It is critical. They have different cluster IDs, or different leaders and member lists. Each API server then
    /// sees other data. Restoring each member by itself does this.
    ///
    /// What to do: stop the API servers, keep the part with the right data, and join the other members to it.
    code: "etcd-split",
    also_reads: [ETCD, ETCD_QUORUM, KUBEDB_ETCD],
}

fn check(cx: &Context) -> Vec<Finding> {
    by_database(cx).filter_map(split).collect()
}

fn split(parts: &[EtcdCluster]) -> Option<Finding> {
    let live: Vec<_> = parts.iter().filter(|part| part.members.iter().any(|member| member.status.is_some())).collect();
    let first = live.first().filter(|first| live.len() > 1 || first.diverged)?;
    let evidence = live.iter().flat_map(|part| &part.members).filter_map(|member| {
        let (status, url) = (member.status.as_ref()?, member.url.as_deref()?);
        let leader = status.leader.map_or("none".into(), |id| format!("{id:x}"));
        Some(format!("{} ({url}) is in cluster {:x}, leader {leader}.", member.name, status.cluster_id))
    });
    let summary =
        format!("{} is split: its endpoints answer as {} separate clusters", first.title(), live.len().max(2));
    Some(about(first, CODE, Critical, summary).evidence(evidence).fix(
        "If these endpoints should be one cluster, stop the API servers, keep the part with the right data and rejoin the other members to it.",
    ))
}

#[cfg(test)]
pub(super) fn separate_cp_3(world: &mut World) {
    world.edit_etcd(|round| round.endpoints[2].status.as_mut().unwrap().cluster_id = 0xc2);
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "answer as 2 separate clusters", separate_cp_3);
    test.quiet("a member that does not answer is in no other cluster", |world| {
        world.etcd_behaves(&[Serves, Serves, Fails(Problem::Refused)]);
    });
}
