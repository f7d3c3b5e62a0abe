//! The console outlives the API server.

use std::time::Instant;

use serde_json::json;

use crate::harness::{FIVE_SECONDS, Lab, PATIENCE, assert_holds, within};

#[test]
fn a_frozen_api_server_is_stale_within_five_seconds_while_etcd_stays_live() {
    let lab = Lab::up(&[]);
    // With etcd's certificates the panes are stale only for a moment, and then read from etcd.
    let (user, observer) = (lab.admin(), lab.observer());
    let (first, without_etcd) = (user.console(&[]), observer.console(&[]));
    first.line(&["quorum held 3/3"]);
    for console in [&first, &without_etcd] {
        console.line(&["21 of 21 sessions up"]);
    }

    lab.run(&["freeze", "api"]);
    without_etcd.title_within(FIVE_SECONDS, "1 BGP", "stale");
    assert_holds(&without_etcd.title("2 Selectors"), &["stale"]);
    assert_holds(&without_etcd.title("4 Logs"), &["stale"]);
    without_etcd.line(&["Cannot check the cluster: the API server has not answered"]);
    first.title_within(PATIENCE, "1 BGP", "from etcd");
    assert_holds(&first.title("3 etcd"), &["quorum held 3/3", "live"]);

    let socket = ["--bird-socket", lab.fact("/nodes/0/bird_socket")];
    let unrecorded = lab.observer();
    unrecorded.console(&socket).title_within(PATIENCE, "1 BGP", "8 sessions seen up; expected sessions unknown");
    // Only the memory of the first run can tell this one where etcd is.
    let second = user.console(&socket);
    second.title_within(PATIENCE, "3 etcd", "quorum held 3/3");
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
        console.line(&["✔ No problem found in the API server, nodes, BGP config, sessions, selectors or etcd"]);
        console.title_within(PATIENCE, "2 Selectors", "live");
    }

    lab.run(&["kill", "etcd/cp-3"]);
    first.line(&["etcd quorum held 2/3, can lose 0: cp-3 down"]);
    lab.run(&["kill", "etcd/cp-2"]);
    first.line(&["✖ etcd has lost quorum"]);
    without_etcd.title_within(PATIENCE, "1 BGP", "stale");
}

#[test]
fn no_broken_watch_passes_for_a_quiet_cluster() {
    let lab = Lab::up(&[]);
    let add_node = |name| lab.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}));
    let console = lab.user_with_role("observer").console(&["--no-exec"]);
    let is_live = || console.title_within(PATIENCE, "2 Selectors", " live");
    console.line(&["5 in use"]);
    lab.run(&["etcd-snapshot"]);

    // The probe is on another connection, and goes on answering.
    lab.run(&["stall-watch"]);
    let began = Instant::now();
    add_node("added-1");
    within(FIVE_SECONDS.saturating_sub(began.elapsed()), || {
        let is_truthful = console.screen().contains("10 nodes") || console.title("1 BGP").contains("stale");
        is_truthful.then_some(()).ok_or_else(|| console.screen())
    });
    console.line(&["10 nodes", "API live"]);

    let lists = || {
        let is_list = |uri: &str| uri.starts_with("/api/v1/nodes?limit=500");
        lab.log("audit.log").iter().filter(|entry| entry["requestURI"].as_str().is_some_and(is_list)).count()
    };
    let before = lists();
    lab.run(&["expire-watches"]);
    add_node("added-2");
    console.line(&["11 nodes"]);
    within(PATIENCE, || (lists() > before).then_some(()).ok_or("410 Gone brought no new list".into()));

    lab.run(&["slow", "--latency", "2.5"]);
    console.line(&["API slow"]);
    lab.run(&["heal"]);

    // Only a new list can show that the revision went back: the API server would accept the old watch.
    lab.run(&["kill", "api"]);
    console.title_within(FIVE_SECONDS, "1 BGP", "stale");
    lab.run(&["etcd-rewind"]);
    lab.run(&["revive", "api"]);
    console.line(&[" 9 nodes", "API live"]);
    is_live();

    let mut definition = lab.get("crd bgppeers.crd.projectcalico.org");
    definition["metadata"] = json!({"name": definition["metadata"]["name"]});
    lab.kubectl(&["delete", "crd", "bgppeers.crd.projectcalico.org"], "");
    within(FIVE_SECONDS, || {
        (!console.title("2 Selectors").contains("5 in use") || console.title("2 Selectors").contains("stale"))
            .then_some(())
            .ok_or_else(|| console.screen())
    });
    console.line(&["The CRD bgppeers.crd.projectcalico.org was deleted"]);
    console.line(&["Calico runs here", "not in the API server"]);
    lab.create(&definition);
    console.title_within(PATIENCE, "1 BGP", "routes missing");

    // An open watch outlives its permission and stays true, so the balancer cuts it.
    lab.kubectl(&["delete", "clusterrolebinding", "quorate-observer"], "");
    lab.run(&["expire-watches"]);
    console.title_within(FIVE_SECONDS, "1 BGP", "stale");
    console.line(&["cannot", "User \"observer\""]);
    lab.user_with_role("observer");
    is_live();
}
