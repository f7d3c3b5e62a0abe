//! `node label`, `node cordon` and `node uncordon`.

use futures::{StreamExt, TryStreamExt};
use quorate_backends::objects::escaped;
use quorate_core::analysis::what_if::proposal;
use quorate_core::model::text::{count, names, number};
use quorate_core::model::{Failure, ObjectRef, Recipe, invalid};
use serde_json::Value;

use super::{Fix, MAX_CONCURRENT, routes};
use crate::Env;
use crate::edit::Draft;
use crate::request::{NodeAction, Nodes};

const MAX_NODES: usize = 1_000;

pub async fn recipe(env: &Env, action: &NodeAction) -> Result<Recipe, Failure> {
    let fix = match action {
        NodeAction::Label { words, selector } => label(env, words, selector).await?,
        NodeAction::Cordon(nodes) | NodeAction::Uncordon(nodes) => {
            let cordon = matches!(action, NodeAction::Cordon(_));
            let mut drafts = read(env, nodes).await?;
            drafts.iter_mut().for_each(|draft| draft.set("/spec/unschedulable", cordon.then_some(true)));
            let total = env.world().nodes.value.map(|all| format!(" of {}", number(all.len()))).unwrap_or_default();
            let (verb, effect) = match cordon {
                true => ("Cordon", "take no new pods. Running pods stay"),
                false => ("Uncordon", "take new pods again"),
            };
            let blast_radius = vec![format!("{}{total} will {effect}.", count(drafts.len(), "node"))];
            Fix { title: format!("{verb} {}", listed(&drafts)), scope: "nodes", verb, drafts, blast_radius }
        }
    };
    Ok(fix.recipe(env))
}

pub fn listed(drafts: &[Draft]) -> String {
    names(drafts.iter().map(|draft| &draft.edit.object.name), 3)
}

async fn label(env: &Env, words: &[String], selector: &Option<String>) -> Result<Fix, Failure> {
    let usage = "Write it as: node label NODE... KEY=VALUE, or KEY- to remove a label.";
    let (changes, nodes): (Vec<_>, Vec<_>) =
        words.iter().cloned().partition(|word| word.contains('=') || word.ends_with('-'));
    let parse = |word: &String| match word.strip_suffix('-').filter(|_| !word.contains('=')) {
        Some(key) => proposal::key(key).map(|key| (key, Value::Null)),
        None => proposal::label(word).map(|(key, value)| (key, value.into())),
    };
    let labels = changes.iter().map(parse).collect::<Result<Vec<_>, _>>().map_err(|why| invalid(why, usage))?;
    if labels.is_empty() {
        return Err(invalid("no label is named", usage));
    }
    if let Some((key, _)) = labels.iter().find(|(key, value)| labels.iter().any(|(k, v)| k == key && v != value)) {
        return Err(invalid(format!("the label {key} is given twice"), "Name it once."));
    }
    let mut drafts = read(env, &Nodes { names: nodes, selector: selector.clone() }).await?;
    for draft in &mut drafts {
        labels.iter().for_each(|(key, value)| draft.set(format!("/metadata/labels/{}", escaped(key)), value.clone()));
    }
    let blast_radius = routes::shifted_selectors(env, &drafts.iter().map(|draft| &draft.edit).collect::<Vec<_>>());
    let title = format!("Label {}: {}", listed(&drafts), changes.join(" "));
    Ok(Fix { title, scope: "nodes", verb: "Label", drafts, blast_radius })
}

pub async fn read(env: &Env, wanted: &Nodes) -> Result<Vec<Draft>, Failure> {
    let api = env.api()?;
    let mut chosen: Vec<_> =
        wanted.names.iter().flat_map(|list| list.split(',')).filter(|name| !name.is_empty()).collect();
    chosen.sort_unstable();
    chosen.dedup();
    let too_many = || invalid(format!("that is more than {}", count(MAX_NODES, "node")), "Change them in batches.");
    let objects = match (&wanted.selector, chosen.len()) {
        (Some(_), 1..) | (None, 0) => {
            return Err(invalid("give either nodes or a selector", "Name the nodes, or pass -l."));
        }
        (None, n) if n > MAX_NODES => return Err(too_many()),
        (Some(selector), _) if selector.trim().is_empty() => {
            return Err(invalid("the selector is empty", "For every node, pass -l kubernetes.io/os."));
        }
        (Some(selector), _) => {
            proposal::nodes(selector).map_err(|why| invalid(why, "Write it as for kubectl -l."))?;
            let found = api.list(&ObjectRef::node(""), Some(("labelSelector", selector))).await?;
            let try_it = "`quorate select --syntax kubernetes` tries a selector.";
            match found.len() {
                0 => return Err(invalid(format!("no node matches {selector}"), try_it)),
                n if n > MAX_NODES => return Err(too_many()),
                _ => found,
            }
        }
        (None, _) => {
            let one = |name: &str| {
                let node = ObjectRef::node(name.trim_start_matches("node/").trim_start_matches("Node/"));
                async move { api.object(&node).await?.ok_or_else(|| no_such_node(env, &node.name)) }
            };
            let reads: Vec<_> = chosen.into_iter().map(one).collect();
            futures::stream::iter(reads).buffered(MAX_CONCURRENT).try_collect().await?
        }
    };
    Ok(objects.into_iter().map(|object| Draft::new("v1", "Node", object)).collect())
}

fn no_such_node(env: &Env, name: &str) -> Failure {
    let known: Vec<_> = env.world().nodes.iter().map(|node| node.name.clone()).collect();
    invalid(format!("there is no node {name}"), format!("The nodes are {}.", names(&known, 12)))
}
