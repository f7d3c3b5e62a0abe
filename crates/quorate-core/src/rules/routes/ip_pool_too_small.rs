use super::*;
use crate::analysis::pools::{self, OpenPool};

rule! {
    /// The IPPools have fewer blocks than there are nodes to use them, and strict affinity forbids borrowing.
    ///
    /// It is critical: some node can give no pod an address. On a live cluster, the setting is read only for a what-if.
    ///
    /// What to do: add a pool, or replace the pool with one of smaller blocks.
    code: "ip-pool-too-small",
    needs: [NODES, CALICO],
    also_reads: [WORKLOADS],
}

fn blocks(open: &OpenPool) -> Option<usize> {
    let block = open.pool.block_size.unwrap_or(if open.pool.family == Family::V4 { 26 } else { 122 });
    let spare_bits = block.checked_sub(open.range()?.prefix_len().into());
    Some(spare_bits.map_or(0, |bits| 1_usize.checked_shl(bits).unwrap_or(usize::MAX)))
}

fn check(cx: &Context) -> Vec<Finding> {
    cx.network.cached(CODE, |routing| {
        if !cx.world.objects().any(|object| object.detail.as_deref() == Some(&Detail::StrictAffinity)) {
            return Vec::new();
        }
        let open: Vec<_> = pools::open(routing).into_iter().filter(|it| !it.pool.manual).collect();
        // Nodes that can choose between the same pools share their blocks.
        let mut users: BTreeMap<Vec<usize>, usize> = BTreeMap::new();
        for (node, family) in routing.nodes.values().flat_map(|node| Family::BOTH.map(|family| (node, family))) {
            let own = (0..open.len()).filter(|i| open[*i].pool.family == family && open[*i].serves(node));
            *users.entry(own.collect()).or_default() += 1;
        }
        let finding = |(own, nodes): (Vec<usize>, usize)| {
            let blocks = own.iter().try_fold(0_usize, |sum, i| Some(sum.saturating_add(blocks(&open[*i])?)))?;
            let all: Vec<_> = own.iter().map(|i| &open[*i].pool.name).collect();
            let (has, needs) = (count(blocks, "block"), count(nodes, "node"));
            let summary =
                format!("IPPool {} has {has} for {needs}, so some can give no pod an address", names(&all, 3));
            let finding = Finding::new(CODE, Critical, format!("IPPool/{}", all.first()?), summary)
                .evidence(["strictAffinity is on, so a node cannot borrow addresses from another's block.".into()]);
            (blocks < nodes).then(|| finding.fix("Add a pool, or replace this one with a pool of a larger blockSize."))
        };
        users.into_iter().filter_map(finding).collect()
    })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let pool_of = |cidr: &'static str, is_strict: bool| {
        move |world: &mut World| {
            world.put_pool(IpPool { cidr: Some(cidr.into()), ..pool() });
            let detail = is_strict.then(|| Detail::StrictAffinity.into());
            world.add_object(Object { detail, ..object("IPAMConfig", "default") });
        }
    };
    test.fires(Critical, "IPPool pods has 4 blocks for 5 nodes", pool_of("10.0.0.0/24", true));
    test.quiet("nodes may borrow", pool_of("10.0.0.0/24", false));
    test.quiet("each node has a block", pool_of("10.0.0.0/23", true));
}
