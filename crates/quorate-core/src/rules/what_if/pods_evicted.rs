use super::*;

rule! {
    /// The change evicts pods that can go elsewhere, or a bare pod that nothing would create again.
    ///
    /// It is a warning.
    ///
    /// What to do: drain those nodes first, or apply the patch so that the pods stay.
    code: "pods-evicted",
    also_reads: [NODES, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let (id, evicts) = (shift.usage.object(), shift.evicts());
    let is_left = |node: &String| shift.gone.contains(node) || (evicts && shift.repelled.contains(node));
    let what = match shift.effect() {
        Effect::Pod if shift.usage.holder.node.as_ref().is_some_and(is_left) => {
            format!("delete {id} at once, and no controller would create it again")
        }
        Effect::Schedule if evicts && !shift.is_left_empty() => {
            format!("evict any pods of {id} from {}", shift.name(&shift.lost()))
        }
        _ => return None,
    };
    Some(what_if.finding(shift, CODE, Warning, &what))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    taint(test, "worker-1", "NoExecute");
    test.fires(Warning, "evict any pods of Deployment/shop/it from worker-1", on_racks("Deployment", Effect::Schedule));
    test.fires(Warning, "no controller would create it again", on_racks("Pod", Effect::Pod));
    taint(test, "worker-2", "NoExecute");
    test.quiet("the pod is on another node", on_racks("Pod", Effect::Pod));
}
