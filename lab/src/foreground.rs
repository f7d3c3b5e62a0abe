//! `up -- COMMAND`: runs a command on this terminal against a lab that lives as long as it does.
//!
//! The supervisor is a second process in a group of its own. Ctrl-Z stops this process and the command, as the shell
//! expects, while the lab keeps answering.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::signal::unix::{SignalKind, signal};

use crate::access::Manifest;
use crate::cli::Up;
use crate::dir::LabDir;
use crate::{subprocess, supervisor};

pub async fn run(dir: LabDir, options: Up) -> Result<ExitCode> {
    let mut lab = subprocess::command(subprocess::THIS_PROGRAM, Signal::KILL)
        .args(["up", "--until-stdin-closes", "--dir", dir.root()])
        .args(options.cluster_arguments())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let outcome = match show_progress(&mut lab).await? {
        true => run_command(&dir, &options).await.map(exit_code),
        // It has already printed the reason.
        false => Ok(ExitCode::FAILURE),
    };
    // Waiting closes its standard input, which ends it.
    lab.wait().await?;
    outcome
}

/// Relays the supervisor's messages until it is ready, or has failed. Later ones go to `lab.log` only.
async fn show_progress(lab: &mut Child) -> Result<bool> {
    let mut messages = BufReader::new(lab.stderr.take().context("no pipe from the lab")?).lines();
    let mut output = BufReader::new(lab.stdout.take().context("no pipe from the lab")?).lines();
    loop {
        tokio::select! {
            biased;
            message = messages.next_line() => match message? {
                Some(message) => eprintln!("{message}"),
                None => return Ok(false),
            },
            Ok(Some(line)) = output.next_line() => return Ok(line == supervisor::READY),
        }
    }
}

async fn run_command(dir: &LabDir, options: &Up) -> Result<ExitStatus> {
    // The terminal sends these two to the command as well, and it decides what they mean.
    let _ignored = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // SIGTERM, so that it can restore the terminal if this process is killed.
    let mut command = subprocess::command(&options.command[0], Signal::TERM);
    let mut child = command.args(&options.command[1..]).envs(Manifest::read(dir)?.environment(dir)).spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return Ok(status?),
            _ = terminate.recv() => subprocess::signal(&child, Signal::TERM)?,
            _ = hangup.recv() => subprocess::signal(&child, Signal::HUP)?,
        }
    }
}

fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
