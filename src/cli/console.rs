//! `quorate` with no command, and `quorate demo`.

use std::io::IsTerminal;

use super::gather::engine_stopped;
use super::recorders::ConsoleFlags;
use super::sources::{Sources, require_a_source};
use super::{Exit, Stop, bad_input, output};
use crate::engine::{Engine, Opening, Options, Playback};
use crate::model::Failure;
use crate::recording::Reel;
use crate::recording::source::Feed;
use crate::ui::{self, Ended, Looks};

const INSTEAD: &str = "For a script use `quorate check` or `quorate status`; over ssh, use ssh -t.";

pub fn has_a_screen() -> bool {
    std::io::stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb")
}

fn require_a_terminal(sources: &Sources) -> Result<(), Failure> {
    if sources.wants_json() {
        Err(bad_input("the console has no JSON form", INSTEAD))
    } else if !has_a_screen() || !(std::io::stdin().is_terminal() || sources.reads_files()) {
        Err(bad_input("the console needs a terminal, and this is not one", INSTEAD))
    } else {
        Ok(())
    }
}

pub async fn run(sources: &Sources, flags: &ConsoleFlags, follows: bool, guide: Option<Opening>) -> Result<Exit, Stop> {
    require_a_terminal(sources)?;
    let mut options = match sources.playback(true)? {
        Some(it) => Options { playback: Some(Playback { follows: it.follows || follows, ..it }), ..sources.nothing() },
        None => {
            let logs = Some(sources.followed_logs()?).filter(|_| !sources.reads_files());
            sources.for_actions(Options { logs, ..sources.everything(false).await? })
        }
    };
    require_a_source(&options)?;
    options.cluster.iter_mut().for_each(|target| target.lists_from_cache = true);
    show(sources, Options { record: flags.open(sources, &options)?, ..options }, guide).await
}

pub async fn demo(sources: &Sources) -> Result<Exit, Stop> {
    require_a_terminal(sources)?;
    let mut reel = Reel::named("The demo");
    reel.take(include_bytes!("../../assets/demo.qrec"))?;
    let playback = Playback { feed: Feed { reel, more: None }, at: None, follows: false, is_demo: true };
    show(sources, Options { playback: Some(playback), ..sources.nothing() }, None).await
}

async fn show(sources: &Sources, options: Options, guide: Option<Opening>) -> Result<Exit, Stop> {
    let ui = &sources.settings.ui;
    let looks = Looks::load(ui.theme.as_deref(), ui.keymap.as_deref(), ui.mouse.unwrap_or(true));
    let engine = Engine::start(options).await;
    let views = engine.views.clone();
    let ended = ui::run(engine, looks, guide).await;
    let view = views.borrow().clone();
    let has_a_story = !view.world.moments.is_empty() || !view.world.changes.is_empty() || !view.world.notes.is_empty();
    if let Some(kept) =
        view.recorders.first().filter(|it| has_a_story && it.invitation.is_none() && it.trouble.is_none())
    {
        output::tell(format!("the recording is {}", kept.place));
    }
    match ended {
        Ok(Ended::ByUser) => Ok(Exit::Fine),
        Ok(Ended::BySignal) => Ok(Exit::Terminated),
        Ok(Ended::EngineStopped) => Err(engine_stopped()),
        Err(error) => Err(bad_input(format!("the terminal failed: {error}"), INSTEAD).into()),
    }
}
