//! Traffic steps through real HAProxy, judged by what the servers behind it receive.

mod haproxy;
mod secrets;

use std::io::{BufRead, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::harness::{Lab, User, assert_holds, blockers, guard, joined, text, until};

const RAMP: &str = "traffic ramp web --soak 1 --confirm web";

fn shares(user: &User) -> Vec<f64> {
    let status = user.ask("status traffic").1;
    status["routes"][0]["instances"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["percent"].as_f64().unwrap().round())
        .collect()
}

#[track_caller]
fn ends(user: &User, words: &str, outcome: &str, parts: &[&str]) {
    let (code, answer) = user.ask(words);
    assert_eq!((code, &answer["outcome"]), (1, &json!(outcome)), "{answer:#}");
    assert_holds(text(&answer["detail"]), parts);
}

#[test]
fn each_step_gives_its_share_on_unequal_sides() {
    for sides in ["--live 2 --standby 1", "--live 7 --standby 1", "--live 1 --standby 3 --instances 2"] {
        let (lab, user) = (Lab::up(&["--only", "etcd"]), User::new());
        let edge = lab.edge_for(&User::new(), &format!("{sides} --rate 0 --no-prometheus"));
        let [sockets, live, standby] = ["tcp_sockets", "live", "standby"].map(|key| joined(&edge[key]));
        for asked in [1.0_f64, 5.0, 10.0, 20.0, 35.0, 55.0, 80.0, 100.0, 0.0] {
            user.act(&format!("traffic set web {asked} --sockets {sockets} --backend web --live {live} --standby {standby} --confirm web"));
            let measured = lab.measured_share(2_000);
            assert!((measured - asked).abs() <= (asked / 4.0).min(1.0), "{sides}: {measured}% for {asked}%");
        }
    }
}

#[test]
fn a_backend_that_fails_at_35_takes_the_ramp_back_to_20() {
    let (lab, user) = (Lab::up(&["--only", "etcd"]), User::new());
    lab.edge_for(&user, "--rate 400 --no-prometheus");
    user.act("traffic set web 0 --confirm web");
    let finding = user.ask("check").1["findings"][0].take();
    assert_holds(&finding.to_string(), &["traffic-reduced", "warning", "web is at 0%", "quorate traffic ramp web"]);
    assert_eq!(finding["actions"], json!([]));
    lab.run(&["edge-fragile", "27"]);
    ends(
        &user,
        "traffic ramp web --soak 2 --min-requests 4 --confirm web",
        "failed",
        &["At 35% a gate failed: haproxy:", "Stepped back to 20%"],
    );
    assert!((lab.measured_share(1_000) - 20.0).abs() <= 1.0);
    let left = user.ask("check").1["findings"].to_string();
    assert_holds(&left, &["The ramp of web stepped back to 20%. At 35% a gate failed", "It can stay at 20%"]);

    // Killed in a step, it goes on from that step, and another ramp is kept out meanwhile.
    lab.run(&["edge-fragile", "100"]);
    let (process, mut lines) = user.start("resume --confirm web");
    until(&mut lines, "Step 5: 35% passed");
    until(&mut lines, "Writing: ");
    assert_eq!(blockers(&user.plan("traffic ramp web")), ["lock"]);
    drop(process);
    let plan = user.plan("resume");
    assert_eq!(plan["steps"].as_array().unwrap().iter().filter(|step| step["done"] == true).count(), 5);
    assert_holds(text(&user.act("resume --confirm web")["detail"]), &["100% passed, measured at 100.0%"]);
    assert_eq!(user.ask(RAMP).1["outcome"], "unneeded");
    user.act("undo --confirm web");
    assert_eq!(lab.measured_share(200), 0.0);

    // After a failed ramp from the configured weights, a reload to them is not taken for our own doing.
    lab.run(&["edge-reload"]);
    lab.run(&["edge-fragile", "27"]);
    ends(&user, &format!("{RAMP} --steps 50,100"), "failed", &["Stepped back to 0%"]);
    lab.run(&["edge-reload"]);
    assert_holds(&user.ask("check").1["findings"].to_string(), &["was set to 0%", "as after a reload"]);
    assert_eq!(user.plan("traffic ramp web")["steps"].as_array().unwrap().len(), 8);
    user.act("traffic set web 100 --confirm web");
    assert_eq!(user.ask("check").1["findings"], json!([]));
}

#[test]
fn up_needs_a_standby_down_needs_nothing_and_other_hands_are_noticed() {
    let (lab, user) = (Lab::up(&["--only", "etcd"]), User::new());
    let edge = lab.edge_for(&user, "--instances 2 --rate 0 --no-prometheus");
    let by_hand = |line: &str| {
        let mut socket = UnixStream::connect(text(&edge["sockets"][1])).unwrap();
        writeln!(socket, "{line}").unwrap();
        assert!(std::io::BufReader::new(socket).lines().all(|line| line.unwrap().is_empty()));
    };
    assert_holds(&user.plan("traffic ramp web")["blast_radius"].to_string(), &["LOWERING the share from 100% to 1%"]);
    assert_eq!(blockers(&user.ask("traffic set web 0 --read-only --confirm web").1), ["read-only"]);
    user.act("traffic set web 20 --confirm web");
    let refused = user.run(&["traffic", "set", "web", "0", "--live", "app1;set weight web/app2 0", "--confirm", "web"]);
    assert_eq!((refused.code, shares(&user)), (2, vec![20.0, 20.0]), "{}", refused.err);
    assert_eq!(
        blockers(&user.plan(&format!("traffic set web 50 --sockets {}", text(&edge["user_socket"])))),
        ["edge", "share"]
    );
    assert_eq!(blockers(&user.plan("traffic set web 50 --live app1")), ["edge", "share"]);

    lab.run(&["edge-server", "sorry1", "down"]);
    assert_holds(text(&guard(&user.plan("traffic set web 35"), "standby")["detail"]), &["gets everything"]);
    assert_holds(&user.plan("traffic set web 5")["warnings"].to_string(), &["The standby (sorry1) is down"]);
    ends(&user, "traffic set web 5 --confirm web", "failed", &["The weights are set", "gets 100%, not 5%"]);
    user.act("traffic set web 0 --confirm web");
    assert_eq!(user.ask("check").1["findings"][0]["code"], "traffic-unserved");
    lab.run(&["edge-server", "sorry1", "up"]);
    let first = user.act("traffic set web 10 --confirm web")["run"].take();
    user.act("traffic set web 5 --confirm web");
    assert_holds(&user.run(&["undo", text(&first), "--confirm", "web"]).err, &["was changed since"]);

    lab.run(&["edge-reload", "1"]);
    let findings = user.ask("check").1["findings"].take();
    assert_holds(&findings[0].to_string(), &["traffic-changed", "was set to 5%", "as after a reload", "which is 100%"]);
    assert_eq!(findings[1]["code"], "traffic-reduced", "the other instance is still at 5%");
    user.act("traffic set web 5 --confirm web");

    // With no traffic the step holds. A reload is undone, a person's change is not, and a step down gets past the lock.
    let (_process, mut lines) = user.start(RAMP);
    until(&mut lines, "Holding at 10%: haproxy: 0 errors in 0 live requests, too few");
    lab.run(&["edge-reload", "0"]);
    until(&mut lines, "is back at its configured weights");
    until(&mut lines, "Writing: ");
    user.eventually(&["status", "traffic"], |status| status["routes"][0]["instances"][0]["percent"] == 10.0);
    user.act("traffic set web 0 --confirm web");
    assert!(lines.all(|line| !line.unwrap().contains("Writing: ")));
    assert_eq!(shares(&user), [0.0, 0.0]);

    let (mut process, mut lines) = user.start(RAMP);
    until(&mut lines, "Holding at 1%");
    by_hand("set weight web/app2 77");
    assert_holds(
        &std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap(),
        &["BLOCKED", "someone else", "app2=77"],
    );
    assert_eq!(blockers(&user.plan("resume")), ["unchanged"]);

    lab.run(&["kill", "haproxy/0"]);
    assert_eq!(blockers(&user.plan("traffic set web 90")), ["edge"]);
    std::fs::remove_dir_all(user.path(".local/state/quorate/journal")).unwrap();
    user.write(".local/state/quorate/journal", "");
    ends(&user, "traffic set web 0 --confirm web", "interrupted", &["Each instance that answers was written to"]);
    assert_eq!(user.ask("status traffic").1["routes"][0]["instances"][1]["percent"], 0.0);
}

#[test]
fn prometheus_passes_fails_and_holds_on_anything_less_than_a_fresh_number() {
    let (lab, user) = (Lab::up(&["--only", "etcd"]), User::new());
    let edge = lab.edge_for(&user, "--rate 200");
    let live = r#"haproxy_server_http_responses_total{server=~"app.*""#;
    let (all, bad) = (format!("sum(rate({live}}}[4s]))"), format!(r#"sum(rate({live},code="5xx"}}[4s]))"#));
    let ramp = |steps: &str, query: &str, more: &str| {
        format!(
            "{RAMP} --steps {steps} --max-errors 100 --min-requests 5 --prometheus {}?key=planted --query '{query}' {more}",
            text(&edge["prometheus"])
        )
    };
    user.act("traffic set web 0 --confirm web");
    assert_eq!(blockers(&user.plan(&ramp("10", "sum(", ""))), ["gates"]);
    let probe = format!("--max 0.02 --probe {}", text(&edge["live_url"]));
    let done = user.act(&ramp("10", &format!("{bad} / {all}"), &probe));
    assert_holds(text(&done["detail"]), &["prometheus: 0, within 0.02", "probe: "]);

    lab.run(&["edge-fragile", "27"]);
    let failing = ramp("50", &format!("{bad} / {all}"), "--max 0.02").replace("--soak 1", "--soak 30");
    ends(&user, &failing, "failed", &["a gate failed: prometheus:", "Stepped back to 10%"]);
    lab.run(&["edge-fragile", "100"]);

    let holds = |query: &str, more: &str, why: &str| {
        let (_process, mut lines) = user.start(&ramp("20", query, more).replace("--soak 1", "--soak 3"));
        until(&mut lines, why);
        drop(_process);
        user.act("traffic set web 10 --confirm web");
    };
    holds("no_such_metric", "", "prometheus: the query matches nothing");
    holds(&format!("{bad} * 0 / 0"), "", "prometheus: the query gives NaN");
    holds("min(up) * 0", "--requests-query 'vector(3)'", "prometheus: 3 requests are too few");
    lab.run(&["freeze", "prometheus"]);
    assert_eq!(blockers(&user.plan(&ramp("20", &bad, ""))), ["gates"]);
    lab.run(&["revive", "prometheus"]);
    lab.run(&["freeze", "haproxy/0"]);
    let by_command = "--driver command --set-command true --rejects --step-timeout 1";
    let stale =
        ramp("20", &format!("sum(last_over_time({live}}}[5m])) * 0"), by_command).replace("--soak 1", "--soak 3");
    let answer: Value = user.ask(&stale).1;
    assert_holds(text(&answer["detail"]), &["It stays at 20%", "prometheus: ", "sample"]);
    assert!(!secrets::journal(&user).contains("planted"));
}

#[test]
fn the_demo_is_not_green_while_its_route_is_at_0() {
    let user = User::new();
    let mut console = user.console(&["demo"]);
    for caption in ["Space plays on", "Someone skips the preflight", "The upgrade took one label"] {
        console.line(&[caption]);
        console.press("]");
    }
    console.line(&["Traffic is off"]);
    console.press("f");
    console.line(&["Traffic web is at 0%"]);
    assert!(!console.screen().contains("No problem found"), "{}", console.screen());
    console.press("]6");
    console.line(&["traffic web", "100%"]);
    console.line(&["No problem found"]);
}

#[test]
fn the_console_charts_a_ramp_and_holds_advances_and_rolls_it_back() {
    let (lab, user) = (Lab::up(&["--only", "etcd"]), User::new());
    lab.edge_for(&user, "--rate 200 --no-prometheus");
    user.act("traffic set web 0 --confirm web");
    let mut console = user.console(&[]);
    console.line(&["6 Load balancers", "web at 0%"]);
    console.press(":do traffic ramp web --steps 10,50,100 --soak 1 --min-requests 5 --ask\r");
    console.line(&["every guard passes"]);
    console.press("\rweb\r");
    console.line(&["holding at 10%"]);
    console.line(&["measured", "%", "█"]);
    console.press(" ");
    console.line(&["held at 10% by you"]);
    console.press(">");
    console.line(&["Enter lets 10% pass"]);
    console.press("\r");
    console.line(&["holding at 50%"]);
    console.press("<");
    console.line(&["Enter steps back"]);
    console.press("\r");
    console.line(&["A person ended it at 50%. Stepped back to 10%"]);
    assert_eq!(shares(&user), [10.0]);
}
