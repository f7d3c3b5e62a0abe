//! Runs a renderer, cut off from the network and from any cluster.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 64 << 20;
/// Nothing can listen on port 0.
const NO_PROXY_THERE: &str = "http://127.0.0.1:0";

pub enum Failed {
    NotInstalled,
    /// With what it printed. That may quote a secret, so it is only searched.
    Said(String),
}

pub fn run(program: &str, arguments: &[&OsStr]) -> Result<Vec<u8>, Failed> {
    let mut command = Command::new(program);
    command.args(arguments).process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.envs(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, NO_PROXY_THERE)));
    command.envs([("NO_PROXY", ""), ("no_proxy", ""), ("GIT_ALLOW_PROTOCOL", "none"), ("KUBECONFIG", "/dev/null")]);
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Failed::NotInstalled,
        _ => Failed::Said(error.to_string()),
    })?;
    let (group, stdout, stderr) = (Pid::from_child(&child), child.stdout.take(), child.stderr.take());
    let (done, waiting) = mpsc::channel::<()>();
    let (output, said) = std::thread::scope(|scope| {
        scope.spawn(move || {
            if waiting.recv_timeout(TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        });
        let said = scope.spawn(|| drain(stderr));
        let both = (drain(stdout), said.join().unwrap_or_default());
        drop(done);
        both
    });
    match child.wait() {
        Ok(status) if status.success() && (output.len() as u64) < MAX_OUTPUT => Ok(output),
        _ => Err(Failed::Said(String::from_utf8_lossy(&said).into())),
    }
}

/// Past the limit the pipe is closed, which ends the program.
fn drain(pipe: Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = pipe.map(|pipe| pipe.take(MAX_OUTPUT).read_to_end(&mut bytes));
    bytes
}
