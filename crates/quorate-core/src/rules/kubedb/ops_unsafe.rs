use super::*;

rule! {
    /// During a KubeDB request, two members were down together, or the leader was evicted without a handover.
    ///
    /// It is a warning, shown for an hour.
    ///
    /// What to do: check that every member is back, and read the operator's log before you submit another request.
    code: "ops-unsafe",
    needs: [KUBEDB],
    also_reads: [KUBEDB_ETCD],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |report: &RequestReport| {
        let finding = about(report, CODE, report.lapses.first()?)
            .evidence(report.lapses.iter().map(|text| format!("etcd showed that {text}.")))
            .evidence([format!("The operator says: {}.", report.request.phase)]);
        Some(finding.fix("A request cannot be aborted. Check that every member is back, and read the operator's log before you submit another."))
    };
    recent(cx).filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let evict = |ordinals: &'static [usize]| {
        move |world: &mut World| {
            world.put(Event::OpsRequests(Update::Put(request("Progressing", &[]))));
            let mut pods = member_pods();
            ordinals.iter().for_each(|ordinal| pods[*ordinal].terminating = true);
            world.put(Event::HostedPods("data/kv".into(), pods));
        }
    };
    test.fires(Warning, "kv-1, kv-2", evict(&[1, 2]));
    test.quiet("a request restarts one follower at a time", evict(&[1]));
}
