//! Flaws in the peering, symptoms, and the timeline.

use super::*;
use crate::analysis::timeline::timeline;
use crate::analysis::what_if::{forecast, proposal};

fn codes(world: &World) -> Vec<&'static str> {
    causes(world, 0).into_iter().map(|(code, _)| code).collect()
}

fn by_address(n: usize, as_number: u32) -> BgpPeer {
    BgpPeer { name: format!("to-{n}"), peer_ip: Some(address(n)), as_number, ..BgpPeer::default() }
}

#[test]
fn a_lone_reflector_is_a_single_point_even_when_it_is_named_by_address() {
    let nodes = || vec![reflector(1), reflector(2), node("a", 11), node("b", 12)];
    assert_eq!(codes(&cluster(nodes()[1..].into(), vec![by_address(2, 64_512)], false)), ["reflector-single-point"]);
    assert_eq!(codes(&cluster(nodes(), vec![by_address(1, 64_512), by_address(2, 64_512)], false)), [""; 0]);
}

#[test]
fn sessions_that_cannot_come_up_are_explained() {
    let with = |peer, mesh| cluster(vec![node("a", 1), node("b", 2)], vec![peer], mesh);
    let wrong_as = with(by_address(1, 65_000), false);
    assert_eq!(codes(&wrong_as), ["routes-missing", "peering-as-mismatch"]);
    assert!(
        analyse(&wrong_as, 0).findings[0].summary.ends_with("makes b expect a in AS 65000, but they are in AS 64512")
    );
    assert_eq!(
        codes(&with(BgpPeer { manual_reverse: true, ..by_address(1, 64_512) }, false)),
        ["routes-missing", "peering-one-sided"]
    );
    assert_eq!(codes(&with(by_address(1, 64_512), true)), ["peering-duplicate"]);
}

#[test]
fn reflectors_that_share_an_id_but_not_their_clients_are_named() {
    let mut world = reflected(2, true);
    world.apply(Event::Nodes(Update::Put(labelled(node("edge", 30), "edge", ""))), at(0));
    world.apply(Event::BgpPeers(Update::Put(peering("rr-clients", "!has(edge)", &format!("has({MASTER})")))), at(0));
    world.apply(Event::BgpPeers(Update::Put(BgpPeer { node: Some("edge".into()), ..by_address(1, 64_512) })), at(0));
    assert_eq!(codes(&world), ["reflector-clients-differ", "reflector-single-point"]);
}

#[test]
fn taking_nodes_away_is_judged_by_what_remains() {
    let mut world = reflected(2, true);
    (1..=3).for_each(|n| {
        world.apply(Event::Nodes(Update::Put(labelled(labelled(reflector(n), MASTER, ""), "n", &n.to_string()))), at(0))
    });
    poll_etcd(&mut world, etcd_round(&[Behaviour::Serves; 3]), 0);
    let caused = |change: &str| {
        let forecast = forecast(&world, &analyse(&world, 0), &proposal::parse(change).unwrap(), at(0)).unwrap();
        forecast
            .findings
            .iter()
            .filter(|f| f.introduced && f.caused_by.is_none())
            .map(|f| f.code.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(caused("remove-nodes on n=1"), [""; 0]);
    assert_eq!(caused("remove-nodes on n in (1, 2)"), ["etcd-quorum-lost", "reflector-single-point"]);
    assert_eq!(caused("remove-nodes on n"), ["etcd-quorum-lost", "routes-missing"]);
}

#[test]
fn losing_every_reflector_is_critical_before_the_routes_expire() {
    let mut world = reflected(1, true);
    (1..=3).for_each(|n| observe(&mut world, &format!("cp-{n}"), Err(failure(Problem::Refused)), 100));
    observe(
        &mut world,
        "worker-1",
        Ok((1..=3).map(|n| Session { holding_routes: true, ..down(n, 90) }).collect()),
        100,
    );
    assert_eq!(causes(&world, 100), [("bird-down", Severity::Warning)]);
    let finding = analyse(&world, 115).findings.remove(0);
    assert_eq!((finding.severity, finding.subject.as_str()), (Severity::Critical, "Node/cp-1"));
    assert!(finding.summary.starts_with("Pod routes of worker-1 expire at about 19:03:30Z"), "{}", finding.summary);
}

#[test]
fn an_exec_that_a_struggling_api_server_lost_is_not_blamed_on_the_pod() {
    let gaps = |api_latency| {
        let mut world = reflected(1, true);
        observe(&mut world, "cp-1", Ok(vec![]), 0);
        world.apply(Event::Probe(Ok(std::time::Duration::from_secs(api_latency))), at(20));
        observe(&mut world, "cp-1", Err(failure(Problem::TimedOut)), 20);
        analyse(&world, 21).unchecked.len()
    };
    assert_eq!((gaps(0), gaps(13)), (1, 0));
}

#[test]
fn a_symptom_folds_only_where_the_evidence_links_it() {
    let backend = Backend { service: "a/b".into(), exists: true, unready: 2, ..Backend::default() };
    let vitals = |backend: Backend, failed_calls| {
        let hook = Webhook {
            subject: "Hook/x".into(),
            name: "x".into(),
            covers_pods: true,
            backend: Some(backend),
            ..Webhook::default()
        };
        Event::Vitals(Vitals {
            webhooks: vec![hook],
            failed_calls,
            slow_writes: vec![(at(110), 30.0); 3],
            ..Vitals::default()
        })
    };
    let call = |unanswered| vec![FailedCall { unanswered, ..FailedCall::new("x".into(), CallFailure::Other, at(110)) }];
    let standing = |before: Option<Event>, after: Event| {
        let mut world = reflected(2, true);
        before.into_iter().for_each(|event| world.apply(event, at(10)));
        remove_the_label(&mut world, 100);
        world.apply(after, at(115));
        causes(&world, 115).into_iter().map(|(code, _)| code).collect::<Vec<_>>()
    };
    assert_eq!(standing(None, vitals(backend.clone(), call(true))), ["routes-missing"]);
    let dead_before = Some(vitals(backend.clone(), vec![]));
    assert_eq!(standing(dead_before, vitals(backend.clone(), call(true))), ["routes-missing", "webhook-dead"]);
    assert_eq!(
        standing(None, vitals(Backend { exists: false, ..backend.clone() }, call(true))),
        ["routes-missing", "webhook-dead"]
    );
    assert_eq!(
        standing(None, vitals(Backend { ready: 1, ..backend }, call(false))),
        ["routes-missing", "webhook-dead", "api-writes-slow"]
    );
}

#[test]
fn the_timeline_orders_versions_labels_drops_and_elections() {
    let mut world = reflected(1, true);
    observe(&mut world, "worker-1", Ok((1..=3).map(up).collect()), 0);
    poll_etcd(&mut world, etcd_round(&[Behaviour::Serves; 3]), 0);
    world.apply(Event::Version("v1.24.3".into()), at(1));
    remove_the_label(&mut world, 2);
    observe(&mut world, "worker-1", Ok(vec![]), 3);
    let mut round = etcd_round(&[Behaviour::Serves; 3]);
    round
        .endpoints
        .iter_mut()
        .flat_map(|report| &mut report.status)
        .for_each(|status| (status.term, status.leader) = (8, Some(2)));
    poll_etcd(&mut world, round, 4);
    let texts: Vec<_> = timeline(&world, &analyse(&world, 4)).into_iter().map(|moment| moment.text).collect();
    let label = format!("{MASTER} left cp-1, cp-2, cp-3");
    assert_eq!(
        texts,
        [
            "the API server went from v1.23.6 to v1.24.3",
            &label,
            "worker-1: 3 sessions dropped (127.9.0.1, 127.9.0.2, 127.9.0.3)",
            "cp-2 leads in term 8"
        ]
    );
}

#[test]
fn a_brief_listing_proves_no_loss_of_routes_until_the_node_itself_or_time_does() {
    let mut world = reflected(1, true);
    let worst = |world: &mut World, second| {
        probe(world, second);
        (1..=3).for_each(|n| {
            let others = (1..=3).filter(|other| *other != n).map(up);
            let sessions = others.chain([down(11, 100)]).map(|it| Session { is_brief: true, ..it });
            observe(world, &format!("cp-{n}"), Ok(sessions.collect()), second);
        });
        causes(world, second)[0].0
    };
    observe(&mut world, "worker-1", Ok((1..=3).map(up).collect()), 95);
    assert_eq!([worst(&mut world, 115), worst(&mut world.clone(), 230)], ["sessions-down", "node-isolated"]);
    observe(&mut world, "worker-1", Ok((1..=3).map(|n| down(n, 100)).collect()), 116);
    assert_eq!(worst(&mut world, 117), "node-isolated");
}

#[test]
fn a_peering_that_selects_no_node_leaves_no_doubt_about_as_numbers() {
    let peer = BgpPeer { allows_own_as: true, ..peering("rr", &format!("has({MASTER})"), "all()") };
    let world = cluster(vec![reflector(1), node("worker-1", 11), node("worker-2", 12)], vec![peer], false);
    assert_eq!(causes(&world, 0), [("routes-missing", Severity::Critical)]);
}

#[test]
fn members_that_cannot_be_asked_still_count_when_their_nodes_would_go() {
    let mut world =
        cluster((1..=3).map(|n| labelled(node(&format!("cp-{n}"), n), "n", &n.to_string())).collect(), vec![], true);
    let silent = Behaviour::Fails(Problem::TimedOut);
    poll_etcd(&mut world, etcd_round(&[Behaviour::Serves, silent, silent]), 0);
    let loses_quorum = |change: &str| {
        let forecast = forecast(&world, &analyse(&world, 0), &proposal::parse(change).unwrap(), at(0)).unwrap();
        forecast.findings.iter().any(|it| it.code.as_str() == "etcd-quorum-lost")
    };
    assert!(loses_quorum("remove-nodes on n in (2, 3)") && !loses_quorum("remove-nodes on n=3"));
}

#[test]
fn a_bird_that_goes_on_failing_goes_on_being_a_gap() {
    let mut world = reflected(1, true);
    observe(&mut world, "cp-1", Ok(vec![]), 0);
    probe(&mut world, 200);
    observe(&mut world, "cp-1", Err(failure(Problem::Forbidden)), 200);
    assert!(analyse(&world, 201).gap(&BGP_SESSIONS).is_some());
}

#[test]
fn only_a_change_that_routes_depend_on_outdates_slow_writes() {
    let mut world = reflected(1, true);
    world.apply(Event::Vitals(Vitals { slow_writes: vec![(at(10), 9.0); 3], ..Vitals::default() }), at(10));
    let mut is_reported_after = |node| {
        world.apply(Event::Nodes(Update::Put(node)), at(12));
        causes(&world, 13).contains(&("api-writes-slow", Severity::Warning))
    };
    assert!(is_reported_after(labelled(node("worker-9", 19), "team", "a")));
    assert!(!is_reported_after(labelled(reflector(4), MASTER, "")));
}

#[test]
fn the_api_is_down_only_once_every_server_is_seen_to_be() {
    let mut world = World::default();
    world.apply(Event::NoCluster(failure(Problem::NotConfigured)), at(0));
    world.apply(Event::Nodes(Update::Listed([1, 2].map(|n| labelled(reflector(n), MASTER, "")).into())), at(0));
    let mut after = |host: &str, listens| {
        let facts = HostFacts { hostname: host.into(), api_server_listens: Some(listens), ..HostFacts::default() };
        world.apply(Event::Host(host.into(), Ok(facts)), at(0));
        let analysis = Analysis::of(&world, at(0), None);
        (analysis.findings[0].severity, analysis.gap(&HOSTS).is_some())
    };
    assert_eq!(after("cp-1", false), (Severity::Warning, true));
    assert_eq!(after("cp-2", true), (Severity::Warning, false));
    assert_eq!(after("cp-2", false), (Severity::Critical, false));
}
