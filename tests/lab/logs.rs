//! The merged tail, from pods and from files.

use std::fs::OpenOptions;
use std::io::Write;

use crate::harness::{Follower, Lab, User, assert_holds};

#[test]
fn a_tail_survives_restarts_without_repeats_and_owns_up_to_drops() {
    let lab = Lab::up(&[]);
    let user = lab.observer();
    let merged = user.run(&["logs"]);
    assert_eq!(merged.code, 0, "{}", merged.err);
    assert_holds(
        &merged.out,
        &["calico-node worker-6 bird: ", "etcd cp-2 ", "kube-apiserver cp-1 ", "event Pod/shop/web-1 Started"],
    );

    let no_ssh = user.run(&["logs", "--ssh", "cp-1", "--ssh-command", "false"]);
    assert!(no_ssh.code == 3 && no_ssh.err.contains("Host cp-1"), "{}", no_ssh.err);

    let follower = Follower::start(&user, &["-l", "app=web", "-n", "shop"]);
    lab.run(&["say", "shop/web-1", "first", "--times", "3"]);
    follower.until("first 3");
    lab.run(&["kill", "api"]);
    follower.until("--- interrupted");
    lab.run(&["say", "shop/web-1", "unseen", "--times", "3"]);
    lab.run(&["revive", "api"]);
    follower.until("unseen 3");
    lab.run(&["restart-pod", "shop/web-1"]);
    follower.until("--- the container restarted");
    lab.run(&["say", "shop/web-1", "last \x1b]0;title\x07 password=hunter2"]);
    let out = follower.until(r"last \u{1b}]0;title\u{7} password=[hidden]");
    for line in ["first 1", "first 3", "unseen 1", "unseen 3", "last "] {
        assert_eq!(out.matches(line).count(), 1, "{line} in:\n{out}");
    }
    let previous = user.run(&["logs", "-l", "app=web", "-n", "shop", "--previous"]).out;
    assert!(previous.contains("unseen 3") && !previous.contains("last "), "{previous}");

    user.configure("logs.max_streams = 4");
    assert_eq!(user.run(&["logs", "-l", "k8s-app=calico-node", "-n", "kube-system"]).code, 3);
    let mut console = user.console(&[]);
    console.press(":logs app=web -n shop\r/web-1\r");
    console.line(&["last ", "[hidden]"]);
    console.line(&["following 5 sources, 10 left out"]);
    console.press("kp");
    console.line(&["Previous run of web-1/web"]);
    console.line(&["unseen 3"]);
    console.press("4/dropped\rG");
    lab.run(&["say", "shop/web-1", "flood", "--times", "20000"]);
    console.line(&["lines dropped: too many a second"]);
}

#[test]
fn a_file_is_followed_through_rotation_with_no_cluster() {
    let user = User::new();
    let path =
        user.write("app.log", "2026-03-01T08:00:00Z stderr F E0301 08:00:00.000 1 x.go:1] old error\r\nplain\r\n");
    assert_eq!(user.run(&["logs", "--log-file", &path, "--level", "error"]).out.lines().count(), 1);
    assert_eq!(user.run(&["logs", "--log-file", "gone.log"]).code, 2);

    let follower = Follower::start(&user, &["--log-file", &path]);
    follower.until("plain");
    let mut old = OpenOptions::new().append(true).open(&path).unwrap();
    std::fs::rename(&path, user.path("app.log.1")).unwrap();
    writeln!(old, "last words").unwrap();
    user.write("app.log", "fresh start\n");
    let out = follower.until("fresh start");
    assert_holds(&out, &["2026-03-01 08:00:00Z file app.log E0301", "last words", "rotated"]);
    assert_eq!(out.matches("plain").count(), 1);
}

#[test]
fn since_reads_past_the_usual_tail_and_says_when_it_is_cut() {
    let (user, now) = (User::new(), jiff::Timestamp::now());
    let line = |minutes, text| format!("{} {text}\n", now - jiff::SignedDuration::from_mins(minutes));
    let path = user.write("app.log", &(line(90, "old\n  its stack") + &line(5, "new\n  its stack").repeat(40)));
    let read = |more: &[&str]| user.run(&[&["logs", "--log-file", &path, "--since"], more].concat());
    let hour = read(&["1h"]).out;
    assert!(hour.lines().count() == 80 && !hour.contains("old"), "{hour}");
    assert_eq!(read(&["1h", "--tail", "81"]).out, hour);
    assert_eq!(read(&["2h"]).out.lines().count(), 82);
    assert_holds(read(&["1h", "--tail", "10"]).out.lines().next().unwrap(), &["earlier lines may be missing"]);
    assert_eq!(read(&["yesterday"]).code, 2);
}

#[test]
fn secrets_in_a_log_are_hidden_and_error_messages_are_not() {
    let user = User::new();
    let secrets = [
        "kubeadm join --token hunter2",
        "token: hunter2",
        "password = hunter2",
        "AWS_SECRET_ACCESS_KEY=hunter2",
        "X-Api-Key: hunter2",
        "GET https://a.example/health?access_key=hunter2",
        &format!("-----BEGIN PRIVATE KEY-----\n{}\nAAAhunter2==\n-----END PRIVATE KEY-----", "Ahunter2".repeat(8)),
        &format!("-----BEGIN PRIVATE KEY-----\n{}\nAhunter2\n-----END PRIVATE KEY-----", "Ahunter2".repeat(8)),
    ];
    let needed = ["invalid bearer token, token has expired", "secretName: db-auth", "topologyKey=zone", "after"];
    let path = user.write("app.log", &([secrets.join("\n"), needed.join("\n")].join("\n") + "\n"));
    for format in ["text", "json"] {
        let out = user.run(&["logs", "--log-file", &path, "-o", format]).out;
        assert!(!out.contains("hunter2") && out.matches("[hidden]").count() == 10, "{out}");
        assert_holds(&out, &needed);
    }
}
