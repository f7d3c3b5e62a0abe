//! Nodes, through the system's ssh. Everything on one of them shares a connection.

mod change;
mod component;
mod connection;
mod discovery;
mod facts;
pub mod health;
mod inspect;
pub mod kubeadm;
mod manifest;
mod manifest_fields;
mod service;
mod session;
mod settings;
mod setup;
pub mod sockets;
mod ssh;

use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;

pub use change::Change;
pub use component::{Component, Starter, etcd_addresses};
pub use connection::Connections;
pub use facts::Facts;
pub use inspect::State;
pub use manifest::Manifest;
pub use manifest_fields::Difference;
pub use service::Unit;
pub use session::Session;
pub use ssh::{is_host_name, lone_command};

use super::Sink;
use quorate_core::model::{Event, Failure, Platform, Problem, invalid};

const REPLY_TIMEOUT: Duration = Duration::from_secs(8);

const TCP: Script = Script { shell: "bash", text: include_str!("tcp.sh") };
pub const UNIX: Script = Script { shell: "sh", text: include_str!("unix.sh") };
pub const AUDIT_LOG: Script = Script { shell: "sh", text: include_str!("audit_log.sh") };
pub const JOURNAL: Script = Script { shell: "sh", text: include_str!("journal.sh") };
pub const LOGS: Script = Script { shell: "sh", text: include_str!("logs.sh") };

/// What varies goes into its arguments.
pub struct Script {
    shell: &'static str,
    text: &'static str,
}

#[derive(Clone)]
pub struct HostOptions {
    pub command: Vec<String>,
    pub kubeadm_folder: String,
    pub local_kubeadm_folder: String,
    /// The one that the settings name.
    pub platform: Option<&'static Platform>,
    /// No certificate for etcd was given.
    pub borrows_keys: bool,
}

/// `None` before the first attempt has ended.
type HostState = Option<Result<Arc<Facts>, Failure>>;

struct Shared {
    name: String,
    options: HostOptions,
    ssh: Option<ssh::Ssh>,
    state: watch::Sender<HostState>,
    /// Two attempts at once would fight over the socket.
    connecting: tokio::sync::Mutex<()>,
    /// Wakes the keeper, with a connection that the user has logged in to if one was needed.
    retry: mpsc::Sender<Option<Session>>,
    facts_outdated: Notify,
}

#[derive(Clone)]
pub struct Host(Arc<Shared>);

impl Host {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// `None` while it cannot be reached.
    pub fn facts(&self) -> Option<Arc<Facts>> {
        self.0.state.borrow().clone()?.ok()
    }

    /// Waits for the first attempt to end.
    pub async fn verdict(&self) -> Result<Arc<Facts>, Failure> {
        let state = self.0.state.subscribe().wait_for(Option::is_some).await.ok().and_then(|state| state.clone());
        state.unwrap_or_else(|| Err(ssh::failure(self.name(), "")))
    }

    pub async fn fresh_facts(&self) -> Result<Facts, Failure> {
        Facts::read(self, Some(&*self.verdict().await?)).await
    }

    /// Has the facts read again now, if the host is reached.
    pub fn refresh(&self) {
        self.0.facts_outdated.notify_one();
    }

    pub async fn report(self, sink: Sink) {
        let mut states = self.0.state.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            if let Some(outcome) = state {
                sink.send(Event::Host(self.name().into(), outcome.map(|facts| facts.summary.clone()))).await;
            }
            let _ = states.changed().await;
        }
    }

    async fn within<T>(&self, limit: Duration, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        timeout(limit, call).await.unwrap_or_else(|_| Err(ssh::failure(self.name(), "it timed out")))
    }

    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.within(REPLY_TIMEOUT, call).await
    }

    /// The lines before `end`. A part of them would pass for the whole, so more than `most` is a failure.
    async fn answer(&self, mut session: Session, most: usize, each_within: Duration) -> Result<Vec<String>, Failure> {
        let mut lines = Vec::new();
        while lines.len() <= most {
            match self.within(each_within, session.line()).await? {
                line if line == "end" => return Ok(lines),
                line => lines.push(line),
            }
        }
        Err(invalid(format!("{} answered with more than {most} lines", self.name()), "Look at that node by hand."))
    }

    /// With sudo, if the node's files needed it.
    pub async fn run(&self, script: &Script, arguments: &[&str]) -> Result<Session, Failure> {
        self.start(script, arguments, self.verdict().await?.summary.uses_sudo).await
    }

    /// The answer of a script that only root can run, and that may search for a while.
    pub async fn lines(&self, script: &Script, arguments: &[&str], most: usize) -> Result<Vec<String>, Failure> {
        self.answer(self.as_root(script, arguments).await?, most, 4 * REPLY_TIMEOUT).await
    }

    async fn as_root(&self, script: &Script, arguments: &[&str]) -> Result<Session, Failure> {
        self.start(script, arguments, self.needs_sudo().await?).await
    }

    async fn needs_sudo(&self) -> Result<bool, Failure> {
        Ok(!self.verdict().await?.logs_in_as_root)
    }

    async fn start(&self, script: &Script, arguments: &[&str], with_sudo: bool) -> Result<Session, Failure> {
        let code = script.text.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect::<Vec<_>>();
        let code = format!("{}; export LC_ALL=C; {}", session::announce(), code.join("\n"));
        // If sudo refuses, what the login shell printed before that is not part of its error message.
        let before_sudo = format!(r#"echo {} >&2; exec "$@""#, session::START_MARKER);
        let sudo: &[&str] = if with_sudo { &["sh", "-c", &before_sudo, "sh", "sudo", "-n"] } else { &[] };
        let words = [sudo, &[script.shell, "-c", &code, "quorate"], arguments].concat();
        let command = match &self.0.ssh {
            Some(ssh) => ssh.session(&words),
            None => {
                let mut command = Command::new("sh");
                command.args(["-c", r#"exec "$@""#, "sh"]).args(words).process_group(0);
                command
            }
        };
        let mut session = Session::spawn(self.name(), command)?;
        self.in_time(session.skip_to(session::START_MARKER)).await.map(|()| session)
    }

    pub fn kubeadm_folder(&self) -> &str {
        if self.is_local() { &self.0.options.local_kubeadm_folder } else { &self.0.options.kubeadm_folder }
    }

    pub fn is_local(&self) -> bool {
        self.0.ssh.is_none()
    }

    /// A TCP connection from the node, by ssh's forwarding. If that fails it just ends, with no cause.
    pub fn forward(&self, host: &str, port: u16) -> Option<Session> {
        Session::spawn(self.name(), self.0.ssh.as_ref()?.forward(host, port)).ok()
    }

    /// The same by a command, which works where forwarding is off and distinguishes a refusal from other failures.
    pub async fn relay(&self, host: &str, port: u16) -> Result<Session, Failure> {
        let mut session = self.start(&TCP, &[host, &port.to_string()], false).await?;
        let Err(failure) = self.in_time(session.skip_to("connected")).await else { return Ok(session) };
        let check = format!("Check that it is running, and that {} can reach it.", self.name());
        let (problem, cause) = match failure.detail.rsplit(": ").next().unwrap_or_default() {
            _ if failure.detail.contains(": Connection refused") => (Problem::Refused, "refuses connections".into()),
            cause => (failure.problem, format!("is unreachable: {cause}")),
        };
        Err(Failure::new(problem, format!("from {}, {host}:{port} {cause}", self.name()), check))
    }
}
