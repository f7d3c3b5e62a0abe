//! `node label`, `node cordon`, `node uncordon` and `node untaint`.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use quorate_backends::json::items;
use quorate_backends::objects::escaped;
use quorate_core::analysis::what_if::proposal;
use quorate_core::model::text::{count, names, number};
use quorate_core::model::{Failure, ObjectRef, Recipe, invalid};
use serde_json::Value;

use super::{Fix, MAX_CONCURRENT, routes};
use crate::edit::Draft;
use crate::request::{NodeAction, Nodes};
use crate::{Env, no_such};

const MAX_NODES: usize = 1_000;
const CONDITION_TAINTS: [&str; 7] = [
    "not-ready",
    "unreachable",
    "unschedulable",
    "memory-pressure",
    "disk-pressure",
    "pid-pressure",
    "network-unavailable",
];

pub async fn recipe(env: &Env, action: &NodeAction) -> Result<Recipe, Failure> {
    let fix = match action {
        NodeAction::Label { words, selector } => label(env, words, selector).await?,
        NodeAction::Untaint { taint, nodes } => untaint(env, taint, nodes).await?,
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

async fn untaint(env: &Env, typed: &str, nodes: &Nodes) -> Result<Fix, Failure> {
    // kubectl removes a taint by a dash at its end.
    let typed = typed.trim_end_matches('-');
    let (pair, effect) = typed.split_once(':').map_or((typed, None), |(pair, effect)| (pair, Some(effect)));
    let (key, value) = pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value)));
    let is_it = |own_key: &str, own_value: &str, own_effect: &str| {
        own_key == key
            && value.is_none_or(|it| it == own_value)
            && effect.is_none_or(|it| it.eq_ignore_ascii_case(own_effect))
    };
    let (mut nodes, mut blast_radius) = (nodes.clone(), Vec::new());
    if CONDITION_TAINTS.iter().any(|it| key.strip_prefix("node.kubernetes.io/") == Some(it)) {
        let detail = format!("Kubernetes sets {key} from the state of a node, and would set it again");
        return Err(invalid(detail, "Fix that state, or uncordon the node. `quorate status nodes` shows it."));
    } else if nodes.names.is_empty() && nodes.selector.is_none() {
        if key.starts_with("node-role.kubernetes.io/") {
            return Err(invalid(
                format!("{key} keeps applications off the nodes of that role"),
                "To remove it anyway, name the nodes.",
            ));
        }
        let world = env.world();
        world
            .nodes
            .value
            .as_ref()
            .ok_or_else(|| invalid("the nodes have not been read", "Name them, or try again."))?;
        let tainted =
            world.nodes.iter().filter(|node| node.taints.iter().any(|it| is_it(&it.key, &it.value, &it.effect)));
        nodes.names = tainted.map(|node| node.name.clone()).collect();
        if nodes.names.is_empty() {
            let known: BTreeSet<_> =
                world.nodes.iter().flat_map(|node| &node.taints).map(ToString::to_string).collect();
            return Err(no_such("taint", typed, &Vec::from_iter(&known)));
        } else if nodes.names.len() > MAX_NODES {
            blast_radius.push(format!("{} have it. Run this again for the rest.", count(nodes.names.len(), "node")));
            nodes.names.truncate(MAX_NODES);
        }
    }
    let mut drafts = read(env, &nodes).await?;
    for draft in &mut drafts {
        let mut taints = items(&draft.read["spec"]["taints"]).to_vec();
        let field = |taint: &Value, name: &str| taint[name].as_str().unwrap_or_default().to_owned();
        taints.retain(|it| !is_it(&field(it, "key"), &field(it, "value"), &field(it, "effect")));
        draft.set("/spec/taints", Some(taints).filter(|it| !it.is_empty()));
    }
    drafts.retain(Draft::changes_anything);
    blast_radius.push(format!(
        "{} will take the pods that it kept off. Whatever set it may set it again.",
        count(drafts.len(), "node")
    ));
    Ok(Fix { title: format!("Remove the taint {typed}"), scope: "nodes", verb: "Untaint", drafts, blast_radius })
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
