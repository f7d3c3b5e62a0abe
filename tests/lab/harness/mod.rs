mod actions;
mod dialogue;
mod follower;
mod lab;
mod outside;
mod real_cluster;
mod screen;
mod user;

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

pub use actions::{blockers, guard, until};
pub use dialogue::Dialogue;
pub use follower::Follower;
pub use lab::Lab;
pub use outside::{joined, text};
pub use real_cluster::RealCluster;
pub use screen::Terminal;
pub use user::{QUORATE, User};

/// For waits that promise nothing about speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The time in which the console must mark what is stale.
pub const FIVE_SECONDS: Duration = Duration::from_secs(5);

pub const MASTER: &str = "node-role.kubernetes.io/master";

/// A process that ends with the test.
pub struct Running(pub std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn signal(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

/// One of the programs that scripts/install-tools has installed.
pub fn tool(name: &str) -> std::path::PathBuf {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install-tools");
    let folder = String::from_utf8(std::process::Command::new(script).output().unwrap().stdout).unwrap();
    std::path::Path::new(folder.trim_end()).join("bin").join(name)
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Polls until `attempt` succeeds. Its last error is the failure's message.
#[track_caller]
pub fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(began.elapsed() < limit, "not within {limit:?}: {last}"),
        }
        // An attempt may start programs, which must leave the machine to what is being waited for.
        std::thread::sleep(asked.elapsed().clamp(Duration::from_millis(50), Duration::from_secs(1)));
    }
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
