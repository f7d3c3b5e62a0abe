//! `quorate diff`: what has changed since a snapshot, and what would a restore lose?

use std::path::PathBuf;

use clap::Args;
use quorate_core::analysis::diff::{Diff, Difference};
use quorate_core::model::Severity;
use quorate_core::model::text::count;
use quorate_engine::{Earlier, Options};

use super::wait::settle;
use super::{Exit, Stop, output, refuse, unread};
use crate::setup::{Sources, require_a_source};

/// Beyond these, the changes that do not matter are only counted.
const MAX_LISTED: usize = 40;
const MAX_FIELDS: usize = 6;

#[derive(Args)]
#[command(after_help = "Exit codes: 0 compared, whatever has changed; 2 bad input; 3 not everything could be read.")]
pub struct Arguments {
    /// The earlier snapshot or recording; RECORDING@start or @19:04:47 is that moment of it
    #[arg(value_name = "FILE")]
    before: PathBuf,
    /// A later one [default: the live cluster]
    #[arg(value_name = "OTHER", conflicts_with_all = ["snapshot", "recording"])]
    pub after: Option<PathBuf>,
    /// List every change and field
    #[arg(long)]
    all: bool,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    if !sources.global.files.is_empty() {
        return refuse("diff compares a snapshot with a cluster or another snapshot", "Leave out -f.");
    }
    let before = Earlier::open(&arguments.before).await?;
    let mut options = Options { etcd: sources.etcd()?, ..sources.calico().await? };
    options.survey.inventory = true;
    require_a_source(&options)?;
    let (engine, _) = settle(sources, options, drop).await?;
    let diff = engine.remote.diff(&before).await.map_err(unread)?;
    output::answer(sources, &diff, text(&diff, arguments.all))?;
    Ok(if diff.is_whole() { Exit::Fine } else { Exit::Unread })
}

fn describe(change: &Difference, max_fields: usize) -> String {
    let weight = match change.severity {
        Severity::Info => String::new(),
        severity => format!("{}: ", severity.word().to_uppercase()),
    };
    let mut lines = vec![format!("{weight}{}", change.summary)];
    lines.extend(change.effect.iter().map(|effect| format!("  {effect}.")));
    lines.extend(change.fields.iter().take(max_fields).map(|field| format!("  {field}")));
    let rest = change.fields.len().saturating_sub(max_fields);
    lines.extend((rest > 0).then(|| format!("  and {}", count(rest, "other field"))));
    lines.join("\n")
}

fn text(diff: &Diff, all: bool) -> String {
    let mut blocks =
        vec![format!("From {}\nto   {}: {}.", diff.before.describe(), diff.after.describe(), diff.headline())];
    blocks.extend(diff.warnings.iter().map(|warning| format!("MIND: {warning}")));
    let mattering = diff.changes.partition_point(|change| change.severity < Severity::Info);
    let (listed, max_fields) = if all { (usize::MAX, usize::MAX) } else { (mattering.max(MAX_LISTED), MAX_FIELDS) };
    let mut changes: Vec<_> = diff.changes.iter().take(listed).map(|change| describe(change, max_fields)).collect();
    let rest = diff.changes.len() - changes.len();
    changes.extend((rest > 0).then(|| format!("And {}; --all lists them.", count(rest, "other change"))));
    blocks.extend((!changes.is_empty()).then(|| format!("== Changed since\n{}", changes.join("\n"))));
    let losses: String = diff.restore.iter().map(|loss| format!("\n- {}.", loss.summary)).collect();
    blocks.extend((!losses.is_empty()).then(|| format!("== If it were restored{losses}")));
    blocks.extend(output::unchecked_lines(&diff.unchecked));
    blocks.join("\n\n")
}
