//! Watches that go silent behind `kubectl proxy`, which speaks only HTTP/1.1, while other requests are answered.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;

use super::{kubeconfig_of, tool};
use crate::harness::{Lab, MASTER, PATIENCE, Running, User, assert_holds};

/// While `is_silent`, answers on connections that have carried a watch are held back.
fn relay(listener: &TcpListener, upstream: &str, is_silent: &Arc<AtomicBool>) {
    for client in listener.incoming().flatten() {
        let Ok(server) = TcpStream::connect(upstream) else { return };
        let is_watch = Arc::new(AtomicBool::new(false));
        for (from, to, is_answer) in [(&client, &server, false), (&server, &client, true)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            let (is_watch, is_silent, mut buffer) = (is_watch.clone(), is_silent.clone(), vec![0; 1 << 16]);
            std::thread::spawn(move || {
                while let Ok(length @ 1..) = from.read(&mut buffer) {
                    is_watch.fetch_or(
                        !is_answer && String::from_utf8_lossy(&buffer[..length]).contains("watch=true"),
                        SeqCst,
                    );
                    while is_answer && is_watch.load(SeqCst) && is_silent.load(SeqCst) {
                        std::thread::sleep(Duration::from_millis(20));
                    }
                    let _ = to.write_all(&buffer[..length]);
                }
                to.shutdown(Shutdown::Both)
            });
        }
    }
}

pub fn a_silent_watch_is_stale_and_its_backlog_is_not_dated_as_live(lab: &Lab) {
    let admin = lab.observer();
    let mut proxy = tool(&admin, "kubectl");
    let mut proxy =
        Running(proxy.args(["proxy", "--port=0"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let greeting = BufReader::new(proxy.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let (listener, is_silent) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
    let (user, server, shared) = (User::new(), format!("http://{}", listener.local_addr().unwrap()), is_silent.clone());
    std::thread::spawn(move || relay(&listener, greeting.rsplit(' ').next().unwrap(), &shared));
    user.write(".kube/config", &kubeconfig_of(json!({"server": server}), json!({})));
    let console = user.console(&["--no-exec"]);
    console.line(&["5 in use"]);
    console.title_within(PATIENCE, "2 Selectors", " live");

    is_silent.store(true, SeqCst);
    lab.change(&format!("label node cp-1 cp-2 cp-3 {MASTER}-"));
    let happened = jiff::Timestamp::now().strftime("%H:%M:%SZ").to_string();
    console.title_within(Duration::from_secs(10), "2 Selectors", "stale");
    // Each watch notices by itself, and this is the one that holds the change.
    console.line(&["Cannot check Nodes: the watch for changes has gone silent"]);
    is_silent.store(false, SeqCst);
    let line = console.line(&["Pod network down"]);
    assert_holds(&line, &["between "]);
    let earliest = &line.split_once("between ").unwrap().1[..happened.len()];
    // Across midnight, the later time is the smaller text.
    assert!(earliest <= happened.as_str() || happened.starts_with("00:00"), "{line} at {happened}");
}
