//! The flight recorder, its observers, the report and the demo.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, QUORATE, Running, Terminal, User, assert_holds, signal, text, within};

const PLANTED: [&str; 6] =
    ["in-a-secret", "in-an-annotation", "in-a-variable", "in-a-log-line", "in-an-event", "in-an-argument"];

/// By the documented format, not by the product's reader.
fn unpacked(recording: &str) -> String {
    let mut all = Vec::new();
    for segment in recording.split("quorate-recording 1\n") {
        let mut inflater = flate2::write::DeflateDecoder::new(&mut all);
        segment
            .lines()
            .for_each(|line| inflater.write_all(&BASE64_STANDARD_NO_PAD.decode(line).unwrap()[13..]).unwrap());
        inflater.flush().unwrap();
    }
    String::from_utf8(all).unwrap()
}

fn newest_ends_with_current_nodes(user: &User) -> bool {
    const NODES_ARE_CURRENT: u8 = 32;
    let folders = std::fs::read_dir(user.path(".local/state/quorate/recordings")).unwrap();
    let files =
        folders.flat_map(|folder| std::fs::read_dir(folder.unwrap().path())).flatten().map(|file| file.unwrap().path());
    // Not by name: the names of two that began in the same second are in random order.
    let recordings = files.filter(|file| file.extension() == Some("qrec".as_ref()));
    let newest = recordings.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();
    let text = std::fs::read_to_string(newest).unwrap();
    let last = BASE64_STANDARD_NO_PAD.decode(text.lines().last().unwrap_or_default()).unwrap_or_default();
    last.get(12).is_some_and(|marks| marks & NODES_ARE_CURRENT != 0)
}

fn plant(lab: &Lab) {
    lab.change("create secret generic db -n shop --from-literal password=in-a-secret");
    for object in ["node cp-1", "bgppeer rr-mesh", "pod etcd-cp-1 -n kube-system", "namespace shop"] {
        lab.change(&format!("annotate {object} example.com/key=in-an-annotation"));
    }
    let (labels, variable) = (json!({"k8s-app": "calico-node"}), json!({"name": "KEY", "value": "in-a-variable"}));
    let spec = json!({"nodeSelector": {"kubernetes.io/os": "linux"}, "containers": [{"name": "a", "image": "a", "env": [variable], "args": ["--key=in-an-argument"]}]});
    let metadata = json!({"name": "planted", "namespace": "kube-system", "labels": labels});
    lab.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    lab.create(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }));
    lab.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "planted", "namespace": "shop"}, "type": "Warning",
        "involvedObject": {"kind": "Pod", "namespace": "shop", "name": "web-1"}, "reason": "Failed", "message": "in-an-event",
    }));
}

/// In the lab, the account and its group are both `ops`.
fn a_feed_is_shared_with_a_group_and_goes_with_a_killed_publisher(user: &User) {
    let folder = user.path("feeds");
    std::fs::create_dir(&folder).unwrap();
    let (place, files) =
        (format!("cp-3:{}/", folder.display()), || folder.read_dir().unwrap().flatten().collect::<Vec<_>>());
    let publish = |group| user.console(&["record", "--publish", &place, "--publish-group", group]);
    let mut refused = publish("nobody-here");
    within(PATIENCE, || refused.raw().contains("first read is complete").then_some(()).ok_or_else(|| refused.raw()));
    assert_holds(&refused.raw(), &["cannot be shared with the group nobody-here; the groups of ops there are: ops"]);
    refused.press("\x03");
    assert_eq!(refused.child.wait().unwrap().exit_code(), 2);

    let publisher = publish("ops");
    publisher.line(&["the group ops can read the feed"]);
    let modes: Vec<_> = files().iter().map(|it| it.metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o640]);
    signal(publisher.child.process_id().unwrap(), Signal::KILL);
    within(PATIENCE, || files().is_empty().then_some(()).ok_or("the feed is still there".into()));
}

fn a_late_observer_of_a_reopened_console_gets_the_timeline(console: &mut Terminal, user: &User) {
    let feed = user.path("later-feed");
    console.press("Pcp-3:/no/such/folder/feed\r");
    console.line(&["nothing is published"]);
    console.press(&format!("Pcp-3:{}\r", feed.display()));
    console.line(&["Observers paste this"]);
    let observer = User::new();
    let mut late = observer.console(&["--recording", feed.to_str().unwrap(), "--follow"]);
    late.line(&["OBSERVING"]);
    late.press("H");
    for part in ["- From", "Pod network down", "webhook restore", "(done, by", "paged |"] {
        late.line(&[part]);
    }
    console.press("P\r");
    late.line(&["The responder closed the feed"]);
    within(PATIENCE, || (!feed.exists()).then_some(()).ok_or("the feed is still there".into()));
}

#[test]
fn a_silence_is_followed_by_other_consoles_and_by_check_until_it_expires_or_things_get_worse() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.etcd_user(&lab.endpoints());
    let (mut console, other) = (user.console(&[]), user.console(&[]));
    [&console, &other].into_iter().for_each(|it| drop(it.line(&["quorum held 3/3"])));
    lab.run(&["kill", "etcd/cp-1"]);
    console.line(&["▲ etcd", "cp-1"]);
    console.press("m3s a drill\r");
    other.line(&["1 finding is silenced"]);
    other.line(&["▲ etcd", "cp-1"]);
    console.line(&["▲ etcd", "cp-1"]);
    console.press("m1h a new disk\r");
    other.line(&["1 finding is silenced"]);
    assert_holds(&user.run(&["check"]).out, &["1 finding is silenced", "a new disk"]);
    lab.run(&["kill", "etcd/cp-2"]);
    other.line(&["✖", "quorum"]);
    assert_eq!(user.run(&["check"]).code, 1);
}

#[test]
fn an_outage_is_recorded_followed_replayed_and_reported() {
    let lab = Lab::up(&[]);
    plant(&lab);
    let ssh: Value = lab.run(&["ssh"]).parse().unwrap();
    let user = lab.admin().with("QUORATE_SSH_COMMAND", text(&ssh["command"]));
    let (file, feed) = (user.path("whole.qrec"), user.path("feed"));
    let mut recorder = user.command(&["record", "whole.qrec", "-o", "json"]);
    let mut recorder = Running(recorder.stdout(Stdio::piped()).spawn().unwrap());
    let mut live =
        BufReader::new(recorder.0.stdout.take().unwrap()).lines().map(|line| line.unwrap().parse::<Value>().unwrap());
    let mut seen = vec![live.next().unwrap()];

    // The responder's feed is so small that it is replaced again and again.
    let capped =
        user.write("capped.toml", "etcd.kubeadm_folder = '~/none'\nbgp.sockets = []\nrecording.max_size = '16Ki'");
    let mut responder = user.console(&["--config", &capped, "--publish", &format!("cp-3:{}", feed.display())]);
    responder.line(&["Observers paste this"]);
    let invitation = responder.raw().lines().find(|line| line.starts_with("ssh -n cp-3")).unwrap().trim().to_owned();
    let observer = User::new();
    let pasted = invitation.replacen("ssh", text(&ssh["command"]), 1).replace("| quorate", &format!("| {QUORATE}"));
    let mut by_ssh = Terminal::open(&observer, &["sh", "-c", &pasted]);
    let by_file = observer.console(&["--recording", feed.to_str().unwrap(), "--follow"]);
    by_ssh.line(&["OBSERVING"]);
    by_ssh.line(&["21 of 21"]);

    responder.press("0");
    lab.run(&["say", "kube-system/etcd-cp-1", "in-a-log-line"]);
    responder.press("4/in-a-log\r");
    responder.line(&["in-a-log-line"]);
    lab.run(&["pi-day"]);
    [&by_ssh, &by_file].into_iter().for_each(|it| drop(it.line(&["Pod network down", "master left cp-1, cp-2, cp-3"])));
    responder.press("0npaged | <b>everyone</b> [now](x)\r");
    responder.press(":do webhook bypass policy\r");
    responder.line(&["every guard passes"]);
    responder.press("\rpolicy\r");
    by_ssh.press("R");
    by_ssh.line(&["Run", "done"]);
    by_ssh.press(":do node cordon cp-1\r");
    by_ssh.line(&["did not look at this plan"]);
    user.act("node label cp-1 cp-2 cp-3 node-role.kubernetes.io/master= --override dry-run --reason in-a-hurry");
    by_ssh.press("0");
    [&by_ssh, &by_file].into_iter().for_each(|it| drop(it.line(&["21 of 21"])));
    let published = std::fs::read_to_string(&feed).unwrap();
    assert_eq!(feed.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(published.len() < 32 << 10 && !unpacked(&published).contains(r#"["Pointed""#));

    signal(responder.child.process_id().unwrap(), Signal::STOP);
    [&by_ssh, &by_file].into_iter().for_each(|it| drop(it.line(&["The feed went silent"])));
    by_ssh.title_within(PATIENCE, "1 BGP", "stale");
    signal(responder.child.process_id().unwrap(), Signal::CONT);
    by_ssh.line(&["OBSERVING"]);
    responder.press("q");
    by_ssh.line(&["The responder closed the feed"]);
    drop((by_ssh, by_file));
    within(PATIENCE, || (!feed.exists()).then_some(()).ok_or("the feed is still there".into()));

    signal(recorder.0.id(), Signal::TERM);
    seen.extend(live);
    assert!(
        recorder.0.wait().unwrap().success() && seen.iter().any(|it| it["findings"][0]["code"] == "routes-missing")
    );
    for moment in &seen {
        let replayed = observer.ask(&format!("check --recording {}@{}", file.display(), text(&moment["at"]))).1;
        assert_eq!(replayed["findings"], moment["findings"]);
    }

    let outage = seen.iter().rfind(|it| it["findings"][0]["code"] == "routes-missing").unwrap();
    let is_down = |it: &&Value| it["findings"][0]["summary"].as_str().is_some_and(|it| it.contains("network down"));
    let at = text(&seen.iter().find(is_down).unwrap_or(outage)["at"]);
    let diff = user.ask(&format!("diff whole.qrec@start whole.qrec@{at}")).1;
    assert_holds(&diff["changes"][0].to_string(), &["critical", "master left cp-1, cp-2, cp-3", "72 pod routes"]);
    assert_holds(&user.ask("diff whole.qrec@start").1["changes"][0].to_string(), &["from v1.23.6 to v1.24.3"]);
    user.run(&["note", "it was password=in-a-secret"]);
    let report = user.run(&["report", "whole.qrec"]).out;
    assert_holds(
        &report,
        &[
            "**Pod network down",
            "The last critical finding cleared",
            "it was `password=[hidden]`",
            "The guard `dry-run` was overridden: in-a-hurry.",
            "paged `|` `<b>everyone</b>` `[now](x)`",
        ],
    );
    let undo = report.split('`').rfind(|part| part.starts_with("quorate undo ")).unwrap();
    assert_holds(&user.run(&["undo", &undo["quorate undo ".len()..], "--dry-run"]).out, &["cp-1"]);

    let of_console = user.run(&["report"]);
    let path = of_console.err.trim().strip_prefix("quorate: from ").unwrap().split(';').next().unwrap();
    let stored = [path, file.to_str().unwrap()].map(|path| unpacked(&std::fs::read_to_string(path).unwrap())).concat();
    assert_holds(&stored, &["rr-mesh", "planted"]);
    let token = std::fs::read_to_string(lab.fact("/kubeconfig")).unwrap();
    let token = token.split_once("token: ").unwrap().1.lines().next().unwrap().trim_matches('"');
    for secret in PLANTED.iter().chain(&[token, "PRIVATE KEY"]) {
        assert!(
            [&stored, &unpacked(&published), &report, &of_console.out].iter().all(|it| !it.contains(secret)),
            "{secret}"
        );
    }

    let whole = std::fs::read_to_string(&file).unwrap();
    user.write("damaged.qrec", &format!("{whole}AAAAAAAAAAAAAAAAAAAAAAAA\n{whole}"));
    assert_eq!(user.run(&["report", "damaged.qrec"]).code, 3);
    a_feed_is_shared_with_a_group_and_goes_with_a_killed_publisher(&user);

    // The responder's tiny cap may have kept only the moments after its freeze, in which nothing was current.
    let mut earlier = user.console(&[]);
    earlier.line(&["21 of 21"]);
    a_late_observer_of_a_reopened_console_gets_the_timeline(&mut earlier, &user);
    within(PATIENCE, || newest_ends_with_current_nodes(&user).then_some(()).ok_or("it has not settled".into()));
    drop(earlier);
    lab.run(&["kill", "api", "etcd/cp-1", "etcd/cp-2", "etcd/cp-3"]);
    let console = user.console(&[]);
    console.title_within(PATIENCE, "2 Selectors", "last known");
    assert!(!console.screen().contains("No problem found"));
}

#[test]
fn the_demo_shows_every_pane_and_answers_questions_with_no_cluster() {
    let user = User::new();
    let mut console = user.console(&["demo"]);
    console.line(&["DEMO PAUSED"]);
    for part in ["21 of 21", "2 Selectors", "quorum held 3/3", "4 Logs", "1 over", "2 bound", "Space plays on"] {
        console.line(&[part]);
    }
    console.press("g");
    console.line(&["step 1 of", "blocked"]);
    console.press("0wupgrade 1.24\r");
    console.line(&["would take the pod network down"]);
    console.press("0 ");
    console.line(&["Someone skips the preflight"]);
    console.press("wupgrade 1.24\r");
    console.line(&["would take the pod network down"]);
    console.press(" ++++");
    console.line(&["The upgrade took one label"]);
    console.title_within(PATIENCE, "1 BGP", "routes missing");
    let outages = [("", "Pod network down"), ("0]]]", "locks the scheduler out"), ("0]]", "NOSPACE alarm is raised")];
    for (keys, top_line) in outages {
        console.press(keys);
        console.line(&["✖", top_line]);
        console.press("a\r");
        console.line(&["as it was planned at"]);
    }
    console.press("0:seek end\r");
    console.line(&["DEMO ENDED"]);
    console.press("[[[[[[[[[[[[[[[[");
    console.line(&["v1.23.6"]);
    console.press("q");
    assert!(console.child.wait().unwrap().success() && !user.path(".local").exists());
}

#[test]
fn a_full_disk_stops_only_the_recording_and_only_while_it_is_full() {
    let lab = Lab::up(&["--only", "etcd"]);
    let user = lab.etcd_user(&lab.endpoints());
    let script = "mkdir -p ~/.local/state && mount -t tmpfs -o size=80m none ~/.local/state
        head -c 81m /dev/zero >~/.local/state/ballast; exec \"$0\"";
    let console = Terminal::open(&user, &["unshare", "--map-root-user", "--mount", "sh", "-c", script, QUORATE]);
    console.line(&["not recording"]);
    console.line(&["quorum held 3/3"]);
    lab.run(&["kill", "etcd/cp-1"]);
    console.line(&["quorum held 2/3"]);

    let ballast = user.path(".local/state/ballast");
    std::fs::remove_file(format!("/proc/{}/root{}", console.child.process_id().unwrap(), ballast.display())).unwrap();
    within(PATIENCE, || (!console.screen().contains("not recording")).then_some(()).ok_or_else(|| console.screen()));
}
