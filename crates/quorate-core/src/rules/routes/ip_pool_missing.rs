use super::*;
use crate::analysis::pools;
use crate::analysis::routing::Routing;

rule! {
    /// Some nodes have no enabled IPPool of their IP family, so new pods there get no address.
    ///
    /// It is critical, or a warning if those nodes are tainted or have a manual pool. Running pods keep their addresses.
    ///
    /// What to do: enable or add a pool, or give the nodes the label that a pool's nodeSelector asks for.
    code: "ip-pool-missing",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Vec<Finding> {
    let note = || ["Running pods keep the addresses that they have.".into()];
    cx.network.cached(CODE, |routing| Vec::from_iter(find(cx.world, routing).map(|finding| finding.evidence(note()))))
}

fn find(world: &World, routing: &Routing) -> Option<Finding> {
    // Files may leave the pools out, and a cluster may have left Calico.
    let should_have_one = !world.is_from_files() && world.ip_pools.value.is_some() && world.has_calico_node();
    (!routing.install.is_policy_only() && (should_have_one || !routing.pools.is_empty())).then_some(())?;
    let open = pools::open(routing);
    let has_pool = |node: &Node, manual: bool| open.iter().any(|it| it.pool.manual == manual && it.serves(node));
    // Calico gives a node an address only where it runs the pod network.
    let bare: Vec<_> =
        routing.nodes.values().filter(|it| it.ipv4.or(it.ipv6).is_some() && !has_pool(it, false)).collect();
    let first = bare.first()?;
    let disabled: Vec<_> = routing.pools.values().filter(|pool| pool.for_workloads && pool.disabled).collect();
    Some(match disabled.first() {
        Some(pool) if open.is_empty() => {
            let all = names(disabled.iter().map(|pool| &pool.name), 3);
            let summary = format!("New pods get no address: every IPPool is disabled ({all})");
            let fix = pools::patch_command(pool, r#""disabled":false"#);
            Finding::new(CODE, Critical, format!("IPPool/{}", pool.name), summary).fix(fix)
        }
        None if open.is_empty() => {
            let summary = "New pods get no address: Calico has no IPPool for pods";
            Finding::new(CODE, Critical, "IPPool/default-ipv4-ippool", summary)
                .fix("Create the IPPool again, with the CIDR that the running pods have.")
        }
        _ => {
            // A node that is kept for pods on the host's network needs no pool, and pods may ask for a manual one.
            let is_reserved = |node: &Node| node.taints.iter().any(|it| it.effect != "PreferNoSchedule");
            let may_be_meant = bare.iter().all(|node| is_reserved(node) || has_pool(node, true));
            let all: Vec<_> = bare.iter().map(|node| &node.name).collect();
            let summary =
                format!("New pods on {} get no address: no enabled, automatic IPPool is for them", names(&all, 3));
            Finding::new(CODE, if may_be_meant { Warning } else { Critical }, format!("Node/{}", first.name), summary)
                .also_about("Node", all)
                .evidence(disabled.iter().map(|pool| format!("IPPool {} is disabled.", pool.name)))
                .fix("Enable or add a pool of their IP family, or give them the label that a pool's nodeSelector asks for.")
        }
    })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "every IPPool is disabled", |world| world.put_pool(IpPool { disabled: true, ..pool() }));
    test.fires(Critical, "New pods on worker-1, worker-2 get no address", |world| {
        world.put_pool(IpPool { node_selector: Some(format!("has({MASTER})")), ..pool() });
    });
    test.quiet("another pool has taken over", |world| {
        world.put_pool(IpPool { disabled: true, ..pool() });
        world.put_pool(IpPool { name: "new".into(), ..pool() });
    });
}
