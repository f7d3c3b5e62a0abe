//! Whether pods reach other nodes, by Calico's version, pools and backend. On files, with no cluster.

use serde_json::{Value, json};

use crate::harness::{User, assert_holds, text};

fn calico(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "projectcalico.org/v3", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn node(name: &str, last_byte: u8) -> Value {
    let annotations = json!({ "projectcalico.org/IPv4Address": format!("127.9.0.{last_byte}/24") });
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": { "name": name, "labels": { "name": name }, "annotations": annotations },
        "status": { "conditions": [{ "type": "Ready", "status": "True" }] },
    })
}

fn version(version: &str) -> Value {
    calico("ClusterInformation", "default", json!({ "calicoVersion": version }))
}

fn daemon_set(tag: &str, variable: &str, value: &str) -> Value {
    let container = json!({ "name": "calico-node", "image": format!("calico/node:{tag}"), "env": [{ "name": variable, "value": value }] });
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": { "name": "calico-node", "namespace": "calico-system" },
        "spec": { "template": { "spec": { "containers": [container] } } },
    })
}

fn backend(name: &str) -> Value {
    daemon_set("v3.30.1", "CALICO_NETWORKING_BACKEND", name)
}

/// IPIP, unless `more` says otherwise.
fn pool(more: Value) -> Value {
    let mut spec = json!({ "cidr": "10.244.0.0/16", "ipipMode": "Always" });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    calico("IPPool", "pods", spec)
}

fn bgp(mesh: bool, routes: Option<&str>) -> Value {
    calico("BGPConfiguration", "default", json!({ "nodeToNodeMeshEnabled": mesh, "programClusterRoutes": routes }))
}

fn felix(name: &str, routes: &str) -> Value {
    calico("FelixConfiguration", name, json!({ "programClusterRoutes": routes }))
}

/// With the nodes a and b: the exit code, and the summaries of what is critical.
fn check(objects: &[Value]) -> (i32, String) {
    let user = User::new();
    let items = [&[node("a", 1), node("b", 2)], objects].concat();
    let path = user.write("all.json", &json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string());
    let (code, report) = user.json(&["check", "-f", &path]);
    let critical = report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == "critical");
    (code, critical.map(|it| text(&it["summary"])).collect::<Vec<_>>().join("\n"))
}

#[track_caller]
fn assert_broken(objects: &[Value], because: &str) {
    let (code, critical) = check(objects);
    assert_holds(&critical, &[because]);
    assert_eq!(code, 1);
}

#[track_caller]
fn assert_fine(objects: &[Value]) {
    assert_eq!(check(objects), (0, String::new()));
}

#[test]
fn from_3_33_felix_programs_ipip_routes_and_only_those() {
    let (ipip, plain, no_mesh) = (pool(json!({})), pool(json!({ "ipipMode": "Never" })), bgp(false, None));
    assert_fine(&[version("v3.33.0"), ipip.clone(), no_mesh.clone()]);
    assert_fine(&[daemon_set("v3.34.1", "CLUSTER_TYPE", "k8s"), ipip.clone(), no_mesh.clone()]);
    assert_fine(&[version("v3.31.0"), felix("default", "Enabled"), ipip.clone(), no_mesh.clone()]);
    assert_broken(&[version("v3.32.1"), ipip.clone(), no_mesh.clone()], "node mesh is off");
    assert_broken(&[version("v3.33.0"), plain, no_mesh], "node mesh is off");
    let as_before = [felix("default", "Disabled"), bgp(false, Some("Enabled"))];
    assert_broken(&[&[version("v3.33.0"), ipip], &as_before[..]].concat(), "node mesh is off");
}

#[test]
fn a_pool_whose_routes_nobody_programs_is_critical() {
    let (ipip, off) = (pool(json!({})), bgp(true, Some("Disabled")));
    assert_broken(
        &[version("v3.32.0"), ipip.clone(), off.clone(), felix("default", "Disabled")],
        "programClusterRoutes",
    );
    assert_broken(&[version("v3.33.0"), ipip.clone(), felix("default", "Disabled")], "programClusterRoutes");
    assert_fine(&[version("v3.32.0"), ipip.clone(), off.clone(), felix("default", "Enabled")]);
    assert_fine(&[daemon_set("v3.32.0", "FELIX_PROGRAMCLUSTERROUTES", "Enabled"), ipip.clone(), off.clone()]);
    assert_eq!(check(&[version("v3.32.0"), ipip, off, felix("node.a", "Enabled")]), (3, String::new()));

    assert_broken(&[pool(json!({ "disableBGPExport": true }))], "IPPool pods cannot be reached");
    assert_fine(&[pool(json!({ "disableBGPExport": true, "ipipMode": "Never", "vxlanMode": "Always" }))]);
    assert_fine(&[pool(json!({ "disableBGPExport": true, "assignmentMode": "Manual" }))]);
}

#[test]
fn a_backend_without_bird_needs_vxlan_or_another_plugin() {
    assert_broken(&[backend("vxlan"), pool(json!({}))], "the backend is vxlan");
    assert_broken(&[backend("none"), pool(json!({}))], "the backend is none");
    assert_fine(&[backend("vxlan"), pool(json!({ "ipipMode": "Never", "vxlanMode": "CrossSubnet" }))]);
    // Canal.
    assert_fine(&[backend("none"), pool(json!({ "ipipMode": "Never" }))]);
}

#[test]
fn every_node_needs_an_enabled_pool_and_an_address_of_its_own() {
    assert_broken(&[pool(json!({ "disabled": true }))], "every IPPool is disabled");
    assert_broken(&[pool(json!({ "allowedUses": ["Tunnel"] }))], "no IPPool for pods");
    assert_broken(&[pool(json!({ "nodeSelector": "name == 'a'" }))], "New pods on b get no address");
    let ipv6 = calico("IPPool", "six", json!({ "cidr": "fd00::/64" }));
    assert_broken(&[pool(json!({ "disabled": true })), ipv6], "New pods on a, b get no address");
    assert_broken(&[node("c", 2)], "b, c have the same Calico address, 127.9.0.2");
}

#[test]
fn a_local_as_number_must_be_the_one_that_the_other_end_expects() {
    let peer = |from: &str, to: u8, theirs: u32, ours: Option<u32>| {
        let spec = json!({
            "node": from, "peerIP": format!("127.9.0.{to}"), "asNumber": theirs, "localASNumber": ours, "reversePeering": "Manual",
        });
        calico("BGPPeer", &format!("from-{from}"), spec)
    };
    let pair = |expected| [bgp(false, None), peer("a", 2, 64_512, Some(64_600)), peer("b", 1, expected, None)];
    assert_broken(&pair(64_512), "in AS 64512, but they are in AS 64600 by the localASNumber of BGPPeer from-a");
    assert_fine(&pair(64_600));

    let spec = json!({ "node": "a", "peerSelector": "name == 'b'", "localASNumber": 64_600 });
    assert_broken(&[bgp(false, None), calico("BGPPeer", "selects", spec)], "which its peers do not expect");
}
