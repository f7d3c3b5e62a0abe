//! For commands that tidy up before they end.

use tokio::signal::unix::{SignalKind, signal};

use super::{Stop, output};

/// It listens from this call on, and ends at Ctrl-C, SIGTERM or a hang-up.
pub fn any() -> Result<impl Future<Output = ()>, Stop> {
    let listen = |kind| signal(kind).map_err(output::unwritable);
    let (mut interrupt, mut terminate, mut hang_up) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}
