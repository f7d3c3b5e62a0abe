//! The upgrade walkthrough, through real restarts of etcd, the API server and BIRD. kubeadm itself is a stand-in.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Dialogue, Lab, PATIENCE, User, assert_holds, signal, text};

const GUIDE: [&str; 5] = ["guide", "upgrade", "batch=3", "--ssh", "cp-1,cp-2,cp-3"];

fn operator(lab: &Lab) -> User {
    lab.run(&["kubeadm", "init"]);
    another_operator(lab)
}

fn another_operator(lab: &Lab) -> User {
    let tools = Path::new(lab.fact("/etcdctl")).parent().unwrap();
    lab.ssh_user()
        .with("KUBECONFIG", lab.fact("/kubeconfig"))
        .with("PATH", &format!("{}:/usr/bin:/bin", tools.display()))
}

/// Runs the command that it prints.
fn drain(guide: &mut Dialogue, lab: &Lab, nodes: &str) {
    guide.until(&format!("== Drain {}", nodes.replace(' ', ", ")));
    guide.until("$ kubectl ");
    lab.change(&guide.until("--ignore-daemonsets"));
}

fn due(guide: &Value) -> &Value {
    &guide["steps"][guide["current"].as_u64().unwrap() as usize]
}

fn set_workers_ready(lab: &Lab, status: &str) {
    for mut node in lab.get("nodes")["items"].as_array().unwrap().clone() {
        let name = text(&node["metadata"]["name"]).to_owned();
        if name.starts_with("worker") {
            node["status"]["conditions"][0]["status"] = status.into();
            lab.kubectl(&["replace", "--raw", &format!("/api/v1/nodes/{name}/status"), "-f", "-"], &node.to_string());
        }
    }
}

/// With the first control-plane node upgraded.
fn half_way_nothing_passes_unread(lab: &Lab, user: &User) {
    let colleague = lab.admin();
    let judged = |user: &User, conditions: &str, options: &str| {
        let step = format!("[[step]]\nid = 'a'\ntitle = 'a'\nback = 'a'\n{conditions}");
        user.write("one.toml", &format!("version = 1\ntitle = 'a'\n{step}"));
        let (code, guide) = user.ask(&format!("guide one.toml --read-only {options}"));
        json!([code, guide["steps"][0]["state"]])
    };
    let mut seen = json!({
        "proposed": colleague.ask("guide upgrade --read-only").1["inputs"][0],
        "next": judged(&colleague, "check = ['next-minor 1.25']", ""),
        "restore": judged(&colleague, "check = ['no-finding restore-open']", ""),
        "api": judged(&colleague, "check = ['no-finding api-server-down']", ""),
        "over ssh": judged(user, "check = ['no-finding restore-open']", "--ssh cp-1,cp-2,cp-3"),
        "awaited": judged(&colleague, "run = []\nuntil = ['no-finding restore-open']", "")[0],
        "mistyped": judged(&colleague, "check = ['quorum data/none']", ""),
    });
    set_workers_ready(lab, "False");
    let (code, guide) = user.ask(&GUIDE.join(" "));
    set_workers_ready(lab, "True");
    seen["unready"] = json!([code, due(&guide)["state"], due(&guide)["commands"]]);
    let blocked = json!([1, "blocked"]);
    let expected = json!({
        "proposed": ["to", "1.24"], "next": blocked, "restore": blocked, "api": blocked, "over ssh": [0, "done"],
        "awaited": 3, "mistyped": blocked, "unready": [1, "stopped", []],
    });
    assert_eq!(seen, expected, "{:#}", due(&guide));
    assert_holds(text(&due(&guide)["remark"]), &["6 of 9 nodes are NotReady"]);
}

#[test]
fn the_upgrade_blocks_takes_the_fix_and_finishes_through_a_kill() {
    let lab = Lab::up(&[]);
    let user = operator(&lab);
    let (code, preview) = user.ask("guide upgrade --read-only");
    assert_eq!((code, &preview["steps"][0]["state"]), (1, &json!("blocked")), "{preview:#}");
    assert!(!user.path(".local/state/quorate/walkthroughs").exists());

    let mut guide = Dialogue::open(&user, &GUIDE, PATIENCE);
    guide.take_up("1) Let BGPPeer rr-clients accept");
    assert_holds(
        &guide.terminal.raw(),
        &["blocked", "would take the pod network down", "etcd has the volumes machine"],
    );
    guide.confirm();
    guide.take_up("1) Let BGPPeer rr-mesh accept");
    guide.confirm();
    ["1) Export", "1) Save", "1) Rehearse", "1) Let kubeadm plan"].into_iter().for_each(|offer| guide.take_up(offer));
    assert_holds(&guide.until("sudo kubeadm upgrade apply"), &["point of no return", "On cp-1:"]);
    lab.run(&["kubeadm", "upgrade", "cp-1"]);
    guide.until("== Upgrade the control plane on cp-2");
    assert_holds(&guide.until("upgrade node"), &["core:/stable:/v'1.24,", "kubeadm='1.24.3-*'"]);
    assert_holds(text(&user.ask("guide upgrade").1["preview"]), &["another process"]);

    let mut said = guide.terminal.raw();
    signal(guide.terminal.child.process_id().unwrap(), rustix::process::Signal::KILL);
    half_way_nothing_passes_unread(&lab, &user);
    lab.run(&["kubeadm", "upgrade", "cp-2"]);
    let colleague = another_operator(&lab);
    guide = Dialogue::open(&colleague, &GUIDE, PATIENCE);
    assert!(!guide.until("== Upgrade the control plane on cp-3").contains("== Preflight"));
    lab.run(&["kubeadm", "upgrade", "cp-3"]);
    for nodes in ["cp-1", "cp-2", "cp-3", "worker-1 worker-2 worker-3", "worker-4 worker-5 worker-6"] {
        drain(&mut guide, &lab, nodes);
        guide.until("systemctl restart kubelet");
        lab.run(&["kubeadm", "kubelet"].into_iter().chain(nodes.split(' ')).collect::<Vec<_>>());
        guide.take_up("1) Uncordon");
        guide.confirm();
    }
    guide.until("Upgrade Kubernetes: finished.");
    said += &guide.terminal.raw();
    let stops: Vec<_> = said.lines().filter(|line| line.contains("STOPPED") || line.contains("Stopped:")).collect();
    assert_eq!(stops, [""; 0]);
    assert_holds(&said, &["1 etcd member down (cp-", "1 node"]);
    assert_eq!(guide.terminal.child.wait().unwrap().exit_code(), 0);
    assert!(!lab.try_kubectl(&["get", "lease", "quorate-guide-upgrade", "-n", "kube-system"]));
    assert_eq!(lab.get("pods -n shop")["items"], json!([]));
}

#[test]
fn past_a_skipped_preflight_it_stops_after_the_first_node_and_names_the_cause() {
    let lab = Lab::up(&[]);
    let user = operator(&lab);
    let mut console = user.console(&GUIDE);
    console.line(&["step 1 of", "blocked"]);
    console.line(&["1 BGP", "21 of 21"]);
    console.press("s");
    console.line(&["Why skip \"Preflight\"?"]);
    console.press("staging was fine\r");
    console.line(&["enter: Export"]);
    console.press("\r");
    console.line(&["enter: Save"]);
    console.press("\r");
    console.line(&["every guard passes"]);
    console.press("\retcd\r");
    console.line(&["Run", "done"]);
    console.press("\r");
    console.line(&["enter: Rehearse"]);
    console.press(":skip no time\r");
    console.line(&["enter: Let kubeadm plan"]);
    console.press("\r");
    console.line(&["sudo kubeadm upgrade apply"]);
    lab.run(&["kubeadm", "upgrade", "cp-1"]);
    console.line(&["Stopped: Pod network down: node-role.kubernetes.io/master left cp-1, cp-2"]);
    console.line(&["enter: Restore the label on cp-1, cp-2, cp-3"]);
    console.line(&["Restore the snapshot from before"]);
    assert!(!console.screen().contains("kubeadm upgrade node"));
    console.press("q");
    console.child.wait().unwrap();

    // The stop is the cluster's, not the process's.
    let (code, again) = user.ask(&GUIDE.join(" "));
    let due = due(&again);
    assert!(code == 1 && due["state"] == "stopped" && text(&due["id"]).ends_with("@cp-1"), "{again:#}");
    assert_holds(
        &user.run(&["report"]).out,
        &["skipped \"Preflight\": staging was fine", "stopped at", "The console had warned of it"],
    );
    assert_holds(&user.run(&["guide", "upgrade", "to=1.25"]).err, &["is under way with to=1.24", "--start-over"]);
    assert_holds(
        &user.run(&["guide", "upgrade", "--markdown"]).out,
        &["## 1. Preflight (skipped)", "**Point of no return.**", "drain worker-4 worker-5 worker-6"],
    );

    lab.run(&["heal"]);
    reflectors_move_to_a_new_label(&lab, &user);
}

fn reflectors_move_to_a_new_label(lab: &Lab, user: &User) {
    for _ in 0..3 {
        let guide = user.ask("guide move-reflectors").1;
        let offer = &due(&guide)["offers"][0]["arguments"];
        user.act(&shell_words::join(offer.as_array().unwrap_or_else(|| panic!("{guide:#}")).iter().map(text)));
    }
    assert_eq!(lab.get("bgppeer rr-mesh")["spec"]["peerSelector"], "has(route-reflector)");
    let guide = user.ask("guide move-reflectors").1;
    assert_eq!(guide["done"], 6, "{guide:#}");
}
