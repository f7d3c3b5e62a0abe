use super::*;

rule! {
    /// The change leaves nodes with no IPPool, so that new pods there get no address.
    ///
    /// It is critical, or a warning if only a pool is left unused.
    ///
    /// What to do: apply the patch first, or add a pool for those nodes.
    code: "pool-without-nodes",
    also_reads: [NODES, CALICO, WORKLOADS],
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let (id, is_empty) = (shift.usage.object(), shift.is_left_empty());
    (shift.effect() == Effect::Pool && (is_empty || !shift.unmatched.is_empty())).then_some(())?;
    let bare = without_a_pool(what_if, shift);
    if bare.is_empty() {
        return is_empty.then(|| what_if.finding(shift, CODE, Warning, &format!("leave {id} with no node")));
    }
    let also = if is_empty { format!("{id} with no node, and ") } else { String::new() };
    let what = format!("leave {also}{} with no pool, so that new pods there get no address", shift.name(&bare));
    // Files may not hold every pool.
    Some(what_if.finding(shift, CODE, if shift.imagined { Warning } else { Critical }, &what))
}

fn without_a_pool(what_if: &WhatIf, shift: &Shift) -> Vec<String> {
    let family = |usage: &SelectorUse| {
        let id = usage.object();
        what_if.world.ip_pools.get(&id.name).filter(|_| id.kind == "IPPool").map(|pool| pool.family)
    };
    let is_pool = |it: &Dependency| it.effect == Effect::Pool && it.selects == Selects::Nodes;
    let pools = what_if.uses.iter().filter(|usage| is_pool(&usage.dependency));
    let pools = pools.filter(|usage| !usage.holder.idle && family(usage) == family(shift.usage));
    let covered = |node: &Node| pools.clone().flat_map(|usage| &usage.parsed).any(|selector| selector.selects(node));
    let bare =
        shift.pairs.iter().filter(|(before, after)| covered(before) && after.as_ref().is_some_and(|it| !covered(it)));
    bare.map(|(node, _)| node.name.clone()).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let by_rack = |name: &str| IpPool { name: name.into(), node_selector: Some("has(rack)".into()), ..pool() };
    unlabel(test, "worker-1");
    test.fires(Critical, "leave worker-1 with no pool", |world| world.put_pool(by_rack("pods")));
    test.quiet("another pool is for every node", |world| world.put_pool(by_rack("racks")));
}
