//! `quorate` with no command, and `quorate demo`.

use std::io::IsTerminal;

use quorate_core::model::{Failure, invalid};
use quorate_engine::recording::RecordingBuffer;
use quorate_engine::recording::source::Feed;
use quorate_engine::{Engine, Opening, Options, Playback};

use super::recorders::ConsoleFlags;
use super::wait::engine_stopped;
use super::{Exit, Stop, output, refuse, ui_flags, unread};
use crate::setup::{Sources, Worker, require_a_source};
use crate::ui::{self, Ended, Startup};

const NO_TERMINAL_HINT: &str = "For a script use `quorate check` or `quorate status`; over ssh, use ssh -t.";

pub fn has_a_screen() -> bool {
    std::io::stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb")
}

fn require_a_terminal(sources: &Sources) -> Result<(), Failure> {
    if sources.wants_json() {
        Err(invalid("the console has no JSON form", NO_TERMINAL_HINT))
    } else if !has_a_screen() || !(std::io::stdin().is_terminal() || sources.reads_files()) {
        Err(invalid("the console needs a terminal, and this is not one", NO_TERMINAL_HINT))
    } else {
        Ok(())
    }
}

pub struct Start {
    pub guide: Option<Opening>,
    pub follows: bool,
    pub recording: ConsoleFlags,
}

/// Each context gets a console, sources and a runtime of its own, so that nothing of one outlives it.
pub fn run(home: &Sources, mut start: Start, flags: &ui_flags::Flags) -> Result<Exit, Stop> {
    require_a_terminal(home)?;
    let (mut context, mut way_back, mut notice) = (home.context().map(String::from), None, None);
    let mut is_first = true;
    loop {
        let worker = Worker::new().map_err(unread)?;
        let ended = worker.wait(async || {
            let visited = (!is_first).then(|| home.switch_context(context.as_deref())).transpose()?;
            let sources = visited.as_ref().unwrap_or(home);
            let options = options(sources, &start).await?;
            let arrival = Startup {
                home: Some(home),
                guide: start.guide.take(),
                contexts: sources.contexts(),
                notice: notice.take(),
            };
            Ok::<_, Failure>(show(sources, options, flags, arrival).await)
        });
        match (ended.map_err(unread)?, way_back.take()) {
            (Ok(Ok(Ended::ToSwitch(next))), _) => way_back = Some(context.replace(next)),
            (Ok(ended), _) => return exit(ended),
            (Err(failure), None) => return Err(failure.into()),
            (Err(failure), Some(earlier)) => {
                notice = std::mem::replace(&mut context, earlier).map(|it| format!("{it} was not opened: {failure}"));
            }
        }
        worker.finish();
        start.recording.leave();
        is_first = false;
    }
}

async fn options(sources: &Sources, start: &Start) -> Result<Options, Failure> {
    let mut options = match sources.playback(true)? {
        Some(it) => {
            Options { playback: Some(Playback { follows: it.follows || start.follows, ..it }), ..sources.nothing() }
        }
        None => {
            let logs = Some(sources.followed_logs()?).filter(|_| !sources.reads_files());
            sources.for_actions(Options { logs, ..sources.everything(false).await? })
        }
    };
    require_a_source(&options)?;
    options.cluster.iter_mut().for_each(|target| target.lists_from_cache = true);
    Ok(Options { record: start.recording.open(sources, &options)?, ..options })
}

pub fn demo(sources: &Sources, flags: &ui_flags::Flags) -> Result<Exit, Stop> {
    require_a_terminal(sources)?;
    let mut buffer = RecordingBuffer::named("The demo");
    buffer.take(include_bytes!("../../assets/demo.qrec"))?;
    let playback = Playback { feed: Feed { buffer, more: None }, at: None, follows: false, is_demo: true };
    let options = Options { playback: Some(playback), ..sources.nothing() };
    super::wait(async || exit(show(sources, options, flags, Startup::default()).await))
}

async fn show(
    sources: &Sources,
    options: Options,
    flags: &ui_flags::Flags,
    arrival: Startup<'_>,
) -> std::io::Result<Ended> {
    let config = flags.config(&sources.settings);
    let engine = Engine::start(options).await;
    let views = engine.views.clone();
    let ended = ui::run(engine, config, arrival).await;
    let view = views.borrow().clone();
    let has_a_story = !view.world.moments.is_empty() || !view.world.changes.is_empty() || !view.world.notes.is_empty();
    if let Some(kept) =
        view.recorders.first().filter(|it| has_a_story && it.invitation.is_none() && it.trouble.is_none())
    {
        output::notify(format!("the recording is {}", kept.place));
    }
    ended
}

fn exit(ended: std::io::Result<Ended>) -> Result<Exit, Stop> {
    match ended {
        Ok(Ended::ByUser | Ended::ToSwitch(_)) => Ok(Exit::Fine),
        Ok(Ended::BySignal) => Ok(Exit::Terminated),
        Ok(Ended::EngineStopped) => Err(engine_stopped()),
        Err(error) => refuse(format!("the terminal failed: {error}"), NO_TERMINAL_HINT),
    }
}
