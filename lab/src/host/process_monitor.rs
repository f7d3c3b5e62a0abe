//! What a kubelet and systemd have in common: stopping a process gently, and starting it again when it exits.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::daemon::Daemon;
use crate::journal::note;

const GRACE: Duration = Duration::from_secs(1);
const BACK_OFF: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ProcessMonitor {
    /// With the PID, because a command may replace the process in the meantime.
    stopping: Cell<Option<(u32, Instant)>>,
    exited: Cell<Option<Instant>>,
}

impl ProcessMonitor {
    /// Stops the current process. `another` is whether to start a new one.
    pub fn replace(&self, daemon: &Daemon, another: bool) {
        daemon.should_run.set(another);
        daemon.killed.set(false);
        self.exited.set(Instant::now().checked_sub(BACK_OFF));
        if let Some(pid) = daemon.pid().filter(|_| !self.is_stopping(daemon)) {
            // It may have ended just now.
            let _ = daemon.signal(Signal::TERM);
            self.stopping.set(Some((pid, Instant::now())));
        }
    }

    pub fn is_stopping(&self, daemon: &Daemon) -> bool {
        self.stopping.get().is_some_and(|(pid, _)| daemon.pid() == Some(pid))
    }

    pub fn tick(&self, daemon: &Daemon, may_start: bool) {
        if self.is_stopping(daemon) {
            if self.stopping.get().is_some_and(|(_, since)| since.elapsed() >= GRACE) {
                let _ = daemon.signal(Signal::KILL);
            }
        } else if daemon.pid().is_some() {
            self.exited.set(None);
        } else {
            daemon.container.ready.set(false);
            let exited = self.exited.get().unwrap_or_else(Instant::now);
            self.exited.set(Some(exited));
            if may_start && daemon.should_run.get() && !daemon.killed.get() && exited.elapsed() >= BACK_OFF {
                self.exited.set(None);
                daemon.ensure_running().unwrap_or_else(|error| note(format!("{error:#}")));
            }
        }
    }
}
