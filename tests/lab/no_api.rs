//! The cluster with its API server dead: over a real sshd, and straight from etcd.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Lab, MASTER, PATIENCE, QUORATE, Terminal, User, assert_holds, within};

fn gap<'a>(answer: &'a Value, source: &str) -> &'a Value {
    let found = answer["unchecked"].as_array().unwrap().iter().find(|gap| gap["source"] == source);
    found.unwrap_or_else(|| panic!("{source} is not unchecked: {answer:#}"))
}

fn files_under(folder: &std::path::Path) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn a_first_launch_over_ssh_names_the_cause_and_rides_out_a_lost_host() {
    let lab = Lab::up(&[]);
    let user = lab.ssh_user();
    let user = {
        let temporary = user.path("").to_str().unwrap().to_owned();
        user.with("TMPDIR", &temporary)
    };
    lab.run(&["pi-day"]);
    lab.run(&["kill", "api"]);

    let mut console = user.console(&["--ssh", "cp-1-locked,cp-2-via-cp-1,cp-3"]);
    console.line(&["✖ Pod network down", MASTER, "left cp-1, cp-2, cp-3", "Z (inferred)"]);
    console.line(&["Fix: press a. Restart kube-apiserver"]);
    console.title_within(PATIENCE, "1 BGP", "from etcd");
    console.title_within(PATIENCE, "2 Selectors", "from etcd");
    console.title_within(PATIENCE, "3 etcd", "quorum held 3/3");
    console.title_within(PATIENCE, "4 Logs", "following 3 sources");
    console.line(&["BIRD seen on 3 of 9 nodes"]);
    lab.run(&["say", "kube-system/etcd-cp-3", "still here \x1b[2J"]);
    console.line(&["cp-3", "still here \\u{1b}[2J"]);
    lab.run(&["kill", "etcd/cp-3"]);
    lab.run(&["revive", "etcd/cp-3"]);
    lab.run(&["say", "kube-system/etcd-cp-3", "born again"]);
    console.press("4/born\r");
    console.line(&["cp-3", "born again"]);
    console.press("Gk");
    console.press("p");
    console.line(&["Previous run of etcd-cp-3"]);
    console.press("/still\r");
    console.line(&["still here"]);
    console.press("0");

    // A silent host says nothing about the member on it, which another host can still reach.
    lab.run(&["freeze", "ssh/cp-3"]);
    console.line(&["BIRD seen on 2 of 9 nodes"]);
    console.title_within(PATIENCE, "3 etcd", "quorum held 3/3");
    assert!(
        !console.screen().lines().any(|line| line.contains("cp-3") && line.contains("is down")),
        "{}",
        console.screen()
    );
    lab.run(&["revive", "ssh/cp-3"]);
    console.line(&["BIRD seen on 3 of 9 nodes"]);

    console.press("f");
    console.line(&["kube-apiserver is not running on cp-1"]);
    console.press("0");
    lab.run(&["heal"]);
    console.line(&["21 of 21 sessions up"]);
    lab.run(&["kill", "bird/cp-3", "etcd/cp-2"]);
    console.title_within(PATIENCE, "3 etcd", "2/3");
    console.press("f");
    console.line(&["BIRD", "cp-3", "not running"]);
    console.line(&["cp-2", "down"]);
    console.press("q");
    assert!(console.child.wait().unwrap().success());

    // Only the settings, the recording and the remembered members are left: no certificate, and no socket.
    let mut left = files_under(&user.path(""));
    left.retain(|file| file.extension() != Some("qrec".as_ref()) && !file.ends_with("config.toml"));
    assert!(left.len() == 1 && !std::fs::read_to_string(&left[0]).unwrap().contains("BEGIN"), "{left:?}");
    let ssh = |command: &str| {
        std::process::Command::new(&user.environment["QUORATE_SSH_COMMAND"]).args(["cp-1", command]).output().unwrap()
    };
    within(PATIENCE, || {
        let commands = String::from_utf8_lossy(
            &ssh("for p in /proc/[0-9]*; do [ $p/ns/pid -ef /proc/self/ns/pid ] && cat $p/comm; done").stdout,
        )
        .into_owned();
        if ["tail", "perl", "socat", "sleep"].iter().any(|it| commands.contains(it)) { Err(commands) } else { Ok(()) }
    });
    // There, kubeadm's usual folder is the lab's, so it needs no settings.
    let on_the_node = ssh(&format!("HOME={} {QUORATE} --ssh local doctor", user.path("bare").display()));
    assert_holds(
        &String::from_utf8_lossy(&on_the_node.stdout),
        &["local: etcd.yaml, kube-apiserver.yaml, etcd's certificates, BIRD, pod logs"],
    );
}

#[test]
fn what_ssh_cannot_do_is_named_and_it_prompts_only_when_asked() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.ssh_user();
    std::fs::write(lab.path("nodes/cp-1/no-sudo"), "").unwrap();
    lab.run(&["kill", "ssh/cp-2"]);
    let (code, answer) = user.json(&["check", "--ssh", "cp-1,cp-2"]);
    assert_eq!((code, &answer["findings"]), (3, &json!([])), "{answer:#}");
    assert_holds(gap(&answer, "Host cp-1")["reason"].as_str().unwrap(), &["password is required", "only root"]);
    assert_eq!(gap(&answer, "Host cp-2")["problem"], "unreachable");
    // One host's certificates serve for all.
    assert_holds(&user.run(&["status", "etcd", "--ssh", "cp-1,cp-3"]).out, &["quorum held 3/3"]);

    lab.run(&["kill", "etcd/cp-1", "etcd/cp-2"]);
    assert_eq!(user.json(&["check", "--ssh", "cp-1,cp-3"]).1["findings"][0]["code"], "etcd-quorum-lost");
    lab.run(&["revive", "etcd/cp-1", "etcd/cp-2"]);

    let refused = user.run(&["check", "--ssh=-oProxyCommand=id"]);
    assert_eq!(refused.code, 2);
    assert_holds(&user.run(&["doctor", "--ssh", "cp-3", "--ssh-command", "/no/ssh"]).out, &["/no/ssh cannot be run"]);
    assert_holds(&User::new().run(&["doctor"]).out, &["Pass --ssh"]);

    let ssh = &user.environment["QUORATE_SSH_COMMAND"];
    let stranger = format!("{ssh} -oStrictHostKeyChecking=ask -oUserKnownHostsFile={}", user.path("known").display());
    let mut console = user.console(&["--ssh", "cp-3", "--ssh-command", &stranger]);
    console.line(&["Host key verification failed"]);
    assert!(!console.raw().contains("continue connecting"));
    console.press("L");
    console.line(&["continue connecting"]);
    console.press("yes\r");
    console.title_within(PATIENCE, "3 etcd", "quorum held 3/3");
}

fn stored(lab: &Lab, key: &str) -> Value {
    serde_json::from_str(&lab.etcdctl(&["get", key, "--print-value-only"])).unwrap()
}

fn await_source(console: &Terminal, label: &str) {
    console.title_within(Duration::from_secs(20), "2 Selectors", label);
}

#[test]
fn objects_come_from_etcd_while_the_api_server_is_away_even_without_quorum() {
    let lab = Lab::up(&[]);
    let user = lab.admin();
    let mut console = user.console(&[]);
    console.line(&["21 of 21 sessions up"]);
    console.title_within(PATIENCE, "3 etcd", "quorum held");
    lab.run(&["kill", "api"]);
    await_source(&console, "from etcd");
    console.line(&["Cannot check everything", "objects are read from etcd"]);

    // Another API server may go on writing.
    let key = "/registry/crd.projectcalico.org/bgppeers/rr-clients";
    let (original, mut peer) = (stored(&lab, key), stored(&lab, key));
    peer["spec"]["peerSelector"] = "has(nothing)".into();
    lab.etcdctl(&["put", key, &peer.to_string()]);
    console.line(&["✖", "rr-clients"]);
    console.press("2y");
    console.line(&["peerSelector: has(nothing)"]);
    console.press("0");
    lab.etcdctl(&["put", key, &original.to_string()]);

    lab.etcdctl(&["put", "/registry/deployments/shop/sealed", "k8s:enc:aescbc:v1:one:..."]);
    let (code, answer) = user.json(&["check", "--upgrade-to", "1.24"]);
    assert_eq!(
        (code, &answer["objects_from"], &answer["findings"][0]["code"]),
        (1, &json!("etcd"), &json!("routes-missing"))
    );
    assert_holds(gap(&answer, "Deployment")["reason"].as_str().unwrap(), &["1 encrypted value"]);
    lab.etcdctl(&["del", "/registry/deployments/shop/sealed"]);

    lab.run(&["kill", "etcd/cp-1", "etcd/cp-2"]);
    await_source(&console, "from etcd, may lag");
    let selected = user.run(&["select", &format!("has({MASTER})")]);
    assert_eq!((selected.code, selected.out.as_str()), (0, "cp-1\ncp-2\ncp-3\n"), "{}", selected.err);
    assert_holds(&selected.err, &["from etcd, may lag"]);
    let exported = user.run(&["export"]);
    assert_holds(&exported.err, &["the last writes may be missing"]);
    assert!(exported.code == 3 && exported.out.contains("name: rr-clients"), "{}", exported.out);

    lab.run(&["heal"]);
    console.title_within(PATIENCE, "2 Selectors", " live");
    lab.kubectl(&["label", "node", "cp-1", "cp-2", "cp-3", &format!("{MASTER}-")], "");
    console.line(&["✖ Pod network down", MASTER]);

    // An etcd that holds another cluster must not stand in for this one.
    lab.run(&["kill", "api"]);
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "other"}});
    lab.etcdctl(&["put", "/registry/namespaces/kube-system", &other.to_string()]);
    let (code, answer) = user.json(&["check"]);
    assert_eq!(
        (code, &answer["objects_from"], &answer["findings"]),
        (3, &json!("api-server"), &json!([])),
        "{answer:#}"
    );
}
