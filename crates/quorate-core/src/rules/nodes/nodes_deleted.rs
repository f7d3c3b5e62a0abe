use std::collections::BTreeMap;

use super::*;
use crate::sources::events::{self, Notice, What};
use crate::sources::node_leases::NodeLease;

rule! {
    /// Many Nodes were deleted at once, or Nodes were deleted whose kubelets still run.
    ///
    /// It is critical for two such kubelets. So it is, for 15 minutes, for three Nodes that were a third of the
    /// cluster and went within 2 minutes. Nodes that were cordoned or scaled down first do not count, nor those that
    /// had only just joined.
    ///
    /// What to do: stop whatever deletes them, such as a cloud controller with wrong credentials. Then restart their
    /// kubelets, which register again.
    code: "nodes-deleted",
    needs: [NODES],
    also_reads: [EVENTS, NODE_LEASES],
}

const RECENT_SECONDS: f64 = 900.0;
const AT_ONCE_SECONDS: f64 = 120.0;

/// Each with when it went.
fn removed<'a>(cx: &Context<'a>) -> BTreeMap<&'a String, Time> {
    let of = |what: What| cx.world.all::<Notice>().filter(move |notice| notice.what == what);
    let is_there = |name: &str| cx.world.nodes.get(name).is_some();
    let is_planned = |name: &str| {
        // A controller manager that starts registers every node again, so only a time of its own shows that a node was new.
        let joined = of(What::NodeRegistered).filter(|it| it.object.name == name).map(|it| it.first).min();
        let is_alone = |at| {
            !of(What::NodeRegistered).any(|it| is_there(&it.object.name) && seconds_between(it.first, at).abs() < 10.0)
        };
        joined.is_some_and(is_alone) || of(What::NodeRetired).any(|it| it.object.name == name)
    };
    let gone =
        events::recent(cx, RECENT_SECONDS).filter(|it| it.what == What::NodeRemoved && !is_there(&it.object.name));
    let gone: BTreeMap<_, _> = gone.map(|it| (&it.object.name, it.last)).collect();
    let is_many = gone.len() * 2 >= cx.world.nodes.count();
    gone.into_iter().filter(|(name, _)| is_many && !is_planned(name)).collect()
}

fn check(cx: &Context) -> Option<Finding> {
    let removed = removed(cx);
    let wave = |start: &Time| {
        removed
            .iter()
            .filter(|(_, at)| (0.0..AT_ONCE_SECONDS).contains(&seconds_between(*start, **at)))
            .map(|(name, _)| *name)
            .collect::<Vec<_>>()
    };
    let left = cx.world.nodes.count();
    let (since, mut gone) = removed
        .values()
        .map(|start| (Some(*start), wave(start)))
        .max_by_key(|(_, all)| all.len())
        .filter(|(_, all)| all.len() >= 3 && all.len() * 2 >= left)
        .unwrap_or_default();
    let alive: Vec<_> = cx
        .world
        .all::<NodeLease>()
        .filter(|it| it.is_orphan && cx.world.nodes.get(&it.node).is_none())
        .map(|it| &it.node)
        .collect();
    (!gone.is_empty() || alive.len() >= 2).then_some(())?;
    gone.extend(&alive);
    gone.sort();
    gone.dedup();
    let summary =
        format!("{} of {} were deleted: {}", number(gone.len()), count(gone.len() + left, "Node"), names(&gone, 4));
    let finding =
        Finding::new(CODE, Critical, format!("Node/{}", gone[0]), summary)
            .evidence(since.map(|at| {
                format!("Events show their removal from {}. None says that it was planned.", clock(at, cx.now))
            }))
            .evidence((!alive.is_empty()).then(|| {
                format!("The kubelets of {} still renew their Leases, so the machines run.", names(&alive, 4))
            }))
            .fix("Stop whatever deletes them. Then restart their kubelets, which register again.");
    Some(finding.affects(subjects(gone.clone())).affects([SCHEDULING]).also_about("Node", gone).since(since))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let report = |reasons: &'static [&str]| {
        move |world: &mut World| {
            (3..6).for_each(|n| reasons.iter().for_each(|reason| world.report(&format!("Node/worker-{n}"), reason, "")))
        }
    };
    test.fires(Critical, "3 of 8 Nodes were deleted", report(&["RemovingNode"]));
    test.fires(Critical, "2 of 7 Nodes", |world| {
        world.keep(["a", "b"].map(|node| NodeLease { node: node.into(), is_orphan: true, ..NodeLease::default() }))
    });
    test.quiet("an autoscaler removed them", report(&["ScaleDown", "RemovingNode"]));
    test.quiet("they joined and left again", report(&["RegisteredNode", "RemovingNode"]));
}
