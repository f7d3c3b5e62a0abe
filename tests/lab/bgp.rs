//! Expected and observed sessions, held against the real BIRDs.

use serde_json::{Value, json};

use crate::harness::{Lab, assert_holds};

fn states(answer: &Value) -> Vec<Option<&str>> {
    answer["sessions"].as_array().unwrap().iter().map(|session| session["state"].as_str()).collect()
}

#[test]
fn sessions_are_observed_in_three_ways_and_a_dead_bird_is_named() {
    let lab = Lab::up(&[]);
    let user = lab.observer();
    let worker = ["status", "bgp", "--node", "worker-2"];
    let with = |more: &[&'static str]| [&worker[..], more].concat();
    let all_up = [Some("Established"); 3];

    let (_, by_exec) = user.json(&worker);
    assert_eq!((states(&by_exec), &by_exec["missing_routes"]), (all_up.into(), &0.into()));
    assert_eq!(
        (&by_exec["sessions"][0]["peer_ip"], &by_exec["sessions"][0]["expected"]),
        (&lab.fact("/nodes/0/address").into(), &true.into())
    );
    assert_eq!(states(&user.json(&with(&["--no-exec"])).1), [None; 3]);
    let (_, by_socket) =
        user.json(&[&with(&["--no-exec", "--bird-socket"])[..], &[lab.fact("/nodes/4/bird_socket")]].concat());
    assert_eq!(states(&by_socket), all_up);
    lab.create(&json!({
        "apiVersion": "crd.projectcalico.org/v1", "kind": "CalicoNodeStatus", "metadata": { "name": "look" },
        "spec": { "node": "worker-2", "classes": ["Agent", "BGP"], "updatePeriodSeconds": 1 },
    }));
    user.eventually(&with(&["--no-exec"]), |answer| states(answer) == all_up);

    lab.run(&["kill", "bird/cp-1"]);
    let (_, answer) = user.eventually(&worker, |answer| answer["sessions"][0]["last_error"].is_string());
    assert_ne!(states(&answer)[0], Some("Established"));
    let check = user.run(&["check"]);
    assert_eq!(check.code, 0, "the other reflectors still carry every route: {}", check.out);
    assert_holds(&check.out, &["WARNING: BIRD is not running on cp-1"]);

    assert_eq!(
        user.run(&["select", "has(node-role.kubernetes.io/master) && kubernetes.io/hostname != 'cp-2'"]).out,
        "cp-1\ncp-3\n"
    );
    let by_kubectl = lab.kubectl(
        &[
            "get",
            "nodes",
            "-o",
            "name",
            "-l",
            "topology.kubernetes.io/zone notin (zone-a),!node-role.kubernetes.io/master",
        ],
        "",
    );
    let ours = user.run(&[
        "select",
        "--syntax",
        "kubernetes",
        "topology.kubernetes.io/zone notin (zone-a),!node-role.kubernetes.io/master",
    ]);
    assert_eq!(ours.out, by_kubectl.replace("node/", ""));
    assert_eq!(user.json(&["select", "has(nothing)"]), (0, json!({ "nodes": [] })));
    assert_eq!(user.run(&["status", "bgp", "--node", "nobody"]).code, 2);
}
