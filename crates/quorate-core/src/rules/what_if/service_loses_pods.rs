use super::*;

rule! {
    /// The change takes every pod from behind a Service.
    ///
    /// It is a warning. Each of its pods is on a node that goes, or belongs to a DaemonSet that leaves its node.
    ///
    /// What to do: move or add pods first, or expect a gap until they are rescheduled.
    code: "service-loses-pods",
    needs: [WORKLOADS],
    also_reads: [NODES],
    runs: [check_step],
}

fn check_step(what_if: &WhatIf) -> Vec<Finding> {
    let WhatIf { before, after, shifts, .. } = what_if;
    let daemons: Vec<_> =
        shifts.iter().filter(|it| it.effect() == Effect::Daemon && !it.unmatched.is_empty()).collect();
    let goes = |pod: &Object| {
        let Some(node) = &pod.node else { return false };
        let deletes = |shift: &&Shift| {
            let id = shift.usage.object();
            let is_its_own =
                id.namespace == pod.id.namespace && pod.controller == Some(format!("{}/{}", id.kind, id.name));
            is_its_own && shift.unmatched.contains(node)
        };
        (before.contains_key(node) && !after.contains_key(node)) || daemons.iter().any(deletes)
    };
    let finding = |usage: &SelectorUse| {
        let pods: Vec<_> = usage.candidates(what_if.world).filter(|pod| usage.selects_object(pod)).collect();
        (!pods.is_empty() && pods.iter().all(|pod| goes(pod))).then(|| {
            let summary = format!("{} would take every pod from behind {}", what_if.title(), usage.object());
            (usage.finding(CODE, Warning, summary))
                .evidence([format!("They are {}.", names(pods.iter().map(|pod| &pod.id.name), 8))])
                .fix("Move or add pods first, or expect a gap until they are rescheduled.")
        })
    };
    let takes_pods = before.len() != after.len() || !daemons.is_empty();
    what_if.uses.iter().filter(|usage| takes_pods && usage.object().kind == "Service").filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let pods_on = |nodes: &'static [&str]| {
        move |world: &mut World| {
            world.add_workload("Service", Effect::Config, "app=web");
            let labels = Labels::from_iter([("app", "web")]);
            let pod =
                |node: &&str| Object { labels: labels.clone(), node: Some((*node).into()), ..object("Pod", node) };
            world.edit_inventory(|inventory| inventory.objects.extend(nodes.iter().map(pod).map(Into::into)));
        }
    };
    test.propose("kubernetes.io/hostname=worker-1", NodeEdit::RemoveNode);
    test.fires(Warning, "take every pod from behind Service/shop/it", pods_on(&["worker-1"]));
    test.quiet("one pod stays", pods_on(&["worker-1", "worker-2"]));
}
