//! The library, through the programs in `examples/`.

use std::process::Command;

use quorate::{Cluster, Verdict};

use crate::harness::{Lab, QUORATE, User, assert_holds};

/// Its exit code, and all that it printed.
fn example(user: &User, name: &str, arguments: &[&str]) -> (i32, String) {
    let program = std::path::Path::new(QUORATE).with_file_name("examples").join(name);
    let mut command = Command::new(program);
    let output = command.env_clear().envs(&user.environment).args(arguments).output().expect("the examples are built");
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_upgrade_gate_fails_on_the_old_label_and_on_a_cluster_that_it_cannot_read() {
    let lab = Lab::up(&[]);
    let user = lab.observer();
    let (code, text) = example(&user, "upgrade_gate", &["1.24"]);
    assert_holds(&text, &["[routes-missing]", "node-role.kubernetes.io/master", ": Critical"]);
    assert_eq!(code, 1);

    let objects = lab.kubectl(&["get", "nodes,bgppeers,bgpconfigurations,ippools", "-o", "yaml"], "");
    let old = user.write("old.yaml", &objects);
    let mended = user.write(
        "mended.yaml",
        &objects.replace("has(node-role.kubernetes.io/master)", "has(node-role.kubernetes.io/control-plane)"),
    );
    assert_eq!(example(&user, "upgrade_gate", &["1.24", &old]).0, 1);
    let (code, text) = example(&user, "upgrade_gate", &["1.24", &mended]);
    assert_eq!(code, 0, "{text}");
    assert_eq!(example(&user, "upgrade_gate", &["soon"]).0, 2);

    // In this process, nothing of the machine's own may be read, so every source is named.
    let settings = user.path(".config/quorate/config.toml");
    let cluster = Cluster::new().kubeconfig(lab.fact("/kubeconfig")).option("config", settings).option("timeout", "20");
    let bgp = cluster.bgp().unwrap();
    assert_eq!((bgp.missing_routes, bgp.nodes.iter().filter(|node| node.reflector).count()), (Some(0), 3));
    assert_holds(&cluster.clone().option("colour", "red").bgp().unwrap_err().to_string(), &["--colour"]);
    let files = Cluster::new().manifests(&mended).option("config", user.path(".config/quorate/config.toml"));
    assert_eq!(files.check().unwrap().verdict, Verdict::Fine);

    lab.run(&["kill", "api"]);
    let (code, text) = example(&user, "upgrade_gate", &["1.24"]);
    assert!(code != 0 && !text.contains(": Fine"), "{text}");
}

#[test]
fn the_leader_moves_only_past_the_guards_and_into_the_journal() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = || lab.etcd_user(&lab.endpoints());
    let leader = || user().ask("status etcd").1["clusters"][0]["leader"].as_str().unwrap().to_owned();
    let first = leader();

    let (code, text) = example(&user().with("QUORATE_READ_ONLY", "1"), "move_leader", &[&first]);
    assert_holds(&text, &["QUORATE_READ_ONLY"]);
    assert_eq!((code, leader()), (1, first.clone()));

    let mover = user();
    let (code, text) = example(&mover, "move_leader", &[&first]);
    assert_eq!(code, 0, "{text}");
    assert_ne!(leader(), first);
    assert_eq!(mover.ask("journal").1["runs"].as_array().unwrap().len(), 1);
    assert_eq!(example(&mover, "move_leader", &[&first]), (0, format!("{first} does not lead\n")));
}
