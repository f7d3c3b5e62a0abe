//! `quorate changes`: what has changed, and who did it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use quorate_core::model::text::{clock, span};
use quorate_core::model::{ChangeReport, Failure, PastChange, Time, Unchecked, parse_duration};
use quorate_engine::recording::folder::RecordingFolder;
use quorate_engine::{ChangesQuestion, Engine, Options};
use serde_json::{Value, json};

use super::output::{self, Answer};
use super::{Exit, Stop, refuse};
use crate::setup::Sources;

const MAX_LISTED: usize = 50;
const MAX_WAYS_BACK: usize = 3;

#[derive(Args)]
#[command(after_help = "Exit codes: 0 listed; 2 bad input; 3 not everything could be read.")]
pub struct Arguments {
    /// How far to look back, such as 15m, 6h or 2d
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
    pub since: Duration,
    /// Also the objects of applications, outside the system namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only this namespace, whatever runs in it
    #[arg(short, long, value_name = "NAME", conflicts_with = "all_namespaces")]
    pub namespace: Option<String>,
    /// An API server's audit log, which names the users; may be repeated [default: read over --ssh]
    #[arg(long, value_name = "FILE")]
    pub audit_log: Vec<PathBuf>,
}

pub fn gaps(unread: &[(String, Failure)]) -> Vec<Unchecked> {
    Unchecked::grouped(unread.iter().map(|(name, why)| (name.as_str(), why)), 6)
}

pub fn exit(gaps: &[Unchecked]) -> Exit {
    if gaps.iter().all(|gap| gap.problem.is_absence()) { Exit::Fine } else { Exit::Unread }
}

/// Those that consoles on this machine have made of the cluster, newest first.
pub fn recordings(options: &Options) -> Vec<PathBuf> {
    let folder = options.state_folder.as_deref().filter(|_| options.playback.is_none()).map(RecordingFolder::in_state);
    folder.map(|it| it.of(Some(&options.guide.cluster))).unwrap_or_default()
}

pub async fn answer(sources: &Sources, arguments: Arguments) -> Result<Answer, Stop> {
    if sources.reads_files() && sources.global.recording.is_none() {
        return refuse(
            "changes needs a live cluster or a recording",
            "To compare with a snapshot, run `quorate diff FILE`.",
        );
    }
    let options = sources.cluster().await?;
    if let (Err(why), None) = (&options.cluster, &options.playback) {
        return Err(why.clone().into());
    }
    let recordings = recordings(&options);
    let engine = Engine::start(options).await;
    let now = engine.views.borrow().now();
    let Arguments { since, all_namespaces, namespace, audit_log: audit_logs } = arguments;
    let all_namespaces = all_namespaces || namespace.is_some();
    let question = ChangesQuestion { since: now - since, all_namespaces, audit_logs, recordings };
    let mut report = sources.in_time(engine.remote.changes(&question)).await.map_err(super::unread)??;
    if let Some(name) = namespace {
        let is_in_it =
            |subject: &String| *subject == format!("Namespace/{name}") || subject.contains(&format!("/{name}/"));
        report.changes.retain(|it| it.subjects().any(is_in_it));
    }
    let unchecked = gaps(&report.unread);
    let changes: Vec<_> = report.changes.iter().map(as_json).collect();
    let json = json!({ "since": question.since, "history_since": report.history_since, "changes": changes, "unchecked": unchecked });
    Ok(Answer { json, text: text(&report, &unchecked, &question, now), exit: exit(&unchecked) })
}

fn as_json(change: &PastChange) -> Value {
    let PastChange { time, time_inferred, subject, others, kind, what, fields, by, user, .. } = change;
    json!({
        "time": time, "time_inferred": time_inferred, "subject": subject, "others": others, "kind": kind, "what": what,
        "fields": fields, "by": by, "user": user, "action": change.offer(),
    })
}

fn text(report: &ChangeReport, unchecked: &[Unchecked], question: &ChangesQuestion, now: Time) -> String {
    let (all, mut notes) = (&report.changes, Vec::new());
    let row = |it: &PastChange| {
        let time = format!("{}{}", clock(it.time, now), if it.time_inferred { "~" } else { "" });
        [time, it.objects(), it.author().unwrap_or("unknown".into()), it.what.clone()]
    };
    let period = span(now.duration_since(question.since).as_secs().unsigned_abs());
    let list = match all.is_empty() {
        true if exit(unchecked) != Exit::Fine => {
            format!("No change in the last {period} was found in what could be read.")
        }
        true => format!("No change in the last {period} was found."),
        false => output::table(["TIME", "OBJECT", "BY", "WHAT"], all.iter().take(MAX_LISTED).map(row)),
    };
    notes.extend(
        (all.len() > MAX_LISTED).then(|| format!("And {} older ones; -o json lists all.", all.len() - MAX_LISTED)),
    );
    notes.extend(
        all.iter().any(|it| it.time_inferred).then(|| "~ The time is inferred from the writes around it.".into()),
    );
    if all.iter().any(|it| it.by.is_some() && it.user.is_none()) {
        notes.push(
            "BY is a program, not a person. An audit log names the user: pass --audit-log FILE or --ssh HOST.".into(),
        );
    }
    let limit = "Before that, old values, deletions and removed fields may be missing";
    notes.extend(
        report
            .history_since
            .filter(|at| *at > question.since)
            .map(|at| format!("etcd's history begins at {}. {limit}.", clock(at, now))),
    );
    notes.extend((!question.all_namespaces).then(|| "Applications are left out; -A adds them.".into()));
    let offers = all.iter().filter_map(PastChange::offer).take(MAX_WAYS_BACK);
    let ways_back: String = offers.map(|offer| format!("\n  quorate {}", offer.words())).collect();
    let ways_back =
        (!ways_back.is_empty()).then(|| format!("To take one back (each shows its plan first):{ways_back}"));
    let blocks =
        [list].into_iter().chain(ways_back).chain([notes.join("\n")]).chain(output::unchecked_lines(unchecked));
    blocks.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n")
}
