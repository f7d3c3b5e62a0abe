//! Waits for the sources as a command does: it lets ssh ask, and says what takes long.

use std::io::IsTerminal;
use std::sync::Arc;

use quorate_core::model::{LogLine, Problem};
use quorate_engine::{Engine, Host, Options, View};

use super::{Stop, output, unread};
use crate::setup::{self, Sources, WaitEvent, require_a_source};

pub async fn gather(sources: &Sources, options: Options) -> Result<Arc<View>, Stop> {
    require_a_source(&options)?;
    Ok(settle(sources, options, drop).await?.1)
}

/// Also returns the engine, which keeps running.
pub async fn settle(
    sources: &Sources,
    options: Options,
    mut each_line: impl FnMut(LogLine),
) -> Result<(Engine, Arc<View>), Stop> {
    if !sources.is_unattended {
        log_in_where_asked(&options.hosts).await;
    }
    let settled = sources.settle(options, |news| match news {
        WaitEvent::Line(line) => each_line(line),
        WaitEvent::Waiting(source) if std::io::stderr().is_terminal() => {
            output::notify(format!("waiting for {source}"))
        }
        WaitEvent::Waiting(_) | WaitEvent::Answered => {}
    });
    let (engine, view) = settled.await.map_err(unread)?;
    if let Some(playhead) = &view.playhead {
        output::notify(format!("{}, as of {}", playhead.name, view.at.strftime("%FT%TZ")));
        playhead.flaw.iter().for_each(output::notify);
        playhead.lines.iter().flat_map(|(lines, _)| lines.iter()).for_each(|line| each_line(LogLine::clone(line)));
    }
    Ok((engine, view))
}

pub fn engine_stopped() -> Stop {
    unread(setup::engine_stopped())
}

/// At a terminal, ssh may ask for a password or about a new host key, for one host after the other.
pub async fn log_in_where_asked(hosts: &[Host]) {
    for host in hosts.iter().filter(|_| std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
        if host.verdict().await.is_err_and(|failure| failure.problem == Problem::Unauthorized) {
            // A failure shows among what was not checked.
            let _ = host.log_in().await;
        }
    }
}
