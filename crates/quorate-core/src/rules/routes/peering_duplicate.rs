use super::*;

rule! {
    /// A BGPPeer repeats sessions that the node mesh already gives.
    ///
    /// It is info. One session of each pair stays idle.
    ///
    /// What to do: turn the mesh off, or narrow the BGPPeer.
    code: "peering-duplicate",
    needs: [NODES, CALICO],
}

fn check(cx: &Context) -> Vec<Finding> {
    let fix = "Turn the mesh off or narrow the BGPPeer. Until then, one session of each pair stays idle.";
    let summary = |[peer, from, ..]: [&str; 4]| {
        format!("BGPPeer {peer} repeats sessions that the node mesh already gives {from}")
    };
    cx.network.cached(CODE, |_| mismatches::find(cx, Mismatch::Duplicate, CODE, Info, fix, summary))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let with_mesh = |mesh| {
        move |world: &mut World| {
            let config = BgpConfig { name: "default".into(), mesh: Some(mesh), ..BgpConfig::default() };
            world.put(Event::BgpConfigs(Update::Put(config)));
            world.put_peer(peering("all", "all()", "all()"));
        }
    };
    test.fires(Info, "BGPPeer all repeats sessions", with_mesh(true));
    test.quiet("the mesh is off", with_mesh(false));
}
