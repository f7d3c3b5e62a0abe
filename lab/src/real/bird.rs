//! One BIRD per node, and what it says on its control socket.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::daemon::{Daemon, Launch, Role, State};
use crate::dir::LabDir;
use crate::network::Node;
use crate::tools;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    One,
    Two,
}

pub struct Bird {
    pub node: Node,
    pub version: Version,
    pub daemon: Daemon,
    pub config_file: String,
    pub socket: String,
}

#[derive(Debug, PartialEq)]
pub struct Protocol {
    pub name: String,
    pub neighbor: Ipv4Addr,
    pub since: String,
    pub state: String,
}

#[derive(Debug, PartialEq)]
pub struct Route {
    pub destination: String,
    pub protocol: String,
    pub best: bool,
}

impl Bird {
    pub fn new(dir: &LabDir, node: &Node, version: Version) -> Result<Self> {
        let (config_file, socket) = (dir.on_node(&node.name, "bird.cfg"), dir.bird_socket(&node.name));
        let program = tools::find(if version == Version::One { "bird" } else { "bird2" })?;
        let launch = Launch::new(program, ["-f", "-c", &config_file, "-s", &socket].map(str::to_owned).into());
        let output = dir.on_node(&node.name, "bird.log");
        let daemon = Daemon::new(format!("bird/{}", node.name), launch, Role::Service(as_calico_logs), output);
        Ok(Self { node: node.clone(), version, daemon, config_file, socket })
    }

    /// The BGP protocols.
    pub async fn protocols(&self) -> Result<Vec<Protocol>> {
        Ok(self.ask("show protocols").await?.iter().filter_map(|line| protocol(line)).collect())
    }

    /// The neighbours with an established session; none when BIRD does not answer.
    pub async fn established(&self) -> Vec<Ipv4Addr> {
        let protocols = self.protocols().await.unwrap_or_default();
        protocols.iter().filter(|protocol| protocol.state == "Established").map(|protocol| protocol.neighbor).collect()
    }

    pub async fn routes(&self) -> Result<Vec<Route>> {
        Ok(routes(&self.ask("show route").await?))
    }

    /// The lines of a reply, without their codes.
    pub async fn ask(&self, command: &str) -> Result<Vec<String>> {
        ensure!(self.daemon.state() == State::Running, "{} is not running", self.daemon.name);
        let exchange = async {
            let mut stream = BufReader::new(UnixStream::connect(&self.socket).await?);
            read_reply(&mut stream).await?;
            stream.write_all(format!("{command}\n").as_bytes()).await?;
            read_reply(&mut stream).await
        };
        tokio::time::timeout(ANSWER_TIMEOUT, exchange).await.context("BIRD does not answer")?
    }
}

async fn read_reply(stream: &mut BufReader<UnixStream>) -> Result<Vec<String>> {
    let mut reply = Vec::new();
    let mut lines = stream.lines();
    while let Some(line) = lines.next_line().await? {
        if let Some(continued) = line.strip_prefix(' ') {
            reply.push(continued.to_owned());
            continue;
        }
        ensure!(!line.starts_with(['8', '9']), "BIRD says: {line}");
        reply.push(line.get(5..).unwrap_or_default().to_owned());
        if line.get(4..5) == Some(" ") {
            return Ok(reply);
        }
    }
    bail!("BIRD closed the connection")
}

/// The address in a protocol name such as `Node_127_1_2_3_port_179`.
pub fn neighbor_of(protocol: &str) -> Option<Ipv4Addr> {
    protocol.split('_').skip(1).take(4).collect::<Vec<_>>().join(".").parse().ok()
}

fn protocol(row: &str) -> Option<Protocol> {
    let words: Vec<_> = row.split_whitespace().collect();
    let [name, "BGP", _table, _state, since, info @ ..] = words.as_slice() else { return None };
    let state = info.first().copied().unwrap_or_default().to_owned();
    Some(Protocol { name: (*name).to_owned(), neighbor: neighbor_of(name)?, since: (*since).to_owned(), state })
}

fn routes(lines: &[String]) -> Vec<Route> {
    let mut destination = "";
    let mut routes = Vec::new();
    for line in lines {
        let Some((before, source)) = line.split_once('[') else { continue };
        // Further paths to the same destination leave its column blank.
        destination = before.split_whitespace().next().filter(|word| word.contains('/')).unwrap_or(destination);
        let protocol = source.split(' ').next().unwrap_or_default().to_owned();
        routes.push(Route { destination: destination.to_owned(), protocol, best: source.contains("] *") });
    }
    routes
}

/// Calico's BIRD prints `bird: text` where the stock one prints `date time <LEVEL> text`.
fn as_calico_logs(line: &str) -> String {
    let text = line.split_once("> ").map_or(line, |(_, text)| text);
    format!("bird: {}", text.trim_start_matches("bird: "))
}
