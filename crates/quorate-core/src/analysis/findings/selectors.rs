//! Selectors that match nothing or do not parse. On their own they are warnings at most.

use crate::analysis::network::Network;
use crate::analysis::selector_uses::SelectorUse;
use crate::analysis::upgrade;
use crate::model::text::{clock, count, names};
use crate::model::{Changed, Effect, Finding, Proposal, Severity, Time, Version, World};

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
    network.selectors_in_trouble().filter_map(finding).collect()
}

pub const NEXT_UPGRADE: &str = "label-leaves-next-upgrade";

/// Nobody runs a check for a danger that they have not heard of, so this one is mentioned unasked.
pub fn next_upgrade(world: &World, network: &Network) -> Option<Finding> {
    let current = Version::parse(world.version.as_ref()?)?;
    let next = Version { minor: current.minor.checked_add(1)?, patch: None, ..current };
    let route = upgrade::Route::of(world, &Proposal { upgrade_to: Some(next), ..Proposal::default() })?;
    let releases =
        upgrade::data().releases(&route.minors()).filter(|_| route.other_installer.is_none()).collect::<Vec<_>>();
    let label = releases.iter().flat_map(|it| &it.kubeadm).find_map(|change| change.remove_label.as_deref())?;
    let successor = upgrade::data().successor(label).unwrap_or_default();
    let readers = network
        .selectors_on_removed_labels()
        .filter(|usage| usage.reads(label) && !usage.reads(successor) && usage.matches > Some(0));
    let mut readers: Vec<_> = readers.map(|usage| usage.object().to_string()).collect();
    readers.dedup();
    let summary = format!("Upgrading to {next} removes {label}, which is read by {}", names(&readers, 2));
    Some(
        Finding::new(NEXT_UPGRADE, Severity::Info, readers.first()?, summary)
            .fix(format!("quorate check --upgrade-to {next}")),
    )
}

/// A workload for a kind of node that is absent is normal, and so are node groups that scale to zero.
fn emptiness(world: &World, usage: &SelectorUse) -> Option<Severity> {
    usage.is_empty().then_some(())?;
    let stranded = || upgrade::data().removed_labels().any(|label| usage.reads(label));
    match usage.dependency.effect {
        Effect::Peering | Effect::Pool | Effect::Announce => Some(Severity::Warning),
        Effect::Preference | Effect::Pod => None,
        _ if stranded() || (usage.change.is_some() && !only_nodes_left(world, usage)) => Some(Severity::Warning),
        _ if world.is_from_files() => None,
        Effect::Schedule | Effect::Storage => Some(Severity::Info),
        _ => None,
    }
}

fn only_nodes_left(world: &World, usage: &SelectorUse) -> bool {
    let mut at_that_time = world.changes.iter().filter(|change| Some(change.at) == usage.change.map(|own| own.at));
    at_that_time.all(|change| matches!(&change.what, Changed::Node(edit) if edit.after.is_none()))
}
