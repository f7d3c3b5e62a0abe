//! One instance of HAProxy. Its configured weights send everything to the live side, so a reload jumps to 100%.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::servers::Servers;
use crate::daemon::{Daemon, Launch, Role};
use crate::dir::{self, LabDir};
use crate::network::Network;
use crate::tools;

pub const BACKEND: &str = "web";

pub struct Haproxy {
    pub daemon: Daemon,
    pub front: SocketAddr,
    pub metrics: SocketAddr,
    pub socket: String,
    pub tcp_socket: SocketAddr,
    pub user_socket: String,
}

impl Haproxy {
    pub fn new(dir: &LabDir, network: &Network, index: u8, servers: &Servers) -> Result<Self> {
        let file = |end: &str| dir.path(&format!("{}/{index}.{end}", dir::EDGE));
        let [front, metrics, tcp_socket] = [0, 1, 2].map(|port| network.outside(120 + index, port));
        let (socket, user_socket) = (file("sock"), file("user.sock"));
        let line = |it: &super::servers::Server| {
            let weight = if it.is_live { 100 } else { 0 };
            format!(
                "  server {} {} weight {weight} check inter 1s downinter 200ms fall 1 rise 1\n",
                it.name, it.address
            )
        };
        let lines: String = servers.all.iter().map(line).collect();
        let config = format!(
            "\
global
  nbthread 1
  maxconn 200
  stats socket '{socket}' level admin
  stats socket '{user_socket}' level user
  stats socket ipv4@{tcp_socket} level admin
defaults
  mode http
  timeout connect 5s
  timeout check 5s
  timeout client 30s
  timeout server 30s
frontend metrics
  bind {metrics}
  http-request use-service prometheus-exporter
frontend front
  bind {front}
  default_backend {BACKEND}
backend {BACKEND}
  balance roundrobin
  option httpchk GET /healthz
{lines}"
        );
        dir::write(&file("cfg"), config)?;
        let launch = Launch::new(tools::find("haproxy")?, ["-W", "-db", "-f", &file("cfg")].map(Into::into).into());
        let daemon = Daemon::new(format!("haproxy/{index}"), launch, Role::Host, file("log"));
        Ok(Self { daemon, front, metrics, socket, tcp_socket, user_socket })
    }

    async fn ask(&self, line: &str) -> Result<String> {
        let (mut stream, mut answer) = (UnixStream::connect(&self.socket).await?, String::new());
        stream.write_all(format!("{line}\n").as_bytes()).await?;
        stream.read_to_string(&mut answer).await?;
        Ok(answer)
    }

    /// The line that names its worker's process.
    pub async fn worker(&self) -> Result<String> {
        self.ask("show info")
            .await?
            .lines()
            .find(|line| line.starts_with("Pid:"))
            .map(Into::into)
            .context("it names no process")
    }

    pub async fn reload(&self) -> Result<()> {
        let old = self.worker().await?;
        // The master ignores the signal until it has started, which is after its worker first answers.
        let catches_it = async || {
            let pid = self.daemon.pid().context("it is not running")?;
            let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
            let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).context("it lists no signals")?;
            let bit = 1 << (Signal::USR2.as_raw() - 1);
            ensure!(u64::from_str_radix(caught.trim(), 16)? & bit != 0, "the master is still starting");
            Ok(())
        };
        self.daemon.wait_for(catches_it).await?;
        self.daemon.signal(Signal::USR2)?;
        let is_new = async || {
            ensure!(self.worker().await? != old, "the old worker still answers");
            Ok(())
        };
        self.daemon.wait_for(is_new).await
    }

    pub async fn shows(&self, server: &str, status: &str) -> Result<()> {
        let table = self.ask("show stat").await?;
        let row = table.lines().find(|row| row.starts_with(&format!("{BACKEND},{server},")));
        ensure!(row.and_then(|row| row.split(',').nth(17)) == Some(status), "{server} is not {status}");
        Ok(())
    }
}
