//! `quorate logs`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use quorate_core::model::text::{clock, count};
use quorate_core::model::{Level, LogLine, Time, Unchecked, World, invalid, parse_duration};
use quorate_core::sources::{hosts, logs};
use quorate_engine::{Engine, Extent, LogOptions, LogSelector, Options, View};

use super::wait::{engine_stopped, log_in_where_asked, settle};
use super::{Exit, Stop, output, refuse};
use crate::setup::{Sources, check_log_selector, require_a_source};

const DEFAULT_TAIL: u32 = 50;
const MAX_TAIL: u32 = 10_000;

#[derive(Args)]
pub struct Arguments {
    /// Keep printing new lines
    #[arg(long)]
    follow: bool,
    /// Pods to read instead of calico-node, the control plane and Events; may be repeated
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Vec<String>,
    /// Their namespace [default: the context's]
    #[arg(short, long, requires = "selector")]
    namespace: Option<String>,
    /// A local file to read instead; may be repeated
    #[arg(long, value_name = "FILE")]
    log_file: Vec<PathBuf>,
    /// Earlier lines to print from each source [default: 50, or 10000 with --since]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_TAIL)))]
    tail: Option<u32>,
    /// Only lines that are newer than this, such as 15m, 6h or 2d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Read the run before each container's last restart
    #[arg(long, conflicts_with = "follow")]
    previous: bool,
    /// Leave out lines below debug, info, warning or error
    #[arg(long, default_value = "debug")]
    level: Level,
    /// Only lines that contain this text, ignoring case
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    let Arguments { follow, selector, namespace, log_file, tail, since, previous, level, grep } = arguments;
    let is_recorded = sources.global.recording.is_some();
    let names_sources = !selector.is_empty() || !log_file.is_empty();
    if sources.reads_files() && !is_recorded {
        let next_step = "Leave out -f and --snapshot. --follow follows, and --log-file reads a file.";
        return refuse("manifests and snapshots have no logs", next_step);
    } else if is_recorded && (follow || previous || names_sources) {
        return refuse("a recording holds only the lines that were read", "Use only --since, --level and --grep.");
    }
    let tail = tail.unwrap_or(if since.is_some() { MAX_TAIL } else { DEFAULT_TAIL }) as usize;
    let extent = Extent { tail, since: since.map(|it| Time::now() - it), follow, previous, rate_limit: None };
    let mut logs = sources.logs(extent)?;
    if names_sources {
        let pods = selector.iter().map(|it| LogSelector { selector: it.clone(), namespace: namespace.clone() });
        logs = LogOptions { built_in: false, pods: pods.collect(), files: log_file, ..logs };
        logs.pods.iter().try_for_each(check_log_selector)?;
    }
    if let Some(gone) = logs.files.iter().find(|path| !logs.built_in && !follow && !path.exists()) {
        return refuse(format!("{} does not exist", gone.display()), "Check the path.");
    }
    let mut options = Options { logs: Some(logs), ..sources.cluster().await? };
    require_a_source(&options)?;
    if options.logs.as_ref().is_some_and(|logs| !logs.built_in && logs.pods.is_empty()) {
        options.hosts.clear();
        options.cluster = Err(invalid("only files were asked for", ""));
    } else if let (Err(failure), false) = (&options.cluster, selector.is_empty()) {
        return Err(failure.clone().into());
    }

    let needle = grep.unwrap_or_default().to_lowercase();
    let wanted = |line: &LogLine| line.marker || (line.level >= level && line.text.to_lowercase().contains(&needle));
    let print = |line: &LogLine| {
        if sources.wants_json() {
            return output::print(serde_json::to_string(line).map_err(output::unwritable)?);
        }
        let time = clock(line.time, Time::now());
        output::print(format!("{time} {} {} {}", line.origin.source, line.origin.place, line.text))
    };
    let mut told = BTreeSet::new();
    if follow {
        log_in_where_asked(&options.hosts).await;
        let mut engine = Engine::start(options).await;
        loop {
            tokio::select! {
                Some(line) = engine.lines.recv() => if wanted(&line) && !print(&line)? {
                    return Ok(Exit::Fine);
                },
                changed = engine.views.changed() => {
                    changed.map_err(|_| engine_stopped())?;
                    report_gaps(&engine.views.borrow_and_update().clone(), &mut told);
                }
            }
        }
    }

    let mut lines = Vec::new();
    let (_, view) = settle(sources, options, |line| lines.extend(Some(line).filter(&wanted))).await?;
    if view.playhead.as_ref().is_some_and(|it| it.lines.is_none()) {
        return refuse("log text is not in this recording", "Record with --record-logs next time.");
    }
    if let Some(since) = since.filter(|_| is_recorded) {
        lines.retain(|line| line.time >= view.now() - since);
    }
    lines.sort_by_key(|line| (line.time, !line.marker));
    for line in &lines {
        if !print(line)? {
            break;
        }
    }
    report_gaps(&view, &mut told);
    // Without a selector, a large cluster is only sampled.
    let is_cut = view.streams_left_out > 0 && !selector.is_empty();
    let unread = is_cut || gaps(&view.world).iter().any(|gap| !gap.problem.is_absence());
    if view.world.log_sources.is_empty() && told.is_empty() {
        output::notify(if previous { "no such container has restarted" } else { "no pod to read was found" });
    }
    Ok(if unread { Exit::Unread } else { Exit::Fine })
}

/// A host that is not reached never becomes a log source.
fn gaps(world: &World) -> Vec<Unchecked> {
    let hosts = hosts::failures(world).map(|(name, why)| Unchecked::new(format!("Host {name}"), why));
    logs::gaps(world, true).into_iter().chain(hosts).collect()
}

/// Says each thing once, until it stops being true.
fn report_gaps(view: &View, told: &mut BTreeSet<String>) {
    let mut news: BTreeSet<_> =
        gaps(&view.world).iter().map(|gap| format!("{}: {}. {}", gap.source, gap.reason, gap.fix)).collect();
    if view.streams_left_out > 0 {
        let containers = count(view.streams_left_out, "container");
        news.insert(format!("{containers} left out; logs.max_streams in the settings raises the limit"));
    }
    news.difference(told).for_each(output::notify);
    *told = news;
}
