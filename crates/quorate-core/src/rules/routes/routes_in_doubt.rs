use super::*;

rule! {
    /// A change has left the pod routes to routers outside the cluster.
    ///
    /// It is a warning, because those routers may pass the routes on. It becomes `routes-missing` once no session to
    /// one of them brings a route in.
    ///
    /// In a what-if it is critical, unless those routers are seen to send routes today.
    ///
    /// What to do: check the pod routes on a node. If they are gone, undo the change that the finding names.
    code: "routes-in-doubt",
    needs: [NODES, CALICO],
    also_reads: [ROUTE_REACH],
    runs: [check, check_step],
}

fn check(cx: &Context) -> Option<Finding> {
    cx.network.in_doubt.as_ref().filter(|_| cx.sessions.outside_helps(cx.network) != Some(false))?;
    let mut finding = outage::finding(cx, CODE, Warning, Some("Pod routes now depend on routers outside the cluster"))?;
    let doubt = "What follows holds unless those routers pass pod routes on, which cannot be seen from here.";
    finding.evidence.insert(0, doubt.into());
    Some(finding)
}

fn check_step(what_if: &WhatIf) -> Option<Finding> {
    let finding = outage_forecast::finding(what_if, CODE, true)?;
    let seen = "Those routers do send routes today, though we cannot tell whether pod routes are among them.";
    let helps = what_if.sessions.outside_helps(what_if.network) == Some(true);
    Some(if helps { Finding { severity: Warning, ..finding.evidence([seen.into()]) } } else { finding })
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "now depend on routers outside the cluster", |world| {
        world.put_peer(router());
        world.remove_the_label();
        observe(world, "cp-1", Ok(vec![up(250)]), 0);
    });
    test.quiet("the routes do not rest on the router", |world| world.put_peer(router()));

    test.propose_upgrade("1.24");
    test.fires(Critical, "unless outside routers step in", |world| world.put_peer(router()));
}
