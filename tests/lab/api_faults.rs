//! The console outlives the API server.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::harness::{Lab, PATIENCE, assert_holds};

#[test]
fn a_frozen_api_server_is_stale_within_five_seconds_while_etcd_stays_live() {
    let lab = Lab::up(&[]);
    let user = lab.admin();
    let first = user.console(&[]);
    first.line(&["21 of 21 sessions up"]);
    first.line(&["quorum held 3/3"]);

    lab.run(&["freeze", "api"]);
    first.title_within(Duration::from_secs(5), "1 BGP", "stale");
    assert_holds(&first.title("2 Selectors"), &["stale"]);
    assert_holds(&first.title("4 Logs"), &["stale"]);
    assert_holds(&first.title("3 etcd"), &["quorum held 3/3", "live"]);
    first.line(&["Cannot check the cluster: the API server has not answered"]);

    // Only the memory of the first run can tell this one where etcd is.
    let second = user.console(&["--bird-socket", lab.fact("/nodes/0/bird_socket")]);
    second.title_within(PATIENCE, "3 etcd", "quorum held 3/3");
    second.title_within(PATIENCE, "1 BGP", "8 sessions seen up; expected sessions unknown");
    let (_, etcd) = user.json(&["status", "etcd"]);
    assert_eq!(
        (&etcd["clusters"][0]["quorum"], &etcd["endpoints_from"]),
        (&"held".into(), &"memory of an earlier run".into())
    );
    let outcome = user.run(&["check", "--timeout", "5"]);
    assert_eq!(outcome.code, 3);
    assert_holds(&outcome.out, &["Not checked: API server"]);

    lab.run(&["revive", "api"]);
    for console in [&first, &second] {
        console.line(&["✔ No problem found in route configuration, BGP sessions, selectors or etcd"]);
        console.title_within(PATIENCE, "2 Selectors", "live");
    }

    lab.run(&["kill", "etcd/cp-3"]);
    first.line(&["etcd quorum held 2/3, can lose 0: cp-3 down"]);
    lab.run(&["kill", "etcd/cp-2"]);
    first.line(&["✖ etcd has lost quorum"]);
    first.title_within(PATIENCE, "1 BGP", "stale");
}

#[test]
fn a_recent_api_server_works_through_a_credential_plugin() {
    let lab = Lab::up(&["--kubernetes", "1.34", "--bird", "2"]);
    let user = lab.admin();
    let mut kubeconfig: serde_json::Value =
        serde_json::from_str(&lab.kubectl(&["config", "view", "--raw", "-o", "json"], "")).unwrap();
    let credential = serde_json::json!({ "status": { "token": kubeconfig["users"][0]["user"]["token"] } });
    let plugin = user.write(
        "plugin",
        &format!("#!/bin/sh\ntest -e ~/session || {{ echo expired >&2; exit 1; }}\necho '{credential}'\n"),
    );
    std::fs::set_permissions(&plugin, PermissionsExt::from_mode(0o755)).unwrap();
    kubeconfig["users"][0]["user"] =
        serde_json::json!({ "exec": { "apiVersion": "client.authentication.k8s.io/v1", "command": plugin } });
    let path = user.write("kubeconfig", &kubeconfig.to_string());

    let mut console = user.console(&["--kubeconfig", &path]);
    console.line(&["Cannot check the cluster: the credential plugin"]);
    user.write("session", "");
    console.press("L");
    console.line(&["v1.34.3", "9 nodes"]);
    console.line(&["21 of 21 sessions up"]);

    let socket = lab.fact("/nodes/3/bird_socket");
    let (_, bgp) = user.json(&["status", "bgp", "--node", "worker-1", "--no-exec", "--bird-socket", socket]);
    let sessions = bgp["sessions"].as_array().unwrap();
    assert!(
        sessions.len() == 3
            && sessions.iter().all(|s| s["state"] == "Established" && s["routes_imported"].as_u64() > Some(0)),
        "{bgp:#}"
    );
}
