//! Snapshots. To accept a change: INSTA_UPDATE=always cargo test --lib

use std::time::Duration;

use super::*;

fn with(mut world: World, events: impl IntoIterator<Item = Event>) -> World {
    events.into_iter().for_each(|event| world.apply(event, at(NOW)));
    world
}

fn all_kinds_fail(problem: Problem) -> World {
    let query =
        PodQuery { role: PodRole::Calico, namespace: "kube-system".into(), selector: "k8s-app=calico-node".into() };
    let why = || failure(problem);
    let events = [
        Event::Probe(Ok(Duration::ZERO)),
        Event::Nodes(Update::Failed(why())),
        Event::BgpPeers(Update::Failed(why())),
        Event::BgpConfigs(Update::Failed(why())),
        Event::IpPools(Update::Failed(why())),
        Event::Pods(query, Update::Failed(why())),
    ];
    with(connected(), events)
}

/// The states that every pane which depends on the API server can be in.
fn api_states() -> Vec<(&'static str, World)> {
    let pointed = || {
        with(World::default(), [Event::Pointed { context: "prod".into(), server: String::new(), ca_fingerprint: None }])
    };
    let mut stale = healthy();
    probe(&mut stale, NOW - 12);
    let no_calico = [Event::Probe(Ok(Duration::ZERO)), Event::BgpPeers(Update::Failed(failure(Problem::NotInstalled)))];
    let empty = [Event::IpPools(Update::Listed(vec![])), Event::Probe(Ok(Duration::ZERO))];
    vec![
        ("loading", pointed()),
        ("not configured", with(World::default(), [Event::NoCluster(failure(Problem::NotConfigured))])),
        ("not installed", with(connected(), no_calico)),
        ("forbidden", all_kinds_fail(Problem::Forbidden)),
        ("unreachable", with(pointed(), [Event::Probe(Err(failure(Problem::Unreachable)))])),
        ("empty", with(cluster(vec![], vec![], true), empty)),
        ("slow", with(healthy(), [Event::Probe(Ok(Duration::from_secs(8))), Event::Throttled])),
        ("stale", stale),
        ("healthy", healthy()),
        ("failing", pi_day()),
    ]
}

/// One zoomed pane in each state. No two states may look alike.
fn gallery(key: &str, states: Vec<(&str, World)>) -> String {
    let mut panes: Vec<(&str, String)> = Vec::new();
    for (name, world) in states {
        let mut console = Console::new(&world, 80, 18);
        if !world.log_sources.is_empty() {
            console = console.with_logs();
        }
        console.press(key);
        let screen = console.screen();
        let boxed = screen
            .lines()
            .filter(|line| line.starts_with(['┌', '│', '└']) && !line.trim_matches(['│', ' ']).is_empty());
        let pane = boxed.collect::<Vec<_>>().join("\n");
        assert_eq!(
            panes.iter().find(|(_, other)| *other == pane).map(|(other, _)| other),
            None,
            "{name} looks the same"
        );
        panes.push((name, pane));
    }
    panes.iter().map(|(name, pane)| format!("{name}:\n{pane}\n")).collect()
}

#[test]
fn bgp_pane_in_each_state() {
    let mut unobserved = reflected(2, true);
    probe(&mut unobserved, NOW);
    observe(&mut unobserved, "cp-1", Err(failure(Problem::Forbidden)), NOW);
    let mut dead_bird = healthy();
    observe(&mut dead_bird, "cp-2", Err(failure(Problem::Refused)), NOW);
    observe(&mut dead_bird, "cp-1", Ok(vec![down(2, 200), up(3), up(11), up(12)]), NOW);
    let sample = BirdSample { router_id: None, families: vec![Family::V4], sessions: vec![up(2)] };
    let socket = [
        Event::NoCluster(failure(Problem::NotConfigured)),
        Event::Bird(BirdId::Socket("/run/bird.ctl".into()), Ok(sample)),
    ];
    let own =
        [("exec forbidden", unobserved), ("a dead BIRD", dead_bird), ("only a socket", with(World::default(), socket))];
    insta::assert_snapshot!(gallery("1", api_states().into_iter().chain(own).collect()));
}

#[test]
fn selectors_pane_in_each_state() {
    let invalid = with(healthy(), [Event::BgpPeers(Update::Put(peering("typo", "rack=a", "has(gone)")))]);
    insta::assert_snapshot!(gallery("2", api_states().into_iter().chain([("invalid and empty", invalid)]).collect()));
}

#[test]
fn etcd_pane_in_each_state() {
    let round = |round: EtcdRound| with(healthy(), [Event::Etcd(Ok(round))]);
    let altered = |alter: fn(&mut MemberStatus)| {
        let mut changed = etcd_round(&[Serves; 3]);
        alter(changed.endpoints[2].status.as_mut().unwrap());
        changed.endpoints[2].members = None;
        round(changed)
    };
    let mut stale = connected();
    poll_etcd(&mut stale, etcd_round(&[Serves; 3]), NOW - 40);
    let states = vec![
        ("loading", connected()),
        ("not configured", with(connected(), [Event::Etcd(Err(failure(Problem::NotConfigured)))])),
        ("forbidden", round(etcd_round(&[Fails(Problem::Forbidden); 3]))),
        ("stale", stale),
        ("healthy, with a learner", round(etcd_round(&[Serves, Serves, Serves, Learns]))),
        ("one down", round(etcd_round(&[Serves, Serves, Fails(Problem::Refused)]))),
        ("lost", round(etcd_round(&[Leaderless, Fails(Problem::Refused), Fails(Problem::Refused)]))),
        ("unknown", round(etcd_round(&[Fails(Problem::TimedOut); 3]))),
        ("out of space", altered(|status| status.alarms = vec!["NOSPACE".into()])),
        ("split", altered(|status| (status.cluster_id, status.member_id, status.leader) = (0xc2, 9, Some(9)))),
    ];
    insta::assert_snapshot!(gallery("3", states));
}

#[test]
fn logs_pane_in_each_state() {
    let mut states = api_states();
    // Calico's absence and its failure make no difference to this pane.
    states.retain(|(name, _)| !["not installed", "failing"].contains(name));
    let broken = Event::LogSource("file /var/log/gone".into(), LogSourceState::Failed(failure(Problem::Unreadable)));
    states.push(("one source failing", with(healthy(), [broken])));
    insta::assert_snapshot!(gallery("4", states));
}

#[test]
fn control_plane_pane_in_each_state() {
    let mut states = api_states();
    // Calico and the nodes make no difference to this pane.
    states.retain(|(name, _)| !["not installed", "forbidden", "failing"].contains(name));
    let mut leaderless = healthy();
    leaderless.expire_lease("kube-scheduler");
    states.push(("no scheduler, and hidden controllers", leaderless));
    insta::assert_snapshot!(gallery("7", states));
}

#[test]
fn nodes_pane_in_each_state() {
    let mut states = api_states();
    states.retain(|(name, _)| !["not installed", "failing"].contains(name));
    let mut lost = healthy();
    lost.fail_nodes(&["worker-1", "worker-2"], "");
    states.push(("the workers are lost", lost));
    insta::assert_snapshot!(gallery("8", states));
}

#[test]
fn a_lost_node_is_named_under_a_calm_top_line() {
    let mut world = quorate_core::fixtures::healthy();
    world.fail_nodes(&["worker-1"], "");
    let diagnosis = crate::ui::diagnosis::diagnose(&quorate_core::analysis::Analysis::of(&world, at(0), None));
    assert!(diagnosis.text.starts_with("No problem found"), "{}", diagnosis.text);
    assert!(diagnosis.advice.starts_with("Node worker-1 is lost"), "{}", diagnosis.advice);
}

#[test]
fn overview_narrow_and_wide() {
    let mut screens = Vec::new();
    for (world, history) in [(healthy(), [9, 9, 9, 9]), (pi_day(), [9, 9, 0, 0])] {
        for (width, height) in [(80, 24), (140, 28)] {
            let mut console = Console::new(&world, width, height).with_logs();
            Arc::make_mut(&mut console.app.view).history = history.map(Some).into();
            screens.push(console.screen());
        }
    }
    insta::assert_snapshot!(screens.join("\n\n"));
}

#[test]
fn what_if_and_the_timeline() {
    let world = with(healthy(), [Event::Inventory(Ok(Inventory { thorough: true, ..Inventory::default() }))]);
    let mut console = Console::new(&world, 80, 24);
    console.press("w");
    let mut screens = vec![console.screen()];
    console.press("upgrade 1.24\n");
    screens.push(console.screen());
    let proposal = console.app.proposal();
    let view = Arc::make_mut(&mut console.app.view);
    view.forecast = proposal
        .as_ref()
        .map(|p| Arc::new(quorate_core::analysis::what_if::forecast(&world, &view.analysis, p, at(NOW))));
    view.proposal = proposal;
    screens.push(console.screen());
    console.press("\n");
    screens.push(console.screen());
    console.show(&pi_day());
    console.press("t");
    screens.push(console.screen());
    insta::assert_snapshot!(screens.join("\n\n"));
}

#[test]
fn drilling_in() {
    let walks = [
        (pi_day(), "\n"),
        (pi_day(), "f"),
        (healthy(), "1\n"),
        (healthy(), "2j\n"),
        (healthy(), "3\n"),
        (healthy(), "2y"),
        (healthy(), "4Wkk\n"),
        (healthy(), "?"),
    ];
    let screens = walks.map(|(world, keys)| {
        let mut console = Console::new(&world, 80, 24).with_logs();
        console.press(keys);
        format!("after {keys:?}:\n{}", console.screen())
    });
    insta::assert_snapshot!(screens.join("\n\n"));
}

#[test]
fn ops_pane_in_each_state() {
    let unread =
        |problem| with(connected(), [Event::KubeDbWanted, Event::OpsRequests(Update::Failed(failure(problem)))]);
    let listed = |requests| with(with_kubedb(requests), [Event::Probe(Ok(Duration::ZERO))]);
    let steps = [("EvictPod", "kv-1", true), ("EtcdClusterHealthy", "kv-1", true), ("EvictPod", "kv-2", false)];
    let busy = || listed(vec![request("Progressing", &steps), request("Pending", &[]), request("Successful", &steps)]);
    let mut stale = busy();
    probe(&mut stale, NOW - 12);
    let states = vec![
        ("loading", with(connected(), [Event::KubeDbWanted, Event::Probe(Ok(Duration::ZERO))])),
        ("not configured", World::default()),
        ("not installed", unread(Problem::NotInstalled)),
        ("forbidden", unread(Problem::Forbidden)),
        ("empty", listed(vec![])),
        ("running", busy()),
        ("stale", stale),
        ("misbehaving", with(busy(), [Event::HostedPods("data/kv".into(), member_pods()[..1].into())])),
    ];
    insta::assert_snapshot!(gallery("5", states));
}

#[test]
fn balancers_without_the_cloud_and_a_route_beside_them() {
    let mut world = healthy();
    let endpoints = |ready| Some(Backend { exists: true, ready, unready: 2 - ready, ..Backend::default() });
    let service = |key: &str, ready| Service {
        key: key.into(),
        addresses: vec!["192.0.2.1".into()],
        endpoints: endpoints(ready),
        ..Service::default()
    };
    let exposure =
        Exposure { services: vec![service("shop/front", 2), service("shop/cart", 0)], ..Exposure::default() };
    let [live, standby] = SIDES.map(|side| vec![side.to_owned()]);
    let route = Route { name: "web".into(), edge: Edge::Manual, live, standby, standby_probe: None, rejects: true };
    for event in [
        Event::BalancersWanted,
        Event::Exposure(Ok(exposure)),
        Event::Cloud(Err(failure(Problem::Forbidden))),
        Event::RouteWanted(route),
        Event::Route { name: "web".into(), reading: Vec::new(), asked: at(NOW) },
    ] {
        world.apply(event, at(NOW - 3));
    }
    let mut console = Console::new(&world, 80, 24);
    console.press("6");
    insta::assert_snapshot!(console.screen());
}

#[test]
fn a_ramp_that_holds() {
    let point = |n: i64| {
        let asked = [1.0, 5.0, 10.0, 20.0][n as usize / 10];
        RampPoint { at: at(200 + n), asked, measured: (n % 10 > 0).then_some(asked * 0.9), errors: Some(asked / 10.0) }
    };
    let gate =
        GateReading { name: "prometheus".into(), verdict: Verdict::Unknown, detail: "the query gives NaN".into() };
    let ramp =
        RampProgress { points: (0..40).map(point).collect(), gates: vec![gate], standing: "holding at 20%".into() };
    let states = [StepState::Done, StepState::Done, StepState::Done, StepState::Running, StepState::Waiting];
    let steps = ["1%", "5%", "10%", "20%", "100%"].map(String::from).into_iter().zip(states).collect();
    let (run, title, log) =
        ("run-1".into(), "Ramp traffic web to 100%".into(), vec![(at(240), "Holding at 20%".into())]);
    let mut world = healthy();
    let progress = Progress {
        run,
        title,
        began: at(200),
        steps,
        log,
        meter: None,
        ramp: Some(ramp),
        pace: Pace::Go,
        paused: false,
        ending: None,
    };
    world.apply(Event::Run(progress.clone()), at(NOW));
    let mut console = Console::new(&world, 80, 24);
    console.press("R");
    insta::assert_snapshot!(console.screen());

    // A step that copies has a meter in the chart's place.
    world.apply(Event::Run(Progress { meter: Some((8 << 20, 20 << 20)), ramp: None, ..progress }), at(NOW));
    console.show(&world);
    assert!(console.screen().contains("#-") && console.screen().contains("40%"), "{}", console.screen());
}
