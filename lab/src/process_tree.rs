//! Everything that one process has started. Each login has a session of its own, so no process group covers them.

use std::fs;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Copy)]
pub struct Process {
    id: u32,
    parent: u32,
    state: char,
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name before these fields may hold spaces and brackets.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        Some(Self { id, state: fields.next()?.parse().ok()?, parent: fields.next()?.parse().ok()? })
    }

    pub fn has_ended(&self) -> bool {
        Self::read(self.id).is_none_or(|now| now.state == 'Z')
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.id.try_into().ok().and_then(Pid::from_raw) {
            // It may have ended since it was listed.
            let _ = kill_process(pid, signal);
        }
    }
}

/// Parents come before their children.
pub fn descendants(ancestor: u32) -> Result<Vec<Process>> {
    let ids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let all: Vec<_> = ids.filter_map(Process::read).collect();
    let (mut found, mut parents) = (Vec::new(), vec![ancestor]);
    while let Some(parent) = parents.pop() {
        for &child in all.iter().filter(|process| process.parent == parent) {
            found.push(child);
            parents.push(child.id);
        }
    }
    Ok(found)
}

/// Returns whether all were already stopped. If not, one may have forked since, so list them and call this again.
pub fn freeze(processes: &[Process]) -> bool {
    processes.iter().for_each(|process| process.signal(Signal::STOP));
    // `D` includes a parent that waits in vfork for a stopped child. It stops as soon as it wakes.
    processes.iter().all(|process| "TtZD".contains(process.state))
}

/// Children first, so that no shell sees a stopped job.
pub fn thaw(processes: &[Process]) {
    processes.iter().rev().for_each(|process| process.signal(Signal::CONT));
}
