//! Under a real kubelet and containerd, on what kubeadm wrote.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{
    Follower, PATIENCE, RealCluster, Running, User, assert_holds, blockers, free_port, guard, within,
};

struct Node(RealCluster);

impl Node {
    fn ssh(&self) -> PathBuf {
        self.0.path("ssh")
    }

    #[track_caller]
    fn run(&self, command: &str) -> String {
        self.0.on("node-1", command)
    }

    #[track_caller]
    fn create(&self, object: &Value) {
        self.run(&format!("echo {} | kubectl create -f -", shell_words::quote(&object.to_string())));
    }

    /// Reaches the API server through a forwarded port.
    fn api_user(&self) -> (User, Running) {
        let (user, port) = (User::new(), free_port());
        let mut kubeconfig: Value = self.run("kubectl config view --raw -o json").parse().unwrap();
        kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
        kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = "kubernetes".into();
        user.write(".kube/config", &kubeconfig.to_string());
        let mut forward = Command::new(self.ssh());
        forward.args(["-N", "-L", &format!("127.0.0.1:{port}:192.0.2.10:6443"), "node-1"]).stdin(Stdio::null());
        (user, Running(forward.spawn().unwrap()))
    }
}

fn pod_spec(container: &Value) -> Value {
    json!({
        "nodeName": "node-1", "tolerations": [{"operator": "Exists"}],
        "hostNetwork": true, "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 2,
        "volumes": [{"name": "data", "hostPath": {"path": "/var/lib/kv"}}], "containers": [container],
    })
}

#[test]
fn a_kubeadm_node_serves_exec_logs_and_tunnels_and_its_etcd_is_restored_and_scaled() {
    let Some(node) = RealCluster::up(&[]).map(Node) else { return };
    let (user, _forward) = node.api_user();
    start_bird_and_etcd(&node);
    bird_is_observed_and_its_log_followed_across_a_restart(&node, &user);
    an_etcd_pod_is_evicted_and_an_infeasible_resize_is_told(&node, &user);
    a_webhooks_own_certificate_is_listed(&node, &user);
    settings_on_the_node_are_checked_for_an_upgrade(&node, &user);
    node.run("kubectl delete statefulset/kv --wait=false");
    static_pods_are_restored_and_scaled(&node);
    a_stopped_kubelet_is_named_and_restarted(&node);
}

fn settings_on_the_node_are_checked_for_an_upgrade(node: &Node, user: &User) {
    let ssh = node.ssh();
    let words = ["check", "--upgrade-to", "1.37", "--ssh", "node-1", "--ssh-command", ssh.to_str().unwrap()];
    let refused = || {
        let (_, report) = user.json(&words);
        assert!(!report["unchecked"].to_string().contains("The settings on"), "{report:#}");
        let is_about_settings = |it: &&Value| it["code"] == "setting-removed" || it["code"] == "config-api-removed";
        let findings = report["findings"].as_array().unwrap().iter().filter(is_about_settings);
        findings.map(|it| it["summary"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    node.run("mkdir -p /etc/default && echo 'KUBELET_EXTRA_ARGS=--register-schedulable' >/etc/default/kubelet");
    // What kubeadm itself has written, it also changes.
    assert_eq!(
        refused(),
        ["kubelet 1.34 does not start with --register-schedulable, which File/node-1:/etc/default/kubelet sets"]
    );
    node.run("rm /etc/default/kubelet");
}

fn start_bird_and_etcd(node: &Node) {
    let config =
        "router id 192.0.2.10; protocol bgp Node_192_0_2_11 { local as 64512; neighbor 192.0.2.11 as 64512; passive; }";
    let script = format!(
        "echo run $RANDOM$RANDOM began; busybox mkdir -p /var/run/calico; echo '{config}' >/tmp/bird.cfg
        bird -f -c /tmp/bird.cfg -s /var/run/calico/bird.ctl; echo last words"
    );
    let bird = json!({"name": "calico-node", "image": "registry.k8s.io/bird:1.6.8", "command": ["busybox", "sh", "-c", script]});
    let metadata = json!({"name": "calico-node", "namespace": "kube-system", "labels": {"k8s-app": "calico-node"}});
    within(PATIENCE, || {
        let accounts = node.run("kubectl get serviceaccounts -A --field-selector metadata.name=default");
        (accounts.contains("kube-system") && accounts.contains("\ndefault")).then_some(()).ok_or(accounts)
    });
    node.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(&bird)}));

    let flags = "etcd --name=kv-0 --data-dir=/data/kv --listen-client-urls=http://127.0.0.1:3379 \
        --advertise-client-urls=http://127.0.0.1:3379 --listen-peer-urls=http://127.0.0.1:3380";
    let etcd = json!({
        "name": "etcd", "image": "registry.k8s.io/etcd:3.5.16-0", "command": flags.split(' ').collect::<Vec<_>>(),
        "volumeMounts": [{"name": "data", "mountPath": "/data"}], "resources": {"requests": {"cpu": "10m"}},
    });
    let labels = json!({"app": "kv"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec(&etcd)}});
    node.create(&json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "kv"}, "spec": spec}));
}

fn bird_is_observed_and_its_log_followed_across_a_restart(node: &Node, user: &User) {
    let (_, bgp) =
        user.eventually(&["status", "bgp", "--node", "node-1"], |it| it["sessions"][0]["state"] == "Passive");
    assert_eq!(bgp["sessions"][0]["peer_ip"], "192.0.2.11");

    let follower = Follower::start(user, &["-l", "k8s-app=calico-node", "-n", "kube-system"]);
    follower.until("began");
    node.run("for p in /proc/[0-9]*; do [ \"$(cat $p/comm)\" != bird ] || kill ${p#/proc/}; done");
    follower.until("--- the container restarted");
    let out = within(PATIENCE, || {
        Some(follower.until("last words"))
            .filter(|it| it.matches("began").count() > 1)
            .ok_or_else(|| follower.until(""))
    });
    assert_eq!([out.matches("began").count(), out.matches("last words").count()], [2, 1], "{out}");
}

fn an_etcd_pod_is_evicted_and_an_infeasible_resize_is_told(node: &Node, user: &User) {
    let pod = || node.run("kubectl get pod kv-0 -o json").parse::<Value>().unwrap();
    node.run("kubectl rollout status statefulset/kv --timeout 60s");
    user.eventually(&["status", "etcd"], |it| it.to_string().contains("default/kv"));
    let (before, alone) = (pod(), "--override quorum --reason alone --confirm kv");
    user.act(&format!("etcd scale default/kv --requests cpu=20m {alone}"));
    assert_ne!(pod()["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(pod()["spec"]["containers"][0]["resources"]["requests"]["cpu"], "20m");

    let too_much = "etcd scale default/kv --requests cpu=999 --mode in-place";
    assert_eq!(guard(&user.plan(too_much), "fit")["verdict"], "fail");
    let (_run, progress) = user.start(&format!("{too_much} --override fit {alone}"));
    let mut said = Vec::new();
    let is_told = progress.map(Result::unwrap).any(|line| {
        said.push(line.clone());
        line.contains("kv-0 cannot be resized in place (Node didn't have enough capacity")
    });
    assert!(is_told, "{said:#?}");
}

/// The API server's pod stands in for a webhook's, since any pod that speaks TLS will do.
fn a_webhooks_own_certificate_is_listed(node: &Node, user: &User) {
    let spec = json!({"selector": {"component": "kube-apiserver"}, "ports": [{"port": 443, "targetPort": 6443}]});
    let service = json!({"name": "hook", "namespace": "kube-system"});
    node.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": spec}));
    let client = json!({"service": service, "caBundle": node.run("base64 -w 0 /etc/kubernetes/pki/ca.crt")});
    let webhook = json!({"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client});
    let (version, kind) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    node.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "hook"}, "webhooks": [webhook]}));
    let (code, listed) =
        user.eventually(&["certs"], |it| it["certificates"].to_string().contains("Service/kube-system/hook"));
    assert!(code == 0 && listed.to_string().contains("MutatingWebhookConfiguration/hook"), "{listed:#}");
}

fn static_pods_are_restored_and_scaled(node: &Node) {
    let user = User::new().with("QUORATE_SSH_COMMAND", node.ssh().to_str().unwrap());
    node.run("kubectl create configmap saved");
    let step = "[[step]]\nid = 'a'\ntitle = 'a'\nback = 'a'\ncheck = ['no-hand-edits']";
    user.write("edits.toml", &format!("version = 1\ntitle = 'a'\n{step}"));
    let hand_edits = || user.ask("guide edits.toml --start-over --ssh node-1").1;
    assert_eq!(hand_edits()["done"], 1, "{:#}", hand_edits());
    assert_eq!(user.ask("etcd save before.db --ssh node-1").0, 0);
    node.run("kubectl create configmap later");

    let done = user.act("etcd restore before.db --ssh node-1 --step-timeout 150");
    assert_holds(guard(&done, "tools")["detail"].as_str().unwrap(), &["node-1: ctr 3.5"]);
    let names = node.run("kubectl get configmaps -o name");
    assert!(names.contains("saved") && !names.contains("later"), "{names}");
    node.run("ls /var/lib/etcd/quorate-*/old-member/snap/db");

    user.act("etcd scale --limits memory=700Mi --ssh node-1 --override quorum --reason alone --confirm etcd --step-timeout 150");
    let etcd = "for p in /proc/[0-9]*; do [ \"$(cat $p/comm)\" != etcd ] || grep :memory: $p/cgroup; done";
    let container = node.run(etcd).trim().rsplit('/').next().unwrap().to_owned();
    assert_holds(
        &node.run(&format!("ctr -n k8s.io containers info {container}")),
        &[&format!("\"limit\": {}", 700 << 20)],
    );
    assert_holds(&hand_edits().to_string(), &["node-1: etcd has the limits memory=700Mi"]);
}

fn a_stopped_kubelet_is_named_and_restarted(node: &Node) {
    let user = User::new().with("QUORATE_SSH_COMMAND", node.ssh().to_str().unwrap());
    node.run("systemctl stop kubelet");
    let (_, report) =
        user.eventually(&["check", "--ssh", "node-1"], |it| it["findings"][0]["code"] == "service-stopped");
    assert_eq!(report["findings"][0]["actions"][0]["arguments"], json!(["restart", "kubelet", "node-1"]));
    assert_holds(&user.run(&["check", "--ssh", "node-1"]).out, &["quorate restart kubelet node-1 --ssh node-1"]);
    assert_eq!(blockers(&user.plan("certs renew --ssh node-1")), ["runtime"]);
    assert_eq!(guard(&user.plan("restart kube-scheduler node-1 --ssh node-1"), "runtime")["verdict"], "fail");

    // With the kubelet stopped the pods run on, and only their processes say where things are.
    node.run("mv /etc/kubernetes /etc/elsewhere");
    let (_, etcd) = user.ask("status etcd --ssh node-1");
    let refused = user.run(&["restart", "etcd", "node-1", "--ssh", "node-1", "--dry-run"]);
    node.run("mv /etc/elsewhere /etc/kubernetes");
    assert_eq!(etcd["clusters"][0]["quorum"], "held", "{etcd:#}");
    assert_holds(&refused.err, &["no readable manifest and no unit"]);

    user.act("restart kubelet node-1 --ssh node-1");
    node.run("systemctl is-active kubelet");
}
