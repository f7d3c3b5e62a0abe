//! Real HAProxy with other configurations than the lab's own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use serde_json::{Value, json};

use super::ends;
use crate::harness::{Lab, User, assert_holds, blockers, guard, text};

/// Reloads HAProxy with these replacements in its configuration.
fn configure(lab: &Lab, original: &str, changes: &[(&str, &str)]) {
    let config = changes.iter().fold(original.to_owned(), |config, (old, new)| config.replace(old, new));
    std::fs::write(lab.path("edge/0.cfg"), config).unwrap();
    lab.run(&["edge-reload"]);
}

fn start() -> (Lab, User, Value, String) {
    let (lab, user) = (Lab::up(&["--only", "etcd"]), User::new());
    let edge = lab.edge_for(&user, "--rate 0 --no-prometheus");
    let config = std::fs::read_to_string(lab.path("edge/0.cfg")).unwrap();
    (lab, user, edge, config)
}

#[test]
fn only_roundrobin_is_promised_a_share_but_every_algorithm_goes_to_0_and_100() {
    let (lab, user, _, config) = start();
    for algorithm in ["random", "first", "static-rr", "source", "uri\n  hash-type consistent", "leastconn"] {
        // The default weight. The static algorithms accept only that and 0.
        configure(&lab, &config, &[("roundrobin", algorithm), ("weight 100", "weight 1"), ("weight 0", "weight 1")]);
        assert_eq!(user.ask("status traffic").1["routes"][0]["instances"][0]["percent"], Value::Null, "{algorithm}");
        user.act("traffic set web 0 --confirm web");
        assert_eq!(lab.measured_share(50), 0.0, "{algorithm}");
        let plan = user.plan("traffic set web 55");
        assert_eq!(blockers(&plan), ["share"], "{algorithm}");
        assert_holds(text(&guard(&plan, "share")["detail"]), &[algorithm.split('\n').next().unwrap()]);
        user.act("traffic set web 100 --confirm web");
        assert_eq!(lab.measured_share(50), 100.0, "{algorithm}");
    }
    ends(&user, "traffic set web 5 --confirm web", "failed", &["The weights are set", "`balance leastconn`"]);
    assert!(lab.measured_share(300) > 50.0);

    lab.run(&["edge-load", "200"]);
    let ramp = "traffic ramp web --steps 10 --soak 1 --min-requests 5 --step-timeout 1 --override share --reason test";
    ends(&user, &format!("{ramp} --confirm web"), "failed", &["It stays at 10%", "of the requests, not 10%"]);
}

/// Passes each line on to HAProxy. Just before the first write, someone else sets a weight.
fn relay_with_a_race(listener: UnixListener, socket: String) {
    let ask = |line: &str| {
        let mut stream = UnixStream::connect(&socket).unwrap();
        writeln!(stream, "{line}").unwrap();
        std::io::read_to_string(stream).unwrap()
    };
    let mut theirs = Some("set weight web/app2 77");
    for mut client in listener.incoming().map(Result::unwrap) {
        let line = BufReader::new(&client).lines().next().unwrap().unwrap();
        theirs.take_if(|_| line.contains("set weight")).map(ask);
        client.write_all(ask(&line).as_bytes()).unwrap();
    }
}

#[test]
fn a_frontend_may_share_the_backends_name_and_an_overwritten_weight_is_named() {
    let (lab, user, edge, config) = start();
    let other = "backend other\n  balance first\n  server app1 /nowhere weight 7\n  server third /nowhere\nbackend web";
    configure(&lab, &config, &[("frontend front", "frontend web"), ("\nbackend web", &format!("\n{other}"))]);
    for share in [0.0, 50.0] {
        user.act(&format!("traffic set web {share} --confirm web"));
        assert!((lab.measured_share(200) - share).abs() <= 1.0);
    }
    let refused = user.run(&["traffic", "set", "web", "0", "--backend", "metrics", "--confirm", "web"]);
    assert_holds(&refused.err, &["has no backend metrics"]);

    let (relay, socket) = (user.path("relay.sock"), text(&edge["sockets"][0]).to_owned());
    let listener = UnixListener::bind(&relay).unwrap();
    std::thread::spawn(move || relay_with_a_race(listener, socket));
    let words = format!("traffic set web 0 --sockets {} --confirm web", relay.display());
    ends(&user, &words, "failed", &["reads back at 0%", "It overwrote app2=77"]);

    // A route that is not in the settings is known from the journal, until it is back at 100%.
    let route = format!("--sockets {} --backend web --live app1,app2 --standby sorry1", text(&edge["sockets"][0]));
    let user = lab.etcd_user(&lab.endpoints());
    user.act(&format!("traffic set web 20 {route} --confirm web"));
    assert_holds(&user.ask("check").1["findings"].to_string(), &["traffic-reduced", "web was last set to 20%"]);
    lab.run(&["edge-reload"]);
    user.act(&format!("traffic set web 100 {route} --confirm web"));
    assert_eq!(user.ask("check").1["findings"], json!([]));
}
