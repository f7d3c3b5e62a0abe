//! For commands that tidy up before they end. Once a signal has been listened for, it never again ends the process.

use std::io::IsTerminal;

use futures::future::OptionFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Stop, output};

#[derive(PartialEq)]
pub enum Received {
    /// Ctrl-C or SIGTERM.
    Stop,
    HangUp,
}

pub struct Listener {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Option<Signal>,
}

/// As under nohup, which listening would undo. `None` where there is no /proc.
fn ignores_hang_ups() -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    Some(ignored? & 1 == 1)
}

impl Listener {
    /// A run that may be under nohup, which leaves it no terminal, must not be stopped by a guess.
    pub fn for_a_run() -> Result<Self, Stop> {
        Self::new(ignores_hang_ups().unwrap_or_else(|| !std::io::stderr().is_terminal()))
    }

    fn new(ignores_hang_ups: bool) -> Result<Self, Stop> {
        let listen = |kind| signal(kind).map_err(output::unwritable);
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hang_up: (!ignores_hang_ups).then(|| listen(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> Received {
        tokio::select! {
            _ = self.interrupt.recv() => Received::Stop,
            _ = self.terminate.recv() => Received::Stop,
            Some(_) = OptionFuture::from(self.hang_up.as_mut().map(Signal::recv)) => Received::HangUp,
        }
    }
}

/// It listens from this call on, and ends at the first signal.
pub fn any() -> Result<impl Future<Output = ()>, Stop> {
    let mut listener = Listener::new(ignores_hang_ups() == Some(true))?;
    Ok(async move {
        listener.next().await;
    })
}
