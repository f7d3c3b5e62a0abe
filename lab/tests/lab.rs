//! The lab's behaviour, checked on the real programs.

mod support;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use support::{Lab, assert_fails, eventually, lab_command, stdout};
use tokio_tungstenite::tungstenite::Message;

const ALL_ROUTES: usize = 9 * 8;

#[test]
fn sigkill_leaves_no_process_not_even_a_frozen_one() -> Result<()> {
    let mut lab = Lab::up(&["--only", "etcd"])?;
    lab.run("ssh")?;
    check_static_pods(&lab)?;
    let mut login = lab.open_login("cp-1")?;
    lab.run("freeze etcd/cp-2 ssh/cp-1")?;
    let status = lab.run("status")?;
    assert!(status.contains("faults: etcd/cp-2 frozen, ssh/cp-1 frozen"), "{status}");
    let pids: Vec<_> = status.lines().filter_map(|line| Some(line.split_once("pid ")?.1)).collect();
    assert_eq!(pids.len(), 6);

    lab.supervisor.kill()?;
    // A zombie, which only waits for init, has no command line.
    let gone = |pid: &&str| fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
    eventually("the members end", || Ok(pids.iter().all(gone)))?;
    eventually("the login end", || Ok(login.try_wait()?.is_some()))?;
    assert_fails(lab.run("status"), "no lab is running");
    Ok(())
}

fn check_static_pods(lab: &Lab) -> Result<()> {
    let on_node = |script: &str| lab.ssh("cp-3", &format!("cd /etc/kubernetes && {script}"));
    // The brackets keep the search from finding itself.
    let search =
        format!("grep -sal -e '--[l]isten-client-urls={}' /proc/[0-9]*/cmdline", lab.setting("/etcd/endpoints/2"));
    let process = || on_node(&format!("{search} || true"));
    assert_ne!(process()?, "");
    on_node("sudo mv manifests/etcd.yaml . && sudo sed -i s/count=10000/count=9999/ etcd.yaml")?;
    eventually("etcd stop", || Ok(process()?.is_empty()))?;
    assert!(lab.run("heal")?.contains("calls for etcd/cp-3"));
    assert_fails(lab.run("etcd-split"), "a login has");

    on_node("sudo mv etcd.yaml manifests")?;
    eventually("the new flag", || Ok(on_node(&format!("grep -a count=9999 /dev/null $({search})")).is_ok()))?;
    lab.run("kill host/cp-3")?;
    assert_fails(lab.run("revive etcd/cp-3"), "host/cp-3 is down");
    lab.run("revive host/cp-3")?;

    fs::write(lab.dir.path().join("nodes/cp-3/disk-free"), "42\n")?;
    assert_eq!(on_node("sudo df -Pk . | awk 'NR == 2 { print $4 }'")?, "42\n");
    assert_fails(on_node("systemctl cat etcd"), "No files found");
    Ok(())
}

#[test]
fn two_labs_run_at_once_but_not_in_one_folder() -> Result<()> {
    let (one, other) = (Lab::up(&["--only", "etcd"])?, Lab::up(&["--only", "etcd", "--etcd", "3.4"])?);
    one.etcdctl(0, "put owner one")?;
    assert_eq!(other.etcdctl(0, "get owner")?, "");
    assert_fails(one.run("up --only etcd"), "--dir");
    assert_fails(one.run("kill api"), "etcd/cp-1");

    one.run("down")?;
    other.etcdctl(0, "put owner other")?;
    check_etcd_service(&other)
}

fn check_etcd_service(lab: &Lab) -> Result<()> {
    lab.run("ssh --etcd-service")?;
    let pid = || lab.ssh("cp-1", "systemctl show etcd -p MainPID --value");
    let facts = lab.ssh("cp-1", "systemctl cat etcd; cat /etc/default/etcd; etcdctl version; ls /etc/kubernetes/*")?;
    for fact in ["EnvironmentFile=-/etc/default/etcd", "ETCD_NAME=\"cp-1\"", "version: 3.4"] {
        assert!(facts.contains(fact) && !facts.contains("etcd.yaml"), "{facts}");
    }
    assert_fails(lab.ssh("cp-1", "systemctl stop etcd"), "authentication required");
    lab.ssh("cp-1", "sudo systemctl disable --now etcd")?;
    assert_eq!(pid()?, "0\n");
    lab.run("kill host/cp-1")?;
    lab.run("revive host/cp-1")?;
    assert_eq!(pid()?, "0\n");
    lab.ssh("cp-1", "sudo systemctl start etcd")?;
    assert_ne!(pid()?, "0\n");
    eventually("the member serve", || Ok(lab.etcdctl(0, "get owner").is_ok()))
}

#[test]
fn etcd_can_be_killed_rewound_and_split() -> Result<()> {
    let lab = Lab::up(&["--only", "etcd"])?;
    let header = |member| -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&lab.etcdctl(member, "get key -w json")?)?["header"].take())
    };
    let before = header(0)?;
    assert_fails(lab.run("etcd-rewind"), "etcd-snapshot");
    lab.run("etcd-snapshot")?;
    lab.run("kill etcd/cp-1 etcd/cp-2")?;
    lab.run("heal")?;
    lab.etcdctl(0, "put key value")?;

    lab.run("etcd-rewind")?;
    let after = header(0)?;
    assert_eq!((&after["revision"], &after["cluster_id"]), (&before["revision"], &before["cluster_id"]));
    lab.run("etcd-split")?;
    assert_ne!(header(2)?["cluster_id"], header(0)?["cluster_id"]);
    Ok(())
}

#[test]
fn a_command_runs_against_the_lab_and_gives_its_exit_code() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let script = r#"test -f "$ETCDCTL_CERT" && "$0" kill etcd/cp-1 && echo done >&2 && exit 7"#;
    let arguments = ["up", "--only", "etcd", "--", "sh", "-c", script, env!("CARGO_BIN_EXE_quorate-lab")];
    let output = lab_command(&dir).args(arguments).output()?;
    assert_eq!(output.status.code(), Some(7), "{output:?}");
    assert!(output.stdout.is_empty() && output.stderr.ends_with(b"done\n"), "{output:?}");
    assert!(!dir.path().join("lab.json").exists());
    Ok(())
}

#[test]
fn pi_day_takes_routes_and_writes_and_heal_brings_them_back() -> Result<()> {
    let lab = Lab::up(&[])?;
    assert!(lab.run("status")?.contains("21 established of 21"));
    assert_eq!(lab.route_count()?, ALL_ROUTES);

    check_logins(&lab)?;

    lab.run("pi-day")?;
    assert!(lab.ssh("cp-1", "sudo -n cat /etc/kubernetes/manifests/kube-apiserver.yaml")?.contains("apiserver:v1.24."));
    assert_eq!(lab.ssh("cp-1", "cd /var/log/pods/*_kube-apiserver-cp-1_*/kube-apiserver && ls")?, "0.log\n1.log\n");
    assert_eq!(lab.kubectl("get nodes -l node-role.kubernetes.io/master -o name")?, "");
    assert!(lab.kubectl("get --raw /version")?.contains("v1.24."));
    eventually("the webhook die", || Ok(lab.run("status")?.contains("webhook not answering")))?;
    assert_eq!(lab.route_count()?, 0);
    assert_fails(lab.kubectl("create configmap note"), "failed calling webhook");
    assert!(lab.kubectl("logs -n kube-system -l k8s-app=calico-node --tail 50")?.contains("bird: Removing protocol"));

    let mut login = lab.open_login("cp-2")?;
    lab.run("kill bird/worker-2 ssh/cp-2")?;
    eventually("the login end", || Ok(login.try_wait()?.is_some()))?;
    lab.run("freeze api etcd/cp-3")?;
    lab.run("heal")?;
    assert_eq!(lab.route_count()?, ALL_ROUTES);
    lab.kubectl("create configmap note")?;
    lab.ssh("cp-2", "test -S /var/run/calico/bird.ctl")?;

    // Outside pi-day, a topology can lose every route and still be edited.
    lab.kubectl("delete bgppeers --all")?;
    eventually("the routes go", || Ok(lab.route_count()? == 0))?;
    lab.kubectl(r#"patch bgpconfiguration default --type merge -p {"spec":{"nodeToNodeMeshEnabled":true}}"#)?;
    eventually("a mesh of the six workers", || Ok(lab.route_count()? == 6 * 5))
}

fn check_logins(lab: &Lab) -> Result<()> {
    assert_eq!(lab.run("ssh")?, lab.run("ssh")?);
    assert!(lab.run("env")?.contains("QUORATE_SSH_COMMAND"));
    assert_eq!(lab.ssh("cp-2-via-cp-1", "echo $(id -un)@$(hostname)")?, "ops@cp-2\n");
    let etcd = lab.setting("/etcd/endpoints/0").trim_start_matches("https://");
    assert_fails(stdout(lab.ssh_command().args(["-W", etcd, "cp-1-locked"])), "administratively prohibited");

    let read_key = "cat /etc/kubernetes/pki/etcd/healthcheck-client.key";
    assert_fails(lab.ssh("cp-3", read_key), "Permission denied");
    assert!(lab.ssh("cp-3", &format!("sudo -n -- {read_key}"))?.contains("PRIVATE KEY"));
    fs::write(lab.dir.path().join("nodes/cp-3/no-sudo"), "")?;
    assert_fails(lab.ssh("cp-3", "sudo -n true"), "a password is required");

    lab.run("say kube-system/etcd-cp-1 hello")?;
    let served = lab.kubectl("logs -n kube-system etcd-cp-1 --timestamps")?;
    let uid = lab.kubectl("get pod -n kube-system etcd-cp-1 -o jsonpath={.metadata.uid}")?;
    let expected: String = served.split_inclusive('\n').map(|line| line.replacen(' ', " stdout F ", 1)).collect();
    let read_log = format!("cat /var/log/pods/kube-system_etcd-cp-1_{uid}/etcd/0.log");
    eventually("the same log on the node", || Ok(lab.ssh("cp-1", &read_log)?.starts_with(&expected)))
}

#[test]
fn pods_are_reached_through_the_api_server() -> Result<()> {
    let lab = Lab::up(&["--kubernetes", "1.34", "--bird", "2"])?;
    check_logs(&lab)?;
    check_node_status(&lab)?;
    check_port_forward(&lab)?;
    check_slow(&lab)?;
    check_exec(&lab)
}

fn check_logs(lab: &Lab) -> Result<()> {
    let logs = |options: &str| lab.kubectl(&format!("logs -n shop web-1 {options}"));
    assert_fails(logs("--previous"), "previous terminated container \"web\" in pod \"web-1\" not found");
    lab.run("say shop/web-1 order --times 3")?;
    assert_eq!(logs("--tail 2 --limit-bytes 13")?, "order 2\norder");
    let stamped = logs("--tail 1 --timestamps")?;
    assert_eq!(stamped.len(), "2023-03-14T19:00:00.000000000Z order 3\n".len(), "{stamped}");
    assert_eq!(logs("--since-time 2999-01-01T00:00:00Z")?, "");

    let mut follower = lab.kubectl_command("logs -n shop web-1 --follow --tail 1").stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(follower.stdout.take().context("no pipe")?).lines().map_while(Result::ok);
    assert_eq!(lines.next().as_deref(), Some("order 3"));
    lab.run("say shop/web-1 bye")?;
    lab.run("restart-pod shop/web-1")?;
    assert_eq!(lines.collect::<Vec<_>>(), ["bye"]);
    assert!(follower.wait()?.success());
    assert_eq!(logs("--previous --tail 1")?, "bye\n");

    let reader = format!("--kubeconfig {}", lab.setting("/namespace_kubeconfig"));
    assert_eq!(lab.kubectl(&format!("{reader} get pod web-1 -o jsonpath={{..restartCount}}"))?, "1");
    assert_fails(lab.kubectl(&format!("{reader} get nodes")), "Forbidden");
    Ok(())
}

fn check_node_status(lab: &Lab) -> Result<()> {
    let file = lab.dir.path().join("status.json");
    let object = json!({
        "apiVersion": "crd.projectcalico.org/v1", "kind": "CalicoNodeStatus", "metadata": {"name": "cp-1"},
        "spec": {"node": "cp-1", "classes": ["Agent", "BGP", "Routes"], "updatePeriodSeconds": 1},
    });
    fs::write(&file, object.to_string())?;
    lab.kubectl(&format!("apply --server-side -f {}", file.display()))?;
    let query = "get caliconodestatus cp-1 -o jsonpath={..birdV4.state},{..numberEstablishedV4}";
    eventually("the status", || Ok(lab.kubectl(query)? == "Ready,8"))
}

fn check_port_forward(lab: &Lab) -> Result<()> {
    let port: u16 = lab.setting("/etcd/endpoints/1").rsplit(':').next().context("no port")?.parse()?;
    let mut socket = lab.websocket(&format!("kube-system/pods/etcd-cp-2/portforward?ports={port}"))?;
    for channel in [0, 1] {
        assert_eq!(socket.read()?.into_data(), [&[channel], &port.to_le_bytes()[..]].concat());
    }
    // etcd answers an empty ClientHello with a TLS alert, which is record type 21.
    socket.send(Message::binary(vec![0, 22, 3, 1, 0, 4, 1, 0, 0, 0]))?;
    assert_eq!(socket.read()?.into_data()[..2], [0, 21]);
    Ok(())
}

fn check_slow(lab: &Lab) -> Result<()> {
    lab.run("slow --latency 0.3 --reject-every 3")?;
    let began = Instant::now();
    check_port_forward(lab)?;
    assert!(began.elapsed() >= Duration::from_millis(300));
    assert!(lab.kubectl("get --raw /api/v1/namespaces/kube-system/pods/etcd-cp-1/log")?.contains("raft"));
    assert_fails(check_port_forward(lab).map(|()| String::new()), "429");
    lab.run("heal").map(drop)
}

fn check_exec(lab: &Lab) -> Result<()> {
    let pod =
        lab.kubectl("get pods -n kube-system -l k8s-app=calico-node --field-selector spec.nodeName=cp-1 -o name")?;
    let pod = pod.trim().trim_start_matches("pod/");
    assert!(lab.exec(pod, "cat /etc/passwd")?[2].contains("executable file not found"));
    assert!(fs::read_to_string(lab.dir.path().join("exec.log"))?.contains(r#"["cat","/etc/passwd"]"#));

    let [output, error, status] = lab.exec(pod, "birdcl -r -s /var/run/calico/bird.ctl show protocols")?;
    assert!(status.contains("Success"), "{error}{status}");
    assert_eq!(output.matches("Established").count(), 8, "{output}");
    let [_, error, status] = lab.exec(pod, "birdcl -r -s /var/run/calico/bird6.ctl show protocols")?;
    assert!(error.contains("Unable to connect") && status.contains("NonZeroExitCode"), "{error}{status}");
    Ok(())
}

#[test]
fn etcd_pods_are_rolled_and_logged() -> Result<()> {
    let lab = Lab::up(&["--kubernetes", "1.34", "--no-calico"])?;
    check_stateful_set(&lab)?;
    check_operator(&lab)
}

fn check_stateful_set(lab: &Lab) -> Result<()> {
    lab.run("etcd-pods kv")?;
    lab.run("writer start kv")?;
    lab.run("kill pod/kv-1")?;
    assert_eq!(lab.kubectl("get pod -n data kv-1 -o jsonpath={..lastState..reason}")?, "OOMKilled");
    lab.kubectl("delete pod -n data kv-2")?;
    assert_eq!(stops(lab, "kv")?[0]["down"], json!(["kv-1"]));
    lab.run("heal")?;
    eventually("three Ready", || Ok(lab.kubectl("get pdb -n data kv -o jsonpath={..currentHealthy}")? == "3"))?;
    let written: Value = serde_json::from_str(&lab.run("writer stop kv")?)?;
    assert!(written["acknowledged"] != 0 && written["lost"] == 0, "{written}");

    assert!(lab.kubectl("logs -n data kv-2")?.contains("raft"));
    let mut socket = lab.websocket("data/pods/kv-2/portforward?ports=2379")?;
    socket.send(Message::binary(&b"\0GET /health HTTP/1.0\r\n\r\n"[..]))?;
    let [_, _, reply] = [socket.read()?, socket.read()?, socket.read()?];
    assert!(reply.into_data().starts_with(b"\0HTTP/1.0 200"));
    Ok(())
}

fn check_operator(lab: &Lab) -> Result<()> {
    let run_request = |name: &str, mut spec: Value| {
        spec["databaseRef"] = json!({"name": "db"});
        let request = json!({
            "apiVersion": "ops.kubedb.com/v1alpha1", "kind": "EtcdOpsRequest", "metadata": {"name": name}, "spec": spec,
        });
        let file = lab.dir.path().join("request.json");
        fs::write(&file, request.to_string())?;
        lab.kubectl(&format!("create -n data -f {}", file.display()))?;
        let phase = format!("get etcdops -n data {name} -o jsonpath={{.status.phase}}");
        eventually("its success", || Ok(lab.kubectl(&phase)? == "Successful"))
    };
    lab.run("kubedb db --secure")?;
    lab.kubectl("annotate pods -n data db-0 db-1 lab/resize=Infeasible")?;
    let scaling = json!({"mode": "InPlace", "etcd": {"resources": {"requests": {"cpu": "200m"}}}});
    run_request("grow", json!({"type": "VerticalScaling", "verticalScaling": scaling}))?;
    let query = "get pods -n data db-0 db-1 db-2 -o jsonpath={..containerStatuses[0].resources.requests.cpu}";
    assert_eq!(lab.kubectl(query)?, "200m 200m 200m");
    let careful = stops(lab, "db")?;
    assert_eq!(careful.len(), 2, "{careful:?}");
    assert!(careful.iter().all(|stop| stop["leader"] == false && stop["down"] == json!([])), "{careful:?}");

    lab.run("operator two-down")?;
    run_request("reckless", json!({"type": "Restart"}))?;
    assert!(stops(lab, "db")?.iter().any(|stop| stop["down"] != json!([])));
    Ok(())
}

/// A cluster's `stopping` events in `pods.log`.
fn stops(lab: &Lab, cluster: &str) -> Result<Vec<Value>> {
    let log = fs::read_to_string(lab.dir.path().join("pods.log"))?;
    let mut events = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    events.retain(|it| it["event"] == "stopping" && it["pod"].as_str().is_some_and(|pod| pod.starts_with(cluster)));
    Ok(events)
}
