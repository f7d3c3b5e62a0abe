//! Starts programs so that they end with this process, even when it is killed.
//!
//! The parent-death signal must be set in the child. Doing so between fork and exec needs `unsafe`, so the lab runs
//! itself with a hidden subcommand that sets the signal and then becomes the program.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Error, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, getppid, kill_process, set_parent_process_death_signal};
use tokio::process::{Child, Command};

/// Still this program after a rebuild has replaced the file.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

#[derive(clap::Args)]
pub struct Tether {
    parent: i32,
    signal: i32,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Tether {
    /// Returns only on failure.
    pub fn exec(self) -> Error {
        if let Err(error) = set_parent_process_death_signal(Signal::from_named_raw(self.signal)) {
            return error.into();
        }
        if getppid() != Pid::from_raw(self.parent) {
            return anyhow!("the lab ended before this program could start");
        }
        let program = &self.command[0];
        let error = std::process::Command::new(program).args(&self.command[1..]).exec();
        Error::from(error).context(format!("cannot run {}", program.display()))
    }
}

/// A command that gets `signal` when this process ends.
pub fn command(program: impl AsRef<OsStr>, signal: Signal) -> Command {
    let mut command = Command::new(THIS_PROGRAM);
    command.args(["tether", &std::process::id().to_string(), &signal.as_raw().to_string(), "--"]).arg(program);
    command
}

/// A command out of reach of terminal signals, and of the user's proxy and `ETCD_*` settings.
pub fn isolated(program: &Path) -> Command {
    let mut command = command(program, Signal::KILL);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("TZ", "UTC");
    // Left alone, the Go programs spend much of their time collecting garbage and waking idle threads.
    command.env("GOGC", "400").env("GOMAXPROCS", "1");
    // An idle etcd spends its time on heartbeats. The election timeout stays at its default.
    command.env("ETCD_HEARTBEAT_INTERVAL", "200");
    command.process_group(0).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Runs a program to completion and returns its output. A failure includes its error message.
pub async fn run(program: &Path, arguments: &[String]) -> Result<String> {
    let output = isolated(program).args(arguments).output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} failed: {}", program.display(), complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn signal(child: &Child, signal: Signal) -> Result<()> {
    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).context("the process has ended")?;
    Ok(kill_process(pid, signal)?)
}
