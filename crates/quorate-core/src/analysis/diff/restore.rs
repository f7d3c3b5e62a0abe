//! What a restore would lose, and what it would bring back that is gone.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::text::{count, names, number};
use crate::model::{ObjectChange, Verb};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Loss {
    pub code: &'static str,
    pub summary: String,
    pub objects: Vec<String>,
}

type Test = fn(&ObjectChange) -> bool;

fn is(change: &ObjectChange, kind: &str, verb: Verb) -> bool {
    change.object.kind == kind && change.object.group().is_empty() && [verb, Verb::Replaced].contains(&change.verb)
}

/// Code, noun, what happens to those, and which they are.
const OUTSIDE: [(&str, &str, &str, Test); 6] = [
    ("balancers-orphaned", "load balancer", "would be orphaned, and go on costing money", |it| {
        it.balancer[1].is_some() && (it.balancer[0].is_none() || it.verb == Verb::Replaced)
    }),
    ("balancers-gone", "load balancer", "would be made again, perhaps at another address", |it| {
        it.balancer[0].is_some() && (it.balancer[1].is_none() || it.verb == Verb::Replaced)
    }),
    ("nodes-gone", "node", "would be listed again, yet no longer exist", |it| {
        it.verb == Verb::Deleted && is(it, "Node", it.verb)
    }),
    ("nodes-new", "node", "would have to register again", |it| is(it, "Node", Verb::Created)),
    ("volumes-orphaned", "volume", "would be forgotten, with the disk left behind", |it| {
        is(it, "PersistentVolume", Verb::Created)
    }),
    ("volumes-gone", "volume", "would be listed again, though the disk may be gone", |it| {
        is(it, "PersistentVolume", Verb::Deleted)
    }),
];
const INSIDE: [(&str, &str, Test); 3] = [
    ("objects-lost", "made since would be lost", |it| matches!(it.verb, Verb::Created | Verb::Replaced)),
    ("objects-reverted", "would be reverted", |it| it.verb == Verb::Changed),
    ("objects-back", "deleted since would come back", |it| it.verb == Verb::Deleted),
];

/// The objects that would be lost, be reverted, and come back.
pub fn counts(changes: &[ObjectChange]) -> [usize; 3] {
    INSIDE.map(|(.., test)| changes.iter().filter(|it| test(it) && !it.routine).count())
}

pub fn losses(changes: &[ObjectChange], versions: Option<(&String, &String)>) -> Vec<Loss> {
    let mut losses = Vec::from_iter(versions.map(|(from, to)| Loss {
        code: "version",
        summary: format!("The data is that of {from}: put the control plane back from {to} first"),
        objects: Vec::new(),
    }));
    let mut add = |code, found: &[&ObjectChange], summary| {
        let objects: Vec<_> = found.iter().map(|it| it.object.to_string()).collect();
        losses.extend((!objects.is_empty()).then_some(Loss { code, summary, objects }));
    };
    for (code, noun, fate, test) in OUTSIDE {
        let found: Vec<_> = changes.iter().filter(|it| test(it)).collect();
        let name = |it: &&ObjectChange| {
            let address = it.balancer[usize::from(code == "balancers-orphaned")].as_ref().filter(|it| !it.is_empty());
            format!("{}{}", it.object, address.map(|address| format!(" ({address})")).unwrap_or_default())
        };
        let listed = names(found.iter().map(name), 4);
        add(code, &found, format!("{} {fate}: {listed}", count(found.len(), noun)));
    }
    for (code, fate, test) in INSIDE {
        let found: Vec<_> = changes.iter().filter(|it| test(it) && !it.routine).collect();
        let mut kinds = BTreeMap::new();
        found.iter().for_each(|it| *kinds.entry(&it.object.kind).or_insert(0) += 1);
        let kinds: Vec<_> = kinds.into_iter().map(|(kind, n)| format!("{kind} ({})", number(n))).collect();
        add(code, &found, format!("{} {fate}: {}", count(found.len(), "object"), names(&kinds, 8)));
    }
    losses
}
