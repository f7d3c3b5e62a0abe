//! `quorate export`: the network's objects, as YAML that can go into Git.

use clap::Args;

use super::sources::Sources;
use super::{Exit, Stop, bad_input, output};
use crate::engine;
use crate::model::text::{clean, count};

#[derive(Args)]
pub struct Arguments {
    /// Also those that a GitOps tool, a Helm release or an operator owns
    #[arg(long)]
    all: bool,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    let options = sources.cluster().await?;
    if options.survey.files.is_some() {
        return Err(bad_input("export reads a live cluster", "Leave out -f.").into());
    }
    let found = engine::network_objects(options.cluster?, &options.survey.catalogue)
        .await
        .map_err(|failure| Stop(Exit::Unread, failure))?;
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
