//! `quorate export`: the network's objects, as YAML that can go into Git.

use clap::Args;
use quorate_core::model::text::count;
use quorate_core::model::{Freshness, Time};

use super::wait::settle;
use super::{Exit, Stop, output, refuse, unread};
use crate::setup::{Sources, require_a_source};

#[derive(Args)]
pub struct Arguments {
    /// Also those that a GitOps tool, a Helm release or an operator owns
    #[arg(long)]
    all: bool,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    let options = sources.calico().await?;
    if options.survey.files.is_some() || options.playback.is_some() {
        return refuse("export reads a live cluster or a snapshot", "Leave out -f and --recording.");
    }
    require_a_source(&options)?;
    let (engine, view) = settle(sources, options, drop).await?;
    if let Freshness::Failed(failure) = view.world.source_freshness(Time::now()) {
        return Err(unread(failure));
    }
    let export = engine.remote.export(arguments.all).await.map_err(unread)?;
    output::warn_of_fallback(&view.world);
    export.notes.iter().for_each(output::notify);
    let noun = if arguments.all { "network object" } else { "unowned network object" };
    output::notify(count(export.objects.len(), noun));
    if sources.wants_json() {
        output::print_json(&serde_json::json!({ "apiVersion": "v1", "kind": "List", "items": export.objects }))?;
    } else if !export.objects.is_empty() {
        output::print(export.yaml()?.trim_end())?;
    }
    export.unread.map_or(Ok(Exit::Fine), |why| Err(unread(why)))
}
