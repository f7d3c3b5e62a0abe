//! Port-forward, logs and exec to a pod that its kubelet no longer has, and to one whose kubelet is down.

use serde_json::{Value, json};

use crate::harness::{Lab, assert_holds, free_port};

fn copy_to_node(lab: &Lab, pod: &Value, namespace: &str, name: &str, node: &str) {
    let mut copy = pod.clone();
    copy["metadata"] = json!({"name": name, "namespace": namespace, "labels": pod["metadata"]["labels"]});
    copy["spec"]["nodeName"] = node.into();
    lab.create(&copy);
    let status = json!({"status": pod["status"]}).to_string();
    lab.kubectl(&["patch", "pod", name, "-n", namespace, "--subresource=status", "--type=merge", "-p", &status], "");
}

pub fn a_failing_pod_or_kubelet_is_named(lab: &Lab) {
    lab.run(&["kubedb", "db", "--members", "1"]);
    let (pod, mut status) = (lab.get("pod db-0 -n data"), lab.get("node worker-1")["status"].take());
    lab.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "evicting"}, "status": status}));
    status["daemonEndpoints"]["kubeletEndpoint"]["Port"] = free_port().into();
    lab.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "down"}, "status": status}));
    // The lab's operator leaves this namespace alone.
    let mut database = lab.get("etcd db -n data");
    database["metadata"] = json!({"name": "db", "namespace": "default"});
    lab.create(&database);
    copy_to_node(lab, &pod, "default", "db-0", "evicting");
    copy_to_node(lab, &pod, "default", "db-1", "down");

    let user = lab.observer();
    let (gone, down) = ("the pod default/db-0 was not found", "the kubelet of the pod default/db-1 cannot be reached");
    assert_holds(&user.ask("status etcd").1.to_string(), &[gone, down]);
    assert_holds(&user.run(&["logs", "-n", "default", "-l", "app.kubernetes.io/instance=db"]).err, &[gone, down]);

    let calico = lab.get("pods -n kube-system -l k8s-app=calico-node")["items"][0].take();
    copy_to_node(lab, &calico, "kube-system", "calico-node-down", "down");
    let bgp = user.ask("status bgp --node down").1.to_string();
    assert_holds(&bgp, &["the kubelet of the pod kube-system/calico-node-down cannot be reached"]);
}
