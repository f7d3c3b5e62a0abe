use super::*;

rule! {
    /// A BGPPeer makes nodes dial others that have no session back, so its sessions cannot come up.
    ///
    /// It is a warning.
    ///
    /// What to do: add the reverse BGPPeer, or drop `reversePeering: Manual`, and check the port in `peerIP`.
    code: "peering-one-sided",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Vec<Finding> {
    let fix = "Add the reverse BGPPeer, or drop reversePeering: Manual, and check the port in peerIP.";
    let summary = |[peer, from, to, why]: [&str; 4]| format!("BGPPeer {peer} makes {from} dial {to}, but {why}");
    cx.network.cached(CODE, |_| mismatches::find(cx, Mismatch::OneSided, CODE, Warning, fix, summary))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let workers = |manual_reverse| {
        let [from, to] = [1, 2].map(|n| format!("kubernetes.io/hostname == 'worker-{n}'"));
        move |world: &mut World| world.put_peer(BgpPeer { manual_reverse, ..peering("workers", &from, &to) })
    };
    test.fires(Warning, "makes worker-1 dial worker-2, but they have no session back", workers(true));
    test.quiet("Calico adds the reverse session", workers(false));
}
