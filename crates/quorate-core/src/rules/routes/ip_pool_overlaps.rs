use super::*;
use crate::analysis::pools::{self, OpenPool};

rule! {
    /// An enabled IPPool overlaps another, or contains the addresses of nodes.
    ///
    /// It is a warning. Two pods, or a pod and a node, can then get the same address.
    ///
    /// What to do: add a pool with a range of its own, disable this one, and restart its pods.
    code: "ip-pool-overlaps",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Vec<Finding> {
    cx.network.cached(CODE, |routing| {
        let open = pools::open(routing);
        let finding = |(i, own): (usize, &OpenPool)| {
            let range = own.range()?;
            let overlaps =
                |other: &&OpenPool| other.range().is_some_and(|it| it.contains(&range) || range.contains(&it));
            let inside =
                routing.nodes.values().filter(|it| it.address(own.pool.family).is_some_and(|it| range.contains(&it)));
            let nodes: Vec<_> = inside.map(|node| &node.name).collect();
            let what = match open[..i].iter().find(overlaps) {
                _ if !nodes.is_empty() => format!("contains the address of {}", names(&nodes, 3)),
                Some(other) => format!("overlaps IPPool {}, {}", other.pool.name, other.range()?),
                None => return None,
            };
            let name = &own.pool.name;
            let finding =
                Finding::new(CODE, Warning, format!("IPPool/{name}"), format!("IPPool {name}, {range}, {what}"));
            Some(finding.fix("Add a pool with a range of its own, disable this one, and restart its pods."))
        };
        open.iter().enumerate().filter_map(finding).collect()
    })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let second = |cidr: &'static str, disabled| {
        move |world: &mut World| {
            world.put_pool(IpPool { cidr: Some("10.0.0.0/16".into()), ..pool() });
            world.put_pool(IpPool { name: "second".into(), cidr: Some(cidr.into()), disabled, ..pool() });
        }
    };
    test.fires(Warning, "IPPool second, 10.0.4.0/24, overlaps IPPool pods", second("10.0.4.0/24", false));
    test.fires(Warning, "contains the address of cp-1", second("127.9.0.0/24", false));
    test.quiet("a disabled pool only keeps a range from being masqueraded", second("127.9.0.0/24", true));
    test.quiet("they lie side by side", second("10.1.0.0/16", false));
}
