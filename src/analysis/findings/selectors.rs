//! Selectors that match nothing or do not parse. On their own they are warnings at most.

use crate::analysis::network::Network;
use crate::analysis::selector_uses::SelectorUse;
use crate::analysis::upgrade;
use crate::model::text::{clock, count};
use crate::model::{Effect, Finding, Severity, Time, World};

pub fn about(usage: &SelectorUse, code: &'static str, severity: Severity, summary: String) -> Finding {
    let file = usage.object().file.as_ref().map(|file| format!("It is in {file}."));
    Finding::new(code, severity, usage.object().to_string(), summary).part(&usage.dependency.field).evidence(file)
}

pub fn all(
    world: &World,
    network: &Network,
    now: Time,
    cause_of: impl Fn(&SelectorUse) -> Option<String>,
) -> Vec<Finding> {
    let finding = |usage: &SelectorUse| {
        let summary = |problem: &str| format!("{} {problem}: {}", usage.key(), usage.text);
        let mut finding = match &usage.parsed {
            Err(error) => {
                about(usage, "selector-invalid", Severity::Warning, summary("does not parse, so it matches nothing"))
                    .evidence([format!("The error: {error}.")])
                    .fix("Correct the selector. `quorate select` tries one out.")
            }
            Ok(_) => about(usage, "selector-empty", emptiness(world, usage)?, summary("matches no node"))
                .evidence(
                    usage.change.map(|c| format!("It matched {} until {}.", count(c.from, "node"), clock(c.at, now))),
                )
                .fix("Label the nodes that it is meant for, or change the selector."),
        };
        finding.since = usage.change.map(|change| change.at);
        finding.caused_by = cause_of(usage);
        Some(finding)
    };
    network.selectors.iter().filter_map(finding).collect()
}

/// A workload for a kind of node that is absent is normal, and so are node groups that scale to zero.
fn emptiness(world: &World, usage: &SelectorUse) -> Option<Severity> {
    usage.is_empty().then_some(())?;
    let stranded = || upgrade::data().removed_labels().any(|label| usage.reads(label));
    match usage.dependency.effect {
        Effect::Peering | Effect::Pool | Effect::Announce => Some(Severity::Warning),
        Effect::Preference | Effect::Pod => None,
        _ if world.is_from_files() => None,
        _ if stranded() || (usage.change.is_some() && !only_nodes_left(world, usage)) => Some(Severity::Warning),
        Effect::Schedule | Effect::Storage => Some(Severity::Info),
        _ => None,
    }
}

fn only_nodes_left(world: &World, usage: &SelectorUse) -> bool {
    let at_that_time = world.changes.iter().filter(|change| Some(change.at) == usage.change.map(|own| own.at));
    at_that_time
        .into_iter()
        .all(|change| matches!(&change.what, crate::model::Changed::Node(edit) if edit.after.is_none()))
}
