//! What-if on manifests, with no cluster.

use serde_json::{Value, json};

use crate::harness::{MASTER, User, assert_holds};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const UPGRADE: [&str; 2] = ["--upgrade-to", "1.24"];

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn calico(kind: &str, name: &str, spec: Value) -> Value {
    object("projectcalico.org/v3", kind, name, spec)
}

fn workload(kind: &str, name: &str, pod: Value) -> Value {
    object("apps/v1", kind, name, json!({ "template": { "spec": pod } }))
}

fn affinity(terms: Value) -> Value {
    json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } })
}

/// Two tainted control-plane nodes and two workers.
fn nodes(reflectors: bool) -> Vec<Value> {
    let node = |(i, name): (usize, &str)| {
        let mut node = object("v1", "Node", name, json!({}));
        node["metadata"]["labels"] =
            json!({ "cores": (4 << i).to_string(), "rack": if i % 2 == 0 { "a" } else { "b" } });
        node["metadata"]["annotations"] = json!({ "projectcalico.org/IPv4Address": format!("127.9.0.{}/24", i + 1) });
        node["status"] =
            json!({ "nodeInfo": { "kubeletVersion": "v1.23.6", "containerRuntimeVersion": "containerd://1.5.9" } });
        if name.starts_with("cp") {
            (node["metadata"]["labels"][MASTER], node["metadata"]["labels"][CONTROL_PLANE]) = ("".into(), "".into());
            node["spec"]["taints"] = json!([{ "key": MASTER, "effect": "NoSchedule" }]);
            node["metadata"]["annotations"]["projectcalico.org/RouteReflectorClusterID"] =
                if reflectors { "1.0.0.1" } else { "" }.into();
        }
        node
    };
    ["cp-1", "cp-2", "worker-1", "worker-2"].into_iter().enumerate().map(node).collect()
}

fn peer() -> Value {
    calico("BGPPeer", "rr", json!({ "nodeSelector": "all()", "peerSelector": format!("has({MASTER})") }))
}

fn router(node_selector: Value) -> Value {
    calico("BGPPeer", "router", json!({ "peerIP": "127.9.9.9", "asNumber": 65_000, "nodeSelector": node_selector }))
}

fn half_upgraded() -> Vec<Value> {
    let mut nodes = nodes(true);
    nodes[3]["status"]["nodeInfo"]["kubeletVersion"] = "v1.24.3".into();
    nodes
}

fn mesh(on: bool) -> Value {
    calico("BGPConfiguration", "default", json!({ "nodeToNodeMeshEnabled": on }))
}

fn check(objects: &[Value], change: &[&str]) -> (i32, Value) {
    let user = User::new();
    let path = user.write("all.json", &json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string());
    user.json(&[&["check", "-f", &path], change].concat())
}

/// `severity code subject` of each finding that the change causes, notes aside.
fn caused(report: &Value) -> Vec<String> {
    let findings = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|f| f["introduced"] == true && f["code"] != "upgrade-notes");
    let mut lines: Vec<_> =
        findings.map(|f| ["severity", "code", "subject"].map(|field| f[field].as_str().unwrap()).join(" ")).collect();
    lines.sort();
    lines
}

/// The objects after every patch in the report.
fn patched(objects: &[Value], report: &Value) -> Vec<Value> {
    let mut objects = objects.to_vec();
    let causes = report["findings"].as_array().unwrap().iter().filter(|finding| finding["caused_by"].is_null());
    for patch in causes.flat_map(|finding| finding["patches"].as_array().unwrap()) {
        assert_eq!(patch["prepare"], Value::Null);
        let is_subject = |o: &&mut Value| {
            patch["subject"] == format!("{}/{}", o["kind"].as_str().unwrap(), o["metadata"]["name"].as_str().unwrap())
        };
        let object = objects.iter_mut().find(is_subject).unwrap();
        for edit in patch["json_patch"].as_array().unwrap() {
            let (parent, last) = edit["path"].as_str().unwrap().rsplit_once('/').unwrap();
            match object.pointer_mut(parent).unwrap() {
                Value::Array(list) => list.push(edit["value"].clone()),
                map => map[last.replace("~1", "/")] = edit["value"].clone(),
            }
        }
    }
    objects
}

#[test]
fn a_bgp_peer_on_the_old_label_is_critical_unless_the_files_show_it_harmless() {
    let with = |more: Vec<Value>| [vec![peer()], more].concat();
    let vxlan = calico("IPPool", "pods", json!({ "cidr": "198.51.100.0/24", "vxlanMode": "Always" }));
    let cases = [
        ("alone", with(vec![]), 1),
        ("with only workers", with(nodes(false)[2..].into()), 1),
        ("with reflectors", with([nodes(true), vec![mesh(false)]].concat()), 1),
        ("with reflectors outside a mesh", with([nodes(true), vec![mesh(true)]].concat()), 1),
        ("with a mesh that is only assumed", with(nodes(false)), 1),
        ("with one node", with([&nodes(false)[..1], &[mesh(true)]].concat()), 1),
        ("with a router that may not help", with([nodes(true), vec![mesh(false), router(json!(null))]].concat()), 1),
        ("half upgraded", with([half_upgraded(), vec![mesh(false)]].concat()), 1),
        ("with a mesh", with([nodes(false), vec![mesh(true)]].concat()), 0),
        ("with VXLAN", with(vec![vxlan]), 0),
    ];
    for (name, objects, expected) in cases {
        let (code, report) = check(&objects, &UPGRADE);
        assert_eq!(code, expected, "{name}: {report:#}");
        assert_eq!(check(&objects, &["--upgrade-to", "1.23"]).0, 0, "{name}");
        let (code, after) = check(&patched(&objects, &report), &UPGRADE);
        assert_eq!((code, caused(&after)), (0, vec![]), "{name}, patched: {after:#}");
    }
    assert_eq!(check(&with(vec![]), &["--remove-label", MASTER]).0, 1);
    assert_eq!(check(&with(vec![]), &["--remove-label", "other"]).0, 0);
}

fn dependents() -> Vec<Value> {
    let tolerant = json!([{ "key": MASTER, "operator": "Exists" }]);
    let not_master = json!([{ "matchExpressions": [{ "key": MASTER, "operator": "DoesNotExist" }] }]);
    let mut namespace = object("v1", "Namespace", "infra", json!({}));
    namespace["metadata"]["annotations"] =
        json!({ "scheduler.alpha.kubernetes.io/node-selector": format!("{MASTER}=") });
    let on_master = json!({ "matchExpressions": [{ "key": MASTER, "operator": "Exists" }] });
    vec![
        workload("DaemonSet", "agent", json!({ "nodeSelector": { MASTER: "" }, "tolerations": tolerant })),
        workload("DaemonSet", "logs", json!({ "tolerations": tolerant })),
        workload(
            "DaemonSet",
            "workers-only",
            json!({ "affinity": affinity(not_master), "tolerations": [{ "operator": "Exists" }] }),
        ),
        workload("DaemonSet", "gpu", json!({ "nodeSelector": { "gpu": true } })),
        workload("Deployment", "autoscaler", json!({ "nodeSelector": { CONTROL_PLANE: "" }, "tolerations": tolerant })),
        workload("Deployment", "web", json!({ "tolerations": tolerant })),
        object(
            "v1",
            "PersistentVolume",
            "disk",
            json!({ "nodeAffinity": { "required": { "nodeSelectorTerms": [on_master] } } }),
        ),
        object("metallb.io/v1beta2", "BGPPeer", "router", json!({ "nodeSelectors": [on_master] })),
        object("cilium.io/v2", "CiliumBGPClusterConfig", "edge", json!({ "nodeSelector": on_master })),
        object(
            "operator.tigera.io/v1",
            "Installation",
            "default",
            json!({ "controlPlaneNodeSelector": { MASTER: "" } }),
        ),
        calico("GlobalNetworkPolicy", "hosts", json!({ "selector": format!("has({MASTER})") })),
        namespace,
    ]
}

#[test]
fn each_kind_has_its_own_consequence_and_its_patch_takes_that_away() {
    let expected = [
        "critical announcement-lost BGPPeer/router",
        "critical announcement-lost CiliumBGPClusterConfig/edge",
        "critical daemon-pods-deleted DaemonSet/agent",
        "critical volume-unreachable PersistentVolume/disk",
        "critical workload-unschedulable Deployment/autoscaler",
        "critical workload-unschedulable Installation/default",
        "critical workload-unschedulable Namespace/infra",
        "warning daemon-pods-stranded DaemonSet/logs",
        "warning host-policy-changes GlobalNetworkPolicy/hosts",
        "warning selector-starts-matching DaemonSet/workers-only",
    ];
    for objects in [dependents(), [dependents(), nodes(false)].concat()] {
        assert_eq!(check(&objects, &[]).0, 0);
        let (code, report) = check(&objects, &UPGRADE);
        assert_eq!((code, caused(&report)), (1, expected.map(String::from).into()), "{report:#}");
        let (code, after) = check(&patched(&objects, &report), &["--upgrade-to", "1.25"]);
        assert!(code == 0 && caused(&after).iter().all(|it| it.contains("version-skew")), "{after:#}");
    }
}

#[test]
fn labels_taints_and_nodes_can_be_changed_on_chosen_nodes() {
    let big = json!([{}, { "matchExpressions": [{ "key": "cores", "operator": "Gt", "values": ["16"] }] }]);
    let by_name = json!([{ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": ["worker-1"] }] }]);
    let pool = |rack: &str| {
        calico("IPPool", rack, json!({ "cidr": "198.51.100.0/24", "nodeSelector": format!("rack == '{rack}'") }))
    };
    let objects = [
        nodes(false),
        vec![pool("a"), pool("b")],
        vec![
            workload("StatefulSet", "big", json!({ "affinity": affinity(big) })),
            workload("Deployment", "pinned", json!({ "affinity": affinity(by_name) })),
        ],
    ]
    .concat();
    let after = |change: &[&str]| caused(&check(&objects, change).1);
    assert_eq!(
        after(&["--set-label", "cores=16", "--nodes", "rack=b"]),
        ["critical workload-unschedulable StatefulSet/big"]
    );
    assert_eq!(after(&["--set-label", "cores=17", "--nodes", "cores=32"]), [""; 0]);
    assert_eq!(
        after(&["--set-taint", "busy:NoSchedule", "--nodes", "rack=a"]),
        ["critical workload-unschedulable Deployment/pinned"]
    );
    assert_eq!(
        after(&["--remove-nodes", "--nodes", "cores=16"]),
        ["critical workload-unschedulable Deployment/pinned"]
    );
    let (_, report) = check(&objects, &["--remove-label", "rack", "--nodes", "rack=a"]);
    assert_eq!(caused(&report), ["critical pool-without-nodes IPPool/a"]);
    assert_holds(
        report["findings"][0]["fix"].as_str().unwrap(),
        &["kubectl label --overwrite node -l rack=a pinned/rack=a", "pinned/rack == 'a'"],
    );
}

#[test]
fn what_is_wrong_already_is_kept_apart_and_a_change_can_mend_it() {
    let mut broken = [nodes(true), vec![peer(), mesh(false)]].concat();
    broken[..2].iter_mut().for_each(|node| drop(node["metadata"]["labels"].as_object_mut().unwrap().remove(MASTER)));
    let (code, report) = check(&broken, &["--remove-label", "cores"]);
    assert_eq!((code, caused(&report), &report["findings"][0]["code"]), (1, vec![], &json!("routes-missing")));
    let (code, report) = check(&broken, &["--set-label", &format!("{MASTER}="), "--nodes", CONTROL_PLANE]);
    assert_eq!((code, &report["findings"]), (0, &json!([])));
}

#[test]
fn partial_files_and_routers_raise_no_false_alarm_and_hide_no_loss() {
    assert_eq!(check(&nodes(true), &[]).0, 3, "the BGPPeers are just not among the files");
    let top_of_rack = [nodes(false), vec![mesh(false), router(json!("has(rack)"))]].concat();
    assert_eq!(check(&top_of_rack, &["--set-label", "rack=a", "--nodes", "cores=16"]).0, 0);
    assert_eq!(check(&top_of_rack, &UPGRADE).0, 0);
    let (_, report) = check(&top_of_rack, &["--remove-label", "rack", "--nodes", "cores=16"]);
    assert_holds(report["findings"][0]["summary"].as_str().unwrap(), &["cut worker-1 off"]);

    let announcing =
        calico("BGPConfiguration", "default", json!({ "serviceLoadBalancerIPs": [{ "cidr": "198.51.100.0/24" }] }));
    let uplink = [nodes(false), vec![announcing, router(format!("has({MASTER})").into())]].concat();
    assert_eq!(caused(&check(&uplink, &UPGRADE).1), ["critical announcement-lost BGPPeer/router"]);

    let mut unaddressed = [nodes(true), vec![peer()]].concat();
    unaddressed.iter_mut().for_each(|object| object["metadata"]["annotations"] = json!({}));
    assert_eq!(check(&unaddressed, &["--remove-label", MASTER, "--nodes", CONTROL_PLANE]).0, 1);

    let untainted = [workload("Deployment", "x", json!({ "nodeSelector": { MASTER: "" } }))];
    assert_eq!(check(&untainted, &UPGRADE).0, 1);
    let pools = [("v4", "198.51.100.0/24", "has(rack)"), ("v6", "2001:db8::/64", "all()")];
    let dual_stack =
        pools.map(|(name, cidr, selector)| calico("IPPool", name, json!({ "cidr": cidr, "nodeSelector": selector })));
    assert_eq!(check(&[nodes(false), dual_stack.into()].concat(), &["--remove-label", "rack"]).0, 1);

    let user = User::new();
    let path = user.write("peer.json", &peer().to_string());
    assert_eq!(user.run(&["check", "-f", &path, "--remove-nodes", "--nodes", MASTER]).code, 2);
}

#[test]
fn several_minors_are_walked_and_past_the_data_is_never_safe() {
    let objects = [
        nodes(false),
        vec![
            object("batch/v1beta1", "CronJob", "nightly", json!({})),
            object("autoscaling/v2beta2", "HorizontalPodAutoscaler", "web", json!({})),
        ],
    ]
    .concat();
    let to = |version| check(&objects, &["--upgrade-to", version]);
    assert_eq!(caused(&to("1.24").1), [""; 0]);
    assert_eq!(caused(&to("v1.25.3").1), ["critical api-removed CronJob/nightly", "warning version-skew Node/cp-1"]);
    let far = [
        "critical api-removed CronJob/nightly",
        "critical api-removed HorizontalPodAutoscaler/web",
        "critical runtime-unsupported Node/cp-1",
        "warning version-skew Node/cp-1",
    ];
    assert_eq!(caused(&to("1.27").1), far);
    let (code, report) = check(&[object("v1", "ConfigMap", "x", json!({}))], &["--upgrade-to", "1.99"]);
    assert!(code == 3 && report["unchecked"].to_string().contains("no data past"), "{report:#}");

    // Only kubeadm removes the label.
    let k3s: Vec<_> = [nodes(true), vec![peer(), mesh(false)]]
        .concat()
        .iter()
        .map(|o| o.to_string().replace("v1.23.6", "v1.23.6+k3s1").parse().unwrap())
        .collect();
    assert_eq!(check(&k3s, &UPGRADE).0, 0);
}

#[test]
fn users_add_kinds_search_the_rest_and_accept_findings() {
    let user = User::new();
    user.write(
        "manifests/gateway.yaml",
        &format!(
            "apiVersion: example.com/v1\nkind: Gateway\nmetadata: {{name: edge}}\nspec:\n  runOn: {{{MASTER}: ''}}\n"
        ),
    );
    let run = |more: &[&str]| user.json(&[&["check", "-f", "manifests"], &UPGRADE[..], more].concat());
    assert_eq!(caused(&run(&[]).1), [""; 0]);
    assert_eq!(caused(&run(&["--mentions"]).1), ["warning label-mentioned Gateway/edge"]);

    let kind = "[[kind]]\nkind = 'Gateway'\ngroups = ['example.com']\nselectors = [{ path = '/spec/runOn', syntax = 'label-map', effect = 'schedule' }]";
    let settings = format!("selectors.files = ['{}']\n", user.write("kinds.toml", kind));
    user.configure(&settings);
    assert_eq!(run(&[]).0, 1);
    user.configure(&format!("{settings}[[accept]]\ncode = 'workload-unschedulable'\nsubject = 'Gateway/edge'\nreason = 'It is being retired'"));
    let (code, report) = run(&[]);
    assert_eq!((code, &report["findings"][0]["accepted"]), (0, &json!("It is being retired")));
}

#[test]
fn calicos_own_nodes_and_loose_yaml_are_read_and_mistakes_are_placed() {
    let user = User::new();
    let node = |name: &str, n: u8, more: &str| {
        format!(
            "- apiVersion: projectcalico.org/v3\r\n  kind: Node\r\n  metadata: {{name: {name}, labels: {{{more}}}}}\r\n  spec: {{bgp: {{ipv4Address: 127.9.0.{n}/24}}}}\r\n"
        )
    };
    user.write(
        "nodes.yaml",
        &format!(
            "\u{feff}apiVersion: projectcalico.org/v3\r\nkind: NodeList\r\nitems:\r\n{}{}",
            node("a", 1, "rr: yes, rack: 7"),
            node("b", 2, "")
        ),
    );
    assert_eq!(user.run(&["select", "-f", "nodes.yaml", "rr == 'true' && rack == '7'"]).out, "a\n");
    assert_eq!(user.json(&["status", "bgp", "-f", "nodes.yaml"]).1["missing_routes"], 0);

    let peer = |spec: &str| {
        format!("apiVersion: projectcalico.org/v3\nkind: BGPPeer\nmetadata:\n  name: p\nspec:\n  {spec}\n")
    };
    let cases = [
        (peer("nodeSelector: !has(x)"), "bad.yaml:6"),
        (peer("nodeSelector: {a: b}"), "spec.nodeSelector"),
        (peer("node: a").replace("BGPPeer", "BgpPeer"), "written BGPPeer"),
        (format!("{}---\n{}", peer("node: a"), peer("node: b")), "differs from the one at"),
        (peer("node: a").replace("BGPPeer", "BGPPeer."), "only letters and digits"),
        ("{apiVersion: v1, kind: configmap, metadata: {name: a}}".into(), "written ConfigMap"),
        (String::new(), "bad.yaml"),
    ];
    for (text, cause) in cases {
        user.write("bad.yaml", &text);
        let outcome = user.run(&["check", "-f", "bad.yaml"]);
        assert_eq!(outcome.code, 2, "{text}");
        assert_holds(&outcome.err, &[cause]);
    }
}

#[test]
fn a_check_that_could_check_nothing_does_not_pass() {
    for (objects, change) in [(vec![], &[][..]), (vec![], &UPGRADE), (vec![mesh(true)], &[])] {
        let (code, report) = check(&objects, change);
        assert_eq!(code, 3, "{report:#}");
    }
    assert_eq!(check(&[mesh(true)], &UPGRADE).0, 0);
}

#[test]
fn an_acceptance_covers_only_what_it_names() {
    let user = User::new();
    let pool =
        calico("IPPool", "pods", json!({ "cidr": "10.244.0.0/16", "nodeSelector": "cores == '4' || cores == '8'" }));
    let items = [nodes(false), vec![pool]].concat();
    let path = user.write("all.json", &json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string());
    let accepting = |code: &str, nodes: &[&str]| {
        let entry = |node| format!("[[accept]]\ncode = '{code}'\nsubject = 'Node/{node}'\nreason = 'No pods here'\n");
        user.configure(&nodes.iter().map(entry).collect::<String>());
        user.run(&["check", "-f", &path])
    };
    let partly = accepting("ip-pool-missing", &["worker-1"]);
    assert_holds(&partly.out, &["accept it for Node/worker-1, but not for Node/worker-2"]);
    assert_eq!((partly.code, accepting("ip-pool-missing", &["worker-1", "worker-2"]).code), (1, 0));

    let misspelt = accepting("etcd-members-down", &["worker-1"]);
    assert_holds(&misspelt.err, &["etcd-members-down", "Did you mean etcd-member-down?"]);
    assert_eq!(misspelt.code, 2);
}
