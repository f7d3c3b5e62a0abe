//! Nodes, through the system's ssh. Each has one shared connection, which is made again when it breaks.

mod facts;
mod session;
mod ssh;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use facts::Facts;
pub use session::Session;
pub use ssh::is_host_name;

use super::{Backoff, Sink};
use crate::model::{Event, Failure, Problem};

/// The name for this machine itself, which needs no ssh.
const LOCAL: &str = "local";
const CONNECT_WITHIN: Duration = Duration::from_secs(12);
const ANSWER_WITHIN: Duration = Duration::from_secs(8);
/// Certificates are renewed, and manifests change in an upgrade.
const FACTS_EVERY: Duration = Duration::from_secs(120);
/// A Unix socket's path holds about 100 bytes, and ssh adds to it.
const LONGEST_TEMP_FOLDER: usize = 48;

const TCP: Script = Script { shell: "bash", text: include_str!("tcp.sh") };
pub const UNIX: Script = Script { shell: "sh", text: include_str!("unix.sh") };
pub const LOGS: Script = Script { shell: "sh", text: include_str!("logs.sh") };

/// These are all that is ever run on a node. What varies goes into arguments.
pub struct Script {
    shell: &'static str,
    text: &'static str,
}

#[derive(Clone)]
pub struct HostOptions {
    pub command: Vec<String>,
    pub kubeadm_folder: String,
    pub local_kubeadm_folder: String,
    /// No certificate for etcd was given.
    pub borrows_keys: bool,
}

/// `None` before the first attempt has ended.
type State = Option<Result<Arc<Facts>, Failure>>;

struct Shared {
    name: String,
    options: HostOptions,
    ssh: Option<ssh::Ssh>,
    state: watch::Sender<State>,
    /// Wakes the keeper, with a connection that the user has logged in to if one was needed.
    retry: mpsc::Sender<Option<Session>>,
}

#[derive(Clone)]
pub struct Host(Arc<Shared>);

/// Dropping it closes the connections.
#[derive(Default)]
pub struct Connections {
    pub hosts: Vec<Host>,
    unstarted: Mutex<Vec<mpsc::Receiver<Option<Session>>>>,
    keepers: Mutex<JoinSet<()>>,
    _sockets: Option<tempfile::TempDir>,
}

impl Connections {
    /// Nothing is dialled until `open` is called.
    pub fn to(names: &[String], options: &HostOptions) -> Result<Self, Failure> {
        let is_usable = |folder: &std::path::PathBuf| {
            folder.to_str().is_some_and(|path| path.len() < LONGEST_TEMP_FOLDER && !path.contains(['%', '$']))
        };
        let parent = Some(std::env::temp_dir()).filter(is_usable).unwrap_or_else(|| "/tmp".into());
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let sockets =
            tempfile::Builder::new().prefix("quorate-").permissions(private).tempdir_in(parent).map_err(|error| {
                Failure::new(
                    Problem::Unreadable,
                    format!("there is no folder for ssh's sockets: {error}"),
                    "Set TMPDIR.",
                )
            })?;
        let host = |(i, name): (usize, &String)| {
            let (command, socket) = (options.command.clone(), sockets.path().join(i.to_string()));
            let ssh = (name != LOCAL).then(|| ssh::Ssh { command, host: name.clone(), socket });
            let ((retry, retries), state) = (mpsc::channel(1), watch::Sender::new(None));
            (Host(Arc::new(Shared { name: name.clone(), options: options.clone(), ssh, state, retry })), retries)
        };
        let (hosts, unstarted) = names.iter().enumerate().map(host).unzip();
        Ok(Self { hosts, unstarted: Mutex::new(unstarted), keepers: Mutex::default(), _sockets: Some(sockets) })
    }

    pub fn open(&self) {
        let unstarted = std::mem::take(&mut *self.unstarted.lock().unwrap_or_else(PoisonError::into_inner));
        for (host, retries) in self.hosts.iter().zip(unstarted) {
            self.keepers.lock().unwrap_or_else(PoisonError::into_inner).spawn(host.clone().keep(retries));
        }
    }
}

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

    /// Tries again if it is not reached, and lets ssh use the terminal to ask for what it needs.
    pub async fn log_in(&self) -> Result<(), Failure> {
        let mut states = self.0.state.subscribe();
        let master = match self.verdict().await {
            Ok(facts) if facts.summary.denied.is_none() => return Ok(()),
            Err(failure) if failure.problem == Problem::Unauthorized => self.connect(true).await?,
            _ => None,
        };
        states.mark_unchanged();
        let _ = self.0.retry.send(master).await;
        let _ = states.changed().await;
        self.verdict().await.map(drop)
    }

    async fn connect(&self, may_prompt: bool) -> Result<Option<Session>, Failure> {
        let Some(ssh) = &self.0.ssh else { return Ok(None) };
        let _ = std::fs::remove_file(&ssh.socket);
        // It lives as long as our end of its input, so it cannot outlive us, however we end.
        let script = format!("echo; echo {}; exec cat >/dev/null", session::BEGINS);
        let mut master = Session::spawn(self.name(), ssh.master(&["sh", "-c", &script], may_prompt))?;
        let limit = if may_prompt { Duration::MAX } else { CONNECT_WITHIN };
        self.within(limit, master.skip_to(session::BEGINS)).await.map(|()| Some(master))
    }

    async fn keep(self, mut retries: mpsc::Receiver<Option<Session>>) {
        let (mut backoff, mut master) = (Backoff::up_to(Duration::from_secs(15)), None);
        loop {
            let connected = match master.take() {
                Some(master) => Ok(Some(master)),
                None => self.connect(false).await,
            };
            let failure = match connected {
                Ok(Some(mut master)) => tokio::select! {
                    Err(failure) = master.skip_to("\0") => failure,
                    failure = self.survey(&mut retries, &mut backoff) => failure,
                },
                Ok(None) => self.survey(&mut retries, &mut backoff).await,
                Err(failure) => failure,
            };
            // Repeating a refused login gets an address banned.
            let is_transient = failure.problem.is_transient();
            self.0.state.send_replace(Some(Err(failure)));
            tokio::select! {
                Some(given) = retries.recv() => master = given,
                () = sleep(backoff.step()), if is_transient => {}
            }
        }
    }

    /// Keeps the facts up to date, until they cannot be read.
    async fn survey(&self, retries: &mut mpsc::Receiver<Option<Session>>, backoff: &mut Backoff) -> Failure {
        let mut known = None;
        loop {
            match Facts::read(self, known.as_deref()).await.map(Arc::new) {
                Ok(facts) => self.0.state.send_replace(Some(Ok(known.insert(facts).clone()))),
                Err(failure) => return failure,
            };
            backoff.reset();
            if timeout(FACTS_EVERY, retries.recv()).await.is_ok() {
                known = None;
            }
        }
    }

    async fn within<T>(&self, limit: Duration, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        timeout(limit, call).await.unwrap_or_else(|_| Err(ssh::failure(self.name(), "it timed out")))
    }

    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.within(ANSWER_WITHIN, call).await
    }

    /// With sudo, if the node's files needed it.
    pub async fn run(&self, script: &Script, arguments: &[&str]) -> Result<Session, Failure> {
        self.start(script, arguments, self.verdict().await?.summary.uses_sudo).await
    }

    async fn start(&self, script: &Script, arguments: &[&str], with_sudo: bool) -> Result<Session, Failure> {
        let code = script.text.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect::<Vec<_>>();
        let code = format!("echo; echo {}; export LC_ALL=C; {}", session::BEGINS, code.join("\n"));
        let sudo: &[&str] = if with_sudo { &["sudo", "-n"] } else { &[] };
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
        self.in_time(session.skip_to(session::BEGINS)).await.map(|()| session)
    }

    pub fn is_local(&self) -> bool {
        self.0.ssh.is_none()
    }

    /// A TCP connection from the node, by ssh's forwarding. If that fails it just ends, with no cause.
    pub fn forward(&self, host: &str, port: u16) -> Option<Session> {
        Session::spawn(self.name(), self.0.ssh.as_ref()?.forward(host, port)).ok()
    }

    /// The same by a command, which works where forwarding is off and tells a refusal from other failures.
    pub async fn relay(&self, host: &str, port: u16) -> Result<Session, Failure> {
        let mut session = self.start(&TCP, &[host, &port.to_string()], false).await?;
        let Err(failure) = self.in_time(session.skip_to("connected")).await else { return Ok(session) };
        let check = format!("Check that it is running, and that {} can reach it.", self.name());
        let (problem, cause) = match failure.detail.rsplit(": ").next().unwrap_or_default() {
            "Connection refused" => (Problem::Refused, "refuses connections".into()),
            cause => (failure.problem, format!("is unreachable: {cause}")),
        };
        Err(Failure::new(problem, format!("from {}, {host}:{port} {cause}", self.name()), check))
    }
}
