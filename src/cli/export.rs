//! `quorate export`: the network's objects, as YAML that can go into Git.

use clap::Args;
use quorate_core::model::text::count;
use quorate_core::model::{Freshness, Time};

use super::wait::settle;
use super::{Exit, Stop, bad_input, output};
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
        return Err(bad_input("export reads a live cluster or a snapshot", "Leave out -f and --recording.").into());
    }
    require_a_source(&options)?;
    let (engine, view) = settle(sources, options, drop).await?;
    let found = match view.world.source_freshness(Time::now()) {
        Freshness::Failed(failure) => Err(failure),
        _ => engine.remote.export(arguments.all).await,
    };
    let export = found.map_err(|failure| Stop(Exit::Unread, failure))?;
    output::warn_of_fallback(&view.world);
    export.notes.iter().for_each(output::notify);
    output::notify(count(
        export.objects.len(),
        if arguments.all { "network object" } else { "unowned network object" },
    ));
    if sources.wants_json() {
        output::print_json(&serde_json::json!({ "apiVersion": "v1", "kind": "List", "items": export.objects }))?;
    } else if !export.objects.is_empty() {
        output::print(export.yaml()?.trim_end())?;
    }
    export.unread.map_or(Ok(Exit::Fine), |why| Err(Stop(Exit::Unread, why)))
}
