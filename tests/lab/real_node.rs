//! Under a real kubelet and containerd, on what kubeadm wrote.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::harness::{User, assert_holds, guard};

const SKIPPED: i32 = 77;

#[test]
fn etcd_is_restored_and_scaled_on_a_kubeadm_node() {
    let folder = tempfile::tempdir().unwrap();
    let mut up = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/real-node/up.sh"));
    let log = std::fs::File::create(folder.path().join("said")).unwrap();
    let mut node =
        up.arg(folder.path().join("node")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    if BufReader::new(node.stdout.take().unwrap()).lines().next().is_none() {
        let (code, said) = (node.wait().unwrap().code(), std::fs::read_to_string(folder.path().join("said")).unwrap());
        assert!(code == Some(SKIPPED) && std::env::var_os("QUORATE_SKIP_NOTHING").is_none(), "{said}");
        // Past the test harness, which would swallow it.
        return writeln!(std::io::stderr(), "SKIPPED real_node: {}", said.trim()).unwrap();
    }
    let ssh = folder.path().join("node/ssh");
    let user = User::new().with("QUORATE_SSH_COMMAND", ssh.to_str().unwrap());
    let on_node = |command: &str| {
        let output = Command::new(&ssh)
            .args(["node-1", &format!("export KUBECONFIG=/etc/kubernetes/admin.conf; {command}")])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    on_node("kubectl create configmap saved");
    let step = "[[step]]\nid = 'a'\ntitle = 'a'\nback = 'a'\ncheck = ['no-hand-edits']";
    user.write("edits.toml", &format!("version = 1\ntitle = 'a'\n{step}"));
    let hand_edits = || user.ask("guide edits.toml --start-over --ssh node-1").1;
    assert_eq!(hand_edits()["done"], 1, "{:#}", hand_edits());
    assert_eq!(user.ask("etcd save before.db --ssh node-1").0, 0);
    on_node("kubectl create configmap later");

    let done = user.act("etcd restore before.db --ssh node-1 --confirm restore --step-timeout 150");
    assert_holds(guard(&done, "tools")["detail"].as_str().unwrap(), &["node-1: ctr 3.5"]);
    let names = on_node("kubectl get configmaps -o name");
    assert!(names.contains("saved") && !names.contains("later"), "{names}");
    on_node("ls /var/lib/etcd/quorate-*/old-member/snap/db");

    user.act("etcd scale --limits memory=700Mi --ssh node-1 --override quorum --reason alone --confirm etcd --step-timeout 150");
    let etcd = "for p in /proc/[0-9]*; do [ \"$(cat $p/comm)\" != etcd ] || grep :memory: $p/cgroup; done";
    let container = on_node(etcd).trim().rsplit('/').next().unwrap().to_owned();
    assert_holds(
        &on_node(&format!("ctr -n k8s.io containers info {container}")),
        &[&format!("\"limit\": {}", 700 << 20)],
    );
    assert_holds(&hand_edits().to_string(), &["node-1: etcd has the limits memory=700Mi"]);
    assert!(node.wait().unwrap().success());
}
