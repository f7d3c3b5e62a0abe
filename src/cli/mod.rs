//! The command line: one file for each subcommand, in text and JSON.

mod action;
mod check;
#[cfg(feature = "tui")]
mod console;
mod diff;
mod doctor;
mod etcd_access;
mod export;
mod gather;
mod global;
mod guide;
mod hosts;
mod journal;
mod logs;
mod output;
mod record;
mod recorders;
mod rehearse;
mod report;
mod scope;
mod select;
mod signals;
mod sources;
mod status;
mod verify;
mod why;
mod yandex;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::model::Failure;

/// A terminal incident console for Kubernetes control planes. Without a command it opens the console.
#[derive(Parser)]
#[command(name = "quorate", version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    global: global::Global,
    /// With --recording: stay at its end as it grows [default for stdin, and for one that is growing]
    #[arg(long, requires = "recording", help_heading = "Recording")]
    follow: bool,
    #[command(flatten)]
    recording_flags: recorders::ConsoleFlags,
}

const EXIT_CODES: &str = "Exit codes: 0 fine, 1 a critical finding or an action that was not done, 2 bad usage or input, 3 a source could not be read.";

#[derive(Subcommand)]
enum Command {
    /// Open the console on a built-in recording of an outage; it needs no cluster
    #[cfg(feature = "tui")]
    Demo,
    /// Report what is wrong, causes first, now or after a proposed change
    Check(check::Arguments),
    /// Print one pane, or a line for each
    Status(status::Arguments),
    /// List the nodes that a selector matches
    Select(select::Arguments),
    /// Print the merged log tail
    Logs(logs::Arguments),
    /// Compare a snapshot or a recording with the cluster, or with another
    Diff(diff::Arguments),
    /// Try each source, and say what to set or grant
    Doctor,
    /// Print the network objects that nothing owns, as clean YAML
    Export(export::Arguments),
    #[command(flatten)]
    Action(crate::ops::Request),
    /// List the actions that were run from this machine
    Journal(journal::Arguments),
    /// Walk through an upgrade, a restore or another procedure
    Guide(guide::Arguments),
    /// Record the cluster without a screen, and print findings as they come and go
    Record(record::Arguments),
    /// Add a note to the timeline
    Note(record::Note),
    /// Draft a postmortem in Markdown from a recording and the journal
    Report(report::Arguments),
}

/// `etcd verify`, `etcd rehearse` and `lb why` stand apart: they are no actions, so the console cannot run them.
enum Asked {
    Rehearse(Box<rehearse::Arguments>),
    Verify(Box<verify::Arguments>),
    Why(Box<why::Arguments>),
    OfSources(Box<Arguments>),
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Fine = 0,
    Critical = 1,
    BadInput = 2,
    Unread = 3,
    #[cfg(feature = "tui")]
    Terminated = 143,
}

/// Why a command ended without an answer.
struct Stop(Exit, Failure);

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self(Exit::BadInput, failure)
    }
}

/// Unoptimised, an action needs more than the 2 MiB that a caller's thread may have.
const STACK: usize = 8 << 20;

/// Runs the `quorate` command line. The first argument is the program's name.
///
/// It blocks until the command ends, with threads and an async runtime of its own.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    match std::thread::Builder::new().stack_size(STACK).spawn(|| run_here(arguments)) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => cannot_start(&error),
    }
}

fn cannot_start(error: &std::io::Error) -> ExitCode {
    output::tell(format!("cannot start: {error}"));
    ExitCode::from(Exit::Unread as u8)
}

fn run_here(arguments: Vec<OsString>) -> ExitCode {
    let asked = match parse(arguments) {
        Ok(asked) => asked,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { Exit::BadInput } else { Exit::Fine } as u8);
        }
    };
    let runtime = match tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(STACK)
        .enable_all()
        .build()
    {
        Ok(runtime) => runtime,
        Err(error) => return cannot_start(&error),
    };
    let exit = runtime.block_on(dispatch(asked)).unwrap_or_else(|Stop(exit, failure)| {
        output::tell(format!("{}.\n{}", failure.detail, failure.next_step));
        exit
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    ExitCode::from(exit as u8)
}

fn parse(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Asked, clap::Error> {
    let hidden = |actions: &clap::Command| -> Vec<_> {
        actions.get_arguments().map(|option| option.clone().hide(true)).collect()
    };
    let grammar = Arguments::command().mut_subcommand("etcd", |actions| {
        // The options of actions are kept out of their help, and for `verify` those of sources too.
        let hidden = hidden(&actions);
        let verify = verify::Arguments::augment_args(clap::Command::new("verify")).mut_args(|option| {
            let is_of_no_use = option.is_global_set() && option.get_id() != "output";
            option.hide(is_of_no_use)
        });
        let rehearse = rehearse::Arguments::augment_args(clap::Command::new("rehearse"));
        actions
            .subcommand(verify.args(&hidden).about(verify::ABOUT).after_help(verify::EXIT_CODES))
            .subcommand(rehearse.args(&hidden).about(rehearse::ABOUT).after_help(rehearse::EXIT_CODES))
    });
    let mut grammar = grammar.mut_subcommand("lb", |actions| {
        let why = why::Arguments::augment_args(clap::Command::new("why")).args(hidden(&actions));
        actions.subcommand(why.about(why::ABOUT).after_help(why::EXIT_CODES))
    });
    let matches = grammar.try_get_matches_from_mut(words)?;
    let asked = match matches.subcommand().and_then(|(_, family)| family.subcommand()) {
        Some(("verify", own)) => FromArgMatches::from_arg_matches(own).map(Asked::Verify),
        Some(("rehearse", own)) => FromArgMatches::from_arg_matches(own).map(Asked::Rehearse),
        Some(("why", own)) => FromArgMatches::from_arg_matches(own).map(Asked::Why),
        _ => FromArgMatches::from_arg_matches(&matches).map(Asked::OfSources),
    };
    asked.map_err(|error| error.format(&mut grammar))
}

async fn dispatch(asked: Asked) -> Result<Exit, Stop> {
    let Arguments { command, mut global, follow, recording_flags } = match asked {
        Asked::Verify(arguments) => return verify::run(*arguments),
        Asked::Rehearse(arguments) => return rehearse::run(*arguments).await,
        Asked::Why(arguments) => return why::run(*arguments).await,
        Asked::OfSources(arguments) => *arguments,
    };
    if let Some(Command::Diff(diff::Arguments { after: Some(after), .. })) = &command {
        let is_recording = crate::recording::source::is_recording(after);
        *(if is_recording { &mut global.recording } else { &mut global.snapshot }) = Some(after.clone());
    }
    if command.is_some() && (follow || recording_flags != Default::default()) {
        return Err(bad_input(
            "an option of the console stands before a command",
            "Put it after the command, if that takes it.",
        )
        .into());
    }
    let sources = sources::Sources::new(global)?;
    match command {
        Some(Command::Check(arguments)) => check::run(&sources, arguments).await,
        Some(Command::Diff(arguments)) => diff::run(&sources, arguments).await,
        Some(Command::Export(arguments)) => export::run(&sources, arguments).await,
        Some(Command::Status(arguments)) => status::run(&sources, arguments).await,
        Some(Command::Select(arguments)) => select::run(&sources, arguments).await,
        Some(Command::Logs(arguments)) => logs::run(&sources, arguments).await,
        Some(Command::Action(request)) => action::run(&sources, request).await,
        Some(Command::Journal(arguments)) => journal::run(&sources, arguments).await,
        Some(Command::Doctor) => doctor::run(&sources).await,
        Some(Command::Guide(arguments)) => guide::run(&sources, arguments).await,
        Some(Command::Record(arguments)) => record::run(&sources, arguments).await,
        Some(Command::Note(note)) => record::note(&sources, note).await,
        Some(Command::Report(arguments)) => report::run(&sources, arguments).await,
        #[cfg(feature = "tui")]
        Some(Command::Demo) => console::demo(&sources).await,
        #[cfg(feature = "tui")]
        None => console::run(&sources, &recording_flags, follow, None).await,
        #[cfg(not(feature = "tui"))]
        None => Err(bad_input("this build has no console", "Give a command, such as `quorate check`.").into()),
    }
}

fn bad_input(detail: impl AsRef<str>, next_step: impl AsRef<str>) -> Failure {
    Failure::new(crate::model::Problem::Unreadable, detail, next_step)
}
