//! Saving a snapshot, opening it as a cluster, and comparing with it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{Lab, MASTER, PATIENCE, assert_holds, blockers};

fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|it| it[field].as_str().unwrap()).collect()
}

fn balancer(name: &str) -> Value {
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

/// Two versions of objects that hold secrets in the clear, and of a role that gains a rule.
fn settings(version: usize) -> Value {
    let secret = format!("s3cret{version}");
    let annotations = json!({"example.com/hook": format!("https://a.example/?access_key={secret}")});
    let metadata = json!({"name": "app", "namespace": "shop", "annotations": annotations});
    let data = json!({
        "dsn": format!("host=db{version} password={secret}"),
        "mysql": format!("app:{secret}@tcp(db)/shop"),
        "config.json": json!({"apiToken": secret}).to_string(),
        "header": format!("Bearer {secret}"),
    });
    let probe = json!({"httpGet": {"port": 80, "httpHeaders": [{"name": "X-Check", "value": secret}]}});
    let pod = json!({
        "containers": [{"name": "app", "image": "app", "livenessProbe": probe}],
        "volumes": [{"name": "auth", "secret": {"secretName": format!("auth-{version}")}}],
    });
    let labels = json!({"app": "app"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let rules = ["pods", "nodes"].map(|it| json!({"apiGroups": [""], "resources": [it], "verbs": ["get"]}));
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "app"}, "rules": rules[..version]},
    ]})
}

#[test]
fn a_snapshot_from_before_pi_day_shows_the_lost_label_first() {
    let lab = Lab::up(&[]);
    let user = lab.ssh_user();
    let over_ssh = |words: &str| user.json(&words.split(' ').chain(["--ssh", "cp-1,cp-2,cp-3"]).collect::<Vec<_>>());
    lab.create(&balancer("old"));
    lab.create(&settings(1));
    lab.kubectl(&["create", "secret", "generic", "kept", "-n", "shop", "--from-literal", "key=s3cret"], "");
    let (code, saved) = over_ssh("etcd save before.db");
    assert_eq!((code, &saved["outcome"]), (0, &json!("done")), "{saved:#}");
    for name in ["before.db", "before.db.quorate.json"] {
        assert_eq!(user.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let text = std::fs::read_to_string(user.path("before.db.quorate.json")).unwrap();
    let side: Value = text.parse().unwrap();
    assert!(!text.contains("BEGIN"));
    assert_eq!(
        (&side["node"], &side["possibly_stale"], &side["kubernetes_versions"]),
        (&side["member"], &json!(false), &json!(["v1.23.6"]))
    );
    assert_holds(side["hosts"]["cp-1"]["manifests"]["kube-apiserver.yaml"].as_str().unwrap(), &["v1.23.6"]);
    assert_eq!(side["hosts"]["cp-2"]["certificates"]["pki/etcd/peer.crt"]["names"][0], "cp-2");
    assert!(side["members"].as_array().unwrap().iter().all(|it| it["certificate"]["names"][0] == it["name"]), "{text}");
    let whole = std::fs::read(user.path("before.db")).unwrap();
    let (code, again) = over_ssh("etcd save before.db --override file --reason try");
    assert_eq!((code, blockers(&again), std::fs::read(user.path("before.db")).unwrap()), (1, vec!["file"], whole));
    let (code, refused) = over_ssh("etcd save other.db --read-only");
    assert_eq!((code, blockers(&refused), user.path("other.db").exists()), (1, vec!["read-only"], false));

    let (file, observer) = (user.path("before.db").to_str().unwrap().to_owned(), lab.observer());
    for (code, same) in [over_ssh("diff before.db"), observer.json(&["diff", &file])] {
        assert_eq!((code, &same["changes"], &same["restore"]), (0, &json!([]), &json!([])), "{same:#}");
    }
    lab.create(&balancer("new"));
    lab.kubectl(&["delete", "-n", "shop", "service/old", "secret/kept"], "");
    lab.kubectl(&["delete", "node", "worker-6"], "");
    lab.kubectl(&["label", "node", "worker-1", "a=b"], "");
    lab.kubectl(&["replace", "--validate=false", "-f", "-"], &settings(2).to_string());
    lab.change("annotate bgppeer rr-mesh example.com/source=https://bot:s3cret@git.example/network");
    observer.act("webhook bypass policy");
    observer.act("webhook restore policy");
    let exported = observer.run(&["export"]);
    let mut faults = Vec::from_iter(exported.out.contains("s3cret").then_some("export shows a secret"));
    lab.run(&["pi-day"]);
    over_ssh("etcd save after.db");

    let ways =
        [over_ssh("diff before.db"), observer.json(&["diff", &file]), user.json(&["diff", "before.db", "after.db"])];
    for ((code, diff), source) in ways.iter().zip(["etcd", "api-server", "snapshot"]) {
        let first = &diff["changes"][0];
        assert_eq!(
            (*code, &diff["after"]["source"], &first["severity"]),
            (0, &json!(source), &json!("critical")),
            "{diff:#}"
        );
        assert_eq!(first["summary"], format!("Node label {MASTER} left cp-1, cp-2, cp-3"));
        assert_holds(column(&diff["changes"], "summary")[1], &["Kubernetes went from v1.23.6 to v1.24"]);
        let losses = column(&diff["restore"], "summary").join("\n");
        assert_holds(
            &losses,
            &["orphaned, and go on costing money: Service/shop/new", "no longer exist: Node/worker-6"],
        );
        assert_eq!(diff.to_string().contains("Secret/shop/kept"), source != "api-server");
        let has = |text: &str| diff["changes"].to_string().contains(text);
        let checks = [
            (has("s3cret"), "a secret is shown"),
            (!has("host=db2") || !has("auth-2"), "a host or a Secret's name is hidden"),
            (!has(r#""before":"1 item","path":["rules"]"#), "the role had a rule"),
            (has("WebhookConfiguration"), "the webhook is as it was"),
        ];
        faults.extend(checks.into_iter().filter_map(|(is_wrong, fault)| is_wrong.then_some(fault)));
        assert!(faults.is_empty(), "{faults:?}: {diff:#}");
    }
    assert_holds(&exported.err, &["example.com/source of rr-mesh is left out"]);
    let mut console = user.console(&["--ssh", "cp-1"]);
    console.title_within(PATIENCE, "2 Selectors", "from etcd");
    console.press(&format!(":diff {file}\r"));
    console.line(&["✖", "since", MASTER, "left cp-1, cp-2, cp-3"]);
    console.line(&["restore", "1 load balancer would be orphaned"]);
    console.press(":do etcd save ~/third.db\r");
    console.line(&["every guard passes"]);
    console.press("\retcd\r");
    console.line(&["third.db holds revision"]);

    // Without quorum it takes what the survivor has.
    lab.run(&["kill", "api", "etcd/cp-1", "etcd/cp-3"]);
    let (code, stale) = over_ssh("etcd save stale.db");
    assert_eq!(code, 0, "{stale:#}");
    assert_holds(&user.run(&["etcd", "verify", "stale.db"]).out, &["is intact", "from cp-2", "possibly stale"]);

    drop((console, lab));
    let (code, forecast) = user.json(&["check", "--snapshot", "before.db", "--upgrade-to", "1.24"]);
    assert_eq!((code, &forecast["findings"][0]["code"]), (1, &json!("routes-missing")), "{forecast:#}");
    let (code, calm) = user.json(&["check", "--snapshot", "before.db"]);
    assert_eq!((code, &calm["objects_from"]), (0, &json!("snapshot")), "{calm:#}");
    assert_holds(&user.run(&["export", "--snapshot", "before.db"]).out, &["name: rr-clients"]);
    assert_eq!(user.run(&["node", "cordon", "cp-1", "--snapshot", "before.db"]).code, 2);
    let console = user.console(&["--snapshot", user.path("after.db").to_str().unwrap()]);
    console.line(&["✖ Pod network down", MASTER]);
    console.title_within(PATIENCE, "2 Selectors", "from snapshot");
}
