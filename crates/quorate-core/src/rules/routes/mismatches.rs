//! Sessions that are configured but cannot come up, or are configured twice.

use super::*;
use crate::analysis::peering::Entry;

#[derive(Clone, Copy, PartialEq)]
pub enum Mismatch {
    Duplicate,
    AsNumber,
    OneSided,
}

/// One finding for each BGPPeer with that fault. `summary` gets its name, who dials, who is dialled, and a detail.
pub fn find(
    cx: &Context,
    kind: Mismatch,
    code: Code,
    severity: Severity,
    fix: &str,
    summary: fn([&str; 4]) -> String,
) -> Vec<Finding> {
    for_each_family(cx, |topology| {
        let finding = |(peer, (from, to, detail)): (&str, Ends)| {
            let summary = summary([peer, &members(topology, from), &members(topology, to), &detail]);
            Finding::new(code, severity, format!("BGPPeer/{peer}"), summary).fix(fix)
        };
        by_peer(topology, kind).into_iter().map(finding).collect()
    })
}

/// The classes that dial, those that are dialled, and what is wrong between them.
type Ends = (BTreeSet<usize>, BTreeSet<usize>, String);

fn by_peer(topology: &Topology, wanted: Mismatch) -> BTreeMap<&str, Ends> {
    let mut found: BTreeMap<&str, Ends> = BTreeMap::new();
    for (from, near) in topology.classes.iter().enumerate().filter(|_| !topology.too_intricate) {
        let linked: BTreeSet<_> = topology.links(from).iter().map(|link| link.to).collect();
        for (&to, entries) in &near.entries {
            let far = &topology.classes[to];
            let Some((entry, peer)) = entries.iter().find_map(|entry| Some((entry, entry.via.as_deref()?))) else {
                continue;
            };
            let answers = far.entries.get(&from);
            let presented =
                |theirs: &Vec<Entry>| theirs.iter().map(|it| it.local_as).min_by_key(|it| *it != entry.remote_as);
            let their_as = answers.and_then(presented).unwrap_or(far.traits.as_number);
            let (kind, detail) = if linked.contains(&to) {
                if entries.iter().all(|entry| entry.via.is_some()) {
                    continue;
                }
                (Mismatch::Duplicate, String::new())
            } else if entry.remote_as != their_as {
                let reply = answers.and_then(|theirs| theirs.first()).filter(|_| their_as != far.traits.as_number);
                let by =
                    reply.and_then(|it| Some(format!(" by the localASNumber of BGPPeer {}", it.via.as_ref()?.name)));
                let detail = format!("AS {}, but they are in AS {their_as}{}", entry.remote_as, by.unwrap_or_default());
                (Mismatch::AsNumber, detail)
            } else if answers.is_some_and(|theirs| theirs.iter().all(|it| it.remote_as != entry.local_as)) {
                // The far side's own entry is the wrong one, and is reported there.
                continue;
            } else {
                let why =
                    if answers.is_some() { "neither end dials the other's port" } else { "they have no session back" };
                (Mismatch::OneSided, why.into())
            };
            if kind == wanted {
                let (sources, targets, _) =
                    found.entry(&peer.name).or_insert((BTreeSet::new(), BTreeSet::new(), detail));
                sources.insert(from);
                targets.insert(to);
            }
        }
    }
    found
}
