use super::*;

rule! {
    /// BGP sessions that the configuration expects have been down or absent for 8 s.
    ///
    /// It is a warning. No node is known to have lost all its routes.
    ///
    /// What to do: check the calico-node pod and its log on that node, and that the BGP port is open between the nodes.
    code: "sessions-down",
    needs: [NODES, CALICO],
    also_reads: [BGP_SESSIONS],
}

fn check(cx: &Context) -> Option<Finding> {
    let trouble = cx.first_found(&[node_isolated::CODE, bird_down::CODE]).is_none().then(|| Trouble::of(cx))??;
    let isolated: BTreeSet<_> = trouble.isolated.iter().collect();
    let (busiest, _) = trouble.by_node.iter().max_by_key(|(node, down)| (down.len(), isolated.contains(node)))?;
    let whose =
        if isolated.is_empty() { String::new() } else { format!("; none is up on {}", names(&trouble.isolated, 3)) };
    let summary = format!("{} not established{whose}", count(trouble.down.len(), "expected BGP session"));
    Some(trouble.finding(cx, CODE, Warning, busiest, summary))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let down_since = |second| {
        move |world: &mut World| {
            observe(world, "cp-1", Ok(vec![up(2), up(3), down(11, second), up(12)]), 0);
            observe(world, "worker-1", Ok(vec![down(1, second), up(2), up(3)]), 0);
        }
    };
    test.fires(Warning, "1 expected BGP session not established", down_since(-9));
    test.quiet("the session is only just starting", down_since(-2));
}
