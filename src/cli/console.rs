//! `quorate` with no command.

use std::io::IsTerminal;

use super::gather::engine_stopped;
use super::sources::{Sources, require_a_source};
use super::{Exit, Stop, bad_input};
use crate::engine::{Engine, Extent, Options};
use crate::ui::{self, Ended, Looks};

pub async fn run(sources: &Sources) -> Result<Exit, Stop> {
    let instead = "For a script use `quorate check` or `quorate status`; over ssh, use ssh -t.";
    if sources.wants_json() {
        return Err(bad_input("the console has no JSON form", instead).into());
    }
    if !std::io::stdout().is_terminal()
        || !(std::io::stdin().is_terminal() || sources.reads_files())
        || std::env::var("TERM").as_deref() == Ok("dumb")
    {
        return Err(bad_input("the console needs a terminal, and this is not one", instead).into());
    }
    let logs = sources.logs(Extent { tail: 50, follow: true, previous: false, rate_limit: Some(500) })?;
    let options = Options { logs: Some(logs).filter(|_| !sources.reads_files()), ..sources.everything(false).await? };
    require_a_source(&options)?;
    let ui = &sources.settings.ui;
    let looks = Looks::load(ui.theme.as_deref(), ui.keymap.as_deref(), ui.mouse.unwrap_or(true));
    match ui::run(Engine::start(sources.for_actions(options)).await, looks).await {
        Ok(Ended::ByUser) => Ok(Exit::Fine),
        Ok(Ended::BySignal) => Ok(Exit::Terminated),
        Ok(Ended::EngineStopped) => Err(engine_stopped()),
        Err(error) => Err(bad_input(format!("the terminal failed: {error}"), instead).into()),
    }
}
