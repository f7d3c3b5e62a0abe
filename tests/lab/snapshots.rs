//! `etcd verify` on what real etcds wrote, judged by etcd's own tools and the API server.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Lab, User, assert_holds};

fn save(lab: &Lab, file: &Path) -> Vec<u8> {
    lab.etcdctl_on_one_member(&["snapshot", "save", file.to_str().unwrap()]);
    std::fs::read(file).unwrap()
}

fn verify(user: &User, bytes: &[u8]) -> (i32, Value) {
    std::fs::write(user.path("given"), bytes).unwrap();
    user.json(&["etcd", "verify", "given"])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// With the tools of the same release, which check the digest.
fn ours_restores_with_etcds_tools(lab: &Lab, user: &User, etcd: &str) {
    let [file, folder] = ["ours.db", "ours"].map(|name| user.path(name).to_str().unwrap().to_owned());
    let saved = lab.admin().run(&["etcd", "save", &file]);
    assert_eq!(saved.code, 0, "{}{}", saved.out, saved.err);
    let tool = Path::new(lab.fact("/etcdctl")).with_file_name(if etcd == "3.4" { "etcdctl-3.4" } else { "etcdutl" });
    let restored = Command::new(tool).args(["snapshot", "restore", &file, "--data-dir", &folder]).output().unwrap();
    assert!(restored.status.success(), "{restored:?}");
    let [ours, copy] = [file, folder + "/member/snap/db"].map(|file| user.json(&["etcd", "verify", &file]).1);
    assert_eq!(ours["side_file"]["revision"], copy["contents"]["revision"]);
    assert_eq!(ours["contents"]["keys"], copy["contents"]["keys"]);
}

/// Returns the snapshot, having compared what `verify` says of it with the live cluster.
fn says_whose_it_is(lab: &Lab, user: &User, etcd: &str) -> Vec<u8> {
    let renewed = json!({"renewTime": "2023-03-14T19:00:00.000000Z"});
    let metadata = json!({"name": "beat", "namespace": "kube-system"});
    lab.create(
        &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": renewed}),
    );
    lab.etcdctl(&["put", "/elsewhere/large", &"x".repeat(100_000)]);
    lab.etcdctl(&["put", "/elsewhere/sealed", "k8s:enc:aescbc:v1:one:..."]);
    lab.etcdctl(&["put", "/elsewhere/gone", "x"]);
    lab.etcdctl(&["del", "/elsewhere/gone"]);
    // A member's store catches up with its answers on a read.
    lab.etcdctl_on_one_member(&["get", "/elsewhere/gone"]);
    let whole = save(lab, &user.path("saved"));

    let (code, answer) = verify(user, &whole);
    let contents = &answer["contents"];
    assert_eq!((code, &answer["integrity"]), (0, &json!("proven")), "{answer:#}");
    let by_etcd =
        |words: &[&str]| serde_json::from_str::<Value>(&lab.etcdctl(&[words, &["-w", "json"]].concat())).unwrap();
    let revision = by_etcd(&["snapshot", "status", user.path("saved").to_str().unwrap()])["revision"].take();
    let keys = by_etcd(&["get", "", "--prefix", "--keys-only", "--rev", &revision.to_string()])["count"].take();
    assert_eq!((&contents["revision"], &contents["keys"], &contents["encrypted"]), (&revision, &keys, &json!(1)));
    assert_eq!((&contents["etcd_version"], &contents["members"]), (&json!(etcd), &json!(["cp-1", "cp-2", "cp-3"])));
    // The API server may have renewed a Lease of its own since.
    let leases = lab.get("leases -A");
    let is_a_renewal = |lease: &Value| {
        lease["spec"]["renewTime"].as_str().unwrap()[..13] == contents["last_heartbeat"].as_str().unwrap()[..13]
    };
    assert!(leases["items"].as_array().unwrap().iter().any(is_a_renewal), "{contents:#}");

    let bundle =
        lab.get("configmap extension-apiserver-authentication -n kube-system")["data"]["client-ca-file"].take();
    let (_, ca) = x509_parser::pem::parse_x509_pem(bundle.as_str().unwrap().as_bytes()).unwrap();
    std::fs::write(user.path("ca.der"), ca.contents).unwrap();
    let sum = Command::new("sha256sum").arg(user.path("ca.der")).output().unwrap().stdout;
    let [cluster] = contents["clusters"].as_array().unwrap().as_slice() else { panic!("{contents:#}") };
    assert_eq!(cluster["kube_system_uid"], lab.get("namespace kube-system")["metadata"]["uid"]);
    assert_eq!(cluster["ca"]["sha256"].as_str().unwrap().as_bytes(), &sum[..64]);

    let (code, packed) = verify(user, &gzip(&whole));
    assert_eq!((code, &packed["gzipped"], &packed["contents"]), (0, &json!(true), contents));
    ours_restores_with_etcds_tools(lab, user, etcd);
    lab.run(&["kill", "etcd/cp-2"]);
    let (code, copy) = verify(user, &std::fs::read(lab.path("nodes/cp-2/etcd/member/snap/db")).unwrap());
    assert_eq!((code, &copy["integrity"]), (3, &json!("unproven")), "{copy:#}");
    assert_eq!(copy["contents"]["clusters"], contents["clusters"]);
    assert_holds(&user.run(&["etcd", "verify", "given"]).out, &["integrity unproven", "kube-system UID"]);
    whole
}

#[test]
fn snapshots_of_etcd_3_4_under_kubernetes_1_23_are_read_and_damage_is_named() {
    let (lab, user) = (Lab::up(&["--etcd", "3.4"]), User::new());
    let whole = says_whose_it_is(&lab, &user, "3.4");
    let cause = |bytes: &[u8]| {
        let (code, answer) = verify(&user, bytes);
        assert_eq!((code, &answer["contents"]), (1, &Value::Null), "{answer:#}");
        answer["damage"]["cause"].as_str().unwrap().to_owned()
    };
    let (packed, size) = (gzip(&whole), whole.len());
    for cut in
        [&whole[..0], &whole[..size / 2], &whole[..size - 4_096], &whole[..size - 1], &packed[..packed.len() - 9]]
    {
        assert_eq!(cause(cut), "truncated", "{} bytes", cut.len());
    }
    let mut random = fastrand::Rng::with_seed(314);
    let mut flipped = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        let at = random.usize(bytes.len() / 2..bytes.len());
        bytes[at] ^= 1 << random.u8(..8);
        bytes
    };
    for _ in 0..20 {
        assert_eq!(cause(&flipped(&whole)), "digest");
    }
    assert_eq!(cause(&[&packed[..packed.len() - 8], &[0; 8]].concat()), "compression");
}

#[test]
fn snapshots_of_etcd_3_5_under_kubernetes_1_34_are_read_also_after_a_restore() {
    let (lab, user) = (Lab::up(&["--kubernetes", "1.34"]), User::new());
    let (_, before) = verify(&user, &says_whose_it_is(&lab, &user, "3.5"));
    let restored = Command::new(Path::new(lab.fact("/etcdctl")).with_file_name("etcdutl"))
        .args([
            "snapshot",
            "restore",
            "saved",
            "--data-dir",
            "restored",
            "--bump-revision",
            "1000000",
            "--mark-compacted",
        ])
        .current_dir(user.path(""))
        .output()
        .unwrap();
    assert!(restored.status.success(), "{restored:?}");
    // Broken settings must not stand between anyone and their backup.
    user.configure("this is not TOML");
    let (code, after) = user.json(&["etcd", "verify", "restored/member/snap/db"]);
    let (before, after) = (&before["contents"], &after["contents"]);
    assert_eq!((code, &after["keys"], &after["clusters"]), (3, &before["keys"], &before["clusters"]));
    assert_eq!(after["revision"], before["revision"].as_i64().unwrap() + 1_000_000);

    let folder = user.run(&["etcd", "verify", "restored"]);
    assert_eq!(folder.code, 2);
    assert_holds(&folder.err, &["is a folder", "member/snap/db"]);
}
