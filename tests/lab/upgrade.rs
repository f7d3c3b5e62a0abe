//! Stopping Pi Day before it happens, and what a live cluster adds to the check.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, assert_holds, within};

const UPGRADE: [&str; 3] = ["check", "--upgrade-to", "1.24"];

fn find<'a>(report: &'a Value, code: &str) -> &'a Value {
    report["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == code).unwrap_or(&Value::Null)
}

/// Runs a fix as a person would: pasted into a shell.
fn paste(lab: &Lab, fix: &Value) {
    let tools = std::path::Path::new(lab.fact("/kubectl")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", tools).env("HOME", lab.path("")).env("KUBECONFIG", lab.fact("/kubeconfig"));
    let output = shell.args(["-c", fix.as_str().unwrap()]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{fix}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_check_fails_before_the_upgrade_and_its_patches_keep_every_real_session() {
    let lab = Lab::up(&[]);
    let user = lab.admin();
    let (code, report) = user.json(&UPGRADE);
    let cause = &report["findings"][0];
    assert_eq!((code, &cause["code"], &cause["introduced"]), (1, &json!("routes-missing"), &json!(true)), "{report:#}");
    assert_holds(cause["summary"].as_str().unwrap(), &["rr-clients", "rr-mesh", "node-role.kubernetes.io/master"]);
    assert_holds(&cause["evidence"].to_string(), &["9 nodes would lose routes", "worker-6", "from 21 to 0"]);
    assert_eq!((user.run(&["check"]).code, user.run(&["check", "--upgrade-to", "1.22"]).code), (0, 2));

    let mut console = user.console(&[]);
    console.line(&["No problem found"]);
    console.press("wupgrade 1.24\r");
    console.line(&["after", "critical", "would take the pod network down"]);
    paste(&lab, &cause["fix"]);
    console.line(&["What if: upgrade 1.24", "it causes no problem"]);
    let (code, report) = user.json(&UPGRADE);
    assert_eq!(code, 0, "{report:#}");

    // The export is clean enough to apply again, and leaves out what has an owner.
    assert_holds(&find(&report, "network-objects-unowned")["evidence"].to_string(), &["BGPPeer/rr-mesh", "IPPool/"]);
    lab.kubectl(&["label", "bgppeers", "rr-mesh", "kustomize.toolkit.fluxcd.io/name=network"], "");
    let exported = user.run(&["export"]).out;
    assert!(
        exported.contains("rr-clients")
            && !["rr-mesh", "resourceVersion", "uid"].iter().any(|noise| exported.contains(noise)),
        "{exported}"
    );
    lab.kubectl(&["apply", "--dry-run=server", "--validate=false", "-f", "-"], &exported);

    let routes = lab.run(&["routes"]);
    lab.run(&["pi-day"]);
    console.press("t");
    console.line(&["label", "node-role.kubernetes.io/master left cp-1, cp-2, cp-3"]);
    console.line(&["version", "from v1.23.6 to v1.24.3"]);
    // confd has seen the last label go once it says so in the log.
    let logs = within(PATIENCE, || {
        let logs = user.run(&["logs", "-l", "k8s-app=calico-node", "-n", "kube-system", "--tail", "1000"]).out;
        if logs.contains("cp-3 updated") { Ok(logs) } else { Err(logs) }
    });
    assert!(!logs.contains("Removing protocol"), "{logs}");
    assert_eq!((lab.run(&["routes"]), &user.json(&["status", "bgp"]).1["sessions_established"]), (routes, &json!(21)));
}

fn settings_and_helm_releases_are_read(lab: &Lab) {
    let config =
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nfeatureGates: {IPv6DualStack: true}";
    let in_kube_system = |name| json!({ "name": name, "namespace": "kube-system" });
    lab.create(&json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": in_kube_system("kubelet-config-1.23"), "data": { "kubelet": config } }));
    lab.create(&crate::repositories::helm_release(
        "shop",
        "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata:\n  name: a\n",
    ));
    let to_1_25 = ["check", "--upgrade-to", "1.25"];
    let (_, report) = lab.user_with_role("observer").json(&to_1_25);
    assert_eq!(find(&report, "setting-removed")["subject"], "ConfigMap/kube-system/kubelet-config-1.23", "{report:#}");
    assert_holds(&report["unchecked"].to_string(), &["the right to list Secrets"]);
    assert!(!report["unchecked"].to_string().contains("kubelet-config"), "{report:#}");
    let (_, report) = lab.admin().json(&to_1_25);
    assert_holds(&report["findings"].to_string(), &["Helm cannot upgrade Release/shop/queue"]);
    assert!(!report.to_string().contains("s3cret"));
}

#[test]
fn live_workloads_apis_and_custom_resources_are_checked_on_a_cluster_without_calico() {
    let lab = Lab::up(&["--no-calico"]);
    let user = lab.observer();
    let template = |selector: Value| json!({ "metadata": { "labels": { "app": "x" } }, "spec": { "nodeSelector": selector, "restartPolicy": "Always", "containers": [{ "name": "c", "image": "c" }] } });
    let daemon = |name: &str, selector| json!({ "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": { "name": name, "namespace": "shop" }, "spec": { "selector": { "matchLabels": { "app": "x" } }, "template": template(selector) } });
    lab.create(&daemon("gpu", json!({ "gpu": "true" })));
    lab.create(&daemon("agent", json!({ "node-role.kubernetes.io/master": "" })));
    lab.create(&json!({ "apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": { "name": "web", "namespace": "shop" }, "spec": { "minAvailable": 1, "selector": { "matchLabels": { "app": "web" } } } }));
    lab.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": "geese.example.com" },
        "spec": { "group": "example.com", "scope": "Cluster", "names": { "kind": "Goose", "plural": "geese" }, "versions": [{ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } } }] },
    }));
    lab.kubectl(&["wait", "--for=condition=established", "crd/geese.example.com"], "");
    lab.create(&json!({ "apiVersion": "example.com/v1", "kind": "Goose", "metadata": { "name": "one" }, "spec": { "where": "has(node-role.kubernetes.io/master)" } }));
    let (_, today) = user.json(&["check"]);
    assert!(today["findings"].as_array().unwrap().iter().all(|finding| finding["severity"] == "info"), "{today:#}");

    let (code, report) = user.json(&["check", "--upgrade-to", "1.25", "--mentions"]);
    assert_eq!(code, 1);
    let subjects =
        ["daemon-pods-deleted", "api-removed", "label-mentioned"].map(|code| find(&report, code)["subject"].clone());
    assert_eq!(subjects, ["DaemonSet/shop/agent", "PodDisruptionBudget/shop/web", "Goose/one"], "{report:#}");
    assert_holds(&find(&report, "api-removed-in-use")["summary"].to_string(), &["policy/v1beta1 poddisruptionbudgets"]);
    paste(&lab, &find(&report, "daemon-pods-deleted")["fix"]);
    assert_eq!(user.run(&UPGRADE).code, 0);

    let (_, selectors) = user.json(&["status", "selectors", "--all"]);
    let budget = selectors["selectors"]
        .as_array()
        .unwrap()
        .iter()
        .find(|s| s["subject"] == "PodDisruptionBudget/shop/web")
        .unwrap();
    assert_eq!((&budget["selects"], &budget["matches"]), (&json!("pods"), &json!(1)));

    settings_and_helm_releases_are_read(&lab);

    // Calico in its etcd datastore, with the Kubernetes labels synced onto its own Nodes.
    let put = |plural: &str, kind: &str, name: &str, spec: Value| {
        let object =
            json!({ "apiVersion": "projectcalico.org/v3", "kind": kind, "metadata": { "name": name }, "spec": spec });
        lab.etcdctl(&["put", &format!("/calico/resources/v3/projectcalico.org/{plural}/{name}"), &object.to_string()]);
    };
    put(
        "nodes",
        "Node",
        "cp-1",
        json!({ "bgp": { "ipv4Address": lab.fact("/nodes/0/address"), "routeReflectorClusterID": "1.0.0.1" } }),
    );
    put(
        "nodes",
        "Node",
        "w1.example",
        json!({ "bgp": { "ipv4Address": lab.fact("/nodes/3/address") }, "orchRefs": [{ "orchestrator": "k8s", "nodeName": "worker-1" }] }),
    );
    put("bgppeers", "BGPPeer", "rr", json!({ "peerSelector": "has(node-role.kubernetes.io/master)" }));
    let both = lab.admin().with("ETCDCTL_ENDPOINTS", &lab.endpoints());
    assert_eq!(both.json(&["status", "bgp"]).1["missing_routes"], 0);
    let (code, report) = both.json(&UPGRADE);
    assert_eq!((code, &report["findings"][0]["subject"]), (1, &json!("BGPPeer/rr")), "{report:#}");
}

#[test]
fn a_dead_webhook_folds_under_the_outage_but_stands_alone_on_a_healthy_network() {
    let lab = Lab::up(&[]);
    let user = lab.admin();
    let service = |namespace, name| json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name, "namespace": namespace }, "spec": { "clusterIP": "None", "ports": [{ "port": 443 }] } });
    lab.create(&service("shop", "vet"));
    lab.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": { "name": "vet" },
        "webhooks": [{
            "name": "vet.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            // It never fires: no namespace has this label.
            "namespaceSelector": { "matchLabels": { "vetted": "yes" } },
            "clientConfig": { "service": { "namespace": "shop", "name": "vet" } },
            "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"] }],
        }],
    }));
    let (_, report) = user.json(&["check"]);
    assert_eq!(
        (&report["findings"][0]["code"], &report["findings"][0]["caused_by"]),
        (&json!("webhook-dead"), &Value::Null)
    );
    lab.kubectl(&["delete", "mutatingwebhookconfiguration", "vet"], "");

    lab.create(&service("kube-system", "kube-dns"));
    lab.run(&["pi-day"]);
    // The lab's own webhook is called by URL, so only a failed write can show that it is dead.
    within(PATIENCE, || {
        if lab.try_kubectl(&["label", "--overwrite", "node", "worker-1", "probe=1", "--dry-run=server"]) {
            Err("writes still pass".into())
        } else {
            Ok(())
        }
    });
    let (code, report) = user.eventually(&["check"], |report| !find(report, "webhook-dead").is_null());
    let cause = &report["findings"][0];
    assert_eq!((code, &cause["code"]), (1, &json!("routes-missing")));
    assert_eq!(
        [&find(&report, "webhook-dead")["caused_by"], &find(&report, "dns-down")["caused_by"]],
        [&cause["id"]; 2],
        "{report:#}"
    );

    paste(&lab, &cause["fix"]);
    user.eventually(&["status", "bgp"], |bgp| bgp["sessions_established"] == 21);
    assert_eq!(
        lab.kubectl(
            &["get", "validatingwebhookconfiguration", "policy", "-o", "jsonpath={.webhooks[0].failurePolicy}"],
            ""
        ),
        "Fail"
    );
}
