//! Route reach on topologies whose answer is known.

use super::*;

fn missing(world: &World) -> Option<usize> {
    analyse(world, 0).network.missing_routes()
}

fn workers(count: usize) -> Vec<Node> {
    (1..=count).map(|n| node(&format!("worker-{n}"), 10 + n)).collect()
}

#[test]
fn reflectors_carry_every_route_until_their_label_goes() {
    let (before, after) = (reflected(1_200, true), reflected(1_200, false));
    assert_eq!((analyse(&before, 0).network.expected_sessions(), missing(&before)), (3_603, Some(0)));
    assert_eq!((analyse(&after, 0).network.expected_sessions(), missing(&after)), (0, Some(1_203 * 1_202)));
    assert_eq!(causes(&before, 0), []);
}

#[test]
fn a_full_mesh_is_one_class_however_large() {
    let network = analyse(&cluster(workers(5_000), vec![], true), 0).network;
    assert_eq!((network.planes[0].topology.classes.len(), network.expected_sessions()), (1, 12_497_500));
    assert_eq!(network.missing_routes(), Some(0));
}

#[test]
fn a_hundred_racks_of_reflectors_and_an_as_for_each_node_can_still_be_worked_out() {
    let in_rack = |n: usize| {
        let node = labelled(node(&format!("n{n}"), n), "rack", &(n / 4).to_string());
        if n % 4 < 2 { labelled(Node { cluster_id: Some(n as u32 / 4), ..node }, "rr", "") } else { node }
    };
    let rack = |r: usize| peering(&format!("r{r}"), &format!("rack == '{r}'"), &format!("rack == '{r}' && has(rr)"));
    let peers = (0..100).map(rack).chain([peering("spine", "has(rr)", "has(rr)")]);
    assert_eq!(missing(&cluster((0..400).map(in_rack).collect(), peers.collect(), false)), Some(0));

    let own_as = (0..).zip(workers(2_000)).map(|(n, node)| Node { as_number: Some(n), ..node });
    assert_eq!(missing(&cluster(own_as.collect(), vec![], true)), Some(0));
}

#[test]
fn a_reflector_that_nothing_selects_is_out_of_the_mesh() {
    let world = cluster([workers(4), vec![reflector(1)]].concat(), vec![], true);
    assert_eq!(missing(&world), Some(8));
    assert!(analyse(&world, 0).findings[0].summary.starts_with("Pod network cut off from cp-1"));
}

#[test]
fn reflectors_with_one_cluster_id_do_not_join_their_clients_but_with_two_they_do() {
    let racks = |second_id| {
        let nodes = vec![
            labelled(labelled(reflector(1), "rack", "a"), "rr", ""),
            labelled(labelled(Node { cluster_id: Some(second_id), ..reflector(2) }, "rack", "b"), "rr", ""),
            labelled(node("worker-a", 11), "rack", "a"),
            labelled(node("worker-b", 12), "rack", "b"),
        ];
        let rack = |name: &str| peering(name, &format!("rack == '{name}'"), &format!("rack == '{name}' && has(rr)"));
        cluster(nodes, vec![rack("a"), rack("b"), peering("rr", "has(rr)", "has(rr)")], false)
    };
    assert_eq!((missing(&racks(1)), missing(&racks(2))), (Some(2), Some(0)));
}

#[test]
fn routes_through_outside_routers_are_unknowable_and_no_alarm() {
    let top_of_rack =
        BgpPeer { name: "tor".into(), peer_ip: Some(address(250)), as_number: 65_000, ..BgpPeer::default() };
    let world = cluster(workers(4), vec![top_of_rack.clone()], false);
    assert_eq!((missing(&world), causes(&world, 0)), (None, vec![]));
    assert!(analyse(&world, 0).unchecked.iter().any(|gap| gap.reason.contains("routers outside")));

    // A router that only the reflectors talk to cannot help the workers.
    let mut world = reflected(4, false);
    world.apply(Event::BgpPeers(Update::Put(BgpPeer { node: Some("cp-1".into()), ..top_of_rack })), at(0));
    assert_eq!(causes(&world, 0), [("routes-missing", Severity::Critical)]);
}

#[test]
fn where_felix_carries_the_routes_an_empty_selector_is_only_a_warning() {
    for backend in ["bird", "vxlan"] {
        let mut world = reflected(4, false);
        let settings = CalicoSettings { backend: Some(backend.into()), ..CalicoSettings::default() };
        world.apply(Event::CalicoSettings(Update::Listed(vec![settings])), at(0));
        world.apply(Event::IpPools(Update::Put(IpPool { vxlan: true, ipip: false, ..pool() })), at(0));
        assert_eq!(causes(&world, 0), [("selector-empty", Severity::Warning); 3]);
    }
}

#[test]
fn ipv6_is_judged_on_its_own() {
    let dual = |n: usize| Node { ipv6: format!("::ffff:127.9.0.{n}").parse().ok(), ..node(&format!("n{n}"), n) };
    let only_v4 = BgpPeer { name: "p".into(), peer_ip: Some(address(1)), as_number: 64_512, ..BgpPeer::default() };
    let mut world = cluster(vec![dual(1), dual(2)], vec![only_v4], false);
    assert_eq!((missing(&world), causes(&world, 0)), (Some(0), vec![]));
    world.apply(Event::IpPools(Update::Put(IpPool { name: "v6".into(), family: Family::V6, ..pool() })), at(0));
    assert!(
        analyse(&world, 0).findings[0].evidence.iter().any(|line| line.contains("2 of 2 ordered node pairs lack IPv6"))
    );
}

#[test]
fn nothing_is_concluded_from_half_of_the_configuration() {
    let mut world = connected();
    world.apply(Event::Nodes(Update::Listed(vec![reflector(1), node("worker", 9)])), at(0));
    world.apply(Event::BgpConfigs(Update::Listed(vec![])), at(0));
    world.apply(Event::IpPools(Update::Listed(vec![pool()])), at(0));
    assert_eq!((causes(&world, 0), analyse(&world, 0).pending.contains(&"Calico")), (vec![], true));
    world.apply(Event::BgpPeers(Update::Failed(failure(Problem::Forbidden))), at(0));
    assert_eq!(
        (missing(&world), causes(&world, 0), analyse(&world, 0).unchecked.iter().any(|gap| gap.source == "BGPPeers")),
        (None, vec![], true)
    );
}

#[test]
fn a_node_that_is_still_joining_raises_no_alarm() {
    let mut world = reflected(2, true);
    world.apply(Event::Nodes(Update::Put(Node { ipv4: None, ..node("new", 0) })), at(1));
    assert_eq!(causes(&world, 1), [("no-bgp-address", Severity::Info)]);
}
