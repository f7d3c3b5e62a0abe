//! Every object in a real snapshot, beside what the API server returns for it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::compare::resources;
use crate::kubernetes::{Api, Contexts};
use crate::stored::{Depth, keys, schema};
use crate::{Sink, snapshot};

/// Where they differ. The API server prints some zeros that mean nothing, and we print none.
fn differences(path: &str, ours: &Value, theirs: &Value, found: &mut Vec<String>) {
    fn means_nothing(value: &Value) -> bool {
        schema::is_zero(value) || value.as_object().is_some_and(|map| map.values().all(means_nothing))
    }
    match (ours, theirs) {
        (Value::Object(a), Value::Object(b)) => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
            keys.into_iter().for_each(|key| differences(&format!("{path}.{key}"), &ours[key], &theirs[key], found));
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).for_each(|(a, b)| differences(&format!("{path}[]"), a, b, found))
        }
        _ if ours == theirs || (ours.is_null() && means_nothing(theirs)) => {}
        _ => found.push(format!("{path}: {ours}, not {theirs}")),
    }
}

async fn decodes_as_the_api_server_does(version: &str) {
    let (folder, this) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let lab = |words: &[&str]| {
        let mut command = Command::new(this.ancestors().nth(2).unwrap().join("quorate-lab"));
        command.arg("--dir").arg(folder.path()).args(words).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::null()).spawn().expect("the lab is not built: run cargo build --workspace")
    };
    let mut running = lab(&["up", "--until-stdin-closes", "--kubernetes", version]);
    assert_eq!(BufReader::new(running.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "ready");
    let facts: Value = serde_json::from_slice(&std::fs::read(folder.path().join("lab.json")).unwrap()).unwrap();
    let [kubectl, kubeconfig] = ["kubectl", "kubeconfig"].map(|name| facts[name].as_str().unwrap());
    let shapes = concat!(env!("CARGO_MANIFEST_DIR"), "/src/registry/every-shape.yaml");
    let mut apply = Command::new(kubectl);
    apply.env("HOME", folder.path()).args(["--kubeconfig", kubeconfig, "create", "--validate=false", "-f", shapes]);
    let applied = apply.output().unwrap();
    assert!(applied.status.success(), "{applied:?}");
    assert!(lab(&["etcd-snapshot"]).wait().unwrap().success());

    let store = snapshot::open(&folder.path().join("etcd-snapshot.db")).unwrap().store();
    let target = Contexts::read(Some(Path::new(kubeconfig))).unwrap().target(None).await.unwrap();
    let api = Api::connect(target, Sink(tokio::sync::mpsc::channel(1).0)).await;
    let (served, mut kinds, mut found) = (resources::discover(&api).await.unwrap().0, BTreeSet::new(), Vec::new());
    for name in store.folders().await.unwrap().iter().filter(|name| *name != keys::SECRETS) {
        let resource = served.iter().find(|it| it.folder == *name).unwrap_or_else(|| panic!("{name} is not served"));
        let mut stored = Vec::new();
        let keep = |entry: super::Entry| {
            stored.push(entry.object().unwrap());
            true
        };
        store.scan(name, Depth::Values, keep).await.unwrap();
        let Some(listed) = api.json(&resource.path(stored[0]["apiVersion"].as_str().unwrap())).await.unwrap() else {
            // These are stored as JSON, in a version that is no longer served.
            assert!(["CustomResourceDefinition", "APIService"].contains(&resource.kind.as_str()), "{name}");
            continue;
        };
        for mut ours in stored {
            let is_it = |it: &&Value| it["metadata"]["resourceVersion"] == ours["metadata"]["resourceVersion"];
            // One that was written again since the snapshot cannot be compared.
            let Some(mut theirs) = listed["items"].as_array().unwrap().iter().find(is_it).cloned() else { continue };
            (theirs["apiVersion"], theirs["kind"]) = (ours["apiVersion"].take(), ours["kind"].take());
            (ours["apiVersion"], ours["kind"]) = (theirs["apiVersion"].clone(), resource.kind.as_str().into());
            differences(&resource.kind, &ours, &theirs, &mut found);
            kinds.insert(&resource.kind);
        }
    }
    running.wait().unwrap();
    // With no controller to set it, 1.23 stores no phase, and fills in this default as it reads.
    found.retain(|it| it != r#"PersistentVolume.status: null, not {"phase":"Pending"}"#);
    assert_eq!(BTreeSet::from_iter(found), BTreeSet::new());
    assert!(
        kinds.len() > 25 && ["Node", "Pod", "StatefulSet", "BGPPeer"].iter().all(|it| kinds.contains(&it.to_string())),
        "{kinds:?}"
    );
}

#[tokio::test]
async fn kubernetes_1_23() {
    decodes_as_the_api_server_does("1.23").await;
}

#[tokio::test]
async fn kubernetes_1_34() {
    decodes_as_the_api_server_does("1.34").await;
}
