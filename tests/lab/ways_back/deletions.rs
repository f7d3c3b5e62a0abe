//! `deleted` and `undelete`, with the real namespace controller, garbage collector and volume binder.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::*;

const BANK: &str = "
apiVersion: v1
kind: Namespace
metadata: {name: bank, labels: {team: a}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: kept}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Retain, hostPath: {path: /none}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: bank}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Secret
metadata: {name: db, namespace: bank}
stringData: {word: swordfish}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: bank}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: bank}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: 'web:1'}]}}
";
const DEFINITION: &str = "CustomResourceDefinition/databases.example.com";

pub fn assert_no_file_holds(user: &User, secrets: &[&str]) {
    let mut folders = vec![user.path("")];
    let mut read = 0;
    while let Some(path) = folders.pop() {
        if path.is_dir() {
            folders.extend(std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        let mut spellings = secrets.iter().flat_map(|it| [it.to_string(), BASE64_STANDARD.encode(it)]);
        assert_eq!(spellings.find(|it| content.contains(it)), None, "{}", path.display());
        read += usize::from(content.contains("Secret/"));
    }
    assert!(read > 0, "no journal was found");
}

/// What people set in each object, once the claim is bound and the pod is ready.
fn settings(lab: &Lab, objects: &str) -> Vec<Value> {
    lab.change("-n bank wait pvc data --for jsonpath={.status.phase}=Bound --timeout 60s");
    lab.change("-n bank rollout status deployment web");
    let all = lab.get(&format!("-n bank {objects}"));
    let of = |it: &Value| {
        json!([
            it["kind"],
            it["metadata"]["labels"],
            it["spec"],
            it["data"],
            it["metadata"]["ownerReferences"][0]["name"]
        ])
    };
    all["items"].as_array().unwrap().iter().map(of).collect()
}

#[test]
fn a_namespace_and_a_crd_return_from_history_and_later_from_a_snapshot() {
    let lab = Lab::up(&["--controllers"]);
    let (user, admin) = (lab.observer(), lab.admin());
    lab.kubectl(&["create", "--save-config", "--validate=false", "-f-"], BANK);
    let owner = |uid: &Value| json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid}]);
    let owners = owner(&lab.get("deployment web -n bank")["metadata"]["uid"]);
    lab.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owned", "namespace": "bank", "ownerReferences": owners}}));
    let unencrypted = "namespace/bank deployment/web service/web pvc/data configmap/owned";
    let [everything, but_the_secret] = [&format!("{unencrypted} secret/db"), unencrypted].map(|it| settings(&lab, it));
    let snapshot = lab.path("before.db");
    lab.etcdctl_on_one_member(&["snapshot", "save", snapshot.to_str().unwrap()]);

    // A GitOps tool may delete the content first.
    lab.change("-n bank delete service web");
    lab.change("delete namespace bank");
    let subjects = |answer: Value| {
        answer["deleted"].as_array().unwrap().iter().map(|it| text(&it["subject"])).collect::<Vec<_>>().join(" ")
    };
    assert_holds(&subjects(user.ask("deleted").1), &["Namespace/bank", "Secret/bank/db", "Deployment/bank/web"]);
    assert_holds(&joined(&user.plan("undelete ns/bank")["blast_radius"]), &["5 to 10 minutes: until", "with its data"]);
    assert_holds(&user.run(&["undelete", "ns/bank", "--dry-run"]).out, &["It can be undone only in part."]);
    lab.run(&["slow", "--latency", "0.02", "--reject-every", "0"]);
    assert!(user.act_through_kills("undelete Namespace/bank").len() >= 6);
    user.act("undo");
    assert_eq!(lab.get("deployments,services,secrets,pvc -n bank")["items"].as_array().unwrap().len(), 1);
    let (process, mut lines) = user.start("undelete Namespace/bank");
    until(&mut lines, "Step 2: ");
    drop(process);
    user.act("undo");
    assert_eq!(lab.get("secrets -n bank")["items"], json!([]));
    lab.run(&["heal"]);
    user.act("undelete Namespace/bank");
    assert_eq!(settings(&lab, &format!("{unencrypted} secret/db")), everything);
    let owners = owner(&lab.get("deployment web -n bank")["metadata"]["uid"]);
    assert_eq!(lab.get("configmap owned -n bank")["metadata"]["ownerReferences"], owners);
    assert_eq!(user.ask("undelete Namespace/bank").1["outcome"], "unneeded");

    lab.run(&["outage", "crd-deleted"]);
    lab.change("wait crd databases.example.com --for delete");
    assert_holds(text(&user.plan(&format!("undelete {DEFINITION}"))["title"]), &["not yet with its objects"]);
    assert_eq!(admin.act(&format!("undelete {DEFINITION}"))["diff"][1], "+ Database/shop/orders");
    assert!(lab.try_kubectl(&["get", "--raw", "/apis/example.com/v1/namespaces/shop/databases/orders"]));
    assert!(!user.run(&["check"]).out.contains("crds-deleted"));

    lab.change("delete namespace bank");
    // As the API server does it, so that its cache forgets too.
    let revision = text(&lab.get("lease kube-scheduler -n kube-system")["metadata"]["resourceVersion"]).to_owned();
    lab.etcdctl(&["put", "compact_rev_key", &revision]);
    lab.etcdctl(&["compact", &revision]);
    let late = within(PATIENCE, || {
        Some(user.run(&["undelete", "Namespace/bank", "--dry-run"]))
            .filter(|it| it.code == 1)
            .ok_or("it is still there".into())
    });
    assert_holds(&late.err, &["too late", "--snapshot FILE"]);
    let from_snapshot = format!("--snapshot {}", snapshot.display());
    assert_holds(&subjects(user.ask(&format!("deleted {from_snapshot}")).1), &["Namespace/bank", "Service/bank/web"]);
    let done = user.act(&format!("undelete Namespace/bank {from_snapshot}"));
    assert_holds(&joined(&done["blast_radius"]), &["Secret/bank/db is encrypted at rest"]);
    assert_eq!(settings(&lab, unencrypted), but_the_secret);
    assert_no_file_holds(&user, &["swordfish"]);
}
