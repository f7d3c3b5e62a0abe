//! `quorate silence`: adds, lists and ends silences.

use std::time::Duration;

use clap::{Args, Subcommand};
use quorate_core::model::text::{clean, clock, count, names};
use quorate_core::model::{Failure, Finding, Silence, Time, invalid, parse_duration};
use quorate_core::rules::Rule;
use quorate_engine::silences::{MAX_DURATION, scope};
use quorate_engine::{Engine, Options, View};
use serde_json::{Value, json};

use super::output::{self, Answer};
use super::wait::settle;
use super::{Exit, Stop, refuse, rules, unread};
use crate::setup::{Sources, require_a_source};

#[derive(Args)]
#[command(override_usage = "quorate silence CODE|ID [SUBJECT] --for DURATION --reason TEXT\n       \
    quorate silence list\n       quorate silence end ID|CODE")]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The finding's code, as `quorate check` prints it in brackets, or its ID
    #[arg(value_name = "CODE|ID", requires_all = ["duration", "reason"])]
    finding: Option<String>,
    /// Its subject, or the name in that, if several findings have the code
    subject: Option<String>,
    /// How long, such as 30m, 2h or 1d
    #[arg(long = "for", value_name = "DURATION", value_parser = duration, requires = "finding")]
    duration: Option<Duration>,
    /// Why it can wait
    #[arg(long, value_name = "TEXT", requires = "finding")]
    reason: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// List those in force on this cluster [default]
    List,
    /// End one now
    End {
        /// The silence's ID, or the code or ID of its finding
        #[arg(value_name = "ID|CODE")]
        silence: String,
    },
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = parse_duration(text).ok().filter(|it| *it <= MAX_DURATION);
    duration.ok_or("write it as 30m, 2h or 1d, up to 30d; for longer, use [[accept]] in the settings")
}

pub async fn answer(sources: &Sources, arguments: Arguments) -> Result<Answer, Stop> {
    if sources.reads_files() {
        return refuse("silences belong to a live cluster", "Leave out -f, --snapshot and --recording.");
    }
    let Arguments { command, finding, subject, duration, reason } = arguments;
    match (command, finding.zip(duration).zip(reason)) {
        (None, Some(((finding, duration), reason))) => {
            add(sources, &finding, subject.as_deref(), duration, &reason).await
        }
        (Some(_), Some(_)) => refuse("`list` and `end` do not add a silence", "Leave out the finding and its options."),
        (Some(Command::End { silence }), None) => end(sources, silence.trim()).await,
        (Some(Command::List) | None, None) => Ok(list(&in_force(sources).await?.1)),
    }
}

async fn add(
    sources: &Sources,
    typed: &str,
    subject: Option<&str>,
    duration: Duration,
    reason: &str,
) -> Result<Answer, Stop> {
    let rule = rules::find(typed)?;
    let (engine, view) = settle(sources, sources.for_check(None).await?, drop).await?;
    let of_code: Vec<_> = view.analysis.unsilenced().findings.iter().filter(|it| it.code == rule.code).collect();
    if of_code.is_empty() {
        return Err(not_reported(&view, rule));
    }
    let finding = choose(&of_code, typed.trim(), subject)?;
    let silence = engine.remote.silence(scope(&view.analysis, &finding.id)?, duration, reason).await?;
    let symptoms = silence.scope.covers.len().saturating_sub(1);
    let symptoms = if symptoms == 0 { String::new() } else { format!(", with {}", count(symptoms, "symptom")) };
    let text = format!(
        "Silenced until {}{symptoms}: {}\nIt comes back sooner if it gets worse. To end the silence: quorate silence end {}",
        clock(silence.until, silence.at),
        silence.scope.summary,
        silence.id,
    );
    Ok(Answer { json: as_json(&silence), text, exit: Exit::Fine })
}

/// That it is not reported does not mean that it is gone.
fn not_reported(view: &View, rule: &Rule) -> Stop {
    let gap = view.analysis.unchecked.iter().find(|gap| gap.rules.contains(&rule.code));
    match gap {
        Some(gap) => {
            unread(invalid(format!("{} could not be checked: {}: {}", rule.code, gap.source, gap.reason), &gap.fix))
        }
        None => invalid(format!("{} is not reported now", rule.code), "`quorate check` lists what is.").into(),
    }
}

fn choose<'a>(of_code: &[&'a Finding], typed: &str, subject: Option<&str>) -> Result<&'a Finding, Failure> {
    let is_about = |finding: &Finding, name: &str| {
        let mut subjects = finding.other_subjects.iter().chain([&finding.subject]);
        subjects.any(|subject| subject == name || subject.ends_with(&format!("/{name}")))
    };
    let is_named = |it: &&&Finding| {
        (!typed.contains(':') || it.id == typed) && subject.is_none_or(|subject| is_about(it, subject))
    };
    let ids = |all: &[&Finding]| format!("Name one of: {}.", names(all.iter().map(|it| &it.id), 12));
    match Vec::from_iter(of_code.iter().filter(is_named).copied()).as_slice() {
        [only] => Ok(only),
        [] => Err(invalid(format!("no such finding is about {}", clean(subject.unwrap_or(typed))), ids(of_code))),
        several => Err(invalid(format!("{} findings match", several.len()), ids(several))),
    }
}

/// It reads only enough to tell which cluster this is.
async fn in_force(sources: &Sources) -> Result<(Engine, Vec<Silence>), Stop> {
    let options = Options { etcd: sources.etcd()?, ..sources.cluster().await? };
    require_a_source(&options)?;
    let (engine, view) = settle(sources, options, drop).await?;
    match &view.world.silences_unread {
        Some(why) => Err(unread(why.clone())),
        None => Ok((engine, view.analysis.silences.clone())),
    }
}

fn list(all: &[Silence]) -> Answer {
    let row = |it: &Silence| {
        [it.id.clone(), clock(it.until, Time::now()), it.scope.finding.clone(), it.who.clone(), it.reason.clone()]
    };
    let text = match all {
        [] => "No silence is in force on this cluster.".into(),
        _ => output::table(["ID", "UNTIL", "FINDING", "BY", "REASON"], all.iter().map(row)),
    };
    Answer { json: json!({ "silences": all.iter().map(as_json).collect::<Value>() }), text, exit: Exit::Fine }
}

async fn end(sources: &Sources, typed: &str) -> Result<Answer, Stop> {
    let (engine, all) = in_force(sources).await?;
    let is_named = |it: &&Silence| {
        it.id == typed || it.scope.finding == typed || it.scope.finding.split(':').next() == Some(typed)
    };
    let how = "`quorate silence list` shows those in force, with their IDs.";
    let silence = match Vec::from_iter(all.iter().filter(is_named)).as_slice() {
        [only] => engine.remote.end_silence(&only.id).await?,
        [] => return refuse(format!("no silence {} is in force on this cluster", clean(typed)), how),
        several => return refuse(format!("{} silences match {}", several.len(), clean(typed)), how),
    };
    Ok(Answer {
        json: as_json(&silence),
        text: format!("Ended the silence of: {}", silence.scope.summary),
        exit: Exit::Fine,
    })
}

fn as_json(Silence { id, at, until, who, reason, scope, ended }: &Silence) -> Value {
    let symptoms: Vec<_> = scope.covers.iter().skip(1).map(|symptom| &symptom.code).collect();
    json!({
        "id": id, "finding": scope.finding, "summary": scope.summary, "at": at, "until": until, "who": who,
        "reason": reason, "symptoms": symptoms, "ended": ended.as_ref().map(|(at, _)| at),
    })
}
