//! The Yandex Cloud client, against the official definitions and a server that is built on their stubs.

use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, User, assert_holds, text, within};

#[test]
fn our_proto_files_agree_with_the_official_descriptors() {
    let mut installer = std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install-tools"));
    let python = format!("{}/bin/python-cloud", String::from_utf8_lossy(&installer.output().unwrap().stdout).trim());
    let compare = |descriptors: &std::path::Path| {
        let mut command = std::process::Command::new(&python);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/cloud/compare.py")).arg(descriptors).output().unwrap()
    };
    let (user, proto) = (User::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/crates/quorate-backends/proto"));
    let ours = &user.path("ours");
    let mut protoc = std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/protoc"));
    protoc.current_dir(proto).arg("--include_imports").arg("--descriptor_set_out").arg(ours);
    assert!(
        protoc.args(std::fs::read_dir(proto).unwrap().map(|it| it.unwrap().file_name())).status().unwrap().success()
    );
    let agreed = compare(ours);
    assert!(agreed.status.success(), "{agreed:?}");
    assert_holds(&String::from_utf8_lossy(&agreed.stdout), &["19 methods agree"]);

    // The comparison can fail: after a field's name comes its number.
    let mut bytes = std::fs::read(ours).unwrap();
    let at = bytes.windows(14).position(|window| window == b"zone_shifted\x18\x04").unwrap();
    bytes[at + 13] = 9;
    std::fs::write(user.path("wrong"), bytes).unwrap();
    assert_holds(&String::from_utf8_lossy(&compare(&user.path("wrong")).stdout), &["zone_shifted"]);
}

fn calls(lab: &Lab, from: usize, method: &str) -> Vec<Value> {
    lab.log("cloud/calls.log").split_off(from).into_iter().filter(|call| call["method"] == method).collect()
}

fn every_way_in_reads_the_same(lab: &Lab, cloud: &Value) {
    let plain =
        |name: &str, value: &str| lab.observer().with("YC_ENDPOINT", text(&cloud["endpoint"])).with(name, value);
    let reads = |user: &User, flags: &str| {
        let status = user.ask(&format!("status lb {flags}")).1;
        let targets = status["services"][0]["balancer"]["target_groups"][0]["targets"].as_array();
        assert!(targets.is_some_and(|all| all.len() == 9 && all.iter().all(|it| it["vm"].is_string())), "{status:#}");
    };
    let before = lab.log("cloud/calls.log").len();
    let stranger = plain("YC_METADATA_ADDR", text(&cloud["metadata"]));
    let (code, answer) = stranger.ask("check");
    assert_holds(&answer["unchecked"].to_string(), &["no credentials", "--yandex-folder folder1 --yandex-cluster lab"]);
    assert_eq!((code, stranger.ask("status lb").1["services"].as_array().unwrap().len()), (0, 2));
    let (code, why) = stranger.ask("lb why shop/front");
    assert_eq!((code, text(&why["state"])), (3, "unread"), "{why:#}");
    assert_eq!(lab.log("cloud/calls.log").len(), before);

    reads(&stranger, "--yandex-metadata --yandex-folder folder1");
    reads(&plain("YC_TOKEN", text(&cloud["token"])), "--yandex-folder folder1");
    reads(&plain("YC_TOKEN", text(&cloud["oauth_token"])), "--yandex-folder folder1");
    let key: Value = std::fs::read_to_string(text(&cloud["key_file"])).unwrap().parse().unwrap();
    let profile = json!({"current": "a", "profiles": {"a": {"folder-id": "folder1", "service-account-key": key}}});
    stranger.write(".config/yandex-cloud/config.yaml", &profile.to_string());
    reads(&stranger, "");

    let over_tls = plain("YC_ENDPOINT", text(&cloud["tls_endpoint"])).with("YC_TOKEN", text(&cloud["token"]));
    assert_holds(
        &over_tls.ask("status lb --yandex-folder folder1").1["unchecked"].to_string(),
        &["TLS with Yandex Cloud failed"],
    );
    reads(&over_tls.with("SSL_CERT_FILE", text(&cloud["ca"])), "--yandex-folder folder1");
}

#[test]
fn the_client_logs_in_every_way_and_tells_of_each_failure_without_a_secret() {
    let lab = Lab::up(&["--no-calico"]);
    let (cloud, user) = lab.cloud(&[]);
    every_way_in_reads_the_same(&lab, &cloud);

    let mut shown = String::new();
    let mut with_fault = |method: &str, fault: Value, words: &str| {
        lab.cloud_state(json!({"faults": {method: fault}}));
        let (from, (code, answer)) = (lab.log("cloud/calls.log").len(), user.ask(words));
        lab.cloud_state(json!({"faults": {method: null}}));
        shown += &answer.to_string();
        (code, answer.to_string(), calls(&lab, from, method))
    };
    let (list, add, why) = ("TargetGroupService/List", "TargetGroupService/AddTargets", "lb why shop/front");
    // A slow command reads the cloud again, so only the tries of a write have an exact count.
    for code in ["UNAVAILABLE", "UNAUTHENTICATED"] {
        let (exit, answer, tries) = with_fault(list, json!({"code": code, "times": 1}), why);
        assert_eq!((exit, text(&tries[0]["code"]), text(&tries[1]["code"])), (0, code, "OK"), "{answer}");
    }
    let (code, answer, tries) = with_fault(list, json!({"code": "UNAVAILABLE", "message": "try later"}), why);
    assert!(code == 3 && tries.len() >= 4, "exit {code}, {tries:?}\n{answer}");
    assert_holds(&answer, &["is unavailable for TargetGroupService/List"]);
    let (code, answer, _) = with_fault("InstanceService/List", json!({"code": "PERMISSION_DENIED"}), "check");
    assert!(code == 3 && answer.contains("Balancers: VMs") && answer.contains(r#""findings":[]"#), "{answer}");

    let (code, answer, _) = with_fault("SecurityGroupService/Get", json!({"code": "NOT_FOUND"}), why);
    assert!(code == 3 && answer.contains("none could be read"), "{answer}");

    lab.stop_the_controller();
    let mut targets = lab.cloud_state(json!({}))["target_groups"]["tg1"]["targets"].take();
    targets.as_array_mut().unwrap().pop();
    lab.cloud_state(json!({"target_groups": {"tg1": {"targets": targets}}}));
    let sync = "lb sync --confirm labnet1";
    let quota = json!({"code": "RESOURCE_EXHAUSTED", "message": "Quota limit ylb.targets.count exceeded"});
    let (code, answer, tries) = with_fault(add, quota, sync);
    assert!(
        code == 1 && tries.len() == 1 && answer.contains("ylb.targets.count") && answer.contains("have it raised"),
        "{answer}"
    );
    let (code, answer, tries) = with_fault(add, json!({"code": "UNAVAILABLE"}), sync);
    assert_eq!((code, tries.len()), (1, 4), "{answer}");
    let (code, answer, _) =
        with_fault(add, json!({"code": "INTERNAL", "message": "it broke", "when": "operation"}), sync);
    assert!(code == 1 && answer.contains("failed: it broke") && answer.contains(r#""outcome":"failed""#), "{answer}");
    let (code, answer, tries) = with_fault(add, json!({"code": "UNAVAILABLE", "times": 1, "when": "after"}), sync);
    assert_eq!((code, tries.len(), &tries[0]["idempotency_key"]), (0, 2, &tries[1]["idempotency_key"]), "{answer}");
    assert_eq!(text(&tries[0]["idempotency_key"]).len(), 36);

    // A console outlives its token, whether that runs out or is revoked.
    let mut console = user.console(&[]);
    console.title_within(PATIENCE, "6 Load balancers", "2 bound");
    let stopped = json!({"nlb-shop-front": {"status": "STOPPED"}});
    let revoked_at = lab.log("cloud/calls.log").len();
    lab.cloud_state(json!({"revoke_tokens": true, "token_seconds": 4, "balancers": stopped}));
    console.press("r");
    console.line(&["Service shop/front: its balancer", "is STOPPED"]);
    console.press("T");
    console.line(&["does not accept our credentials"]);
    console.press("T");
    within(PATIENCE, || {
        console.press("r");
        let logins = calls(&lab, revoked_at, "IamTokenService/Create").len();
        (logins > 1).then_some(()).ok_or("the short token was not renewed".into())
    });

    let expired = user.with("YC_SERVICE_ACCOUNT_KEY_FILE", "").with("YC_TOKEN", "t1.long.gone");
    let (code, answer) = expired.ask(why);
    assert!(code == 3 && answer.to_string().contains("yc iam create-token"), "{answer:#}");
    let journal = std::fs::read_dir(expired.path(".local/state/quorate/journal")).unwrap();
    shown.extend(
        journal
            .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
            .chain([console.raw(), answer.to_string()]),
    );
    let issued = std::fs::read_to_string(lab.path("cloud/tokens")).unwrap();
    assert!(issued.lines().count() > 3);
    for secret in issued.lines().chain(["t1.long.gone", "PRIVATE KEY", "eyJ"]) {
        assert!(!shown.contains(secret), "{secret}");
    }
}
