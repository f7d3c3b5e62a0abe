//! `quorate select`.

use clap::{Args, ValueEnum};
use quorate_core::analysis::selector::Selector;
use quorate_core::model::text::count;
use quorate_core::model::{Failure, invalid};
use serde_json::json;

use super::wait::gather;
use super::{Exit, Stop, output};
use crate::setup::Sources;

#[derive(Args)]
pub struct Arguments {
    /// For example: has(rack) && zone == 'a'
    #[arg(value_name = "EXPR")]
    expression: String,
    /// Calico's syntax also sees the labels that only Calico stores
    #[arg(long, default_value = "calico")]
    syntax: Syntax,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Syntax {
    Calico,
    Kubernetes,
}

pub async fn run(sources: &Sources, arguments: Arguments) -> Result<Exit, Stop> {
    let selector = parse(&arguments)?;
    let mut options = sources.calico().await?;
    // Calico's resources matter here only if its Nodes may be in etcd.
    options.calico = options.survey.calico_etcd.is_some();
    let view = gather(sources, options).await?;
    let nodes = &view.world.nodes;
    let unread = nodes.failure.as_ref().or(view.world.api.probe.failure.as_ref());
    if let (None, Some(failure)) = (&nodes.value, unread) {
        let exit = if sources.reads_files() { Exit::BadInput } else { Exit::Unread };
        let detail = format!("the nodes cannot be read: {}", failure.detail);
        return Err(Stop(exit, Failure { detail, ..failure.clone() }));
    }

    output::warn_of_fallback(&view.world);
    let names: Vec<_> = nodes.iter().filter(|node| selector.selects(node)).map(|node| node.name.as_str()).collect();
    if sources.wants_json() {
        output::print_json(&json!({ "nodes": names }))?;
    } else if names.is_empty() {
        output::notify(format!("it matches none of {}", count(nodes.iter().count(), "node")));
    } else {
        output::print(names.join("\n"))?;
    }
    Ok(Exit::Fine)
}

fn parse(Arguments { expression, syntax }: &Arguments) -> Result<Selector, Failure> {
    let (calico, kubernetes) = (Selector::calico(expression), Selector::kubernetes(expression));
    let (ours, other, other_name, example) = match syntax {
        Syntax::Calico => (calico, kubernetes, "kubernetes", "has(rack) && zone == 'a'"),
        Syntax::Kubernetes => (kubernetes, calico, "calico", "rack,zone=a"),
    };
    ours.map_err(|error| {
        let next_step = match other {
            Ok(_) => format!("It is valid with --syntax {other_name}."),
            Err(_) => format!("A selector looks like this: {example}"),
        };
        invalid(format!("the selector is not valid {error}"), next_step)
    })
}
