//! `check --require`: sources whose absence must not pass for fine.

use quorate_core::model::{Failure, Problem, Unchecked};
use quorate_core::sources::*;
use quorate_engine::View;

/// A check reads no logs and no history, and files always leave the rest of the cluster unchecked.
const NOT_FOR_A_CHECK: [&Source; 3] = [&LOGS, &CHANGES, &FILES];

pub fn source_named(name: &str) -> Result<&'static Source, String> {
    let known = || ALL.iter().copied().filter(|source| !NOT_FOR_A_CHECK.contains(source));
    known().find(|source| source.name == name.trim()).ok_or_else(|| {
        let mut names: Vec<_> = known().map(|source| source.name).collect();
        names.sort_unstable();
        format!("the sources that a check can require are {}", names.join(", "))
    })
}

/// Makes sure that `unchecked` fails the check, unless the source was read.
pub fn add_gap(source: &Source, view: &View, unchecked: &mut Vec<Unchecked>) {
    let Some(why) = why_unread(source, view) else { return };
    if !unchecked.iter().any(|gap| source.owns(gap)) {
        unchecked.push(source.claim(Unchecked::new(source.name, &why), &view.analysis.facts(&view.world, view.now())));
    }
    for gap in unchecked.iter_mut().filter(|gap| source.owns(gap) && gap.problem.is_absence()) {
        (gap.problem, gap.reason) = (Problem::NoData, format!("it is required, but was not read: {}", gap.reason));
    }
}

fn why_unread(source: &Source, view: &View) -> Option<Failure> {
    let status = view.analysis.sources.get(source)?;
    let absent = |detail: &str| {
        let next_step = "`quorate doctor` says what each source needs. If this cluster has none, do not require it.";
        Failure::new(Problem::NotConfigured, detail, next_step)
    };
    (status.gaps.first().map(Unchecked::failure))
        .or_else(|| status.why_incomplete.as_deref().map(absent))
        .or_else(|| (!is_there(source, view)).then(|| absent("it is not installed or not configured")))
}

/// For the sources that report no gap when they are absent, because no rule misses them.
fn is_there(source: &Source, View { world, analysis, .. }: &View) -> bool {
    let special = [
        (&API_SERVER, world.api.probe.value.is_some()),
        (&ROUTE_REACH, analysis.network.routing.is_some()),
        (&BGP_SESSIONS, analysis.sessions.nodes_seen > 0),
        (&CALICO_ETCD, world.calico_store.value.is_some()),
        (&KUBEDB, world.kubedb.is_installed()),
        (&KUBEDB_ETCD, !analysis.hosted.is_empty()),
    ];
    let needs_etcd = [&ETCD_OBJECTS, &ETCD_QUORUM, &ETCD_METRICS, &ETCD_CONTENTS].contains(&source);
    let has_objects = |(name, _)| world.kinds.get(name).is_some_and(|objects| objects.value.is_some());
    special.iter().all(|(other, is_there)| *other != source || *is_there)
        && (!needs_etcd || world.etcd.value.is_some())
        && (source.stores().next().is_none() || source.stores().any(has_objects))
}
