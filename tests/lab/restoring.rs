//! Restoring, recovering and rehearsing over a real sshd. The outcome is judged by etcd, BIRD and the hosts' files.

mod colleagues;
mod layouts;

use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, User, assert_holds, blockers, guard, signal, until, within};

const SSH: &str = "--ssh cp-1,cp-2,cp-3";
const HOSTS: [&str; 3] = ["cp-1", "cp-2", "cp-3"];
const KUBELET_CLIENT: &str = "kube-apiserver-kubelet-client";

fn statuses(lab: &Lab) -> Vec<Value> {
    let one = |url: &str| {
        let said = lab
            .etcdctl_at(url, &["endpoint", "status", "-w", "json", "--command-timeout", "1s", "--dial-timeout", "1s"]);
        Some(serde_json::from_str::<Value>(&said?).ok()?[0]["Status"].take())
    };
    lab.endpoints().split(',').filter_map(one).collect()
}

fn revision(lab: &Lab) -> i64 {
    statuses(lab).iter().map(|status| status["header"]["revision"].as_i64().unwrap()).max().unwrap()
}

#[track_caller]
fn assert_one_cluster(lab: &Lab) {
    let mut ids: Vec<_> = statuses(lab).iter().map(|status| status["header"]["cluster_id"].clone()).collect();
    ids.dedup();
    assert!(ids.len() <= 1, "two clusters answer: {ids:?}");
}

fn value(lab: &Lab, key: &str) -> String {
    within(PATIENCE, || lab.etcdctl_at(&lab.endpoints(), &["get", key, "--print-value-only"]).ok_or("no answer".into()))
        .trim()
        .into()
}

fn old_data(lab: &Lab, host: &str) -> Vec<PathBuf> {
    let runs = std::fs::read_dir(lab.path(&format!("nodes/{host}/etcd"))).unwrap();
    runs.map(|run| run.unwrap().path().join("old-member/snap/db")).filter(|file| file.exists()).collect()
}

/// etcd alone, holding just enough to pass for a cluster with that UID.
fn bare_cluster(lab: &Lab, uid: &str) {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": uid}});
    let settings =
        json!({"kind": "ConfigMap", "metadata": {}, "data": {"ClusterConfiguration": "kubernetesVersion: v1.34.3"}});
    lab.etcdctl(&["put", "/registry/namespaces/kube-system", &namespace.to_string()]);
    lab.etcdctl(&["put", "/registry/configmaps/kube-system/kubeadm-config", &settings.to_string()]);
}

fn save(user: &User, name: &str) {
    let (code, answer) = user.ask(&format!("etcd save {name} {SSH}"));
    assert_eq!(code, 0, "{answer:#}");
}

/// Kills the action once it has printed `cue`.
fn cut_off(user: &User, words: &str, cue: &str) {
    let (_process, mut lines) = user.start(words);
    until(&mut lines, cue);
}

#[test]
fn a_restore_undoes_pi_day_and_never_moves_the_revision_back() {
    let lab = Lab::up(&[]);
    let user = lab.ssh_user().with("KUBECONFIG", lab.fact("/kubeconfig"));
    lab.kubectl(&["create", "deployment", "cluster-autoscaler", "-n", "kube-system", "--image", "none"], "");
    save(&user, "before.db");
    let tools = Path::new(lab.fact("/etcdctl")).parent().unwrap().display();
    lab.run(&["pi-day"]);
    user.act("webhook bypass policy");
    // As an upgrade to 1.29 or later leaves it: admin.conf depends on a binding that the snapshot does not have.
    let (folder, admins) = (lab.path("nodes/cp-1/root/etc/kubernetes"), "kubeadm:cluster-admins");
    let renew = "init phase kubeconfig admin --kubernetes-version v1.34.0 --apiserver-advertise-address 192.0.2.10";
    let mut kubeadm = lab.tool("kubeadm-1.34");
    kubeadm.args(renew.split(' ')).arg("--cert-dir").arg(lab.path("pki")).arg("--kubeconfig-dir").arg(&folder);
    assert!(kubeadm.output().unwrap().status.success());
    lab.kubectl(&["create", "clusterrolebinding", admins, "--clusterrole", "cluster-admin", "--group", admins], "");
    // So does the API server's certificate for the kubelets, where it has no group.
    let mut subject = rcgen::CertificateParams::default();
    subject.distinguished_name.push(rcgen::DnType::CommonName, KUBELET_CLIENT);
    let certificate = subject.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
    std::fs::write(folder.join("pki/apiserver-kubelet-client.crt"), certificate.pem()).unwrap();
    let watched_from = lab.get("nodes cp-1")["metadata"]["resourceVersion"].as_str().unwrap().to_owned();

    let plan = user.plan(&format!("etcd restore before.db {SSH}"));
    assert_eq!((blockers(&plan), &plan["first"]["arguments"][3]), (vec!["version"], &json!("--saved-manifests")));
    assert_holds(&plan["blast_radius"].to_string(), &["never rehearsed"]);
    let user = {
        let home = user.path("").display().to_string();
        user.with("TMPDIR", &home)
    };
    let (code, rehearsal) = user.ask(&format!("etcd rehearse before.db --tools {tools} {SSH}"));
    assert_eq!((code, &rehearsal["hosts_checked"]), (0, &json!(true)), "{rehearsal:#}");
    assert!(
        std::fs::read_dir(user.path("")).unwrap().all(|it| !it
            .unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with("quorate-"))
    );

    let restore = format!("etcd restore before.db --saved-manifests {SSH}");
    let runbook = user.run(&format!("{restore} --dry-run").split(' ').collect::<Vec<_>>()).out;
    assert_holds(
        &runbook,
        &["last rehearsed", "with this snapshot", "Runbook", "--bump-revision", "kubectl patch deployments"],
    );
    let before = revision(&lab);
    let done = user.act(&format!("{restore} --confirm practice --step-timeout 150"));
    assert_eq!(done["next"], json!([]), "there is no way back past an API server");
    within(PATIENCE, || {
        Some(lab.run(&["status"])).filter(|it| it.contains("21 established")).ok_or("no sessions".into())
    });
    assert_holds(&lab.kubectl(&["get", "--raw", "/version"], ""), &["v1.23"]);
    let server = lab.kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"], "");
    lab.kubectl(
        &["--kubeconfig", folder.join("admin.conf").to_str().unwrap(), "--server", &server, "get", "nodes"],
        "",
    );
    lab.kubectl(&["auth", "can-i", "get", "nodes", "--subresource", "proxy", "--as", KUBELET_CLIENT], "");
    assert_eq!(lab.get("deployment cluster-autoscaler -n kube-system")["spec"]["replicas"], 0);
    assert_eq!(lab.get("validatingwebhookconfiguration policy")["webhooks"][0]["failurePolicy"], "Ignore");
    let watch = format!("/api/v1/nodes?watch=true&timeoutSeconds=5&resourceVersion={watched_from}");
    assert_holds(&lab.kubectl(&["get", "--raw", &watch], ""), &["\"code\":410"]);
    let first = revision(&lab);
    assert!(first > before, "{first}");

    // Another person, who has seen nothing, finds every member dead.
    lab.run(&["kill", "api", "etcd/cp-1", "etcd/cp-2", "etcd/cp-3"]);
    let file = user.path("before.db");
    lab.ssh_user().act(&format!("etcd restore {} --onto cp-2 {SSH} --confirm cp-1", file.display()));
    assert!(revision(&lab) > first && statuses(&lab).len() == 3, "{:#?}", statuses(&lab));
    assert_one_cluster(&lab);
    assert!(HOSTS.iter().all(|host| old_data(&lab, host).len() == 2));
}

#[test]
fn recovery_starts_what_has_stopped_and_else_rebuilds_from_the_survivor() {
    let lab = Lab::up(&["--no-calico"]);
    let user = lab.ssh_user();
    assert_holds(&user.run(&["etcd", "recover", "--ssh", "cp-1"]).err, &["nothing to recover"]);

    // A rollback beside the run itself could take two members down.
    let (mut scaling, mut lines) = user.start(&format!("etcd scale --limits memory=1Gi {SSH} --confirm etcd"));
    until(&mut lines, "Step 1: ");
    signal(scaling.0.id(), Signal::STOP);
    let refused = lab.ssh_user().run(&["undo", "--ssh", "cp-1,cp-2,cp-3", "--dry-run"]);
    signal(scaling.0.id(), Signal::CONT);
    assert_holds(&refused.err, &["is still running it"]);
    let scaled = std::io::read_to_string(scaling.0.stdout.take().unwrap()).unwrap();
    assert_holds(&scaled, &["DONE", "quorum held 3/3", "--patches"]);
    for host in HOSTS {
        within(PATIENCE, || {
            // A mirror pod is replaced, so for a moment there is none.
            let pod = lab.get(&format!("pods -n kube-system --field-selector metadata.name=etcd-{host}"));
            (pod["items"][0]["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1Gi")
                .then_some(())
                .ok_or(pod.to_string())
        });
    }
    let by_a_colleague = lab.ssh_user().plan(&format!("undo {SSH}"));
    assert_holds(&by_a_colleague["diff"].to_string(), &["cp-1", "cp-2", "cp-3", "1Gi → none"]);
    lab.kubectl(&["create", "configmap", "last-word", "-n", "shop"], "");
    lab.run(&["kill", "etcd/cp-2"]);
    let plan = user.plan(&format!("etcd restart {SSH}"));
    assert_holds(plan["steps"][0]["title"].as_str().unwrap(), &["cp-2"]);
    lab.run(&["kill", "etcd/cp-3"]);
    let (_, check) = user.eventually(&["check", "--ssh", "cp-1"], |it| it["findings"][0]["code"] == "etcd-quorum-lost");
    assert_eq!(check["findings"][0]["actions"][0]["arguments"], json!(["etcd", "recover"]));
    user.act(&format!("etcd recover {SSH} --confirm etcd"));
    assert!(old_data(&lab, "cp-1").is_empty());

    lab.run(&["kill", "host/cp-2", "host/cp-3"]);
    let plan = user.plan(&format!("etcd recover {SSH} --fenced cp-2 --override hosts --reason try"));
    assert_eq!((blockers(&plan), &plan["blocked"]), (vec!["hosts"], &json!(true)));
    assert_holds(guard(&plan, "hosts")["detail"].as_str().unwrap(), &["--fenced cp-3"]);
    let done = user.act(&format!("etcd recover {SSH} --fenced cp-2,cp-3 --confirm cp-1"));
    assert_holds(done["detail"].as_str().unwrap(), &["quorum held 1/1", "Keep cp-2, cp-3 off"]);
    within(PATIENCE, || {
        lab.try_kubectl(&["get", "configmap", "last-word", "-n", "shop"]).then_some(()).ok_or("no answer".into())
    });
    assert_eq!(old_data(&lab, "cp-1").len(), 1);
}

#[test]
fn a_survivor_that_has_restarted_can_be_named_as_the_source() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.ssh_user();
    bare_cluster(&lab, "ours");
    lab.etcdctl(&["put", "/word", "kept"]);
    // A snapshot makes a member write out what it has applied.
    lab.etcdctl_at(lab.fact("/etcd/endpoints/1"), &["get", "/word"]).unwrap();
    lab.etcdctl_at(lab.fact("/etcd/endpoints/1"), &["snapshot", "save", user.path("flushed").to_str().unwrap()])
        .unwrap();
    let before = revision(&lab);

    // With the wrong CA, a healthy cluster is as silent as a lost one.
    let (ca, cert, key) = (lab.path("pki/ca.crt"), lab.fact("/etcd/cert"), lab.fact("/etcd/key"));
    let blind = format!("etcd recover {SSH} --etcd-cacert {} --etcd-cert {cert} --etcd-key {key}", ca.display());
    assert_holds(&user.run(&blind.split(' ').collect::<Vec<_>>()).err, &["cannot be asked"]);
    assert_eq!(blockers(&user.plan(&format!("{blind} --from cp-2"))), ["credentials", "quorum"]);
    // One member that is down says nothing of the two that were not named.
    lab.run(&["kill", "etcd/cp-1"]);
    assert!(blockers(&lab.ssh_user().plan("etcd recover --ssh cp-1 --from cp-1")).contains(&"quorum"));

    lab.run(&["kill", "host/cp-1", "host/cp-2", "host/cp-3"]);
    lab.run(&["revive", "host/cp-2"]);
    let recover = format!("etcd recover {SSH} --fenced cp-1,cp-3 --confirm cp-2");
    let refused = user.run(&format!("{recover} --rebuild").split(' ').collect::<Vec<_>>());
    assert_holds(&refused.err, &["--from HOST"]);
    user.act(&format!("{recover} --from cp-2"));
    assert!(value(&lab, "/word") == "kept" && revision(&lab) > before);
}

#[test]
fn what_would_fail_half_way_is_refused_before_anything_is_stopped() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.ssh_user();
    bare_cluster(&lab, "theirs");
    save(&user, "theirs.db");
    bare_cluster(&lab, "ours");
    save(&user, "ours.db");
    let state = || (statuses(&lab), std::fs::read_dir(lab.path("nodes/cp-1/root/etc/kubernetes")).unwrap().count());
    let before = state();
    let refuses = |file: &str, more: &str, name: &str, remedy: &str| {
        let (code, answer) = user.ask(&format!("etcd restore {file} {more} --confirm cp-1"));
        assert_eq!((code, &answer["outcome"], blockers(&answer)), (1, &json!("blocked"), vec![name]), "{answer:#}");
        assert_holds(guard(&answer, name)["detail"].as_str().unwrap(), &[remedy]);
    };
    refuses("theirs.db", &format!("{SSH} --override identity --reason try"), "identity", "another cluster");
    refuses("ours.db", "--ssh cp-1,cp-2", "hosts", "--fenced cp-3");
    refuses("ours.db", "--ssh cp-1,cp-2 --fenced cp-3", "hosts", "its etcd answers");
    refuses("ours.db", &format!("{SSH} --read-only"), "read-only", "--read-only");
    std::fs::write(lab.path("nodes/cp-2/disk-free"), "42").unwrap();
    refuses("ours.db", SSH, "space", "cp-2 has 42 KiB free");
    std::fs::remove_file(lab.path("nodes/cp-2/disk-free")).unwrap();

    let saved = std::fs::read(user.path("ours.db")).unwrap();
    let mut newer = saved[..saved.len() - 32].to_vec();
    memchr::memmem::find_iter(&saved, b"clusterVersion3.5").for_each(|at| newer[at + 16] = b'6');
    newer.extend(ring::digest::digest(&ring::digest::SHA256, &newer).as_ref());
    std::fs::write(user.path("newer.db"), newer).unwrap();
    refuses("newer.db", SSH, "etcd-version", "etcd 3.6 wrote the snapshot, and cp-1 would run 3.5");

    let mut damaged = std::fs::read(user.path("ours.db")).unwrap();
    damaged[9_000] ^= 1;
    std::fs::write(user.path("damaged.db"), damaged).unwrap();
    let refused = user.run(&["etcd", "restore", "damaged.db", "--ssh", "cp-1,cp-2,cp-3", "--confirm", "cp-1"]);
    assert_eq!(refused.code, 1);
    assert_holds(&refused.err, &["is damaged"]);
    std::fs::copy(lab.path("pki/etcd/cp-1/peer.crt"), lab.path("pki/etcd/cp-3/peer.crt")).unwrap();
    refuses("ours.db", SSH, "certificates", "kubeadm init phase certs etcd-peer");
    assert_eq!(state(), before);
}

#[test]
fn a_host_lost_at_any_step_leaves_one_cluster_and_a_way_on_or_back() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.ssh_user();
    bare_cluster(&lab, "ours");
    lab.etcdctl(&["put", "/word", "saved"]);
    save(&user, "ours.db");
    let restore = format!("etcd restore ours.db {SSH} --confirm cp-1");
    let steps = user.plan(&restore)["steps"].as_array().unwrap().clone();
    // With the variable, both ways at every step. Otherwise one way, for one host's turn at each task.
    let is_thorough = std::env::var_os("QUORATE_EVERY_STEP").is_some();
    let hosts =
        steps.iter().map(|step| step["title"].as_str().unwrap().split_once(": ").map(|(host, _)| host.to_owned()));
    let chosen = hosts.enumerate().filter(|(_, host)| is_thorough || host.as_ref().is_none_or(|host| host == "cp-2"));
    let trials = chosen.enumerate().flat_map(|(n, step)| {
        [(step.clone(), n % 2 == 0), (step, n % 2 == 1)].into_iter().take(1 + usize::from(is_thorough))
    });
    for ((i, host), resumes) in trials {
        let (host, word) = (format!("host/{}", host.as_deref().unwrap_or("cp-1")), format!("live-{i}"));
        println!("losing {host} at {}", steps[i]["title"]);
        lab.etcdctl(&["put", "/word", &word]);
        let (mut process, mut lines) = user.start(&restore);
        let cue = if i == 0 { "Writing: ".into() } else { format!("Step {i}: ") };
        until(&mut lines, &cue);
        let pid = Pid::from_child(&process.0);
        kill_process(pid, Signal::STOP).unwrap();
        lab.run(&["kill", &host]);
        kill_process(pid, Signal::CONT).unwrap();
        let said: Vec<_> = lines.map(Result::unwrap).collect();
        assert!(!process.0.wait().unwrap().success(), "step {i}: {said:#?}");
        lab.run(&["revive", &host]);
        assert_one_cluster(&lab);
        // Cleaning up removes what a rollback needs, so from then on the only way is forward.
        let is_past_return = steps[..i].iter().any(|step| step["title"].as_str().unwrap().contains("Clean up"))
            || said.iter().any(|line| line.contains("Writing: remove the scratch files"));
        if is_past_return {
            assert_holds(&user.run(&["undo", "--ssh", "cp-1,cp-2,cp-3"]).err, &["cannot be undone"]);
        }
        let resumes = resumes || is_past_return;
        user.act(&if resumes {
            format!("resume {SSH} --confirm cp-1")
        } else {
            format!("undo {SSH} --confirm rollback")
        });
        assert_eq!(value(&lab, "/word"), if resumes { "saved" } else { &word }, "step {i}");
        within(PATIENCE, || {
            lab.try_etcdctl(&["endpoint", "health"]).then_some(()).ok_or(format!("unwell after step {i}"))
        });
        within(PATIENCE, || (statuses(&lab).len() == 3).then_some(()).ok_or(format!("silent after step {i}")));
        assert_one_cluster(&lab);
    }

    // A rollback that has begun closes the way on.
    cut_off(&user, &restore, "Step 8: ");
    let run =
        user.ask("journal --all").1["runs"].as_array().unwrap().last().unwrap()["id"].as_str().unwrap().to_owned();
    assert_eq!(user.ask(&format!("check {SSH}")).1["findings"][0]["code"], "restore-open");
    cut_off(&user, &format!("undo {SSH} --confirm rollback"), "Step 1: ");
    assert_holds(&user.run(&["resume", &run, "--ssh", "cp-1,cp-2,cp-3"]).err, &["is being rolled back"]);
    user.act(&format!("resume {SSH} --confirm rollback"));

    // One that never returns is fenced.
    cut_off(&user, &restore, "Step 7: ");
    lab.run(&["kill", "host/cp-3"]);
    assert_eq!(blockers(&user.plan(&format!("resume {SSH}"))), ["hosts"]);
    // The steps that it leaves out do not close a colleague's way back.
    let (colleague, resume) = (lab.ssh_user(), format!("resume {SSH} --fenced cp-3 --confirm cp-1"));
    cut_off(&colleague, &resume, "Writing: ");
    assert_holds(&colleague.plan(&format!("undo {SSH} --fenced cp-3"))["title"].to_string(), &["Roll back"]);
    let done = colleague.act(&resume);
    assert_holds(done["detail"].as_str().unwrap(), &["quorum held 2/3", "Keep cp-3 off"]);
}
