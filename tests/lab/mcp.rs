//! `quorate mcp`, called by the official Python client.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Lab, QUORATE, User, assert_holds, text, tool};
use crate::read_only::assert_no_write;

/// The tools that the server lists, and the result of each call.
fn call(user: &User, mode: &str, flags: &[&str], calls: &Value) -> (Vec<Value>, Vec<Value>) {
    let mut client = Command::new(tool("python-mcp"));
    client.env_clear().envs(&user.environment).current_dir(user.path(""));
    client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/mcp/client.py"));
    let output = client.args([mode, &calls.to_string(), QUORATE, "mcp"]).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answer["unreadable"], json!([]), "stdout holds more than the protocol");
    let list = |name: &str| answer[name].as_array().unwrap().clone();
    (list("tools"), list("results"))
}

pub fn a_real_client_reads_and_plans_and_nothing_is_written(lab: &Lab) {
    let user = lab.admin().with("QUORATE_READ_ONLY", "false");
    user.configure("context.practice.read_only = false");
    lab.change("-n kube-system create configmap login --from-literal password=hunter1");
    lab.change(r#"-n kube-system patch configmap login -p '{"data": {"password": "hunter2"}}'"#);
    lab.change("create secret generic gone --from-literal a=hunter3");
    lab.change("delete secret gone");
    let audited = lab.log("audit.log").len();

    let plan = |words: &str| json!(["plan", { "arguments": words.split(' ').collect::<Vec<_>>() }]);
    let answered = [
        (json!(["check", {}]), "label-leaves-next-upgrade"),
        (json!(["explain", { "code": "routes-missing" }]), "What to do"),
        (json!(["rules", {}]), "etcd-quorum-lost"),
        (json!(["status", { "pane": "etcd" }]), r#""quorum":"held""#),
        (json!(["changes", { "since": "10m" }]), "ConfigMap/kube-system/login"),
        (json!(["timeline", {}]), "BGPPeer/rr-mesh created"),
        (json!(["what_if", { "change": "upgrade 1.24" }]), r#""verdict":"critical""#),
        (plan("node cordon worker-2"), "quorate node cordon worker-2 --context practice"),
        (plan("etcd compact"), r#""outcome":"planned""#),
        (plan("rollback ConfigMap/kube-system/login"), r#""outcome":"planned""#),
        (plan("undelete Secret/default/gone"), r#""outcome":"planned""#),
    ];
    let refused = [
        (plan("node cordon worker-2 --confirm worker-2"), "--confirm is not accepted"),
        (plan("etcd save saved.db"), "cannot be planned here"),
        (plan("traffic set web 5 --set-command true --get-command mktemp"), "--set-command is not accepted"),
        (json!(["changes", { "audit_log": "audit.log" }]), "unknown field"),
        (json!(["check", { "read_only": false }]), "unknown field"),
    ];
    let calls = answered.iter().chain(&refused).map(|(call, _)| call.clone()).collect();
    let (tools, results) = call(&user, "auto", &["--no-exec"], &calls);

    for tool in &tools {
        assert_eq!(tool["annotations"]["readOnlyHint"], true);
        assert!(answered.iter().any(|(call, _)| call[0] == tool["name"]), "{} is never called", tool["name"]);
    }
    assert_eq!(results.len(), answered.len() + refused.len());
    for (i, ((call, part), result)) in answered.iter().chain(&refused).zip(&results).enumerate() {
        assert_eq!(result["isError"], i >= answered.len(), "{call}: {result}");
        assert_holds(text(&result["content"][0]["text"]), &[part]);
        // The second is `hunter` in base64.
        assert!(["hunter", "aHVudGVy"].iter().all(|secret| !result.to_string().contains(secret)), "{result}");
    }
    let audit = lab.log("audit.log").split_off(audited);
    assert_no_write(&audit);
    assert!(audit.iter().any(|event| event["objectRef"]["resource"] == "selfsubjectaccessreviews"));
    assert!(!user.path("saved.db").exists() && user.ask("journal").1["runs"] == json!([]));
}

#[test]
fn an_older_client_reads_a_recording() {
    let (user, demo) = (User::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/assets/demo.qrec"));
    let calls = json!([["timeline", {}], ["plan", { "arguments": ["undo"] }]]);
    let (_, results) = call(&user, "legacy", &["--recording", demo], &calls);
    assert!(!results[0]["structuredContent"]["timeline"].as_array().unwrap().is_empty());
    assert_holds(text(&results[1]["content"][0]["text"]), &["an action needs a live cluster"]);
    assert_eq!(user.run(&["mcp", "-f", "-"]).code, 2);
}
