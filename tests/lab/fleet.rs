//! `check --all-contexts`.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::contexts::entries;
use crate::harness::{Lab, User, assert_holds, free_port, text};
use crate::unattended::metrics;

/// Each context with its cluster and its user. The first two hang.
const BROKEN: [[&str; 3]; 5] = [
    ["silent", "silent", "lab"],
    ["plugin-hangs", "lab", "hangs"],
    ["plugin-asks", "lab", "asks"],
    ["dead", "dead", "lab"],
    ["dangling", "gone", "lab"],
];

/// The broken contexts come first. The silent server lives as long as the listener.
fn fleet(lab: &Lab, broken: &[[&str; 3]], healthy: &[String]) -> (User, TcpListener) {
    let ([cluster, login, _], user) = (entries(lab, "lab"), User::new());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = |name, port| json!({ "name": name, "cluster": { "server": format!("https://127.0.0.1:{port}") } });
    let plugin = |name, script| {
        let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script] });
        json!({ "name": name, "user": { "exec": exec } })
    };
    let contexts = broken.iter().copied().chain(healthy.iter().map(|name| [name.as_str(), "lab", "lab"]));
    let context =
        |[name, cluster, user]: [&str; 3]| json!({ "name": name, "context": { "cluster": cluster, "user": user } });
    let kubeconfig = json!({
        "clusters": [cluster, server("silent", silent.local_addr().unwrap().port()), server("dead", free_port())],
        "users": [login, plugin("hangs", "echo $$ > ~/plugin; exec sleep 600"), plugin("asks", "echo Code? >&2; read code")],
        "contexts": contexts.map(context).collect::<Value>(),
    });
    user.write(".kube/config", &kubeconfig.to_string());
    (user, silent)
}

/// 45 healthy contexts on one API server would starve the labs beside it, so that is left to `QUORATE_FLEET=45`.
pub fn broken_contexts_hold_up_no_other(lab: &Lab) {
    let healthy = std::env::var("QUORATE_FLEET").map_or(4, |count| count.parse().unwrap());
    let (user, _silent) = fleet(lab, &BROKEN, &Vec::from_iter((1..=healthy).map(|i| format!("prod-{i}"))));
    let began = Instant::now();
    // The lab has one finding, which is info.
    let outcome = user.run(&["check", "--all-contexts", "--no-exec", "--fail-on", "info"]);
    let (took, out) = (began.elapsed(), &outcome.out);
    println!(
        "{healthy} healthy and 5 broken contexts took {took:?}, with {} incomplete",
        out.matches("INCOMPLETE").count()
    );
    assert!(outcome.code == 1 && outcome.err.is_empty() && took < Duration::from_secs(68), "{took:?}: {out}");
    let places =
        BROKEN.map(|[name, ..]| out.find(&format!("INCOMPLETE  {name} ")).unwrap_or_else(|| panic!("{name}: {out}")));
    assert!(places[2..].iter().max() < places[..2].iter().min(), "the first two held up the next: {out}");
    let read = out.lines().filter(|line| line.contains("  prod-") && !line.starts_with("INCOMPLETE")).count();
    assert!(out.contains(&format!("{} contexts: ", healthy + 5)) && read == healthy, "{out}");
    let plugin = std::fs::read_to_string(user.path("plugin")).unwrap();
    let state = std::fs::read_to_string(format!("/proc/{}/stat", plugin.trim())).unwrap_or_default();
    assert!(state.is_empty() || state.contains(") Z "), "the plugin was left running: {state}");
}

pub fn each_context_has_its_own_settings(lab: &Lab) {
    let (user, _silent) = fleet(lab, &BROKEN[2..3], &["with-etcd".into(), "with \"none\\".into()]);
    let [cacert, cert, key] = ["/etcd/cacert", "/etcd/cert", "/etcd/key"].map(|at| lab.fact(at));
    user.configure(&format!("context.with-etcd.etcd = {{ cacert = '{cacert}', cert = '{cert}', key = '{key}' }}"));
    assert_eq!(user.run(&["check", "--all-contexts", "--etcd-cert", cert]).code, 2, "no context is chosen");

    let words = ["--all-contexts", "--no-exec", "--require", "etcd"];
    let (code, answer) = user.json(&[&["check"], &words[..]].concat());
    let what_if = metrics(&user, &[&words[..], &["--upgrade-to", "1.24"]].concat());
    let contexts = answer["contexts"].as_array().unwrap();
    let summary = |name: &str| text(&contexts.iter().find(|it| it["name"] == name).unwrap()["summary"]);
    assert_eq!((code, text(&answer["verdict"]), contexts.len()), (3, "incomplete", 3), "{answer:#}");
    assert_eq!([&contexts[2]["name"], &contexts[2]["verdict"]], ["with-etcd", "fine"], "{answer:#}");
    assert_holds(summary("with \"none\\"), &["it is required", "no credentials for etcd"]);
    assert_holds(summary("plugin-asks"), &["credential plugin", "Code?"]);

    assert_eq!(what_if.0, 1);
    let escaped = r#"quorate_findings_by_code{context="with \"none\\",server="#;
    assert_holds(&what_if.1, &[escaped, r#"what_if="upgrade to 1.24",code="routes-missing""#]);
    assert_eq!(what_if.1.matches("quorate_check_timestamp_seconds").count(), 3);
}

pub fn a_timeout_ends_those_that_hang(lab: &Lab) {
    let ((user, _silent), began) = (fleet(lab, &BROKEN[..2], &[]), Instant::now());
    let (code, answer) = user.ask("check --all-contexts --timeout 2");
    // Without the flag, it would take 15 s.
    assert!(began.elapsed() < Duration::from_secs(10), "{:?}", began.elapsed());
    assert_eq!((code, answer["contexts"].as_array().unwrap().len()), (3, 2), "{answer:#}");
}
