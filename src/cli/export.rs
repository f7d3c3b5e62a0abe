//! `quorate export`: the network's objects, as YAML that can go into Git.

use clap::Args;

use super::gather::settle;
use super::sources::{Sources, require_a_source};
use super::{Exit, Stop, bad_input, output};
use crate::engine::Options;
use crate::model::text::{clean, count};
use crate::model::{Freshness, Time};

#[derive(Args)]
pub struct Arguments {
    /// Also those that a GitOps tool, a Helm release or an operator owns
    #[arg(long)]
    all: bool,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    let options = Options { detour: sources.etcd().ok().flatten(), ..sources.cluster().await? };
    if options.survey.files.is_some() {
        return Err(bad_input("export reads a live cluster or a snapshot", "Leave out -f.").into());
    }
    require_a_source(&options)?;
    let (engine, view) = settle(sources, options, drop).await?;
    let found = match view.world.source_freshness(Time::now()) {
        Freshness::Failed(failure) => Err(failure),
        _ => engine.remote.network_objects().await,
    };
    let found = found.map_err(|failure| Stop(Exit::Unread, failure))?;
    output::tell_of_detour(&view.world);
    let mut objects: Vec<_> =
        found.into_iter().filter(|(_, owned)| arguments.all || !owned).map(|(json, _)| json).collect();
    for json in &mut objects {
        // Of these kinds only MetalLB's BGPPeer can hold one in the clear. Calico's names a Secret.
        let spec = json
            .get_mut("spec")
            .and_then(|spec| spec.as_object_mut())
            .filter(|spec| spec.get("password").is_some_and(|p| p.is_string()));
        if spec.and_then(|spec| spec.remove("password")).is_some() {
            let name = clean(json["metadata"]["name"].as_str().unwrap_or_default());
            output::tell(format!("the password of {name} is left out; put it in a Secret before you apply this"));
        }
    }
    output::tell(count(objects.len(), if arguments.all { "network object" } else { "unowned network object" }));
    if sources.wants_json() {
        output::print_json(&serde_json::json!({ "apiVersion": "v1", "kind": "List", "items": objects }))?;
    } else if !objects.is_empty() {
        let documents: Result<Vec<_>, _> = objects.iter().map(serde_saphyr::to_string).collect();
        output::print(documents.map_err(output::unwritable)?.join("---\n").trim_end())?;
    }
    Ok(Exit::Fine)
}
