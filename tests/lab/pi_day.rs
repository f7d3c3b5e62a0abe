//! The outage of 14 March 2023, seen live and found afterwards.

use std::time::Duration;

use base64::Engine;
use jiff::Timestamp;

use crate::harness::{Lab, MASTER, PATIENCE, assert_holds, within};

const CAUSE: [&str; 5] = ["Pod network down", MASTER, "cp-1, cp-2, cp-3", "rr-clients", "rr-mesh"];

/// Whether the line names a second in the few before `moment`, or just after it.
fn names_the_time(line: &str, moment: Timestamp) -> bool {
    (-4..=2).any(|offset| {
        line.contains(&Timestamp::from_second(moment.as_second() + offset).unwrap().strftime("%H:%M:%SZ").to_string())
    })
}

#[test]
fn an_open_console_names_the_cause_within_five_seconds_and_clears_after_heal() {
    let lab = Lab::up(&[]);
    let user = lab.admin();
    let mut console = user.console(&[]);
    console.line(&["✔ No problem found in the API server, nodes, BGP config, sessions, selectors or etcd"]);
    console.line(&["21 of 21 sessions up"]);

    lab.run(&["pi-day"]);
    let happened = Timestamp::now();
    let line = console.line_within(Duration::from_secs(5), &CAUSE);
    assert!(names_the_time(&line, happened) && !line.contains("inferred"), "{line} at {happened}");
    console.line_within(Duration::from_secs(15), &["quorate", "v1.24.3"]);
    console.line(&["rr-mesh", "3→0"]);
    console.line(&["21 → 0 sessions up"]);

    console.press("c");
    let fix = base64::engine::general_purpose::STANDARD
        .encode(format!("kubectl label --overwrite node cp-1 cp-2 cp-3 {MASTER}="));
    within(PATIENCE, || {
        console.raw().contains(&format!("\x1b]52;c;{fix}")).then_some(()).ok_or("nothing was copied".into())
    });
    console.press("2y");
    console.line(&["apiVersion: crd.projectcalico.org/v1"]);
    console.press("0");
    console.resize(80, 24);
    console.line(&[" 3 etcd ", "quorum held 3/3, can lose 1"]);
    within(PATIENCE, || (!console.screen().contains("┌ 2 Selectors")).then_some(()).ok_or(console.screen()));

    lab.run(&["heal"]);
    console.line(&["✔ Recovered at", "the pod network"]);
    console.line(&["21 of 21 sessions up"]);
    console.press("q");
    assert!(console.child.wait().unwrap().success());

    // Only the one read-only command ever ran in a pod.
    let execs = std::fs::read_to_string(lab.path("exec.log")).unwrap();
    let fixed = r#"["birdcl","-r","-s","/var/run/calico/bird.ctl","show","protocols","all"]"#;
    assert!(execs.lines().count() > 9 && execs.lines().all(|line| line.contains(fixed)), "{execs}");
}

#[test]
fn opened_afterwards_it_infers_the_cause_even_through_a_slow_api_server() {
    let lab = Lab::up(&[]);
    let (code, report) = lab.admin().json(&["check"]);
    let codes: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect();
    assert_eq!((code, codes, &report["unchecked"]), (0, vec!["label-leaves-next-upgrade"], &serde_json::json!([])));

    lab.run(&["pi-day"]);
    let happened = Timestamp::now();
    let (code, report) = lab.admin().eventually(&["check"], |report| report["findings"][0]["since"].is_string());
    let [cause, symptoms @ ..] = report["findings"].as_array().unwrap().as_slice() else { panic!("{report}") };
    let summary = cause["summary"].as_str().unwrap();
    // The removal left no record in the nodes, and the upgrade emptied the watch cache.
    let changes = lab.observer().ask("changes").1;
    let removal = changes["changes"].as_array().unwrap().iter().find(|it| it["subject"] == "Node/cp-1").unwrap();
    assert_holds(&removal.to_string(), &[&format!("label {MASTER}: "), "→ none", r#"["Node/cp-2","Node/cp-3"]"#]);
    assert_holds(summary, &[&CAUSE[..], &["cp-3 (inferred)", "Z (inferred)"]].concat());
    assert!(names_the_time(summary, happened), "{summary} at {happened}");
    assert_eq!((code, &cause["severity"], &cause["inferred"]), (1, &"critical".into(), &true.into()));
    assert!(symptoms.len() >= 3 && symptoms.iter().all(|symptom| symptom["caused_by"] == cause["id"]), "{report:#}");
    let (code, bgp) = lab.observer().json(&["status", "bgp"]);
    assert_eq!((code, &bgp["missing_routes"]), (0, &72.into()));

    lab.run(&["slow", "--latency", "8"]);
    let newcomer = lab.admin();
    let console = newcomer.console(&[]);
    console.line_within(Duration::from_secs(30), &[&CAUSE[..], &["cp-3 (inferred)"]].concat());
    // The time comes from a log, which is one more slow request and may be throttled several times.
    console.line(&[&CAUSE[..], &["Z (inferred)"]].concat());
    console.title_within(PATIENCE, "1 BGP", "slow 8s");
    assert!(!console.screen().contains("stale"), "{}", console.screen());
    lab.run(&["freeze", "api"]);
    console.title_within(PATIENCE, "1 BGP", "stale");
}
