use super::*;

rule! {
    /// A selector does not parse, so it matches nothing.
    ///
    /// It is a warning.
    ///
    /// What to do: correct the selector. `quorate select` tries one out.
    code: "selector-invalid",
    also_reads: [NODES, CALICO, WORKLOADS],
    caused_by: [routes_missing, routes_in_doubt] if came_through,
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |usage: &SelectorUse| {
        let error = usage.parsed.as_ref().err()?;
        let finding = about(usage, CODE, Warning, "does not parse, so it matches nothing")
            .evidence([format!("The error: {error}.")]);
        Some(finding.fix("Correct the selector. `quorate select` tries one out."))
    };
    cx.network.selectors_in_trouble().filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let peer = |name, selector| move |world: &mut World| world.put_peer(peering(name, "all()", selector));
    test.fires(Warning, "BGPPeer/spare peerSelector does not parse", peer("spare", "has(rack"));
    test.follows(routes_missing::CODE, peer("rr-clients", "has(rack"));
    test.quiet("it parses, though it matches nothing", peer("spare", "has(rack)"));
}
