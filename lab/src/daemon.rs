//! One real process that can be killed, frozen and started again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::task::spawn_local;

use crate::container::Container;
use crate::{dir, process_tree, subprocess, wait};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    Frozen,
    Dead,
}

pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

impl Launch {
    pub fn new(program: PathBuf, arguments: Vec<String>) -> Self {
        Self { program, arguments, environment: BTreeMap::new() }
    }
}

pub enum Role {
    /// The container's main process: when it starts again, the container restarts.
    Main,
    /// One of several processes in the container, whose output is rewritten on its way to the log.
    Service(fn(&str) -> String),
    /// Holds a PID namespace, so faults apply to all that it started.
    Host,
}

pub struct Daemon {
    /// The name by which faults address it.
    pub name: String,
    pub container: Rc<Container>,
    pub launch: RefCell<Launch>,
    /// False while its host is down, or no manifest or unit asks for it. Nothing may start it then.
    pub should_run: Cell<bool>,
    /// Set by a fault, which keeps it down. After a normal exit, a kubelet starts it again.
    pub killed: Cell<bool>,
    role: Role,
    output_file: String,
    child: RefCell<Option<Child>>,
    frozen: Cell<bool>,
}

impl Daemon {
    pub fn new(name: String, launch: Launch, role: Role, output_file: String) -> Self {
        let (container, launch) = (Container::new(), RefCell::new(launch));
        let (killed, child, frozen) = Default::default();
        Self { name, container, launch, should_run: Cell::new(true), killed, role, output_file, child, frozen }
    }

    pub fn is_main(&self) -> bool {
        matches!(self.role, Role::Main)
    }

    /// Running, and not about to be stopped for good.
    pub fn is_up(&self) -> bool {
        self.state() == State::Running && self.should_run.get()
    }

    pub fn pid(&self) -> Option<u32> {
        let mut child = self.child.borrow_mut();
        let child = child.as_mut()?;
        if matches!(child.try_wait(), Ok(None)) { child.id() } else { None }
    }

    /// As a shell reports it. Absent unless the process has ended.
    pub fn exit_code(&self) -> Option<i32> {
        let status = self.child.borrow_mut().as_mut()?.try_wait().ok()??;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    pub fn state(&self) -> State {
        match self.pid() {
            None => State::Dead,
            Some(_) if self.frozen.get() => State::Frozen,
            Some(_) => State::Running,
        }
    }

    /// Starts or thaws the process, whichever it needs.
    pub fn ensure_running(&self) -> Result<()> {
        match self.state() {
            State::Running => {}
            State::Frozen => {
                process_tree::thaw(&self.descendants()?);
                self.signal(Signal::CONT)?;
            }
            State::Dead if !self.should_run.get() => bail!("no manifest or unit calls for {}", self.name),
            State::Dead => self.spawn().with_context(|| format!("cannot start {}", self.name))?,
        }
        self.frozen.set(false);
        self.killed.set(false);
        self.container.ready.set(true);
        Ok(())
    }

    fn spawn(&self) -> Result<()> {
        let mut file = dir::append_to(&self.output_file)?;
        let (reader, writer) = std::io::pipe()?;
        let launch = self.launch.borrow();
        let mut command = subprocess::isolated(&launch.program);
        command.args(&launch.arguments).envs(&launch.environment);
        let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let started_before = self.child.replace(Some(child)).is_some();
        let rewrite = match self.role {
            Role::Service(rewrite) => rewrite,
            Role::Host => str::to_owned,
            Role::Main => {
                if started_before {
                    self.container.restart();
                }
                str::to_owned
            }
        };

        let mut lines = BufReader::new(pipe::Receiver::from_owned_fd(reader.into())?).split(b'\n');
        let container = self.container.clone();
        spawn_local(async move {
            while let Ok(Some(line)) = lines.next_segment().await {
                let line = String::from_utf8_lossy(&line);
                // The file is a convenience; the pipe must be drained even when the disk is full.
                let _ = writeln!(file, "{line}");
                container.log(rewrite(&line));
            }
        });
        Ok(())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        subprocess::signal(self.child.borrow().as_ref().context("the process never started")?, signal)
    }

    fn descendants(&self) -> Result<Vec<process_tree::Process>> {
        self.pid().filter(|_| matches!(self.role, Role::Host)).map_or(Ok(Vec::new()), process_tree::descendants)
    }

    pub async fn kill(&self) -> Result<()> {
        // The kernel ends them along with their namespace, but a moment later.
        let descendants = self.descendants()?;
        self.killed.set(true);
        if self.state() != State::Dead {
            self.signal(Signal::KILL)?;
        }
        if self.is_main() {
            self.container.ready.set(false);
        }
        wait::until(&format!("{} to end", self.name), async || {
            ensure!(self.state() == State::Dead, "it is still there");
            ensure!(descendants.iter().all(process_tree::Process::has_ended), "its child processes still exist");
            Ok(())
        })
        .await
    }

    pub async fn freeze(&self) -> Result<()> {
        let pid = self.pid().with_context(|| format!("{} is not running; revive it first", self.name))?;
        self.signal(Signal::STOP)?;
        self.frozen.set(true);
        wait::until(&format!("{} to stop", self.name), async || {
            for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
                let status = fs::read_to_string(thread?.path().join("status"))?;
                ensure!(status.contains("State:\tT"), "a thread is still running");
            }
            ensure!(process_tree::freeze(&self.descendants()?), "its child processes are still running");
            Ok(())
        })
        .await
    }

    /// Waits until `probe` succeeds, but no longer than the process lives.
    pub async fn wait_for(&self, probe: impl AsyncFn() -> Result<()>) -> Result<()> {
        let alive = wait::until(&self.name, async || match self.state() {
            State::Dead => Ok(false),
            _ => probe().await.map(|()| true),
        });
        if !alive.await? {
            let run = self.container.current();
            let mut last_lines = String::new();
            run.read(run.written().saturating_sub(3), 3, |line| last_lines.extend(["\n  ", &line.text]));
            bail!("{} ended; its output is in {}{last_lines}", self.name, self.output_file);
        }
        Ok(())
    }
}
