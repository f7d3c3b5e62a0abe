//! The journal's runs.

use crate::model::text::{clean, clock};
use crate::model::{RunRecord, Step, Time};

pub const RUN_COLUMNS: [&str; 5] = ["RUN", "WHO", "CLUSTER", "STATE", "WHAT"];

pub fn run_cells(run: &RunRecord) -> [String; 5] {
    let cluster = &run.recipe.cluster;
    let after = run.settled.as_deref().and_then(|settled| settled.split(" by ").next());
    let notes = after.into_iter().chain((!run.overrides.is_empty()).then_some("overrides"));
    [
        run.id.clone(),
        run.who.split(" as ").next().unwrap_or_default().into(),
        clean(cluster.context.as_ref().unwrap_or(&cluster.server)),
        std::iter::once(run.state()).chain(notes).collect::<Vec<_>>().join(", "),
        clean(&run.recipe.title),
    ]
}

/// A run in full. A fact that goes on from the one before has no name.
pub fn run_facts(run: &RunRecord, now: Time) -> Vec<(&'static str, String)> {
    let recipe = &run.recipe;
    let step = |(i, step): (usize, &Step)| {
        format!("{}. {}{}", i + 1, step.title, if run.finished.contains(&i) { " (done)" } else { "" })
    };
    let ending =
        run.ended.as_ref().map(|(at, _, detail)| format!(" at {}: {detail}", clock(*at, now))).unwrap_or_default();
    let groups: [(_, Vec<String>); 9] = [
        ("What", vec![recipe.title.clone()]),
        ("Who", vec![format!("{}, at {}", run.who, clock(run.began, now))]),
        ("Cluster", vec![recipe.cluster.name()]),
        ("State", [format!("{}{ending}", run.state())].into_iter().chain(run.settled.clone()).collect()),
        ("Override", run.overrides.iter().map(|(guard, reason)| format!("{guard}: {reason}")).collect()),
        ("Changes", recipe.diff.clone()),
        ("Steps", recipe.steps.iter().enumerate().map(step).collect()),
        ("Writes", run.writes.iter().map(|(at, write)| format!("{} {write}", clock(*at, now))).collect()),
        ("Next", run.offers().iter().map(|offer| format!("quorate {}", offer.words())).collect()),
    ];
    let named = |(name, facts): (_, Vec<String>)| {
        facts.into_iter().enumerate().map(move |(i, fact)| (if i == 0 { name } else { "" }, clean(&fact)))
    };
    groups.into_iter().flat_map(named).collect()
}
