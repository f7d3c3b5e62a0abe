//! Expected and observed sessions, held against the real BIRDs.

use serde_json::{Value, json};

use crate::harness::{Lab, MASTER, PATIENCE, assert_holds};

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

    // One whose reporter has been silent for days says nothing about today.
    lab.create(&json!({
        "apiVersion": "crd.projectcalico.org/v1", "kind": "CalicoNodeStatus", "metadata": { "name": "old" },
        "spec": { "node": "gone", "updatePeriodSeconds": 10 },
    }));
    let mut old = lab.get("caliconodestatus old");
    old["status"] = lab.get("caliconodestatus look")["status"].take();
    old["status"]["lastUpdated"] = "2023-03-14T19:00:00Z".into();
    lab.kubectl(&["replace", "--subresource=status", "--validate=false", "-f", "-"], &old.to_string());
    lab.kubectl(&["patch", "caliconodestatus", "old", "--type=merge", "-p", r#"{"spec":{"node":"worker-3"}}"#], "");
    assert_eq!(states(&user.json(&["status", "bgp", "--node", "worker-3", "--no-exec"]).1), [None; 3]);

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

    the_group_that_calico_node_reads_is_followed(&lab);
}

/// Defines a kind as Calico does from 3.32 on, with no aggregated server.
fn define_v3(lab: &Lab, kind: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let mut definition = lab.get("crd bgppeers.crd.projectcalico.org");
    definition["metadata"] = json!({ "name": format!("{plural}.projectcalico.org") });
    definition["spec"]["group"] = "projectcalico.org".into();
    definition["spec"]["names"] = json!({ "kind": kind, "plural": plural });
    definition["spec"]["versions"][0]["name"] = "v3".into();
    definition["status"].take();
    lab.create(&definition);
}

fn the_group_that_calico_node_reads_is_followed(lab: &Lab) {
    let user = lab.admin();
    let objects = [
        ("BGPPeer", "native", json!({ "nodeSelector": "all()", "peerSelector": "has(absent)" })),
        ("BGPConfiguration", "default", json!({ "nodeToNodeMeshEnabled": false })),
        ("IPPool", "pods", json!({ "cidr": "10.244.0.0/16", "ipipMode": "Always" })),
        ("ClusterInformation", "default", json!({ "calicoVersion": "v3.32.0" })),
    ];
    objects.iter().for_each(|(kind, ..)| define_v3(lab, kind));
    lab.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "");
    let object = |(kind, name, spec)| json!({ "apiVersion": "projectcalico.org/v3", "kind": kind, "metadata": { "name": name }, "spec": spec });
    lab.create(&json!({ "apiVersion": "v1", "kind": "List", "items": objects.map(object) }));
    let console = user.console(&["--no-exec"]);
    console.title_within(PATIENCE, "1 BGP", "21");

    let variable = json!({ "name": "CALICO_API_GROUP", "value": "projectcalico.org/v3" });
    let pod = json!({ "containers": [{ "name": "calico-node", "image": "calico/node:v3.32.0", "env": [variable] }] });
    lab.create(&json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": { "name": "calico-node", "namespace": "kube-system" },
        "spec": { "selector": { "matchLabels": { "a": "b" } }, "template": { "metadata": { "labels": { "a": "b" } }, "spec": pod } },
    }));
    console.line(&["Pod network down"]);
    let cause = |report: Value| report["findings"][0]["subject"].clone();
    assert_eq!(cause(user.ask("check --no-exec").1), "BGPPeer/native");
    let exported = user.run(&["export"]).out;
    assert!(exported.contains("name: native") && !exported.contains("crd.projectcalico.org"), "{exported}");

    let set_version = |version: &str| {
        let patch = json!({ "spec": { "calicoVersion": version } }).to_string();
        lab.kubectl(&["patch", "clusterinformations.projectcalico.org", "default", "--type=merge", "-p", &patch], "");
    };
    set_version("v3.33.0");
    console.line(&["BGP carries no pod routes"]);
    set_version("v3.32.0");
    user.act("bgp set-selector native --peer-selector has(node-role.kubernetes.io/master)");
    assert_holds(&lab.get("bgppeers.projectcalico.org native").to_string(), &[MASTER]);

    lab.kubectl(&["delete", "ippools.projectcalico.org", "pods"], "");
    lab.run(&["kill", "api"]);
    let (code, report) = user.ask(&format!("check --etcd-endpoints {}", lab.endpoints()));
    assert_eq!((code, &report["objects_from"]), (1, &json!("etcd")), "{report:#}");
    assert_eq!(report["findings"][0]["code"], "ip-pool-missing", "{report:#}");

    // With no kubeconfig, only the hosts can show that the API is gone.
    let report = lab.ssh_user().ask("check --ssh cp-1").1;
    let down = report["findings"].as_array().unwrap().iter().find(|it| it["code"] == "api-server-down");
    assert_eq!(down.unwrap()["severity"], "critical", "{report:#}");
}
