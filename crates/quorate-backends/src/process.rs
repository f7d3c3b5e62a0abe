//! What every program that we run has in common.

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;

/// The process group that a child leads. Dropping it kills all in it, so that nothing keeps running after we gave up.
pub struct Group(Option<Pid>);

impl Group {
    pub fn led_by(child: &Child) -> Self {
        Self(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)))
    }

    /// The child has ended by itself, and what it left running is its own business.
    pub fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// The last line of what it wrote to stderr.
pub fn stderr_tail(said: &[u8]) -> String {
    String::from_utf8_lossy(said).lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it printed no error").into()
}
