//! Hosts that are not as kubeadm left them: etcd as a service, edited manifests, and programs that print warnings.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{HOSTS, SSH, bare_cluster, cut_off, old_data, save, value};
use crate::harness::{Lab, User, assert_holds, blockers, guard, until};

fn on_host(lab: &Lab, host: &str, path: &str) -> PathBuf {
    lab.path(&format!("nodes/{host}/root{path}"))
}

/// No process stands behind it, since the lab has only etcd. The lab's certificates are at /certs in its container.
fn api_server(lab: &Lab, flags: &[&str]) -> Value {
    // The address tells it from the API servers of other labs, and gives no URL to wait for.
    let command = [&["kube-apiserver", "--advertise-address=none"], flags].concat();
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "kube-apiserver"},
        "spec": {
            "containers": [{
                "name": "kube-apiserver", "image": "registry.k8s.io/kube-apiserver:v1.34.3", "command": command,
                "volumeMounts": [{"name": "certs", "mountPath": "/certs"}],
            }],
            "volumes": [{"name": "certs", "hostPath": {"path": lab.path("pki")}}],
        },
    })
}

#[test]
fn etcd_3_4_as_a_service_with_certificates_elsewhere_is_found_and_restored() {
    let lab = Lab::up(&["--only", "etcd", "--etcd", "3.4"]);
    lab.run(&["ssh", "--etcd-service"]);
    let user = lab.ssh_user();
    for host in HOSTS {
        std::fs::remove_dir_all(on_host(&lab, host, "/etc/kubernetes/pki/etcd")).unwrap();
    }
    bare_cluster(&lab, "ours");
    let refused = user.run(&["etcd", "recover", "--from", "cp-2", "--ssh", "cp-1,cp-2,cp-3", "--dry-run"]);
    assert_holds(&(refused.err + &refused.out), &["nothing to recover"]);

    let name_key = |key: &str| {
        let (servers, key) = (format!("--etcd-servers={}", lab.endpoints()), format!("--etcd-keyfile=/certs/{key}"));
        let files = ["--etcd-cafile=/certs/etcd/ca.crt", "--etcd-certfile=/certs/apiserver-etcd-client.crt"];
        let manifest = api_server(&lab, &[&servers, files[0], files[1], &key]).to_string();
        std::fs::write(on_host(&lab, "cp-1", "/etc/kubernetes/manifests/kube-apiserver.yaml"), manifest).unwrap();
    };
    name_key("missing.key");
    assert_eq!(user.ask("check --ssh cp-1").0, 3);
    let blind = lab.ssh_user().plan("etcd recover --from cp-1 --ssh cp-1");
    assert!(["credentials", "quorum"].iter().all(|name| blockers(&blind).contains(name)), "{blind:#}");
    name_key("apiserver-etcd-client.key");
    assert_holds(&user.run(&["status", "etcd", "--ssh", "cp-1"]).out, &["quorum held 3/3"]);

    save(&user, "ours.db");
    lab.etcdctl(&["put", "/word", "later"]);
    cut_off(&user, &format!("etcd restore ours.db {SSH} --confirm cp-1"), "Step 8: ");
    // A unit that keeps crashing looks stopped between two starts, so only the journal shows that it was.
    let is_stopped = |user: &User| {
        let steps = user.plan(&format!("resume {SSH}"))["steps"].take();
        steps.as_array().unwrap().iter().find(|step| step["title"] == "cp-3: Stop etcd").unwrap()["done"] == true
    };
    let colleague = lab.ssh_user();
    assert_eq!([is_stopped(&user), is_stopped(&colleague)], [true, false]);
    let done = colleague.act(&format!("resume {SSH} --confirm cp-1"));
    assert_holds(&done.to_string(), &["cannot bump the revision", "their caches are stale", "quorum held 3/3"]);
    assert_eq!((value(&lab, "/word"), old_data(&lab, "cp-3").len()), (String::new(), 1));
}

/// Puts a script in front of a host's etcdutl and etcdctl.
fn wrap_tools(lab: &Lab, host: &str, script: &str) {
    for name in ["etcdutl", "etcdctl"] {
        let (path, real) = (on_host(lab, host, &format!("/run/quorate-lab/bin/{name}")), lab.tool(name));
        std::fs::remove_file(&path).unwrap();
        std::fs::write(&path, format!("#!/bin/sh\n{script}\nexec {:?} \"$@\"\n", real.get_program())).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
}

#[test]
fn saved_manifests_hold_no_secret_and_overwrite_no_edit_and_warnings_are_not_answers() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.ssh_user();
    bare_cluster(&lab, "ours");
    for host in HOSTS {
        let banner = "echo end; printf 'Authorized use only'; echo 'sudo: unable to resolve host' >&2";
        std::fs::write(on_host(&lab, host, "/home/ops/.bashrc"), banner).unwrap();
    }
    let login = Command::new(&user.environment["QUORATE_SSH_COMMAND"]).args(["cp-1", "true"]).output().unwrap();
    assert_holds(&String::from_utf8_lossy(&login.stdout), &["Authorized use only"]);
    let path = on_host(&lab, "cp-2", "/etc/kubernetes/manifests/kube-apiserver.yaml");
    let mut saved = api_server(&lab, &["--service-account-issuer=https://old"]);
    saved["spec"]["containers"][0]["env"] = json!([{"name": "UPSTREAM", "value": "first-s3cret"}]);
    std::fs::write(&path, saved.to_string()).unwrap();
    save(&user, "ours.db");
    let side_text = std::fs::read_to_string(user.path("ours.db.quorate.json")).unwrap();
    assert!(side_text.contains("UPSTREAM") && !side_text.contains("s3cret"), "{side_text}");

    let restore = format!("etcd restore ours.db --saved-manifests {SSH}");
    let upgraded = saved.to_string().replace("v1.34.3", "v1.35.0").replace("first-s3cret", "second-s3cret");
    let edited = upgraded.replace("//old", "//new").replace("registry.k8s.io", "mirror").replace("/pki", "/ssl");
    std::fs::write(&path, edited).unwrap();
    let plan = user.plan(&restore);
    assert_eq!(blockers(&plan), ["manifests"]);
    let edits = ["--service-account-issuer: https://new → https://old", "image: mirror/", "certs.hostPath.path"];
    assert_holds(guard(&plan, "manifests")["detail"].as_str().unwrap(), &edits);

    // Version 1 has the values, so a later one would be overwritten too.
    std::fs::write(&path, &upgraded).unwrap();
    let mut side: Value = side_text.parse().unwrap();
    (side["version"], side["hosts"]["cp-2"]["manifests"]["kube-apiserver.yaml"]) = (1.into(), saved.to_string().into());
    std::fs::copy(user.path("ours.db"), user.path("old.db")).unwrap();
    user.write("old.db.quorate.json", &side.to_string());
    let plan = user.plan(&restore.replace("ours.db", "old.db"));
    assert_holds(guard(&plan, "manifests")["detail"].as_str().unwrap(), &["UPSTREAM.value: [hidden] → [hidden]"]);
    assert!(!plan.to_string().contains("s3cret"));

    let warning = r#"echo 'WARN[0000] DEPRECATION: The `mirrors` property is deprecated' >&2"#;
    let failure = format!("echo 'Error: token=hunter2-s3cret is refused' >&2; {warning}; exit 1");
    wrap_tools(&lab, "cp-3", &format!("{warning}; echo Welcome\ncase $* in *--data-dir*) {failure};; esac"));
    let (_, failed) = user.attempt(&format!("{restore} --confirm cp-1"));
    assert_holds(&failed["detail"].to_string(), &["a command failed on cp-3: Error: token="]);
    let journal = user.path(&format!(".local/state/quorate/journal/{}.jsonl", failed["run"].as_str().unwrap()));
    assert!(!std::fs::read_to_string(journal).unwrap().contains("s3cret"));

    // The hosts have all that is needed by then, so a colleague can finish without the files.
    wrap_tools(&lab, "cp-3", warning);
    cut_off(&user, &format!("resume {SSH} --confirm cp-1"), "Step 4: ");
    std::fs::remove_file(user.path("ours.db")).unwrap();
    lab.ssh_user().act(&format!("resume {SSH} --confirm cp-1"));
    assert_holds(&std::fs::read_to_string(&path).unwrap(), &["v1.34.3", "second-s3cret"]);

    // Someone starts the API server by hand, with the new data in place and etcd still stopped.
    lab.etcdctl(&["put", "/word", "later"]);
    let restore = format!("etcd restore old.db {SSH} --confirm cp-1");
    let steps = user.plan(&restore)["steps"].take();
    let last_swap = steps
        .as_array()
        .unwrap()
        .iter()
        .position(|step| step["title"] == "cp-3: Move the old data aside, and the new in");
    cut_off(&user, &restore, &format!("Step {}: ", last_swap.unwrap() + 1));
    std::fs::write(&path, saved.to_string()).unwrap();
    assert_holds(&user.run(&["undo", "--ssh", "cp-1,cp-2,cp-3"]).err, &["cannot be undone"]);
    user.act(&format!("resume {SSH} --confirm cp-1"));
    assert_eq!(value(&lab, "/word"), "");
}

#[test]
fn a_platforms_own_restore_is_waited_for_and_verified() {
    let lab = Lab::up(&["--only", "etcd"]);
    let (by_hand, user) = (lab.ssh_user(), lab.etcd_user(&lab.endpoints()));
    user.configure("platform = 'talos'");
    bare_cluster(&lab, "other");
    save(&by_hand, "other.db");
    bare_cluster(&lab, "ours");
    save(&by_hand, "ours.db");
    let restore = |name: &str| format!("etcd restore {}", by_hand.path(name).display());
    assert_eq!(blockers(&user.plan(&restore("other.db"))), ["snapshot"]);

    let (mut run, mut progress) = user.start(&restore("ours.db"));
    until(&mut progress, "etcd still has the old data");
    by_hand.act(&format!("etcd restore ours.db {SSH} --confirm cp-1"));
    until(&mut progress, "Step 1: ");
    let result = std::io::read_to_string(run.0.stdout.take().unwrap()).unwrap();
    assert_holds(&result, &["DONE", "quorum held 3/3", "It holds this cluster at revision 1,000,0"]);
}
