//! Worlds for tests, built from the same events that backends send.

use std::net::IpAddr;
use std::time::Duration;

use crate::model::*;

/// Seconds after 19:00:00 on 14 March 2023.
pub fn at(second: i64) -> Time {
    Time::from_second(1_678_820_400 + second).unwrap()
}

pub fn address(n: usize) -> IpAddr {
    IpAddr::from([127, 9, (n >> 8) as u8, n as u8])
}

pub fn node(name: &str, n: usize) -> Node {
    Node { name: name.into(), ipv4: Some(address(n)), ready: true, ..Node::default() }
}

pub fn labelled(mut node: Node, key: &str, value: &str) -> Node {
    node.labels.set(key, Some(value));
    node
}

pub fn reflector(n: usize) -> Node {
    Node { cluster_id: Some(1), ..node(&format!("cp-{n}"), n) }
}

pub fn peering(name: &str, nodes: &str, peers: &str) -> BgpPeer {
    BgpPeer {
        name: name.into(),
        node_selector: Some(nodes.into()),
        peer_selector: Some(peers.into()),
        ..BgpPeer::default()
    }
}

pub fn pool() -> IpPool {
    IpPool { name: "pods".into(), ipip: true, exported: true, for_workloads: true, ..IpPool::default() }
}

pub fn failure(problem: Problem) -> Failure {
    Failure::new(problem, format!("the source says: {}", problem.label()), "Do the next thing.")
}

pub fn probe(world: &mut World, second: i64) {
    world.apply(Event::Probe(Ok(Duration::from_millis(5))), at(second));
}

pub fn connected() -> World {
    let mut world = World::default();
    world.apply(
        Event::Pointed { context: "prod".into(), server: "https://127.0.0.1:6443".into(), ca_fingerprint: None },
        at(0),
    );
    world.apply(Event::Version("v1.23.6".into()), at(0));
    probe(&mut world, 0);
    world
}

pub fn cluster(nodes: Vec<Node>, peers: Vec<BgpPeer>, mesh: bool) -> World {
    let mut world = connected();
    let config = BgpConfig { name: "default".into(), mesh: Some(mesh), ..BgpConfig::default() };
    world.apply(Event::Nodes(Update::Listed(nodes)), at(0));
    world.apply(Event::BgpPeers(Update::Listed(peers)), at(0));
    world.apply(Event::BgpConfigs(Update::Listed(vec![config])), at(0));
    world.apply(Event::IpPools(Update::Listed(vec![pool()])), at(0));
    world
}

/// Three reflectors and some workers, peered by the label that 1.24 removes.
pub fn reflected(workers: usize, with_label: bool) -> World {
    let reflectors = (1..=3).map(reflector).map(|node| if with_label { labelled(node, MASTER, "") } else { node });
    let nodes = reflectors.chain((1..=workers).map(|n| node(&format!("worker-{n}"), 10 + n))).collect();
    let by_label = format!("has({MASTER})");
    cluster(nodes, vec![peering("rr-clients", "all()", &by_label), peering("rr-mesh", &by_label, &by_label)], false)
}

pub fn remove_the_label(world: &mut World, second: i64) {
    probe(world, second);
    (1..=3).for_each(|n| world.apply(Event::Nodes(Update::Put(reflector(n))), at(second)));
}

pub fn up(n: usize) -> Session {
    Session { since: Some(at(-600)), imported: Some(4), exported: Some(1), ..Session::new(address(n), "Established") }
}

pub fn down(n: usize, since: i64) -> Session {
    Session {
        since: Some(at(since)),
        last_error: Some("Socket: Connection refused".into()),
        ..Session::new(address(n), "Active")
    }
}

pub fn observe(world: &mut World, node: &str, outcome: Result<Vec<Session>, Failure>, second: i64) {
    let sample = outcome.map(|sessions| BirdSample { router_id: None, families: vec![Family::V4], sessions });
    world.apply(Event::Bird(BirdId::Pod { node: node.into(), family: Family::V4 }, sample), at(second));
}

/// How one etcd member behaves in a round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Serves,
    Leaderless,
    Electing,
    Learns,
    Fails(Problem),
}

pub fn etcd_round(members: &[Behaviour]) -> EtcdRound {
    let url = |id: u64| format!("https://127.9.0.{id}:2379");
    let roster: Vec<_> = (1..)
        .zip(members)
        .map(|(id, how)| Member {
            id,
            name: format!("cp-{id}"),
            client_urls: vec![url(id)],
            learner: matches!(how, Behaviour::Learns),
        })
        .collect();
    let report = |(id, how): (u64, &Behaviour)| {
        let status = MemberStatus {
            cluster_id: 0xc1,
            member_id: id,
            leader: matches!(how, Behaviour::Serves | Behaviour::Learns).then_some(1),
            leaderless: matches!(how, Behaviour::Leaderless),
            version: "3.5.16".into(),
            term: 7,
            index: 900,
            applied_index: 900,
            size: 300 << 20,
            size_in_use: 120 << 20,
            learner: matches!(how, Behaviour::Learns),
            alarms: Vec::new(),
        };
        let (status, read) = match how {
            Behaviour::Serves => (Ok(status), Ok(500)),
            Behaviour::Fails(problem) => (Err(failure(*problem)), Err(failure(*problem))),
            _ => (Ok(status), Err(failure(Problem::TimedOut))),
        };
        EndpointReport {
            url: url(id),
            members: status.is_ok().then(|| roster.clone()),
            certificate_expires: status.is_ok().then(|| at(200 * 86_400)),
            quota: Some(2 << 30),
            kube_system_uid: None,
            status,
            read,
        }
    };
    EtcdRound {
        origin: "--etcd-endpoints".into(),
        endpoints: (1..).zip(members).map(report).collect(),
        client_certificate_expires: None,
    }
}

/// A plan to cordon one node, whose guards are `guards`.
pub fn plan(guards: Vec<Guard>) -> Plan {
    let field = Field { pointer: "/spec/unschedulable".into(), before: serde_json::Value::Null, after: true.into() };
    let edit = ObjectEdit { object: ObjectRef::node("cp-1"), uid: "u1".into(), fields: vec![field] };
    let recipe = Recipe {
        title: "Cordon cp-1".into(),
        target: "Node/cp-1".into(),
        confirm: "cp-1".into(),
        cluster: connected().cluster_id(),
        job: Job::Objects { scope: "nodes".into() },
        steps: vec![Step::new("Cordon Node/cp-1", Op::Edit(edit))],
        diff: vec!["Node/cp-1 spec.unschedulable: none → true".into()],
        blast_radius: vec!["1 node of 5 will take no new pods.".into()],
        undo: Undo::by("`undo` puts it back."),
        undoes: None,
    };
    let lock = Locking::Lease("kube-system/quorate-nodes".into());
    Plan {
        recipe,
        guards,
        warnings: Vec::new(),
        first: None,
        lock,
        resumes: None,
        adopted: None,
        finished: vec![false],
        in_effect: vec![false],
    }
}

pub fn poll_etcd(world: &mut World, round: EtcdRound, second: i64) {
    world.apply(Event::Etcd(Ok(round)), at(second));
}

pub fn member_pods() -> Vec<MemberPod> {
    let pod =
        |n| MemberPod { name: format!("kv-{n}"), uid: format!("u{n}"), running: true, ready: true, terminating: false };
    (0..3).map(pod).collect()
}

/// Three healthy members in pods, of which kv-0 leads.
pub fn hosted_round() -> HostedRound {
    let url = |id: u64| format!("https://kv-{}.kv-pods.data.svc:2379", id - 1);
    let mut round = etcd_round(&[Behaviour::Serves; 3]);
    for (id, report) in (1..).zip(&mut round.endpoints) {
        report.url = url(id);
        for member in report.members.iter_mut().flatten() {
            (member.name, member.client_urls) = (format!("kv-{}", member.id - 1), vec![url(member.id)]);
        }
    }
    HostedRound { round, pods: member_pods() }
}

/// A restart of data/kv. Each condition is a step, a pod, and whether it holds.
pub fn request(phase: &str, conditions: &[(&str, &str, bool)]) -> OpsRequest {
    let condition = |(step, pod, holds): &(&str, &str, bool)| OpsCondition {
        step: (*step).into(),
        about: Some((*pod).into()),
        holds: *holds,
        at: Some(at(10)),
        message: String::new(),
    };
    OpsRequest {
        key: format!("data/{}", phase.to_lowercase()),
        uid: phase.into(),
        database: "data/kv".into(),
        kind: "Restart".into(),
        phase: phase.into(),
        created: Some(at(0)),
        conditions: conditions.iter().map(condition).collect(),
        ..OpsRequest::default()
    }
}

pub fn with_kubedb(requests: Vec<OpsRequest>) -> World {
    let database = Database { key: "data/kv".into(), phase: "Ready".into(), ..Database::default() };
    let mut world = reflected(2, true);
    for event in [
        Event::KubeDbWanted,
        Event::Databases(Update::Listed(vec![database])),
        Event::OpsRequests(Update::Listed(requests)),
        Event::HostedEtcd("data/kv".into(), Ok(hosted_round())),
    ] {
        world.apply(event, at(10));
    }
    world
}
