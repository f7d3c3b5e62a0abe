//! Quorum and trouble on real etcd members, with no API server at all.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{FIVE_SECONDS, Lab, PATIENCE, Running, User, assert_holds, signal, within};

const STATUS: [&str; 2] = ["status", "etcd"];

#[track_caller]
fn await_quorum(user: &User, quorum: &str, can_lose: &Value) -> Value {
    let (code, mut answer) =
        user.eventually(&STATUS, |a| a["clusters"][0]["quorum"] == quorum && a["clusters"][0]["can_lose"] == *can_lose);
    assert_eq!(code, 0);
    answer["clusters"][0].take()
}

fn has_finding(code: &str) -> impl Fn(&Value) -> bool {
    move |report| report["findings"].as_array().unwrap().iter().any(|finding| finding["code"] == code)
}

#[test]
fn quorum_is_held_lost_or_unknown() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.etcd_user(&lab.endpoints());
    let cluster = await_quorum(&user, "held", &json!(1));
    let member = &cluster["members"][0];
    assert!(cluster["leader"].as_str().unwrap().starts_with("cp-") && member["certificate_expires"].is_string());
    assert_eq!(
        (&member["name"], &member["quota"], &member["version"]),
        (&json!("cp-1"), &json!(2u64 << 30), &json!("3.5.16"))
    );
    // One endpoint leads to the others.
    await_quorum(&lab.etcd_user(lab.fact("/etcd/endpoints/1")), "held", &json!(1));

    lab.run(&["kill", "etcd/cp-1"]);
    await_quorum(&user, "held", &json!(0));
    let (code, report) = user.json(&["check"]);
    // A member that has only just stopped must not be offered for removal.
    assert_eq!((code, &report["findings"][0]["actions"]), (0, &json!([])));
    let subject = report["findings"][0]["subject"].as_str().unwrap();
    user.configure(&format!("[[accept]]\ncode = 'etcd-member-down'\nsubject = '{subject}'\nreason = 'In repair'"));
    assert_eq!(user.json(&["check"]).1["findings"][0]["severity"], "info");

    lab.run(&["kill", "etcd/cp-2"]);
    for user in [&user, &lab.etcd_user(&lab.endpoints())] {
        assert_eq!(await_quorum(user, "lost", &Value::Null)["leader"], Value::Null);
    }
    assert_eq!(user.run(&["check"]).code, 1);

    lab.run(&["revive", "etcd/cp-1"]);
    await_quorum(&user, "held", &json!(0));
    assert_eq!(user.json(&["check"]).1["findings"][0]["severity"], "warning", "only cp-1 was accepted");

    lab.run(&["heal"]);
    await_quorum(&user, "held", &json!(1));
    let damaged = user.write(".local/state/quorate/journal/20230314-190000-0000.jsonl", "not a journal\n{}\n");
    assert_eq!(user.run(&["check"]).code, 3);
    std::fs::remove_file(damaged).unwrap();

    lab.run(&["freeze", "etcd/cp-1", "etcd/cp-2", "etcd/cp-3"]);
    assert_eq!(user.json(&STATUS).1["clusters"][0]["quorum"], "unknown");
    let (code, report) = user.json(&["check"]);
    assert_eq!((code, &report["findings"]), (3, &json!([])));
}

#[test]
fn a_rewind_and_a_split_are_spotted_on_etcd_3_4() {
    let lab = Lab::up(&["--only", "etcd", "--etcd", "3.4"]);
    let user = lab.etcd_user(&lab.endpoints());
    lab.run(&["etcd-snapshot"]);
    (0..3).for_each(|_| drop(lab.etcdctl(&["put", "key", "value"])));
    await_quorum(&user, "held", &json!(1));
    lab.run(&["etcd-rewind"]);
    user.eventually(&["check"], has_finding("etcd-revision-rewound"));

    lab.run(&["etcd-split"]);
    let (code, report) = user.eventually(&["check"], has_finding("etcd-split"));
    assert_eq!((code, &report["findings"][0]["code"]), (1, &json!("etcd-split")));
    assert_eq!(user.json(&STATUS).1["clusters"].as_array().unwrap().len(), 2);
}

#[test]
fn credentials_come_from_kubeadm_or_a_password_and_wrong_ones_never_mean_lost() {
    let lab = Lab::up(&["--only", "etcd"]);
    let on_a_node = User::new();
    let manifest = format!(
        "spec:\n  containers:\n  - command: [etcd, '--advertise-client-urls={}']\n",
        lab.fact("/etcd/endpoints/0")
    );
    on_a_node.write("kubernetes/manifests/etcd.yaml", &manifest);
    std::os::unix::fs::symlink(lab.path("pki"), on_a_node.path("kubernetes/pki")).unwrap();
    await_quorum(&on_a_node, "held", &json!(1));

    let unknown_because = |user: &User, arguments: &[&str], cause: &str| {
        let outcome = user.run(&[&STATUS, arguments].concat());
        assert_holds(&outcome.out, &["quorum unknown", cause]);
        assert!(!outcome.out.contains("s3cret"));
    };
    let (endpoints, other_ca) = (lab.endpoints(), lab.path("pki/ca.crt"));
    unknown_because(
        &User::new(),
        &["--etcd-endpoints", &endpoints, "--etcd-cacert", lab.fact("/etcd/cacert")],
        "client certificate",
    );
    unknown_because(&lab.etcd_user(&endpoints), &["--etcd-cacert", other_ca.to_str().unwrap()], "not signed by the CA");

    lab.etcdctl(&["user", "add", "root:s3cret"]);
    lab.etcdctl(&["user", "grant-role", "root", "root"]);
    lab.etcdctl(&["auth", "enable"]);
    unknown_because(&lab.etcd_user(&endpoints), &[], "permission denied");
    unknown_because(&lab.etcd_user(&endpoints), &["--etcd-user", "root:not-s3cret"], "authentication failed");
    let root = lab.etcd_user(&endpoints).with("ETCDCTL_USER", "root").with("ETCDCTL_PASSWORD", "s3cret");
    await_quorum(&root, "held", &json!(1));
    // Logging in needs quorum, and the verdict must not.
    lab.run(&["kill", "etcd/cp-1", "etcd/cp-2"]);
    await_quorum(&root, "lost", &Value::Null);
}

/// Members of the test's own. The lab lends its programs, and addresses and ports that are free once its members are killed.
struct OwnEtcd {
    lab: Lab,
    user: User,
}

impl OwnEtcd {
    fn new() -> Self {
        let lab = Lab::up(&["--only", "etcd"]);
        lab.run(&["kill", "etcd/cp-1", "etcd/cp-2", "etcd/cp-3"]);
        let user = User::new().with("ETCDCTL_ENDPOINTS", &lab.fact("/etcd/endpoints/0").replace("https", "http"));
        Self { lab, user }
    }

    fn url(&self, node: usize) -> String {
        self.lab.fact(&format!("/etcd/endpoints/{node}")).replace("https", "http")
    }

    /// A spare address of the same subnet: 127.a.b.11 becomes 127.a.b.110.
    fn peer_url(&self, node: usize) -> String {
        let url = self.url(node);
        let (host, port) = url.rsplit_once(':').unwrap();
        format!("{host}0:{port}")
    }

    fn start(&self, node: usize, cluster: &str, state: &str, flag: &str) -> Running {
        let (mut etcd, url, peer_url) = (self.lab.tool("etcd"), self.url(node), self.peer_url(node));
        etcd.env_clear().env("PATH", "/usr/bin:/bin").current_dir(self.user.path("")).stderr(Stdio::null());
        etcd.args(["--name", &format!("m{node}"), "--initial-cluster", cluster, "--initial-cluster-state", state]);
        etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
        etcd.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        Running(etcd.args([flag, "--unsafe-no-fsync"]).spawn().unwrap())
    }
}

#[test]
fn quorum_is_not_lost_before_an_election_could_have_ended() {
    let own = OwnEtcd::new();
    let cluster = [0, 1, 2].map(|node| format!("m{node}={}", own.peer_url(node))).join(",");
    let [_asked, slow, dead] = [0, 1, 2].map(|node| own.start(node, &cluster, "new", "--election-timeout=5000"));
    await_quorum(&own.user, "held", &json!(1));
    // The vote that m0 needs does not come, which at first looks like any election.
    drop(dead);
    signal(slow.0.id(), Signal::STOP);
    within(PATIENCE, || {
        let status = own.lab.tool("etcdctl").args(["--endpoints", &own.url(0), "endpoint", "status"]).output().unwrap();
        String::from_utf8_lossy(&status.stdout).contains("no leader").then_some(()).ok_or("it has a leader".into())
    });
    let began = Instant::now();
    assert_eq!(own.user.json(&STATUS).1["clusters"][0]["quorum"], "lost");
    assert!(began.elapsed() > Duration::from_secs(15), "an election can last twice its timeout");
}

#[test]
fn a_learner_does_not_vote_and_a_full_database_is_critical() {
    let own = OwnEtcd::new();
    let (lab, user, peer_url) = (&own.lab, &own.user, |node| own.peer_url(node));
    let start = |node, cluster: &str, state| own.start(node, cluster, state, "--quota-backend-bytes=524288");
    let etcdctl = |arguments: &[&str]| {
        let mut command = Command::new(lab.fact("/etcdctl"));
        command.env_clear().envs(&user.environment).args(arguments).output().unwrap().status.success()
    };

    let alone = format!("m0={}", peer_url(0));
    let _voter = start(0, &alone, "new");
    await_quorum(user, "held", &json!(0));
    assert!(etcdctl(&["member", "add", "m1", "--learner", "--peer-urls", &peer_url(1)]));
    let _learner = start(1, &format!("{alone},m1={}", peer_url(1)), "existing");
    user.eventually(&STATUS, |answer| answer["clusters"][0]["members"][1]["state"] == "learning");
    let cluster = await_quorum(user, "held", &json!(0));
    assert_eq!((&cluster["leader"], &cluster["members"][0]["quota"]), (&json!("m0"), &json!(524_288)));
    assert_eq!(user.json(&["check"]).1["findings"], json!([]));

    let large = "x".repeat(100_000);
    within(PATIENCE, || if etcdctl(&["put", "key", &large]) { Err("it still has room".into()) } else { Ok(()) });
    let (code, report) = user.eventually(&["check"], has_finding("etcd-alarm"));
    assert_eq!(code, 1);
    assert_holds(report["findings"][0]["summary"].as_str().unwrap(), &["NOSPACE"]);
}

#[test]
fn an_open_console_follows_each_fault_and_never_guesses() {
    let lab = Lab::up(&["--only", "etcd"]);
    let console = lab.etcd_user(&lab.endpoints()).console(&[]);
    let recovers = || {
        lab.run(&["heal"]);
        console.title_within(PATIENCE, "3 etcd", "✔ quorum held 3/3");
    };
    let loses_its_tick = || {
        within(FIVE_SECONDS, || (!console.title("3 etcd").contains('✔')).then_some(()).ok_or_else(|| console.screen()))
    };
    recovers();

    lab.run(&["freeze", "etcd/cp-3"]);
    loses_its_tick();
    console.title_within(PATIENCE, "3 etcd", "quorum held 2/3");
    recovers();

    // As from the small side of a partition: one member has no leader, and the others might have one.
    lab.run(&["freeze", "etcd/cp-1", "etcd/cp-2"]);
    loses_its_tick();
    console.line(&["cp-3", "no leader"]);
    assert_holds(&console.title("3 etcd"), &["quorum unknown"]);
    recovers();

    lab.run(&["etcd-alarm", "NOSPACE"]);
    console.line_within(FIVE_SECONDS, &["✖", "NOSPACE"]);
    for (columns, rows) in [(1, 1), (2, 40), (170, 2), (170, 40)] {
        console.resize(columns, rows);
    }
    recovers();

    lab.run(&["etcd-split"]);
    console.line_within(FIVE_SECONDS, &["✖", "2 separate clusters"]);
}
