//! Upkeep of real etcd members, with no help from an API server.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, User, assert_holds, blockers, guard, within};

fn cluster(user: &User) -> Value {
    user.ask("status etcd").1["clusters"][0].take()
}

fn writes(user: &User) -> Vec<String> {
    let journal = user.ask("journal").1;
    let run = journal["runs"].as_array().unwrap().last().unwrap();
    run["writes"].as_array().unwrap().iter().map(|write| write["write"].as_str().unwrap().to_owned()).collect()
}

/// To 94% of the quota, with values too long for a command line.
fn nearly_fill(lab: &Lab) {
    for (key, size) in [("live/small", 600_000), ("live/large", 1_250_000)] {
        let mut command = lab.etcdctl_command(&["put", key]);
        let mut writer = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        writer.stdin.take().unwrap().write_all(&vec![b'x'; size]).unwrap();
        assert!(writer.wait().unwrap().success());
    }
    lab.run(&["etcd-alarm", "NOSPACE"]);
}

#[test]
fn reclaim_gets_out_of_nospace_even_if_it_is_killed_and_never_touches_corrupt() {
    let lab = Lab::up(&["--only", "etcd", "--etcd-quota", "2000000"]);
    let user = lab.etcd_user(&lab.endpoints());
    let reclaim_is_offered = || {
        user.eventually(&["check"], |report| {
            report["findings"][0]["actions"][0]["arguments"] == json!(["etcd", "reclaim"])
        });
    };

    let large = "x".repeat(100_000);
    within(PATIENCE, || if lab.try_etcdctl(&["put", "history", &large]) { Err("it has room".into()) } else { Ok(()) });
    reclaim_is_offered();
    assert_holds(&user.plan("etcd reclaim")["warnings"].to_string(), &["3.5.16 has known defragment bugs", "3.5.23"]);
    assert!(user.act_through_kills("etcd reclaim").len() >= 6);
    assert_eq!(cluster(&user)["alarms"], json!([]));
    assert_eq!(lab.etcdctl(&["get", "", "--prefix", "--keys-only"]).trim(), "history");
    lab.etcdctl(&["put", "key", "value"]);

    // Live data cannot be reclaimed, and just under the quota the next write would raise the alarm again.
    lab.etcdctl(&["del", "history"]);
    user.act("etcd reclaim");
    nearly_fill(&lab);
    reclaim_is_offered();
    let (code, refusal) = user.attempt("etcd reclaim --step-timeout 4");
    assert_eq!((code, &cluster(&user)["alarms"]), (1, &json!(["NOSPACE"])), "{refusal:#}");
    assert_holds(refusal["detail"].as_str().unwrap(), &["Delete keys or raise the quota"]);
    lab.etcdctl(&["del", "live", "--prefix"]);
    user.act("etcd reclaim");

    lab.run(&["etcd-alarm", "CORRUPT"]);
    for action in ["reclaim", "defrag", "compact"] {
        let (code, answer) = user.attempt(&format!("etcd {action} --override corrupt --reason 'I insist'"));
        assert!(code == 1 && blockers(&answer).contains(&"corrupt"), "{answer:#}");
    }
    assert_holds(&lab.etcdctl(&["alarm", "list"]), &["CORRUPT"]);
}

#[test]
fn upkeep_works_under_a_frozen_api_server_and_never_costs_quorum() {
    let lab = Lab::up(&["--no-calico", "--etcd", "3.4"]);
    let user = lab.admin();
    let leader = cluster(&user)["leader"].as_str().unwrap().to_owned();
    let other = if leader == "cp-2" { "cp-3" } else { "cp-2" };

    let foreign = Lab::up(&["--only", "etcd"]);
    foreign.etcdctl(&["put", "/registry/namespaces/kube-system", "00000000-0000-0000-0000-000000000000"]);
    let confused = foreign.etcd_user(&foreign.endpoints()).with("KUBECONFIG", lab.fact("/kubeconfig"));
    for action in ["etcd compact", "node cordon cp-1"] {
        let (code, answer) = confused.attempt(&format!("{action} --override identity --reason 'I insist'"));
        assert_eq!((code, blockers(&answer)), (1, vec!["identity"]));
    }
    drop(foreign);

    // A read-only rule that fits no context may be meant for this cluster.
    let is_read_only = |user: &User, settings: &str, flags: &str| {
        user.configure(settings);
        blockers(&user.plan(&format!("etcd compact {flags}"))) == ["read-only"]
    };
    let (misspelt, exempt) = ("context.practise.read_only = true\n", "context.practice.read_only = false");
    assert!(is_read_only(&lab.admin(), misspelt, ""));
    assert!(!is_read_only(&lab.admin(), &format!("{misspelt}{exempt}"), ""));
    assert!(is_read_only(&lab.ssh_user(), "context.practice.read_only = true", "--ssh cp-1"));
    let no_kubeconfig = lab.etcd_user(&lab.endpoints());
    assert!(is_read_only(&no_kubeconfig, "context.practice.read_only = true", ""));
    assert!(!is_read_only(&no_kubeconfig, &format!("{misspelt}{exempt}"), "--context practice"));

    lab.run(&["freeze", "api"]);
    let (code, moved) = user.ask(&format!("etcd move-leader --to {other} --confirm etcd"));
    assert_eq!((code, &moved["lock"]), (0, &json!({"kind": "local", "detail": "the API server does not answer"})));
    lab.run(&["kill", "api"]);
    assert_eq!(cluster(&user)["leader"], other);
    user.act("undo");
    assert_eq!(cluster(&user)["leader"], leader);

    user.act("etcd defrag");
    let order = writes(&user);
    assert!(
        order[2].starts_with(&format!("move leadership from {leader}")) && order[3] == format!("defragment {leader}"),
        "{order:?}"
    );
    user.act("etcd compact");
    assert!(!lab.try_etcdctl(&["get", "key", "--rev", "2"]));
    assert_eq!(user.run(&["undo", "--confirm", "etcd"]).code, 2);

    assert_eq!(blockers(&user.plan("etcd remove-member cp-1")), ["dead"]);
    lab.run(&["kill", "etcd/cp-1"]);
    user.eventually(&["status", "etcd"], |answer| answer["clusters"][0]["can_lose"] == 0);
    for action in ["defrag", "reclaim", "remove-member cp-2"] {
        let (code, answer) = user.attempt(&format!("etcd {action} --override quorum,members,dead --reason 'I insist'"));
        assert_eq!(
            (code, &answer["outcome"], &guard(&answer, "quorum")["overridable"]),
            (1, &json!("blocked"), &json!(false))
        );
    }
    assert_holds(&user.act("etcd reclaim --skip-defrag")["detail"].to_string(), &["quorum held 2/3"]);
    assert_eq!(blockers(&user.plan("etcd move-leader --to cp-1")), ["successor"]);
    let removed = user.act("etcd remove-member cp-1");
    assert_holds(guard(&removed, "quorum")["detail"].as_str().unwrap(), &["Now 2 of 3 serve", "Afterwards 2 of 2"]);
    assert_holds(removed["detail"].as_str().unwrap(), &["quorum held 2/2"]);
}
