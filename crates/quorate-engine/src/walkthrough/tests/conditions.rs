//! What was not read never passes, and neither does an upgrade that is going wrong.

use serde_json::Value;

use super::*;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn judged(world: &World, evidence: &Evidence, condition: &str) -> Judged {
    let condition = condition::Condition::parse(&shell_words::split(condition).unwrap()).unwrap();
    with_context(world, evidence, 0, |ctx| judge::Judge { ctx, baseline: None, offers: Vec::new() }.judge(&condition))
}

fn objects(question: Question, all: Vec<Value>) -> (Question, Result<Answer, Failure>) {
    (question, Ok(Answer::Objects(all)))
}

fn static_pod(component: &str, node: &str, version: &str) -> Value {
    let container = json!({"image": format!("registry.k8s.io/{component}:{version}"), "command": [component]});
    json!({"metadata": {"labels": {"component": component}}, "spec": {"nodeName": node, "containers": [container]}})
}

/// One control-plane node and one worker, with these kubelets.
fn versions(api_server: &str, [first, second]: [&str; 2]) -> World {
    let nodes = vec![
        Node { kubelet: Some(first.into()), ..labelled(node("cp-1", 1), CONTROL_PLANE, "") },
        Node { kubelet: Some(second.into()), ..node("worker-1", 11) },
    ];
    let mut world = cluster(nodes, Vec::new(), true);
    world.apply(Event::Version(api_server.into()), at(0));
    world
}

fn set_unready(world: &mut World, workers: std::ops::RangeInclusive<usize>) {
    for n in workers {
        world.apply(Event::Nodes(Update::Put(Node { ready: false, ..node(&format!("worker-{n}"), 10 + n) })), at(1));
    }
}

#[test]
fn without_a_source_no_condition_that_needs_it_holds() {
    use quorate_core::sources::*;
    let of_rules = quorate_core::rules::all().filter(|rule| rule.check.is_some());
    let mut conditions: Vec<_> =
        of_rules.map(|it| (format!("no-finding {}", it.code), it.sources().collect())).collect();
    let read_unasked =
        [&API_SERVER, &HOSTS, &NODES, &CALICO, &WORKLOADS, &DNS_AND_WEBHOOKS, &ETCD, &ETCD_QUORUM, &JOURNAL];
    conditions.extend([
        ("api".into(), vec![&API_SERVER]),
        ("baseline".into(), vec![&API_SERVER, &NODES, &CALICO]),
        ("reflectors".into(), vec![&API_SERVER, &NODES, &CALICO, &BGP_SESSIONS]),
        ("quorum".into(), vec![&ETCD, &ETCD_QUORUM]),
        ("traffic-at web 100".into(), vec![&TRAFFIC]),
        ("healthy".into(), [&read_unasked[..], &[&KUBEDB, &KUBEDB_ETCD, &SERVICES, &YANDEX_CLOUD, &TRAFFIC]].concat()),
    ]);
    let holds = |world: &World, condition: &str| {
        matches!(judged(world, &Evidence::default(), condition).verdict, Judgement::Holds | Judgement::Warns)
    };
    let mut wrong = Vec::new();
    for (condition, sources) in conditions {
        assert!(holds(&healthy(), &condition), "{condition}");
        let passing = sources.into_iter().filter(|source| holds(&take_away(&healthy(), source), &condition));
        wrong.extend(passing.map(|source| format!("{condition} holds without {}", source.name)));
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn what_cannot_be_read_does_not_hold() {
    let mut world = connected();
    for event in [
        Event::Nodes(Update::Listed(vec![reflector(1)])),
        Event::BgpPeers(Update::Listed(Vec::new())),
        Event::IpPools(Update::Listed(Vec::new())),
        Event::BgpConfigs(Update::Failed(failure(Problem::Forbidden))),
        Event::Etcd(Err(failure(Problem::Tls))),
        Event::Vitals(Vitals::default()),
        Event::Inventory(Ok(Inventory::default())),
    ] {
        world.apply(event, at(0));
    }
    let proposal = quorate_core::analysis::what_if::proposal::parse("remove-label a").unwrap();
    let forecast =
        quorate_core::analysis::what_if::forecast(&world, &Analysis::of(&world, at(0), None), &proposal, at(0));
    let snapshot = OpenSnapshot {
        name: "a.db".into(),
        proven: true,
        possibly_stale: false,
        revision: 1,
        as_of: None,
        kube_system_uid: Some("a".into()),
    };
    let evidence = Evidence(vec![
        (Question::Forecast(proposal), Ok(Answer::Forecast(forecast.unwrap().into()))),
        (Question::Quorum("data/kv".into()), Err(failure(Problem::Forbidden))),
        (Question::Snapshot("a.db".into()), Ok(Answer::Snapshot(snapshot))),
        (Question::Manifests, Ok(Answer::Manifests(Vec::new()))),
        objects(Question::KubeadmConfig, Vec::new()),
    ]);
    for condition in [
        "reflectors",
        "healthy",
        "baseline",
        "like-baseline",
        "safe remove-label a",
        "quorum",
        "quorum data/kv",
        "snapshot a.db",
        "no-hand-edits",
        "no-finding etcd-quorum-lost",
        "no-finding restore-open",
        "no-finding api-server-down",
    ] {
        assert_eq!(judged(&world, &evidence, condition).verdict, Judgement::Unknown, "{condition}");
    }
    assert_eq!(judged(&world, &evidence, "no-finding webhook-bypassed").verdict, Judgement::Holds);
}

#[test]
fn without_bird_no_route_is_known_to_be_there_until_felix_was_read() {
    let verdict = |felix| {
        let mut world = reflected(1, true);
        let calico_node = CalicoSettings { backend: Some("vxlan".into()), ..CalicoSettings::default() };
        world.apply(Event::CalicoPart(CalicoPart::DaemonSet, Update::Listed(vec![calico_node])), at(0));
        world.apply(Event::CalicoPart(CalicoPart::FelixConfiguration, felix), at(0));
        world.apply(Event::Vitals(Vitals::default()), at(0));
        world.apply(Event::Inventory(Ok(Inventory::default())), at(0));
        judged(&world, &Evidence::default(), "no-finding routes-missing").verdict
    };
    let name = "default".into();
    let enabled = CalicoSettings { name, felix_routes: Some("Enabled".into()), ..CalicoSettings::default() };
    assert_eq!(verdict(Update::Listed(vec![enabled])), Judgement::Holds);
    assert_eq!(verdict(Update::Listed(Vec::new())), Judgement::Fails);
    assert_eq!(verdict(Update::Failed(failure(Problem::Forbidden))), Judgement::Unknown);
}

#[test]
fn a_log_that_leaves_out_slow_writes_does_not_rule_them_out() {
    let verdict = |version| {
        let mut world = versions(version, [version; 2]);
        let pod = Pod { app: "kube-apiserver".into(), ..Pod::default() };
        let query = PodQuery { role: PodRole::ControlPlane, namespace: String::new(), selector: String::new() };
        world.apply(Event::Pods(query, Update::Listed(vec![pod])), at(0));
        world.apply(Event::Vitals(Vitals::default()), at(0));
        world.apply(Event::Inventory(Ok(Inventory::default())), at(0));
        judged(&world, &Evidence::default(), "no-finding api-writes-slow").verdict
    };
    assert_eq!(["v1.30.4", "v1.31.0"].map(verdict), [Judgement::Holds, Judgement::Unknown]);
}

#[test]
fn the_next_minor_waits_until_the_last_upgrade_is_finished() {
    use Judgement::{Fails, Holds, Warns};
    for (api_server, scheduler, kubelets, to, verdict) in [
        ("1.24.3", "1.24.3", ["1.24.3", "1.24.3"], "1.25", Holds),
        ("1.24.3", "1.24.3", ["1.24.3", "1.24.3"], "1.24.9", Holds),
        ("1.24.3", "1.23.6", ["1.24.3", "1.24.3"], "1.25", Fails),
        ("1.24.3", "1.24.3", ["1.24.3", "1.23.6"], "1.25", Fails),
        ("1.24.3", "1.23.6", ["1.23.6", "1.23.6"], "1.24", Warns),
        ("1.23.6", "1.24.3", ["1.23.6", "1.23.6"], "1.24", Warns),
        ("1.33.1", "1.33.1", ["1.32.1", "1.33.1"], "1.34", Fails),
        ("1.33.1", "1.33.1", ["1.33.1", "1.32.1"], "1.34", Warns),
    ] {
        let evidence =
            Evidence(vec![objects(Question::StaticPods, vec![static_pod("kube-scheduler", "cp-1", scheduler)])]);
        let found = judged(&versions(api_server, kubelets), &evidence, &format!("next-minor {to}"));
        assert_eq!(found.verdict, verdict, "{api_server} {scheduler} {kubelets:?} {to}: {}", found.detail);
    }
}

#[test]
fn without_ssh_hand_edits_are_read_from_the_mirror_pods() {
    let verdict = |pods: Vec<Value>| {
        let evidence = Evidence(vec![
            (Question::Manifests, Ok(Answer::Manifests(Vec::new()))),
            objects(Question::KubeadmConfig, vec![json!({})]),
            objects(Question::StaticPods, pods),
        ]);
        let found = judged(&versions("1.24.3", ["1.24.3"; 2]), &evidence, "no-hand-edits");
        (found.verdict, found.more.join(" "))
    };
    let [mut etcd, mut api] = ["etcd", "kube-apiserver"].map(|it| static_pod(it, "cp-1", "v1"));
    assert_eq!((verdict(Vec::new()).0, verdict(vec![etcd.clone()]).0), (Judgement::Unknown, Judgement::Holds));
    etcd["spec"]["volumes"] = json!([{"name": "etcd-data", "hostPath": {"path": "/mnt/fast"}}]);
    etcd["spec"]["containers"][0]["image"] = "mirror.example/etcd:v1".into();
    api["spec"]["containers"][0]["command"] = json!([
        "--service-account-issuer=https://a.example",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--etcd-servers=https://10.0.0.2:2379",
        "--client-ca-file=/etc/kubernetes/pki/ca.crt",
    ]);
    let expected = "cp-1: etcd has the image mirror.example/etcd:v1. cp-1: etcd has the volumes etcd-data. \
        cp-1: kube-apiserver has the flags --service-account-issuer, --etcd-servers.";
    assert_eq!(verdict(vec![etcd, api]), (Judgement::Warns, expected.into()));
}

#[test]
fn one_worker_may_fail_elsewhere_but_more_stop_the_step() {
    let mut it = rolling();
    it.at(1, [Serves; 3]);
    set_unready(&mut it.world, 1..=1);
    assert_eq!([2, 9].map(|second| it.at(second, [Serves; 3]).commands), [["reboot"]; 2]);
    set_unready(&mut it.world, 2..=3);
    assert!(it.at(10, [Serves; 3]).commands.is_empty());
    assert!(it.at(15, [Serves; 3]).remark.unwrap().starts_with("3 of 28 nodes are NotReady"));
    assert_eq!(judged(&it.world, &it.evidence, "enough-nodes-ready").verdict, Judgement::Fails);
}

#[test]
fn going_on_past_notes_takes_the_baseline() {
    let steps = step("a", "check = ['baseline', 'enough-nodes-ready']") + &step("b", "run = []");
    let mut it = Bench::of(parse(&steps).unwrap(), &[], None);
    set_unready(&mut it.world, 1..=1);
    assert!(it.at(1, [Serves; 3]).by_word);
    it.walk.handle_command(Order::Confirm("a".into()), at(1)).unwrap();
    assert_eq!(it.walk.progress.baseline.unwrap().unready_nodes, ["worker-1".to_owned()].into());
}

#[test]
fn a_resumed_walkthrough_waits_until_an_earlier_step_is_confirmed_or_skipped() {
    let steps = step("save", "run = []\nuntil = ['exported /a']") + &step("next", "run = ['reboot']");
    let file = |answer| Evidence(vec![(Question::Export("/a".into()), answer)]);
    let mut it = Bench::of(parse(&steps).unwrap(), &[], None);
    it.evidence = file(Ok(Answer::File(true, String::new())));
    it.at(1, [Serves; 3]);
    let mut resumed = Bench::of(parse(&steps).unwrap(), &[], Some(it.walk.progress));
    resumed.evidence = file(Err(failure(Problem::Forbidden)));
    let due = resumed.at(2, [Serves; 3]);
    assert_eq!((due.state, due.commands.len()), (Stage::Blocked, 0));
    resumed.walk.handle_command(Order::Skip(due.id, "seen by hand".into()), at(2)).unwrap();
    assert_eq!(resumed.at(3, [Serves; 3]).commands, ["reboot"]);
    assert!(resumed.walk.progress.settled["save"].skipped.is_some());
}
