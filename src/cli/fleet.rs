//! `quorate check --all-contexts`.

use std::path::Path;

use futures::StreamExt;
use quorate_core::model::text::{clean, count, names, shell_word};
use quorate_core::model::{Proposal, Time, invalid};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{Exit, Stop, check, output, prometheus, refuse, signals, unread};
use crate::setup::{CheckReport, Criteria, Format, Grade, Sources};

/// Longer names, such as those of EKS, push only their own line to the right.
const MAX_NAME_COLUMN: usize = 32;

pub async fn run(
    sources: &Sources,
    proposal: Option<&Proposal>,
    criteria: &Criteria,
    file: Option<&Path>,
) -> Result<Exit, Stop> {
    let format = sources.global.output;
    if matches!(format, Format::Sarif | Format::Github) {
        return refuse("--all-contexts has no -o sarif or -o github", "Use -o text, -o json or -o prometheus.");
    } else if sources.reads_files() {
        return refuse("--all-contexts checks live clusters", "Leave out -f, --snapshot and --recording.");
    }
    say_whose_flags(sources)?;
    let mut stopped = std::pin::pin!(signals::any()?);
    let mut arriving = sources.check_all_contexts(proposal, criteria)?;
    let width = sources.contexts().iter().map(|[name, ..]| clean(name).width()).max().unwrap_or(0).min(MAX_NAME_COLUMN);
    let prints_at_once = format == Format::Text && file.is_none();
    let mut all = Vec::new();
    loop {
        let next = tokio::select! {
            next = arriving.next() => next,
            () = &mut stopped => return Err(unread(invalid("it was cancelled", "Not every context was checked."))),
        };
        let Some((name, report)) = next else { break };
        if prints_at_once {
            output::print(row(&name, &report, width))?;
        }
        all.push((name, report));
    }
    all.sort_by(|a, b| (a.1.grade, &a.0).cmp(&(b.1.grade, &b.0)));
    let worst = all.first().map_or(Grade::Incomplete, |(_, report)| report.grade);
    let text = match format {
        Format::Json => format!("{:#}", as_json(&all, worst)),
        Format::Prometheus => prometheus::metrics(all.iter().map(|(_, report)| report), proposal),
        _ => {
            let rows = all.iter().filter(|_| !prints_at_once).map(|(name, report)| row(name, report, width) + "\n");
            format!("{}\n{}", String::from_iter(rows), totals(&all))
        }
    };
    check::deliver(file, &text).map(|()| worst.into())
}

/// The flags that lead to one cluster must not seem to apply to all.
fn say_whose_flags(sources: &Sources) -> Result<(), Stop> {
    if !sources.global.leads_to_one_cluster() {
        return Ok(());
    }
    let (flags, known) = ("--ssh, --etcd-*, --bird-socket and --yandex-*", sources.contexts());
    match sources.context().filter(|own| known.iter().any(|[name, ..]| name == own)) {
        Some(own) => output::notify(format!("every context is checked, and only {} gets {flags}", clean(own))),
        None => {
            let next_step = format!("Pass --context with one of: {}.", names(known.iter().map(|it| &it[0]), 12));
            return refuse(format!("{flags} are for one context, and none of the kubeconfig is chosen"), next_step);
        }
    }
    Ok(())
}

fn row(name: &str, report: &CheckReport, width: usize) -> String {
    let (name, word) = (clean(name), report.grade.word());
    let word = if report.grade == Grade::Fine { word.into() } else { word.to_uppercase() };
    format!("{word:<10}  {name}{}  {}", " ".repeat(width.saturating_sub(name.width())), report.summary)
}

/// `all` has the worst first.
fn totals(all: &[(String, CheckReport)]) -> String {
    let part = |alike: &[(String, CheckReport)]| match alike[0].1.grade {
        Grade::Fine => format!("{} fine", alike.len()),
        grade => format!("{} {} ({})", alike.len(), grade.word(), names(alike.iter().map(|it| clean(&it.0)), 5)),
    };
    let parts: Vec<_> = all.chunk_by(|a, b| a.1.grade == b.1.grade).map(part).collect();
    let worst = all.first().filter(|(_, report)| report.grade != Grade::Fine);
    let next =
        worst.map(|(name, _)| format!("\nFor details, check one context: --context {}", clean(&shell_word(name))));
    format!("{}: {}.{}", count(all.len(), "context"), parts.join(", "), next.unwrap_or_default())
}

fn as_json(all: &[(String, CheckReport)], worst: Grade) -> Value {
    let entry = |(name, report): &(String, CheckReport)| {
        let mut entry = check::report_json(report);
        entry["name"] = clean(name).into();
        entry
    };
    json!({ "time": Time::now(), "verdict": worst.word(), "contexts": all.iter().map(entry).collect::<Value>() })
}
