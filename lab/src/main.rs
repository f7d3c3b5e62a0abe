//! A practice cluster on loopback. It shares no code with the console, so the two cannot share a mistake.

mod access;
mod api;
mod balancer;
mod cli;
mod cluster;
mod container;
mod control;
mod control_plane;
mod daemon;
mod data;
mod dir;
mod edge;
mod faults;
mod foreground;
mod host;
mod http;
mod journal;
mod lab;
mod network;
mod objects;
mod outages;
mod pki;
mod process_tree;
mod real;
mod report;
mod ssh;
mod standin;
mod subprocess;
mod supervisor;
mod synthetic;
mod tools;
mod wait;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use cli::{Cli, Command};
use dir::LabDir;

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        journal::note(format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    match cli.command {
        Command::Tether(tether) => Err(tether.exec()),
        Command::Control(request) => control::send(&LabDir::locate(cli.dir)?, &request).map(|()| ExitCode::SUCCESS),
        Command::Up(up) => {
            let dir = LabDir::locate(cli.dir)?;
            // One thread for everything: a parent-death signal fires when the spawning *thread* ends.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            tokio::task::LocalSet::new().block_on(&runtime, async {
                if up.command.is_empty() {
                    supervisor::run(dir, up).await.map(|()| ExitCode::SUCCESS)
                } else {
                    foreground::run(dir, up).await
                }
            })
        }
    }
}
