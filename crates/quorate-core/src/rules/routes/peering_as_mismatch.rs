use super::*;
use crate::analysis::routing::Routing;

rule! {
    /// A BGPPeer expects its peers in another AS than they are in, so its sessions cannot come up.
    ///
    /// It is a warning. It also covers a `localASNumber` beside a `peerSelector` that would lose routes if Calico
    /// applied it, as its documentation says. Calico 3.31 and 3.32 ignore it there. In files, that case is critical.
    ///
    /// What to do: make the `asNumber` at each end agree with the AS, or the `localASNumber`, of the other.
    code: "peering-as-mismatch",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Vec<Finding> {
    let fix = "Make the asNumber at each end agree with the AS, or the localASNumber, of the other.";
    let summary = |[peer, from, to, detail]: [&str; 4]| format!("BGPPeer {peer} makes {from} expect {to} in {detail}");
    cx.network.cached(CODE, |routing| {
        let wrong = mismatches::find(cx, Mismatch::AsNumber, CODE, Warning, fix, summary);
        wrong.into_iter().chain(ignored_local_as(cx, routing)).collect()
    })
}

/// Nodes that peer only because confd ignores it are at risk.
fn ignored_local_as(cx: &Context, routing: &Routing) -> Option<Finding> {
    let peer = routing.peers.values().find(|peer| peer.peer_selector.is_some() && peer.local_as_number > Some(0))?;
    let as_written = Routing { local_as_with_selectors: true, ..routing.clone() }.planes();
    let lost = needed_routes_missing(&as_written).saturating_sub(needed_routes_missing(&cx.network.planes));
    let (name, number, lost) = (&peer.name, peer.local_as_number.filter(|_| lost > 0)?, count(lost, "pod route"));
    let summary = format!(
        "BGPPeer {name} has the localASNumber {number}, which its peers do not expect: as written, it loses {lost}"
    );
    // A cluster's sessions show whether it has come to that. Files cannot.
    let severity = if cx.world.is_from_files() { Critical } else { Warning };
    let why = "Calico 3.31 and 3.32 ignore localASNumber beside a peerSelector, so there the sessions still come up.";
    let finding =
        Finding::new(CODE, severity, format!("BGPPeer/{name}"), summary).part("localASNumber").evidence([why.into()]);
    Some(finding.fix("Remove localASNumber, or peer by peerIP with the matching asNumber at the other end."))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let expects = |as_number| {
        move |world: &mut World| {
            world.put_peer(BgpPeer { as_number, ..by_address("worker-1", 12) });
            world.put_peer(by_address("worker-2", 11));
        }
    };
    test.fires(Warning, "expect worker-2 in AS 65000, but they are in AS 64512", expects(65_000));
    test.quiet("both ends name the right AS", expects(64_512));
}
