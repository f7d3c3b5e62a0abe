//! `quorate journal`. It reads only this machine's files, so it works with everything else down.

use clap::Args;
use quorate_backends::gate::Gate;
use quorate_core::analysis::report;
use quorate_core::model::{RunRecord, Time};
use serde_json::{Value, json};

use super::{Exit, Stop, output, refuse};
use crate::setup::Sources;

#[derive(Args)]
pub struct Arguments {
    /// Show this run in full: its ID, or the end of it
    run: Option<String>,
    /// List the runs of every cluster, not only the kubeconfig's
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Stop reporting this run as unfinished; the cluster is not touched
    #[arg(long, requires = "run")]
    dismiss: bool,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    let (options, now) = (sources.cluster().await?, Time::now());
    let gate = Gate::new(None, options.state_folder, None);
    let mut runs = gate.journal.read(usize::MAX);
    runs.unread.iter().for_each(output::notify);
    let (json, text) = if let Some(id) = &arguments.run {
        if arguments.dismiss {
            let run = runs.find(id)?;
            if !run.is_unfinished() {
                return refuse(format!("{} is not an unfinished run", run.id), "There is nothing to dismiss.");
            }
            gate.journal.dismiss(run, &gate.who)?;
            runs = gate.journal.read(usize::MAX);
        }
        let run = runs.find(id)?;
        let lines = report::run_facts(run, now).into_iter().map(|(name, fact)| format!("{name:10}{fact}"));
        (json!({ "runs": [run_json(run)] }), lines.collect::<Vec<_>>().join("\n"))
    } else {
        let ours = options.cluster.ok().filter(|_| !arguments.all).and_then(|target| target.fingerprint());
        let is_listed = |run: &&RunRecord| {
            ours.as_ref().zip(run.recipe.cluster.ca_fingerprint.as_ref()).is_none_or(|(a, b)| a == b)
        };
        let listed: Vec<_> = runs.all.iter().filter(is_listed).collect();
        let mut text = match listed.is_empty() {
            true => vec!["No action has been run on this cluster from here.".into()],
            false => vec![output::table(report::RUN_COLUMNS, listed.iter().map(|run| report::run_cells(run)))],
        };
        for run in listed.iter().filter(|run| run.is_unfinished()) {
            let commands: Vec<_> = run.offers().iter().map(|offer| format!("`quorate {}`", offer.words())).collect();
            text.push(format!("Unfinished: {}.", commands.join(" or ")));
        }
        (json!({ "runs": listed.into_iter().map(run_json).collect::<Vec<_>>() }), text.join("\n"))
    };
    output::answer(sources, &json, text).map(|_| Exit::Fine)
}

fn run_json(run: &RunRecord) -> Value {
    let recipe = &run.recipe;
    json!({
        "id": run.id,
        "began": run.began,
        "who": run.who,
        "context": recipe.cluster.context,
        "server": recipe.cluster.server,
        "title": recipe.title,
        "target": recipe.target,
        "diff": recipe.diff,
        "state": run.state(),
        "detail": run.ended.as_ref().map(|(_, _, detail)| detail),
        "unfinished": run.is_unfinished(),
        "settled": run.settled,
        "steps": recipe.steps.len(),
        "steps_done": run.finished.len(),
        "overrides": run.overrides,
        "writes": run.writes.iter().map(|(at, write)| json!({ "at": at, "write": write })).collect::<Vec<_>>(),
        "undoes": recipe.undoes,
    })
}
