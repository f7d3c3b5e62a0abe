//! Actions through the stand-in KubeDB operator, and the pane that checks its word against real etcd members.

use serde_json::json;

use crate::harness::{Lab, PATIENCE, assert_holds, blockers, guard, until, within};

#[test]
fn each_request_is_submitted_followed_and_checked_against_etcd() {
    let lab = Lab::up(&["--no-calico", "--kubernetes", "1.34"]);
    let user = lab.user_with_role("operator");
    assert_eq!(user.ask("status ops").1["installed"], false);
    lab.run(&["kubedb", "db", "--secure"]);
    let cluster = || user.ask("status etcd").1["clusters"][0].take();
    assert_eq!((&cluster()["name"], &cluster()["can_lose"]), (&json!("data/db"), &json!(1)));
    let memory = || lab.get("pod db-2 -n data")["spec"]["containers"][0]["resources"]["limits"]["memory"].take();

    let scaled = user.act("etcd scale data/db --limits memory=512Mi");
    assert_holds(&scaled["blast_radius"].to_string(), &["cannot be aborted", "then the leader"]);
    assert!(memory() == "512Mi" && !scaled["detail"].as_str().unwrap().contains("But"), "{scaled:#}");

    // A request that fails half way has already changed the spec, which must not pass for the result.
    lab.run(&["operator", "fail"]);
    let larger = "etcd scale data/db --limits memory=1Gi --mode in-place";
    let failed = user.attempt(larger).1;
    assert_eq!(failed["outcome"], "failed");
    lab.run(&["operator", "correct"]);
    assert_holds(&user.act(larger)["diff"].to_string(), &["also gets what was set earlier"]);
    let overtaken = user.run(&["undo", scaled["run"].as_str().unwrap(), "--confirm", "db"]);
    assert!(overtaken.code == 1 && overtaken.err.contains("has changed since"), "{}", overtaken.err);
    user.act(&format!("undo {}", failed["run"].as_str().unwrap()));
    assert_eq!(memory(), "512Mi");

    let to = if cluster()["leader"] == "db-1" { "db-2" } else { "db-1" };
    user.act(&format!("etcd move-leader data/db --to {to}"));
    assert_eq!(cluster()["leader"], to);
    user.act("etcd compact data/db");
    user.act("etcd defrag data/db");
    user.act("etcd reclaim data/db");
    assert_eq!(blockers(&user.plan("etcd scale data/db --replicas 1")), ["redundancy"]);
    // However often it dies, there is one request.
    user.act_through_kills("etcd scale data/db --replicas 4");
    assert_holds(user.act("undo")["detail"].as_str().unwrap(), &["quorum held 3/3"]);
    let requests = user.ask("status ops").1["requests"].take();
    assert_eq!(requests.as_array().unwrap().iter().filter(|it| it["phase"] == "Successful").count(), 8, "{requests:#}");

    lab.run(&["kubedb", "lone", "--members", "1", "--types", "Restart"]);
    let unlisted = user.plan("etcd compact data/db");
    assert_holds(
        guard(&unlisted, "supported")["detail"].as_str().unwrap(),
        &["has no Compact, only Restart", "--direct"],
    );
    user.act("etcd compact data/db --direct");
    assert_eq!(blockers(&user.plan("etcd restart data/lone")), ["quorum"]);
    lab.run(&["kill", "pod/db-0"]);
    let (code, answer) = user.attempt("etcd restart data/db --override quorum,members,budget --reason 'I insist'");
    assert_eq!((code, &answer["outcome"]), (1, &json!("blocked")));
    // A database that has run out of memory can still be given more.
    lab.run(&["kill", "pod/lone-0"]);
    let cure = user.plan("etcd scale data/lone --limits memory=1Gi --mode in-place");
    assert_eq!(guard(&cure, "quorum")["verdict"], "pass");

    // Without Secrets, it says which one it lacks. The rest is checked.
    let (code, report) = lab.user_with_role("observer").ask("check");
    assert_holds(&report["unchecked"].to_string(), &["etcd data/db", "the Secret data/db-client-cert may not be read"]);
    assert_eq!(code, 0, "{report:#}");
}

#[test]
fn the_pane_catches_an_operator_that_misbehaves_and_only_then() {
    let lab = Lab::up(&["--no-calico"]);
    lab.run(&["kubedb", "db"]);
    let user = lab.observer();
    let mut console = user.console(&[]);
    console.line(&["KubeDB 1/1 held"]);
    console.press("5");
    let submit = |name: &str, kind: &str| {
        lab.create(&json!({
            "apiVersion": "ops.kubedb.com/v1alpha1", "kind": "EtcdOpsRequest", "metadata": {"name": name, "namespace": "data"},
            "spec": {"type": kind, "databaseRef": {"name": "db"}, "timeout": if name == "stalls" { "2s" } else { "5m" }},
        }));
    };

    submit("careful", "Restart");
    console.line(&["Pod", "EvictPod", "etcd shows"]);
    console.line(&["db-", "now", "down"]);
    console.line(&["✔ data/careful", "Successful", "3/3"]);
    console.line(&["Ops requests ✔"]);

    for (mode, warning) in [("two-down", "were down together"), ("no-handover", "was evicted without a handover")] {
        lab.run(&["operator", mode]);
        submit(mode, "Restart");
        console.line(&[&format!("▲ data/{mode}"), "Successful", warning]);
    }

    lab.run(&["operator", "fail"]);
    submit("fails", "Compact");
    let failed = console.line(&["▲ data/fails", "Failed"]);
    assert!(!failed.contains("no reason"), "{failed}");

    lab.run(&["operator", "stall"]);
    submit("stalls", "Compact");
    console.line(&["data/stalls", "Progressing", "stuck: no progress for"]);
    submit("waits", "UpdateVersion");
    console.line(&["data/waits", "queued: behind data/stalls"]);
    for action in ["etcd defrag data/db", "etcd reclaim data/db"] {
        assert_eq!(blockers(&user.plan(action)), ["queue"]);
    }

    lab.kubectl(&["delete", "-n", "data", "etcdopsrequest", "waits", "stalls"], "");
    console.line(&["data/db was left Paused"]);
    within(PATIENCE, || Some(console.screen()).filter(|screen| screen.contains("data/stalls")).map_or(Ok(()), Err));
}

#[test]
fn a_restore_and_a_recovery_end_only_when_every_member_is_back_with_the_data() {
    let lab = Lab::up(&["--no-calico"]);
    let user = lab.user_with_role("operator");
    lab.run(&["kubedb", "db", "--archiver"]);
    let etcdctl = |words: &[&str]| lab.etcdctl_on_pods("db", words);
    let assert_whole_with = |word: &str| {
        assert_eq!(etcdctl(&["get", "word", "--print-value-only"]).trim(), word);
        assert_eq!(etcdctl(&["member", "list"]).matches(", false").count(), 3);
    };
    assert_holds(&user.run(&["etcd", "restore", "--kubedb", "data/db"]).err, &["has no full backup"]);
    etcdctl(&["put", "word", "saved"]);
    user.act("etcd backup data/db");
    etcdctl(&["put", "word", "later"]);
    assert_eq!(blockers(&user.plan("etcd recover data/db")), ["quorum"]);
    user.act("etcd restore --kubedb data/db");
    assert_whole_with("saved");

    etcdctl(&["put", "word", "last"]);
    lab.run(&["kill", "pod/db-0", "pod/db-2"]);
    user.eventually(&["etcd", "recover", "data/db", "--dry-run"], |plan| plan["blocked"] == false);
    assert_holds(&user.act("etcd recover data/db")["diff"].to_string(), &["that of db-1"]);
    assert_whole_with("last");

    lab.run(&["operator", "empty-restore"]);
    let (code, empty) = user.attempt("etcd restore --kubedb data/db");
    assert_eq!(code, 1);
    assert_holds(empty["detail"].as_str().unwrap(), &["reports success, but the database holds no key"]);

    // A request that is gone may have run, so a colleague does not submit it again.
    lab.run(&["operator", "stall"]);
    let (process, mut lines) = user.start("etcd restore --kubedb data/db");
    until(&mut lines, "Step 1: ");
    drop(process);
    lab.kubectl(&["delete", "-n", "data", "etcdopsrequests", "--all"], "");
    let plan = lab.observer().plan("resume");
    assert_holds(guard(&plan, "queue")["detail"].as_str().unwrap(), &["may have run already"]);
}
