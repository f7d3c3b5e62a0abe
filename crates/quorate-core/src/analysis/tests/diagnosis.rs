//! Naming the cause.

use super::*;

fn top(world: &World) -> Finding {
    analyse(world, 300).findings.remove(0)
}

#[test]
fn a_label_seen_leaving_is_named_and_innocent_changes_are_not() {
    let mut world = reflected(6, true);
    world.apply(Event::BgpPeers(Update::Put(peering("spare", "has(x)", "has(y)"))), at(5));
    remove_the_label(&mut world, 287);
    world.apply(Event::Nodes(Update::Put(labelled(node("worker-1", 11), "x", "1"))), at(290));
    let finding = top(&world);
    assert_eq!(
        finding.summary,
        format!(
            "Pod network down: {MASTER} left cp-1, cp-2, cp-3 at 19:04:47Z; BGPPeers rr-clients, rr-mesh match 0 nodes"
        )
    );
    assert_eq!(finding.fix, format!("kubectl label --overwrite node cp-1 cp-2 cp-3 {MASTER}="));
    assert!(!finding.inferred);
    assert_eq!(causes(&world, 300), [("routes-missing", Severity::Critical), ("selector-empty", Severity::Warning)]);
}

#[test]
fn a_change_made_while_we_were_blind_gets_a_span_not_a_time() {
    let mut world = reflected(6, true);
    let later = reflected(6, false).nodes.iter().map(|node| Node::clone(node)).collect();
    world.apply(Event::Nodes(Update::Listed(later)), at(200));
    assert!(top(&world).summary.contains("between 19:00:00Z and 19:03:20Z"));
}

#[test]
fn opened_afterwards_the_nodes_and_the_time_are_marked_as_inferred() {
    let mut world = reflected(6, false);
    assert!(top(&world).summary.contains("left cp-1, cp-2, cp-3 (inferred) at an unknown time;"));
    world.apply(Event::SessionsRemoved { node: "cp-2".into(), at: Some(at(-60)) }, at(1));
    assert!(top(&world).summary.contains("(inferred) at 18:59:00Z (inferred); BGPPeers rr-clients, rr-mesh"));
}

#[test]
fn a_deleted_peer_and_a_mesh_turned_off_are_causes_too() {
    let mut world = reflected(6, true);
    world.apply(Event::BgpPeers(Update::Deleted("rr-mesh".into())), at(1));
    world.apply(Event::BgpPeers(Update::Deleted("rr-clients".into())), at(9));
    assert_eq!(top(&world).summary, "Pod network down: BGPPeer/rr-clients was deleted at 19:00:09Z");

    let mut world = cluster(vec![node("a", 1), node("b", 2)], vec![], true);
    world.apply(
        Event::BgpConfigs(Update::Put(BgpConfig { name: "default".into(), mesh: Some(false), ..BgpConfig::default() })),
        at(9),
    );
    assert_eq!(top(&world).summary, "Pod network down: BGPConfiguration/default changed at 19:00:09Z");
}

#[test]
fn an_outside_router_softens_the_verdict_only_while_it_may_be_helping() {
    let mut world = reflected(2, true);
    let router =
        BgpPeer { name: "router".into(), peer_ip: Some(address(250)), as_number: 65_000, ..BgpPeer::default() };
    world.apply(Event::BgpPeers(Update::Put(router)), at(0));
    remove_the_label(&mut world, 287);
    assert!(
        top(&world)
            .summary
            .starts_with(&format!("Pod routes now depend on routers outside the cluster: {MASTER} left"))
    );
    observe(&mut world, "cp-1", Ok(vec![up(250)]), 299);
    assert_eq!(causes(&world, 300), [("routes-in-doubt", Severity::Warning)]);
    observe(&mut world, "cp-1", Ok(vec![Session { imported: Some(0), ..up(250) }]), 299);
    assert_eq!(causes(&world, 300), [("routes-missing", Severity::Critical)]);
}

#[test]
fn a_value_from_the_cluster_cannot_break_out_of_the_fix() {
    let world = cluster(vec![reflector(1), node("w", 2)], vec![peering("p", "all()", "rr == '$(reboot)'")], false);
    assert_eq!(top(&world).fix, "kubectl label --overwrite node cp-1 'rr=$(reboot)'");
}

#[test]
fn a_dead_session_is_a_warning_until_a_ready_node_has_really_lost_its_routes() {
    let seen_as = |session: Session, ready: bool| {
        let mut world = reflected(1, true);
        world.apply(Event::Nodes(Update::Put(Node { ready, ..node("worker-1", 11) })), at(0));
        for n in 1..=3 {
            let others = (1..=3).filter(|other| *other != n).map(up);
            observe(&mut world, &format!("cp-{n}"), Ok(others.chain([session.clone()]).collect()), 100);
        }
        causes(&world, 100)
    };
    assert_eq!(seen_as(up(11), true), []);
    assert_eq!(seen_as(down(11, 98), true), [], "it is only just starting");
    assert_eq!(seen_as(Session { holding_routes: true, ..down(11, 50) }, true), [("sessions-down", Severity::Warning)]);
    assert_eq!(seen_as(down(11, 50), false), [("sessions-down", Severity::Warning)]);
    assert_eq!(seen_as(down(11, 50), true), [("node-isolated", Severity::Critical)]);
}

#[test]
fn of_two_protocols_for_one_neighbour_the_working_one_counts() {
    let mut world = cluster(vec![node("a", 1), node("b", 2)], vec![peering("p", "all()", "all()")], true);
    observe(&mut world, "a", Ok(vec![down(2, -600), up(2)]), 0);
    assert_eq!(
        (analyse(&world, 0).sessions.established, causes(&world, 0)),
        (1, vec![("peering-duplicate", Severity::Info)])
    );
}
