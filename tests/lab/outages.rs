//! Some of the lab's outages, one after the other on real controllers. `scripts/scorecard` tries them all.

use serde_json::Value;

use crate::harness::*;

fn first_code(answer: &Value) -> &str {
    answer["findings"][0]["code"].as_str().unwrap_or_default()
}

fn alarms(answer: &Value) -> Vec<&Value> {
    answer["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "info").collect()
}

#[test]
fn an_observer_sees_the_cause_first_and_can_follow_it_to_the_log() {
    let lab = Lab::up(&["--controllers"]);
    let user = lab.user_with_role("observer");
    let (code, healthy) = user.eventually(&["check"], |answer| answer["unchecked"].as_array().unwrap().len() == 2);
    assert_eq!((code, alarms(&healthy)), (0, vec![]), "{healthy}");
    let mut console = user.console(&[]);
    console.line(&["No problem found in the control plane, nodes"]);

    lab.run(&["outage", "bad-flag"]);
    console.line(&["✖ kube-scheduler", "is crashing: unknown flag --port"]);
    console.line(&["┌ 7 Control plane ✖ Scheduler"]);
    console.press("\r");
    console.line(&["Why", "component-crashing"]);
    console.press("\r");
    console.line(&["Last log of kube-scheduler, before it exited"]);
    console.press("0");
    let (_, status) = user.json(&["status", "control-plane"]);
    assert_eq!((text(&status["parts"][0]["name"]), first_code(&status)), ("Scheduler", "component-crashing"));

    lab.run(&["outage", "zone-lost"]);
    console.line(&["┌ 8 Nodes ✖ 3 of 9 NotReady"]);
    let (_, status) = user.json(&["status", "nodes"]);
    assert_holds(text(&status["groups"][0]["in_common"]), &["zone-b"]);
    let (code, both) = user.json(&["check"]);
    let causes = alarms(&both).into_iter().filter(|it| it["caused_by"].is_null()).map(|it| text(&it["code"]));
    assert_eq!((code, Vec::from_iter(causes)), (1, vec!["component-crashing", "nodes-lost"]), "{both}");

    // A read that is forbidden takes only its own rules away.
    let role = lab.get("clusterrole quorate-observer");
    let is_of_api_services = |rule: &Value| rule["apiGroups"][0] == "apiregistration.k8s.io";
    let index = role["rules"].as_array().unwrap().iter().position(is_of_api_services).unwrap();
    let patch = format!(r#"[{{"op": "remove", "path": "/rules/{index}"}}]"#);
    lab.kubectl(&["patch", "clusterrole", "quorate-observer", "--type=json", "-p", &patch], "");
    let is_forbidden = |gap: &Value| gap["source"] == "APIServices" && gap["problem"] == "forbidden";
    let (_, partial) = user.eventually(&["check"], |it| it["unchecked"].as_array().unwrap().iter().any(is_forbidden));
    assert_eq!(first_code(&partial), "component-crashing");
}
