//! quorate, sofka and k9s side by side on a filled lab. `scripts/bench` runs it, and docs/performance.md explains it.

mod files;
mod requests;
mod setup;
mod terminal;
mod usage;

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};

use requests::Traffic;
use setup::{CONSOLES, NODES, Setup};
use terminal::Terminal;

const ROUNDS: usize = 5;
const KEYS: usize = 600;
const MASTER: &str = "node-role.kubernetes.io/master";

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    setup: Setup,
    /// The length of each idle measurement. The busy one takes half that
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    #[arg(default_values = ["start", "load", "keys", "what-if", "files", "changes", "requests", "label"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Start,
    Load,
    Keys,
    WhatIf,
    Files,
    Changes,
    /// It doubles the pods, so only `label` can follow it
    Requests,
    /// It ends every BGP session, so it goes last
    Label,
    Soak,
}

fn main() -> Result<()> {
    let Arguments { setup, seconds, parts } = Arguments::parse();
    parts.into_iter().try_for_each(|part| match part {
        Part::Start => start(&setup),
        Part::Load => load(&setup, Duration::from_secs(seconds)),
        Part::Keys => keys(&setup),
        Part::WhatIf => what_if(&setup),
        Part::Files => from_files(&setup),
        Part::Changes => changes(&setup),
        Part::Label => label(&setup),
        Part::Soak => soak(&setup),
        Part::Requests => requests::measure(&setup, Duration::from_secs(seconds)),
    })
}

fn print_times(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |share: f64| times[((times.len() - 1) as f64 * share).round() as usize].as_secs_f64() * 1_000.0;
    let tail = if times.len() >= 100 { format!(", 99th percentile {:.1}", at(0.99)) } else { String::new() };
    println!("{what:<52} median {:.1} ms ({:.1} to {:.1}{tail})", at(0.5), at(0.0), at(1.0));
}

fn print_peak(terminal: &Terminal) -> Result<()> {
    println!("  Peak memory so far: {:.1} MiB", usage::mebibytes(terminal.pid, "VmHWM")?);
    Ok(())
}

/// Lets the API server finish with what came before.
fn rest() {
    sleep(Duration::from_secs(2));
}

fn start(setup: &Setup) -> Result<()> {
    for (what, query) in [("Raw download", ""), ("Raw download from the cache", "?resourceVersion=0")] {
        let times = (0..ROUNDS).map(|_| setup.download(&format!("/api/v1/nodes{query}")).inspect(|_| rest()));
        print_times(what, times.collect::<Result<_>>()?);
    }
    for console in &CONSOLES {
        let (mut first, mut complete) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let mut terminal = setup.open(console.name, &[])?;
            let began = terminal.press("\r")?;
            first.push(terminal.shows(&[console.first_frame])? - began);
            complete.push(terminal.shows(console.complete)? - began);
            drop(terminal);
            rest();
        }
        print_times(&format!("{}: first frame", console.name), first);
        print_times(&format!("{}: complete", console.name), complete);
    }
    Ok(())
}

/// With a taint on every tenth node, which must be the first row.
fn changes(setup: &Setup) -> Result<()> {
    let nodes = setup.get("/api/v1/nodes?resourceVersion=0")?;
    let names: Vec<_> =
        nodes["items"].as_array().into_iter().flatten().filter_map(|it| it["metadata"]["name"].as_str()).collect();
    let tainted = || names.iter().filter(|name| !name.starts_with("cp-")).step_by(10);
    let set = |taints: Value| {
        tainted().try_for_each(|name| {
            setup.patch(&format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": taints}})).map(drop)
        })
    };
    set(json!([{"key": "bench", "effect": "PreferNoSchedule"}]))?;
    let (mut times, before) = (Vec::new(), setup.requests("quorate")?);
    for _ in 0..ROUNDS {
        let (home, began) = (tempfile::tempdir()?, Instant::now());
        let mut command = Command::new(&setup.quorate);
        command
            .env_clear()
            .env("HOME", home.path())
            .env("KUBECONFIG", setup.kubeconfig())
            .args(["changes", "-o", "json"]);
        let answer: Value = serde_json::from_slice(&command.output()?.stdout)?;
        times.push(began.elapsed());
        ensure!(
            answer["changes"][0]["what"] == "taints: + bench:PreferNoSchedule",
            "it missed the taint: {}",
            answer["changes"][0]["what"]
        );
        rest();
    }
    print_times("quorate changes", times);
    println!("  {} requests each", (setup.requests("quorate")? - before) / ROUNDS);
    set(Value::Null)
}

fn load(setup: &Setup, span: Duration) -> Result<()> {
    for console in &CONSOLES {
        let (terminal, name) = (setup.started(console)?, console.name);
        sleep(Duration::from_secs(10));
        let before = Traffic::so_far(setup, name)?;
        let idle = usage::load(terminal.pid, span)?;
        println!("{name}: idle, {}", before.since(setup)?);
        setup.run_lab(&["churn", "100"])?;
        let busy = usage::load(terminal.pid, span / 2)?;
        setup.run_lab(&["churn", "0"])?;
        println!("{name}: idle {idle:.2}% of a core; {busy:.1}% with 100 node updates a second");
        print_peak(&terminal)?;
    }
    Ok(())
}

/// Each key draws another pane, which is the most that a key can ask for.
fn press_keys(terminal: &mut Terminal, mut before_each: impl FnMut(usize) -> Result<()>) -> Result<Vec<Duration>> {
    let panes = [("1", "┌ 1 BGP"), ("2", "┌ 2 Selectors"), ("4", "┌ 4 Logs")];
    let press = |(i, (key, title)): (usize, (&str, &str))| {
        before_each(i)?;
        sleep(Duration::from_millis(fastrand::u64(20..40)));
        let pressed = terminal.press(key)?;
        Ok(terminal.until(|screen| screen.contains(title) && screen.matches('┌').count() == 1)? - pressed)
    };
    panes.into_iter().cycle().take(KEYS).enumerate().map(press).collect()
}

fn keys(setup: &Setup) -> Result<()> {
    let mut terminal = setup.started(&CONSOLES[0])?;
    rest();
    print_times("Key to frame, idle", press_keys(&mut terminal, |_| Ok(()))?);
    setup.run_lab(&["chatter", "50000"])?;
    print_times("Key to frame, 50,000 log lines a second", press_keys(&mut terminal, |_| Ok(()))?);
    setup.run_lab(&["chatter", "0"])?;
    let relist = |i: usize| if i.is_multiple_of(100) { setup.run_lab(&["expire-watches"]).map(drop) } else { Ok(()) };
    print_times("Key to frame, with a relist every 100 keys", press_keys(&mut terminal, relist)?);
    print_peak(&terminal)?;
    setup.run_lab(&["heal"]).map(drop)
}

fn what_if(setup: &Setup) -> Result<()> {
    let mut mesh = setup.open("quorate", &["-f", "mesh.json"])?;
    files::write(setup, &mesh.home().join("mesh.json"), 1, true)?;
    mesh.press("\r")?;
    mesh.shows(&["configured for full reach"])?;
    for (name, mut terminal) in [("full mesh", mesh), ("reflectors", setup.started(&CONSOLES[0])?)] {
        let mut times = Vec::new();
        // Live, the first one also reads every pod.
        for round in 0..=ROUNDS {
            terminal.press(&format!(":what-if remove-label {MASTER}"))?;
            rest();
            let pressed = terminal.press("\r")?;
            times.push(terminal.shows(&["What if", "3 nodes (cp-1"])? - pressed);
            if round == 0 {
                print_times(&format!("What-if, {name}, the first"), std::mem::take(&mut times));
            }
            terminal.press("0")?;
        }
        print_times(&format!("What-if, {name}"), times);
        print_peak(&terminal)?;
    }
    Ok(())
}

fn from_files(setup: &Setup) -> Result<()> {
    let home = tempfile::tempdir()?;
    for times in [1, 10] {
        let (path, mut peak, mut spans) = (home.path().join("cluster.json"), 0.0, Vec::new());
        files::write(setup, &path, times, false)?;
        for _ in 0..3 {
            let (mut check, began) = (Command::new(&setup.quorate), Instant::now());
            check.env_clear().env("HOME", home.path()).args(["check", "--upgrade-to", "1.24", "-f"]).arg(&path);
            let mut check = check.stdout(Stdio::null()).spawn()?;
            while let Ok(so_far) = usage::mebibytes(check.id(), "VmHWM") {
                peak = so_far;
                sleep(Duration::from_millis(5));
            }
            ensure!(check.wait()?.code() == Some(1), "the check did not find the fault");
            spans.push(began.elapsed());
        }
        print_times(&format!("Upgrade check of {} nodes from files, {peak:.0} MiB", NODES * times as usize), spans);
    }
    Ok(())
}

/// The outage begins when the last reflector loses the label.
fn label(setup: &Setup) -> Result<()> {
    let set = |node: &str, value: Value| {
        setup.patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"labels": {MASTER: value}}}))
    };
    let (mut terminal, mut times) = (setup.started(&CONSOLES[0])?, Vec::new());
    set("cp-1", Value::Null).and(set("cp-2", Value::Null))?;
    for _ in 0..ROUNDS {
        terminal.until(|screen| !screen.contains("Pod network down"))?;
        sleep(Duration::from_secs(5));
        terminal.catch_up();
        let began = set("cp-3", Value::Null)?;
        times.push(terminal.shows(&["Pod network down", "master left"])? - began);
        set("cp-3", "".into())?;
    }
    print_times("Label removed to cause on screen", times);
    set("cp-1", "".into()).and(set("cp-2", "".into())).map(drop)
}

fn soak(setup: &Setup) -> Result<()> {
    let mut terminal = setup.started(&CONSOLES[0])?;
    setup.run_lab(&["churn", "100"]).and(setup.run_lab(&["chatter", "100"]))?;
    let before = Traffic::so_far(setup, "quorate")?;
    for minute in 1..=30 {
        sleep(Duration::from_secs(60));
        terminal.catch_up();
        terminal.shows(&["5,000 nodes", "API live"])?;
        println!("Minute {minute:>2}: {:.1} MiB", usage::mebibytes(terminal.pid, "VmRSS")?);
    }
    println!("{}", before.since(setup)?);
    print_peak(&terminal)?;
    setup.run_lab(&["churn", "0"]).and(setup.run_lab(&["chatter", "0"])).map(drop)
}
