use super::*;

rule! {
    /// The change takes some nodes from a BGPPeer, which ends their sessions.
    ///
    /// It is a warning. If pod routes go with them, it follows from `routes-missing`.
    ///
    /// What to do: apply the patch first, so that the BGPPeer keeps those nodes.
    code: "sessions-lost",
    needs: [CALICO],
    also_reads: [NODES],
    caused_by: [routes_missing, routes_in_doubt] if came_through,
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let lost = Some(shift.lost()).filter(|lost| !lost.is_empty() && what_if.disturbs_peering(shift))?;
    let what = format!("end the sessions that {} gives {}", shift.usage.key(), shift.name(&lost));
    Some(what_if.finding(shift, CODE, Warning, &what))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let clients_by_rack =
        |world: &mut World| world.put_peer(peering("rr-clients", "has(rack)", &format!("has({MASTER})")));
    unlabel(test, "worker-1");
    test.fires(Warning, "end the sessions that BGPPeer/racks nodeSelector gives worker-1", |world| {
        world.put_peer(peering("racks", "has(rack)", "all()"));
    });
    test.follows(routes_missing::CODE, clients_by_rack);
    test.propose("kubernetes.io/hostname=worker-1", NodeEdit::RemoveNode);
    test.quiet("a node that goes needs no sessions", clients_by_rack);
}
