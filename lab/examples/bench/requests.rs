//! What a console asks of the API server: at rest, with more pods, and in a LIST storm.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use crate::setup::Setup;

/// A console looks more closely in its first minute.
const SETTLE: Duration = Duration::from_secs(65);
const STORM_CLIENTS: &str = "100";

pub struct Traffic {
    console: &'static str,
    requests: usize,
    bytes: f64,
    at: Instant,
}

impl Traffic {
    pub fn so_far(setup: &Setup, console: &'static str) -> Result<Self> {
        Ok(Self { console, requests: setup.requests(console)?, bytes: setup.bytes_sent()?, at: Instant::now() })
    }

    pub fn since(&self, setup: &Setup) -> Result<String> {
        let now = Self::so_far(setup, self.console)?;
        let minutes = (now.at - self.at).as_secs_f64() / 60.0;
        let (requests, kilobytes) = ((now.requests - self.requests) as f64, (now.bytes - self.bytes) / 1e3);
        Ok(format!("{:.0} requests and {:.0} kB a minute", requests / minutes, kilobytes / minutes))
    }
}

pub fn measure(setup: &Setup, span: Duration) -> Result<()> {
    let print = |when: &str| {
        let before = Traffic::so_far(setup, "quorate")?;
        sleep(span);
        before.since(setup).map(|traffic| println!("{when}: {traffic}"))
    };
    let at_rest = |with: &str, options: &[&str]| {
        let mut terminal = setup.open("quorate", options)?;
        terminal.press("\r")?;
        terminal.shows(&["5,000 of 5,000 Ready"])?;
        sleep(SETTLE);
        print(&format!("At rest, with {with}")).map(|()| terminal)
    };
    at_rest("20,000 pods and --no-exec", &["--no-exec"])?;
    at_rest("20,000 pods", &[])?;
    setup.run_lab(&["fill", "--pods", "40000"])?;
    at_rest("40,000 pods and --no-exec", &["--no-exec"])?;
    let mut terminal = at_rest("40,000 pods", &[])?;

    let began = Instant::now();
    setup.run_lab(&["storm", STORM_CLIENTS])?;
    println!("A LIST storm is on screen after {:.1?}", terminal.shows(&["LIST storm", "log-agent"])? - began);
    print("In the storm, with the bytes for its clients")?;
    drop(terminal);
    let (home, began) = (tempfile::tempdir()?, Instant::now());
    let mut check = Command::new(&setup.quorate);
    check.env_clear().env("HOME", home.path()).env("KUBECONFIG", setup.kubeconfig()).args(["check", "-o", "json"]);
    let answer: Value = serde_json::from_slice(&check.output()?.stdout)?;
    println!("A cold check in the storm takes {:.1?}: {}", began.elapsed(), answer["findings"][0]["summary"]);
    setup.run_lab(&["storm", "0"]).map(drop)
}
