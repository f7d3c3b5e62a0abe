use super::*;

rule! {
    /// BIRD is not running on a node.
    ///
    /// It is a warning, because graceful restart keeps the routes for two minutes. After that it is `node-isolated`.
    ///
    /// What to do: check the calico-node pod and its log on that node.
    code: "bird-down",
    needs: [NODES, CALICO],
    also_reads: [BGP_SESSIONS],
}

fn check(cx: &Context) -> Option<Finding> {
    let is_worst =
        cx.found(node_isolated::CODE).is_empty() && cx.sessions.rows.observed().any(|row| row.bird_is_dead());
    let trouble = is_worst.then(|| Trouble::of(cx))??;
    let summary = format!("BIRD is not running on {}{}", names(&trouble.dead_birds, 3), trouble.since(cx.now));
    Some(trouble.finding(cx, CODE, Warning, trouble.dead_birds.first()?, summary))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let fails = |problem| move |world: &mut World| observe(world, "cp-1", Err(failure(problem)), 0);
    test.fires(Warning, "BIRD is not running on cp-1", fails(Problem::Refused));
    test.quiet("an exec that times out proves nothing", fails(Problem::TimedOut));
}
