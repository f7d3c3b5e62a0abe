//! What a timer, a monitoring system or an assistant gets. These share one lab.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::json;

use crate::harness::{Lab, User, assert_holds, text, tool};
use crate::{fleet, mcp};

#[track_caller]
fn promtool(arguments: &[&str], input: Option<&str>) {
    let mut command = Command::new(tool("promtool"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments);
    let output = command.stdin(std::fs::File::open(input.unwrap_or("/dev/null")).unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// The exit code and the series of a check, which promtool has accepted.
#[track_caller]
pub fn metrics(user: &User, words: &[&str]) -> (i32, String) {
    let path = user.write("textfile/quorate.prom", "the last run\n");
    let earlier = std::fs::metadata(&path).unwrap();
    let outcome = user.run(&[&["check", "-o", "prometheus", "--output-file", &path], words].concat());
    let written = std::fs::metadata(&path).unwrap();
    assert!(outcome.out.is_empty() && written.ino() != earlier.ino() && written.mode() == earlier.mode());
    assert_eq!(std::fs::read_dir(user.path("textfile")).unwrap().count(), 1);
    promtool(&["check", "metrics"], Some(&path));
    let all = std::fs::read_to_string(&path).unwrap();
    let series: Vec<_> = all.lines().filter(|line| !line.starts_with('#')).collect();
    let distinct = std::collections::BTreeSet::from_iter(series.iter().map(|line| line.rsplit_once(' ').unwrap().0));
    assert_eq!(distinct.len(), series.len(), "{all}");
    (outcome.code, series.join("\n") + "\n")
}

#[test]
fn the_alert_rules_pass_promtool_and_use_only_what_a_check_writes() {
    promtool(&["check", "rules", "assets/prometheus/alerts.yaml"], None);
    promtool(&["test", "rules", "tests/lab/alerts.yaml"], None);
    let outage = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/quorate-engine/src/recording/format-1.qrec@23:41:25Z");
    let (code, series) = metrics(&User::new(), &["--recording", outage]);
    assert_eq!(code, 1);
    assert_holds(&series, &[r#"code="routes-missing",severity="critical",role="cause"} 1"#, r#"role="symptom""#]);
    let rules = include_str!("../../assets/prometheus/alerts.yaml");
    for name in regex::Regex::new(r"quorate_\w+\{").unwrap().find_iter(rules) {
        assert_holds(&series, &[name.as_str()]);
    }
}

#[test]
fn a_check_that_cannot_start_replaces_the_last_metrics() {
    let user = User::new();
    for words in [&["--context", "a\"b\\c"][..], &["--all-contexts"], &["--config", "gone.toml"]] {
        let (code, series) = metrics(&user, words);
        assert!(code == 2 && !series.contains("severity"), "{series}");
        assert!(series.lines().any(|it| it.starts_with("quorate_check_passed{") && it.ends_with("} 0")), "{series}");
    }
    let unknown = user.run(&["check", "--require", "nodes,etdc"]);
    assert!(unknown.code == 2 && unknown.err.contains(", etcd, "), "{}", unknown.err);
}

#[test]
fn scripts_fleets_and_assistants_get_the_truth() {
    let lab = Lab::up(&[]);
    criteria_decide_the_exit_code(&lab);
    the_timeline_has_what_happened_before_it_ran(&lab);
    mcp::a_real_client_reads_and_plans_and_nothing_is_written(&lab);
    fleet::each_context_has_its_own_settings(&lab);
    fleet::a_timeout_ends_those_that_hang(&lab);
    fleet::broken_contexts_hold_up_no_other(&lab);
    a_silence_is_added_listed_and_ended(&lab);
}

fn criteria_decide_the_exit_code(lab: &Lab) {
    let (observer, began) = (lab.observer(), jiff::Timestamp::now());
    let (code, answer) = observer.ask("check --no-exec --fail-on warning --require nodes,calico");
    assert_eq!((code, &answer["verdict"], &answer["context"]), (0, &json!("fine"), &json!("practice")), "{answer:#}");
    assert!(text(&answer["time"]).parse::<jiff::Timestamp>().unwrap() > began);
    assert!(text(&answer["server"]).starts_with("https://127."));
    let (code, answer) = observer.ask("check --no-exec --fail-on info");
    assert_eq!((code, text(&answer["verdict"])), (1, "info"));

    // Not configured, with a gap of its own; and not installed, with none.
    let (code, series) = metrics(&observer, &["--no-exec", "--require", "etcd", "--require", "kubedb"]);
    assert!(code == 3 && !series.contains("severity=\"critical\""), "{series}");
    assert_holds(&series, &[r#"source="etcd",problem="no-data"} 1"#, r#"source="kubedb",problem="no-data"} 1"#]);

    let admin = lab.admin();
    let accept = |peer| format!("{{ code = 'label-leaves-next-upgrade', subject = 'BGPPeer/{peer}', reason = 'a' }}");
    admin.configure(&format!("accept = [{}, {}]", accept("rr-mesh"), accept("rr-clients")));
    let (code, series) = metrics(&admin, &["--no-exec", "--require", "etcd", "--fail-on", "info"]);
    assert_eq!(code, 0, "{series}");
    assert_holds(&series, &["severity=\"critical\"} 0", "severity=\"info\"} 0"]);
}

fn the_timeline_has_what_happened_before_it_ran(lab: &Lab) {
    let user = lab.observer();
    user.act("node label worker-1 rack=r1");
    user.run(&["note", "we moved a node"]);
    let (code, answer) = user.ask("timeline --no-exec --since 10m");
    let events = answer["timeline"].as_array().unwrap();
    assert_eq!((code, text(&events[0]["about"]), text(&events[1]["about"])), (0, "note", "action"), "{answer:#}");
    assert!(events.iter().any(|it| it["about"] == "change" && text(&it["text"]).starts_with("Node/worker-1 ")));

    lab.run(&["say", "shop/web-1", "recent", "--times", "60"]);
    assert_eq!(user.run(&["logs", "-l", "app=web", "-n", "shop", "--since", "10m"]).out.matches("recent").count(), 60);
}

fn a_silence_is_added_listed_and_ended(lab: &Lab) {
    let user = lab.admin();
    lab.run(&["kill", "etcd/cp-2"]);
    let check = ["check", "--no-exec", "--fail-on", "warning"];
    let (_, answer) = user.eventually(&check, |it| it["findings"][0]["code"] == "etcd-member-down");
    let subject = text(&answer["findings"][0]["subject"]);
    let silence =
        |words: &[&str]| user.run(&[&["silence", "--no-exec", "--for", "2h", "--reason", "new disk"], words].concat());
    let wrong = silence(&["etcd-member-down", "cp-1"]);
    assert!(wrong.code == 2 && wrong.err.contains(subject), "{}", wrong.err);
    assert_holds(&silence(&["etcd-membr-down"]).err, &["etcd-member-down"]);
    assert_holds(&silence(&["etcd-member-down", "cp-2"]).out, &["Silenced until ", "quorate silence end "]);

    let (_, answer) = user.json(&check);
    let finding = answer["findings"].as_array().unwrap().iter().find(|it| it["subject"] == subject).unwrap();
    assert_holds(text(&finding["accepted"]), &["new disk"]);
    assert_holds(&user.run(&["timeline", "--no-exec"]).out, &["cp-2 down (seen now; ", " silenced "]);
    let listed = user.ask("silence list").1;
    assert_eq!(listed["silences"][0]["finding"], finding["id"], "{listed:#}");

    let (code, ended) = user.ask("silence end etcd-member-down");
    assert_eq!((code, &ended["id"]), (0, &listed["silences"][0]["id"]));
    assert_eq!(user.ask("silence").1["silences"], json!([]));
    assert_eq!(user.run(&["silence", "end", text(&ended["id"])]).code, 2);
}
