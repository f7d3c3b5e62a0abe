//! For commands that tidy up before they end. Once a signal has been listened for, it never again ends the process.

use futures::future::OptionFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Stop, output};

#[derive(PartialEq)]
pub enum Heard {
    /// Ctrl-C or SIGTERM.
    Stop,
    HangUp,
}

pub struct Listener {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Option<Signal>,
}

/// As under nohup, which listening would undo. Without /proc, that shows in nohup's leaving no terminal.
fn ignores_hang_ups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.map_or_else(|| !std::io::IsTerminal::is_terminal(&std::io::stderr()), |signals| signals & 1 == 1)
}

impl Listener {
    pub fn new() -> Result<Self, Stop> {
        let listen = |kind| signal(kind).map_err(output::unwritable);
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hang_up: (!ignores_hang_ups()).then(|| listen(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> Heard {
        tokio::select! {
            _ = self.interrupt.recv() => Heard::Stop,
            _ = self.terminate.recv() => Heard::Stop,
            Some(_) = OptionFuture::from(self.hang_up.as_mut().map(Signal::recv)) => Heard::HangUp,
        }
    }
}

/// It listens from this call on, and ends at the first signal.
pub fn any() -> Result<impl Future<Output = ()>, Stop> {
    let mut listener = Listener::new()?;
    Ok(async move {
        listener.next().await;
    })
}
