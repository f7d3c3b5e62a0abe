//! A container that is started again when it ends, after a growing wait.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::container::Container;
use crate::daemon::{Daemon, State};
use crate::objects::{now, seconds};

const TICK: Duration = Duration::from_millis(100);
/// A tenth of a real kubelet's.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// It stands for a readiness probe.
const READY_AFTER: Duration = Duration::from_millis(800);

pub enum Program {
    Real(Rc<Daemon>),
    /// It does nothing, for ever.
    Idle,
    /// It prints the line, and ends with the code.
    Exits(String, i32),
    /// Its image cannot be pulled.
    Missing,
}

pub struct Restarting {
    pub container: Rc<Container>,
    /// In bytes. A real process that uses more is killed.
    pub memory_limit: Cell<Option<f64>>,
    /// `None` while it is not running.
    running_since: Cell<Option<Instant>>,
    last_exit: RefCell<Option<Value>>,
    starts: Cell<u32>,
    next_start: Cell<Instant>,
    backoff: Cell<Duration>,
    is_out_of_memory: Cell<bool>,
    pub(super) restarts_on_exit: Cell<bool>,
    program: Program,
}

impl Restarting {
    /// It is looked after until it is dropped.
    pub fn start(program: Program) -> Rc<Self> {
        let container = if let Program::Real(daemon) = &program { daemon.container.clone() } else { Container::new() };
        let (memory_limit, running_since, last_exit, starts, is_out_of_memory) = Default::default();
        let (next_start, backoff, restarts_on_exit) =
            (Cell::new(Instant::now()), Cell::new(FIRST_BACKOFF), Cell::new(true));
        let process = Rc::new(Self {
            container,
            memory_limit,
            running_since,
            last_exit,
            starts,
            next_start,
            backoff,
            is_out_of_memory,
            restarts_on_exit,
            program,
        });
        let weak = Rc::downgrade(&process);
        tokio::task::spawn_local(async move {
            while weak.upgrade().map(|process| process.tick()).is_some() {
                tokio::time::sleep(TICK).await;
            }
        });
        process
    }

    fn tick(&self) {
        let is_due = Instant::now() >= self.next_start.get() && (self.restarts_on_exit.get() || self.starts.get() == 0);
        match (&self.program, self.running_since.get()) {
            (Program::Real(daemon), Some(_)) if daemon.state() == State::Dead => {
                self.ended(daemon.exit_code().unwrap_or(1))
            }
            (Program::Real(daemon), Some(_))
                if self.memory_limit.get().is_some_and(|limit| resident_bytes(daemon) > limit) =>
            {
                self.is_out_of_memory.set(daemon.signal(Signal::KILL).is_ok());
            }
            (Program::Real(daemon), None) if is_due && !daemon.killed.get() && daemon.ensure_running().is_ok() => {
                self.began()
            }
            (Program::Idle, None) => self.began(),
            (Program::Exits(line, _), None) if is_due => {
                if self.starts.get() > 0 {
                    self.container.restart();
                }
                self.container.log(line);
                self.began();
            }
            (&Program::Exits(_, code), Some(_)) => self.ended(code),
            _ => {}
        }
    }

    fn began(&self) {
        self.running_since.set(Some(Instant::now()));
        self.starts.update(|starts| starts + 1);
        self.container.ready.set(true);
    }

    fn ended(&self, code: i32) {
        if self.running_since.take().is_some_and(|since| since.elapsed() > MAX_BACKOFF * 2) {
            self.backoff.set(FIRST_BACKOFF);
        }
        self.container.ready.set(false);
        let reason = match code {
            _ if self.is_out_of_memory.take() => "OOMKilled",
            0 => "Completed",
            _ => "Error",
        };
        let started = seconds(self.container.current().started);
        self.last_exit
            .replace(Some(json!({"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now()})));
        self.next_start.set(Instant::now() + self.backoff.get());
        self.backoff.update(|backoff| MAX_BACKOFF.min(backoff * 2));
    }

    pub fn is_ready(&self) -> bool {
        self.running_since.get().is_some_and(|since| since.elapsed() > READY_AFTER)
    }

    pub(super) fn is_crashing(&self) -> bool {
        !self.is_ready() && (self.last_exit.borrow().is_some() || matches!(self.program, Program::Missing))
    }

    pub(super) fn phase(&self) -> &'static str {
        match &*self.last_exit.borrow() {
            _ if self.starts.get() == 0 => "Pending",
            Some(exit) if !self.restarts_on_exit.get() && exit["exitCode"] == 0 => "Succeeded",
            Some(_) if !self.restarts_on_exit.get() => "Failed",
            _ => "Running",
        }
    }

    /// When its run began, if it is running.
    fn started(&self) -> Option<Timestamp> {
        self.running_since.get().map(|_| self.container.current().started)
    }

    /// As an item of `containerStatuses`.
    pub(super) fn status(&self, spec: &Value) -> Value {
        let exit = self.last_exit.borrow().as_ref().map_or(json!({}), |exit| json!({"terminated": exit}));
        let waiting = |reason: &str, message: String| json!({"waiting": {"reason": reason, "message": message}});
        let (state, last_state) = match self.started() {
            Some(started) => (json!({"running": {"startedAt": seconds(started)}}), exit),
            None if matches!(self.program, Program::Missing) => {
                (waiting("ImagePullBackOff", format!("Back-off pulling image {}", spec["image"])), exit)
            }
            None if self.starts.get() == 0 => (waiting("ContainerCreating", String::new()), exit),
            None if !self.restarts_on_exit.get() => (exit, json!({})),
            None => (waiting("CrashLoopBackOff", "back-off restarting failed container".into()), exit),
        };
        json!({
            "name": spec["name"], "image": spec["image"], "imageID": "", "ready": self.is_ready(),
            "restartCount": self.starts.get().saturating_sub(1), "state": state, "lastState": last_state,
        })
    }
}

fn resident_bytes(daemon: &Daemon) -> f64 {
    let status =
        daemon.pid().and_then(|pid| std::fs::read_to_string(format!("/proc/{pid}/status")).ok()).unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok());
    kibibytes.unwrap_or(0.0) * 1024.0
}
