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

/// etcd checks its quota as a write arrives, so only writes that arrive together take it past that.
fn overfill(lab: &Lab) {
    let start = |n| {
        let mut command = lab.etcdctl_command(&["put", &format!("live/{n}")]);
        let mut writer = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        writer.stdin.as_mut().unwrap().write_all(&vec![b'x'; 1_200_000]).unwrap();
        writer
    };
    let mut writers: Vec<_> = (0..6).map(start).collect();
    writers.iter_mut().for_each(|writer| writer.stdin = None);
    writers.iter_mut().for_each(|writer| drop(writer.wait()));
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

    // Live data cannot be reclaimed, so the alarm is left as it is.
    let refusal = (0..4).find_map(|_| {
        overfill(&lab);
        reclaim_is_offered();
        let refusal = Some(user.attempt("etcd reclaim --step-timeout 4")).filter(|(code, _)| *code != 0);
        if refusal.is_none() {
            lab.etcdctl(&["del", "live", "--prefix"]);
            user.act("etcd reclaim");
        }
        refusal
    });
    let (_, refusal) = refusal.expect("the writes never took etcd past its quota");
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
