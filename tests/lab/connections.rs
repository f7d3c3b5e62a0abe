//! What kubectl can reach, quorate reaches, and an error names the party that failed.

mod certificates;
mod kubeconfigs;
mod kubelets;
mod oidc;
mod proxies;
mod servers;
mod silence;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};

use crate::harness::{FIVE_SECONDS, Lab, PATIENCE, Running, User, free_port};

/// The API server takes a token for this long after it has expired.
const LEEWAY_SECONDS: i64 = 60;

fn kubeconfig(lab: &Lab) -> Value {
    lab.kubectl(&["config", "view", "--raw", "-o", "json"], "").parse().unwrap()
}

/// A real program, with the user's environment and nothing else.
fn tool(user: &User, name: &str) -> Command {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    let tools = variable("QUORATE_TOOLS").unwrap_or_else(|| cache().join("quorate/tools"));
    let mut command = Command::new(std::path::absolute(tools).unwrap().join("bin").join(name));
    command.env_clear().envs(&user.environment).env("GOGC", "off").current_dir(user.path("")).stdin(Stdio::null());
    command
}

fn kubectl_lists_nodes(user: &User) -> bool {
    tool(user, "kubectl-1.34").args(["get", "--raw", "/api/v1/nodes?limit=1"]).output().unwrap().status.success()
}

/// The error is all that it printed.
fn quorate_lists_nodes(user: &User) -> Result<(), String> {
    let outcome = user.run(&["--read-only", "select", "all()"]);
    assert!(outcome.code <= 3, "{}", outcome.err);
    if outcome.code == 0 { Ok(()) } else { Err(outcome.out + &outcome.err) }
}

fn kubeconfig_of(cluster: Value, user: Value) -> String {
    let context = json!({"name": "it", "context": {"cluster": "it", "user": "it"}});
    let (cluster, user) = (json!({"name": "it", "cluster": cluster}), json!({"name": "it", "user": user}));
    json!({"current-context": "it", "contexts": [context], "clusters": [cluster], "users": [user]}).to_string()
}

#[test]
fn kubeconfigs_work_as_in_kubectl_and_each_failure_names_its_party() {
    let lab = Lab::up(&[]);
    lab.kubectl(&["create", "serviceaccount", "on-call"], "");
    lab.change("create clusterrolebinding on-call --clusterrole cluster-admin --serviceaccount default:on-call");
    std::thread::scope(|scope| {
        scope.spawn(|| kubeconfigs::every_form_that_kubectl_reads_is_read(&lab));
        scope.spawn(|| kubeconfigs::a_mistake_is_named(&lab));
        scope.spawn(|| kubeconfigs::the_observer_may_read_metrics(&lab));
        scope.spawn(|| oidc::kubectl_stays_logged_in(&lab));
        scope.spawn(|| oidc::a_failing_issuer_is_named(&lab));
        scope.spawn(|| kubelets::a_failing_pod_or_kubelet_is_named(&lab));
        scope.spawn(|| silence::a_silent_watch_is_stale_and_its_backlog_is_not_dated_as_live(&lab));
    });
}

/// Signed here, since the API server issues none for less than ten minutes.
fn token(lab: &Lab, seconds: i64) -> String {
    let (issuer, now) = ("https://kubernetes.default.svc.cluster.local", jiff::Timestamp::now().as_second());
    let account = json!({"name": "on-call", "uid": lab.get("serviceaccount on-call")["metadata"]["uid"]});
    let claims = json!({
        "iss": issuer, "aud": [issuer], "sub": "system:serviceaccount:default:on-call", "exp": now + seconds - LEEWAY_SECONDS,
        "kubernetes.io": {"namespace": "default", "serviceaccount": account},
    });
    let signed = [json!({"alg": "ES256"}), claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
    let key = rcgen::KeyPair::from_pem(&std::fs::read_to_string(lab.path("pki/sa.key")).unwrap()).unwrap();
    let random = ring::rand::SystemRandom::new();
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.serialized_der(), &random).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap()))
}

#[test]
fn a_recent_api_server_is_reached_through_a_credential_plugin_and_through_proxies() {
    let lab = Lab::up(&["--kubernetes", "1.34", "--bird", "2"]);
    std::thread::scope(|scope| {
        scope.spawn(|| a_plugin_fails_prompts_hangs_and_renews(&lab));
        a_proxy_comes_and_goes(&lab, "http");
        a_proxy_comes_and_goes(&lab, "socks5");

        let socket = lab.fact("/nodes/3/bird_socket");
        let (_, bgp) = lab.admin().json(&["status", "bgp", "--node", "worker-1", "--no-exec", "--bird-socket", socket]);
        let sessions = bgp["sessions"].as_array().unwrap();
        let is_up = |it: &Value| it["state"] == "Established" && it["routes_imported"].as_u64() > Some(0);
        assert!(sessions.len() == 3 && sessions.iter().all(is_up), "{bgp:#}");
    });
}

fn a_plugin_fails_prompts_hangs_and_renews(lab: &Lab) {
    let (user, mut kubeconfig) = (User::new(), kubeconfig(lab));
    lab.kubectl(&["create", "serviceaccount", "on-call"], "");
    let bind = "create clusterrolebinding on-call --clusterrole cluster-admin --serviceaccount default:on-call";
    lab.kubectl(&bind.split(' ').collect::<Vec<_>>(), "");
    let plugin = user.write("plugin", "#!/bin/sh\n. ~/behaviour\n");
    std::fs::set_permissions(&plugin, PermissionsExt::from_mode(0o755)).unwrap();
    kubeconfig["users"][0]["user"] =
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": plugin}});
    user.write(".kube/config", &kubeconfig.to_string());
    let answer = |seconds| format!("echo '{}'", json!({"status": {"token": token(lab, seconds)}}));
    let prompt = "printf 'One-time code: ' >/dev/tty; read -r code </dev/tty";

    user.write("behaviour", "echo expired >&2; exit 1");
    let mut console = user.console(&[]);
    console.line(&["Cannot check the cluster: the credential plugin"]);
    user.write("behaviour", &format!("{prompt}; {}", answer(12)));
    console.press("L");
    console.line(&["One-time code:"]);
    console.press("1234\r");
    console.line(&["v1.34.3", "9 nodes", "API live"]);

    // Unasked, it prompts again and so hangs. It must get neither the keys nor the screen.
    console.title_within(PATIENCE, "1 BGP", "stale");
    console.line(&["the credential plugin", "has not answered yet"]);
    console.line(&["the credential plugin", "did not finish"]);
    user.write("behaviour", &answer(600));
    console.press("3");
    console.line(&["API live"]);
    assert!(console.title("1 BGP").is_empty() && !console.screen().contains("One-time"), "{}", console.screen());
}

fn a_proxy_comes_and_goes(lab: &Lab, scheme: &str) {
    let (user, mut kubeconfig, port) = (User::new(), kubeconfig(lab), free_port());
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = format!("{scheme}://ops:s3cret@127.0.0.1:{port}").into();
    user.write(".kube/config", &kubeconfig.to_string());
    let settings = user.write("proxy.conf", &format!("Listen 127.0.0.1\nPort {port}\nBasicAuth ops s3cret\n"));
    let start = || {
        let mut proxy = lab.tool(if scheme == "http" { "tinyproxy" } else { "microsocks" });
        match scheme {
            "http" => proxy.args(["-d", "-c", &settings]),
            _ => proxy.args(["-i", "127.0.0.1", "-p", &port.to_string(), "-u", "ops", "-P", "s3cret"]),
        };
        Running(proxy.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    };
    let (proxy, console) = (start(), user.console(&[]));
    console.line(&["21 of 21 sessions up"]);
    drop(proxy);
    console.title_within(FIVE_SECONDS, "1 BGP", "stale");
    console.line(&[&format!("the proxy 127.0.0.1:{port} does not connect us")]);
    let _proxy = start();
    console.title_within(PATIENCE, "2 Selectors", " live");
    assert!(!console.raw().contains("s3cret"));
}

#[test]
fn the_timeout_also_limits_a_plugin_that_hangs() {
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "sleep", "args": ["60"]});
    let user = User::new();
    user.write(".kube/config", &kubeconfig_of(json!({"server": "https://127.0.0.1:1"}), json!({"exec": exec})));
    let said = user.run(&["check", "--timeout", "2"]).out;
    assert!(said.contains("the credential plugin sleep did not finish in 2 s"), "{said}");
}
