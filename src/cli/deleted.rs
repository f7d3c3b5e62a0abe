//! `quorate deleted`: the objects that are gone, and that etcd's history still has.

use clap::Args;
use quorate_backends::history::deleted::{Deleted, Deletions};
use quorate_core::model::Time;
use quorate_core::model::text::{clock, count, names, shell_word};
use quorate_engine::Engine;
use serde_json::json;

use super::changes::{exit, gaps};
use super::{Exit, Stop, output, refuse, unread};
use crate::setup::Sources;

#[derive(Args)]
#[command(after_help = "Exit codes: 0 listed; 2 bad input; 3 not everything could be read.")]
pub struct Arguments {
    /// Only this namespace, with each of its objects
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// List what this etcd snapshot has and the cluster lacks [default: etcd's history]
    #[arg(long, value_name = "FILE")]
    snapshot: Option<std::path::PathBuf>,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    if sources.reads_files() {
        return refuse("deleted needs a live cluster", "Leave out -f and --recording.");
    }
    let (options, namespace) = (sources.cluster().await?, arguments.namespace.as_deref());
    options.cluster.clone()?;
    let snapshot = futures::future::OptionFuture::from(arguments.snapshot.clone().map(quorate_engine::open_snapshot))
        .await
        .transpose()?;
    let engine = Engine::start(options).await;
    let found = sources.in_time(engine.remote.deleted(namespace, snapshot.as_ref())).await.flatten().map_err(unread)?;
    let unchecked = gaps(&found.unread);
    let answer = json!({
        "deleted": found.deleted, "too_late": found.too_late, "history_since": found.history_since, "unchecked": unchecked,
    });
    let blocks = [text(&found, &arguments, Time::now())].into_iter().chain(output::unchecked_lines(&unchecked));
    output::answer(sources, &answer, blocks.collect::<Vec<_>>().join("\n\n"))?;
    Ok(exit(&unchecked))
}

fn text(found: &Deletions, arguments: &Arguments, now: Time) -> String {
    let row = |it: &Deleted| {
        let held = found.deleted.iter().filter(|other| other.deleted_with.as_ref() == Some(&it.subject)).count();
        let notes = [
            (held > 0).then(|| format!("with {}", count(held, "object"))),
            it.terminating.then(|| "still terminating".into()),
        ];
        let time = it.time.map_or("unknown".into(), |at| clock(at, now));
        [time, it.subject.clone(), notes.into_iter().flatten().collect::<Vec<_>>().join(", ")]
    };
    let listed = found.deleted.iter().filter(|it| it.deleted_with.is_none() || arguments.namespace.is_some());
    let snapshot =
        arguments.snapshot.as_ref().map(|file| format!(" --snapshot {}", shell_word(&file.to_string_lossy())));
    let mut lines = match found.deleted.first() {
        Some(first) => vec![
            output::table(["DELETED", "OBJECT", "NOTE"], listed.map(row)),
            format!(
                "\nTo bring one back: quorate undelete {}{}",
                shell_word(&first.subject),
                snapshot.as_deref().unwrap_or_default()
            ),
        ],
        None => vec!["No deleted object was found that can still be read.".into()],
    };
    if snapshot.is_none() {
        let since = found.history_since.map(|at| format!(", and now begins at {}", clock(at, now))).unwrap_or_default();
        lines.push(format!("etcd's history lasts 5 to 10 minutes{since}. For anything older, add --snapshot FILE."));
    }
    lines.extend(
        (!found.too_late.is_empty()).then(|| format!("Too late, so use a snapshot: {}.", names(&found.too_late, 8))),
    );
    lines.join("\n")
}
