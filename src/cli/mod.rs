//! The command line: one file for each subcommand, in text and JSON.

mod action;
mod annotations;
mod certs;
mod changes;
mod check;
#[cfg(feature = "tui")]
mod console;
mod deleted;
mod diff;
mod doctor;
mod export;
mod fleet;
mod guide;
mod journal;
mod lb_why;
mod logs;
mod manual;
#[cfg(feature = "mcp")]
mod mcp;
mod output;
mod print;
mod prometheus;
mod record;
mod recorders;
mod rehearse;
mod report;
mod rules;
mod select;
mod signals;
mod silence;
mod status;
mod timeline;
#[cfg(feature = "tui")]
mod ui_flags;
mod verify;
mod wait;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use quorate_actions::Request;
use quorate_core::model::{Failure, invalid};

use crate::setup::{Format, Global, Sources, Worker, on_a_large_stack, wait_for_own_workers};

/// A terminal incident console for Kubernetes control planes. Without a command it opens the console.
#[derive(Parser)]
#[command(name = "quorate", version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    global: Global,
    /// With --recording: stay at its end as it grows [default for stdin, and for one that is growing]
    #[arg(long, requires = "recording", help_heading = "Recording")]
    follow: bool,
    #[command(flatten)]
    recording_flags: recorders::ConsoleFlags,
    #[cfg(feature = "tui")]
    #[command(flatten)]
    config: ui_flags::Flags,
}

const EXIT_CODES: &str = "Exit codes: 0 fine, 1 a critical finding or an action that was not done, 2 bad usage or input, 3 a source could not be read.";

#[derive(Subcommand)]
enum Command {
    /// Open the console on a built-in recording of an outage; it needs no cluster
    #[cfg(feature = "tui")]
    Demo(ui_flags::Flags),
    /// Report what is wrong, causes first, now or after a proposed change
    Check(check::Arguments),
    /// Print one pane, or a line for each
    Status(status::Arguments),
    /// List what has changed and who did it, newest first
    Changes(changes::Arguments),
    /// List findings, changes, actions and notes by time, newest first
    Timeline(timeline::Arguments),
    /// List the objects that are gone but can still be read
    Deleted(deleted::Arguments),
    /// List the nodes that a selector matches
    Select(select::Arguments),
    /// Print the merged log tail
    Logs(logs::Arguments),
    /// Compare a snapshot or a recording with the cluster, or with another
    Diff(diff::Arguments),
    /// Try each source, and say what to set or grant
    Doctor,
    /// List every finding that quorate can make
    Rules,
    /// Say what a finding means, and what to do about it
    Explain {
        /// As `quorate check` prints it in brackets
        code: String,
    },
    /// Print the network objects that have no owner, as clean YAML
    Export(export::Arguments),
    #[command(flatten)]
    Action(Request),
    /// List the actions that were run from this machine
    Journal(journal::Arguments),
    /// Walk through an upgrade, a restore or another procedure
    Guide(guide::Arguments),
    /// Record the cluster without a screen, and print findings as they come and go
    Record(record::Arguments),
    /// Add a note to the timeline
    Note(record::Note),
    /// Put a finding aside for a time; list and end silences
    Silence(silence::Arguments),
    /// Draft a postmortem in Markdown from a recording and the journal
    Report(report::Arguments),
    /// Serve findings, changes and plans to an assistant, by MCP on stdin and stdout; it can change nothing
    #[cfg(feature = "mcp")]
    Mcp,
    /// Print the sample settings, a theme or a keymap, to start a file from
    #[command(subcommand)]
    Print(print::Which),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: std::path::PathBuf },
}

/// `certs`, `etcd verify`, `etcd rehearse` and `lb why` are separate: they are not actions, so the console cannot run them.
enum Parsed {
    Certs(Box<certs::Arguments>),
    Rehearse(Box<rehearse::Arguments>),
    Verify(Box<verify::Arguments>),
    Why(Box<lb_why::Arguments>),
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

/// Runs the `quorate` command line. The first argument is the program's name.
///
/// It blocks until the command ends, with threads and an async runtime of its own.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    let ended = on_a_large_stack(|| match parse(arguments) {
        Ok(asked) => dispatch(asked),
        Err(error) => {
            let _ = error.print();
            Ok(if error.use_stderr() { Exit::BadInput } else { Exit::Fine })
        }
    });
    wait_for_own_workers();
    let exit = ended.map_err(unread).flatten().unwrap_or_else(|Stop(exit, failure)| {
        output::notify(format!("{}.\n{}", failure.detail, failure.next_step));
        exit
    });
    ExitCode::from(exit as u8)
}

/// Ends a command whose input or usage is wrong.
fn refuse<T>(detail: impl AsRef<str>, next_step: impl AsRef<str>) -> Result<T, Stop> {
    Err(invalid(detail, next_step).into())
}

fn unread(failure: Failure) -> Stop {
    Stop(Exit::Unread, failure)
}

fn wait<F: Future<Output = Result<Exit, Stop>>>(command: impl FnOnce() -> F + Send) -> Result<Exit, Stop> {
    Worker::new().and_then(|worker| worker.wait(command)).map_err(unread)?
}

fn print_answer(
    global: &Global,
    answer: impl AsyncFnOnce(&Sources) -> Result<output::Answer, Stop> + Send,
) -> Result<Exit, Stop> {
    wait(async || {
        let sources = Sources::new(global.clone())?;
        answer(&sources).await?.print(&sources)
    })
}

fn grammar() -> clap::Command {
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
    let grammar = grammar.mut_subcommand("certs", |actions| {
        actions.subcommand_required(false).arg_required_else_help(false).after_help(certs::EXIT_CODES)
    });
    grammar.mut_subcommand("lb", |actions| {
        let why = lb_why::Arguments::augment_args(clap::Command::new("why")).args(hidden(&actions));
        actions.subcommand(why.about(lb_why::ABOUT).after_help(lb_why::EXIT_CODES))
    })
}

fn parse(words: Vec<OsString>) -> Result<Parsed, clap::Error> {
    let mut grammar = grammar();
    let matches = grammar.try_get_matches_from_mut(words)?;
    let is_for_check = |format: &Format| [Format::Sarif, Format::Github, Format::Prometheus].contains(format);
    if matches.get_one("output").is_some_and(is_for_check) && matches.subcommand_name() != Some("check") {
        let message = "-o prometheus, -o sarif and -o github are only for `check`";
        return Err(grammar.error(clap::error::ErrorKind::InvalidValue, message));
    }
    let asked = match matches.subcommand().and_then(|(_, family)| family.subcommand()) {
        Some(("verify", own)) => FromArgMatches::from_arg_matches(own).map(Parsed::Verify),
        Some(("rehearse", own)) => FromArgMatches::from_arg_matches(own).map(Parsed::Rehearse),
        Some(("why", own)) => FromArgMatches::from_arg_matches(own).map(Parsed::Why),
        None if matches.subcommand_name() == Some("certs") => {
            FromArgMatches::from_arg_matches(&matches).map(Parsed::Certs)
        }
        _ => FromArgMatches::from_arg_matches(&matches).map(Parsed::OfSources),
    };
    asked.map_err(|error| error.format(&mut grammar))
}

fn dispatch(asked: Parsed) -> Result<Exit, Stop> {
    let arguments = match asked {
        Parsed::Verify(arguments) => return verify::run(*arguments),
        Parsed::Certs(arguments) => return wait(|| certs::run(*arguments)),
        Parsed::Rehearse(arguments) => return wait(|| rehearse::run(*arguments)),
        Parsed::Why(arguments) => return wait(|| lb_why::run(*arguments)),
        Parsed::OfSources(arguments) => *arguments,
    };
    let Arguments { command, mut global, follow, recording_flags, .. } = arguments;
    if let Some(Command::Diff(diff::Arguments { after: Some(after), .. })) = &command {
        let is_recording = quorate_engine::recording::source::is_recording(after);
        *(if is_recording { &mut global.recording } else { &mut global.snapshot }) = Some(after.clone());
    }
    // These have a --snapshot of their own, which they read beside the cluster.
    if matches!(command, Some(Command::Deleted(_) | Command::Action(Request::Rollback(_) | Request::Undelete(_)))) {
        global.snapshot = None;
    }
    if command.is_some() && (follow || recording_flags != Default::default()) {
        let next_step = "Put it after the command, if the command accepts it.";
        return refuse("a console option was given before a command", next_step);
    }
    let sources = || Sources::new(global.clone());
    match command {
        Some(Command::Check(arguments)) => wait(async || check::run(&global, arguments).await),
        Some(Command::Changes(arguments)) => print_answer(&global, async |it| changes::answer(it, arguments).await),
        Some(Command::Timeline(arguments)) => print_answer(&global, async |it| timeline::answer(it, arguments).await),
        Some(Command::Silence(arguments)) => print_answer(&global, async |it| silence::answer(it, arguments).await),
        Some(Command::Deleted(arguments)) => wait(async || deleted::run(&sources()?, arguments).await),
        Some(Command::Diff(arguments)) => wait(async || diff::run(&sources()?, arguments).await),
        Some(Command::Export(arguments)) => wait(async || export::run(&sources()?, arguments).await),
        Some(Command::Status(arguments)) => print_answer(&global, async |it| status::answer(it, arguments).await),
        Some(Command::Select(arguments)) => wait(async || select::run(&sources()?, arguments).await),
        Some(Command::Logs(arguments)) => wait(async || logs::run(&sources()?, arguments).await),
        Some(Command::Action(request)) => wait(async || action::run(&sources()?, request).await),
        Some(Command::Journal(arguments)) => wait(async || journal::run(&sources()?, arguments).await),
        Some(Command::Doctor) => wait(async || doctor::run(&sources()?).await),
        #[cfg(feature = "tui")]
        Some(Command::Guide(own)) if own.wants_the_console(&global) => {
            let start = console::Start { guide: own.opening()?, follows: false, recording: own.recording };
            console::run(&sources()?, start, &own.config.or(arguments.config))
        }
        Some(Command::Guide(arguments)) => wait(async || guide::run(&sources()?, arguments).await),
        Some(Command::Record(arguments)) => wait(async || record::run(&sources()?, arguments).await),
        Some(Command::Note(note)) => wait(async || record::note(&sources()?, note).await),
        Some(Command::Report(arguments)) => wait(async || report::run(&sources()?, arguments).await),
        #[cfg(feature = "mcp")]
        Some(Command::Mcp) => wait(|| mcp::run(global)),
        Some(Command::Rules) => rules::list(global.output),
        Some(Command::Explain { code }) => rules::explain(&code, global.output),
        Some(Command::Print(which)) => print::run(which),
        Some(Command::Completions { shell }) => manual::completions(grammar(), shell),
        Some(Command::Man { folder }) => manual::pages(grammar(), &folder),
        #[cfg(feature = "tui")]
        Some(Command::Demo(own)) => console::demo(&Sources::without_a_cluster(global)?, &own.or(arguments.config)),
        #[cfg(feature = "tui")]
        None => {
            let start = console::Start { guide: None, follows: follow, recording: recording_flags };
            console::run(&sources()?, start, &arguments.config)
        }
        #[cfg(not(feature = "tui"))]
        None => refuse("this build has no console", "Give a command, such as `quorate check`."),
    }
}
