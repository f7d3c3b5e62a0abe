use super::*;
use crate::analysis::planes::Plane;

rule! {
    /// The change stops Cilium, MetalLB or Calico from announcing Services.
    ///
    /// It is critical, or a warning if some nodes go on announcing.
    ///
    /// What to do: apply the patch first, so that the same nodes go on announcing.
    code: "announcement-lost",
    also_reads: [NODES, CALICO, WORKLOADS],
    caused_by: [routes_missing, routes_in_doubt] if came_through,
    runs: [check_shift],
}

fn check_shift((what_if, shift): (&WhatIf, &Shift)) -> Option<Finding> {
    let (id, key, is_empty) = (shift.usage.object(), shift.usage.key(), shift.is_left_empty());
    let (severity, what) = match (shift.effect(), &shift.unmatched[..]) {
        _ if ends_last_uplink(what_if, shift) => {
            (Critical, format!("end the last session to a router, through {key}, so that no Service is announced"))
        }
        // Retiring a rack retires its own configuration with it.
        (Effect::Announce, []) if is_empty && others_go_on(what_if, id) => {
            (Warning, format!("leave {id} with no node"))
        }
        (Effect::Announce, _) if is_empty => (Critical, format!("stop {id} announcing, at once and from every node")),
        (Effect::Announce, nodes @ [_, ..]) => (Warning, format!("stop {id} announcing from {}", shift.name(nodes))),
        _ => return None,
    };
    Some(what_if.finding(shift, CODE, severity, &what))
}

pub fn ends_last_uplink(what_if: &WhatIf, shift: &Shift) -> bool {
    let has_uplink =
        |planes: &[Plane]| planes.iter().flat_map(|plane| &plane.topology.outside).any(|it| !it.is_empty());
    what_if.disturbs_peering(shift)
        && what_if.world.bgp_configs.iter().any(|config| config.announces_services)
        && what_if.world.bgp_peers.get(&shift.usage.object().name).is_some_and(|peer| peer.peer_ip.is_some())
        && what_if.routes.as_ref().is_some_and(|routes| has_uplink(&routes.before) && !has_uplink(&routes.after))
}

fn others_go_on(what_if: &WhatIf, id: &ObjectRef) -> bool {
    let alike =
        what_if.uses.iter().filter(|it| it.object().kind == id.kind && it.dependency.effect == Effect::Announce);
    alike.flat_map(|usage| &usage.parsed).any(|selector| what_if.after.values().any(|node| selector.selects(node)))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let uplink = |announces_services| {
        move |world: &mut World| {
            let config =
                BgpConfig { name: "default".into(), mesh: Some(false), announces_services, ..BgpConfig::default() };
            world.put(Event::BgpConfigs(Update::Put(config)));
            world.put_peer(BgpPeer { node_selector: Some("has(rack)".into()), ..router() });
        }
    };
    unlabel(test, "worker-1,worker-2");
    test.fires(Critical, "at once and from every node", on_racks("BGPAdvertisement", Effect::Announce));
    test.fires(Critical, "end the last session to a router", uplink(true));
    test.quiet("Calico announces no Service", uplink(false));
}
